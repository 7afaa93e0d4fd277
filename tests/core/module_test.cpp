#include <ATen/Parallel.h>
#include <torch/nn/cloneable.h>

#include <thread>

#include "support/support.h"

namespace dgm::test {
namespace {

using ModuleTest = Fixture;

struct ParentModule : torch::nn::Cloneable<ParentModule> {
  ParentModule() { ParentModule::reset(); }
  void reset() override { flow = register_module("flow", make_model("nsf", 3, 0, {{"hidden", "8"}})); }
  std::shared_ptr<Model> flow;
};

TEST_F(ModuleTest, ClonesWithCloneableParent) {
  ParentModule parent;
  randomize_parameters(parent);
  const Tensor x = torch::randn({5, 3});
  const Tensor expected = parent.flow->log_prob(x);
  const auto copy = std::dynamic_pointer_cast<ParentModule>(parent.clone());
  randomize_parameters(parent);
  EXPECT_TRUE(is_close(copy->flow->log_prob(x), expected, 0));
}

TEST_F(ModuleTest, SnapshotIsUnaffectedByLaterUpdates) {
  const ParentModule parent;
  const Tensor x = torch::randn({5, 3});
  const Tensor expected = parent.flow->log_prob(x);
  const State state = copy_state_dict(*parent.flow);
  randomize_parameters(*parent.flow);
  load_state_dict(*parent.flow, state);
  EXPECT_TRUE(is_close(parent.flow->log_prob(x), expected, 0));
}

TEST_F(ModuleTest, DoesNotModifyGlobalState) {
  const ParentModule parent;
  const Tensor x = torch::randn({60, 3});
  const Tensor random_state = at::globalContext().defaultGenerator(torch::kCPU).get_state();
  const int thread_count = at::get_num_threads();
  train(*parent.flow, {x}, {.epochs = 2});
  save(*clone_module(*parent.flow), get_path("m.dgm"));
  load(get_path("m.dgm"))->sample(3, {}, make_generator(1));
  EXPECT_TRUE(at::globalContext().defaultGenerator(torch::kCPU).get_state().equal(random_state));
  EXPECT_EQ(at::get_num_threads(), thread_count);
  EXPECT_EQ(torch::get_default_dtype(), torch::kFloat);
}

TEST_F(ModuleTest, ScoresConcurrentlyInInferenceMode) {
  const ParentModule parent;
  randomize_parameters(*parent.flow);
  const Tensor x = torch::randn({200, 3});
  std::array<Tensor, 4> scores;
  std::vector<std::jthread> threads;
  threads.reserve(scores.size());
  for (Tensor& score : scores) {
    threads.emplace_back([&] {
      const c10::InferenceMode inference;
      score = parent.flow->log_prob(x);
    });
  }
  threads.clear();
  for (const Tensor& score : scores) EXPECT_TRUE(is_close(score, parent.flow->log_prob(x), kTolerance32));
}

}  // namespace
}  // namespace dgm::test
