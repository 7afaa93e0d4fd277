#include <set>

#include "support/support.h"

namespace dgm::test {
namespace {

using GraphSearchTest = Fixture;

std::set<Edge> get_skeleton(const std::vector<Edge>& graph) {
  std::set<Edge> skeleton;
  for (const auto [parent, child] : graph)
    skeleton.insert({std::min(parent, child), std::max(parent, child)});
  return skeleton;
}

TEST_F(GraphSearchTest, RecoversRandomNonlinearNetwork) {
  constexpr int64_t kNodeCount = 30;
  const std::array<Tensor (*)(const Tensor&), 3> functions = {[](const Tensor& x) { return (2 * x).tanh(); },
                                                              [](const Tensor& x) { return (2 * x).sin(); },
                                                              [](const Tensor& x) { return x.abs(); }};
  const Tensor x = 0.6 * torch::randn({4000, kNodeCount}, torch::kDouble);
  const Tensor order = torch::randperm(kNodeCount, torch::kLong);
  std::vector<Edge> expected;
  for (int64_t i = 1; i < kNodeCount; ++i) {
    for (const Tensor& earlier : torch::randperm(i, torch::kLong).slice(0, 0, 2).unbind()) {
      const Edge edge = expected.emplace_back(order[earlier].item<int64_t>(), order[i].item<int64_t>());
      x.select(1, edge.child)
          .add_(functions[expected.size() % 3](x.select(1, edge.parent) - x.select(1, edge.parent).mean()));
    }
  }
  const std::set<Edge> learned = get_skeleton(learn_graph({kNodeCount}, x));
  const auto match_count =
      std::ranges::count_if(get_skeleton(expected), [&](const Edge& edge) { return learned.contains(edge); });
  EXPECT_GE(2.0 * static_cast<double>(match_count) / static_cast<double>(learned.size() + expected.size()),
            0.9);
}

TEST_F(GraphSearchTest, FindsPureInteractionAndIgnoresIndependentColumns) {
  const Tensor x = torch::randn({3000, 6}, torch::kDouble);
  x.select(1, 1).mul_(0.3).add_(x.select(1, 2) * x.select(1, 4));
  x.select(1, 5).mul_(3).exp_();
  EXPECT_EQ(learn_graph({6}, x), (std::vector<Edge>{{2, 1}, {4, 1}}));
}

TEST_F(GraphSearchTest, RecoversShuffledCategoricalChain) {
  const Tensor x = torch::randint(4, {1500, 20}, torch::kDouble);
  std::vector<Edge> expected;
  for (int64_t i = 1; i < 20; ++i) {
    const Edge edge = expected.emplace_back((i - 1) * 7 % 20, i * 7 % 20);
    x.select(1, edge.child)
        .copy_(at::where(torch::rand(1500) < 0.7, x.select(1, edge.parent), x.select(1, edge.child)));
  }
  EXPECT_EQ(get_skeleton(learn_graph({20, 0, std::vector<int64_t>(20, 4)}, x)), get_skeleton(expected));
}

TEST_F(GraphSearchTest, ContextExplainsAwayEdgeAndZeroWeightsHideRows) {
  const Tensor context = torch::randn({2000, 1}, torch::kDouble);
  const Tensor x = context + torch::randn({2000, 2}, torch::kDouble);
  EXPECT_EQ(learn_graph({2}, x).size(), 1);
  EXPECT_TRUE(learn_graph({2, 1}, x, context).empty());
  const Tensor rows = at::cat({x, torch::randn_like(x)});
  EXPECT_TRUE(learn_graph({2}, rows, {}, (torch::arange(4000) >= 2000).to(torch::kDouble)).empty());
}

TEST_F(GraphSearchTest, AcceptsConstantMissingAndTwoRowColumns) {
  const Tensor x = torch::randn({200, 4}, torch::kDouble);
  x.select(1, 0).fill_(1);
  x.select(1, 1).fill_(NAN);
  x.select(1, 3).copy_(x.select(1, 2)).slice(0, 0, 20).fill_(NAN);
  EXPECT_EQ(get_skeleton(learn_graph({4}, x)), (std::set<Edge>{{2, 3}}));
  EXPECT_TRUE(learn_graph({4}, x.slice(0, 0, 2)).empty());
}

}  // namespace
}  // namespace dgm::test
