// Tests of every model under a host program's thread-local modes and special tensor types.

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/utils.h>

#include "contract/subjects.h"

namespace dgm::test {
namespace {

class HostStateContract : public Contract<Model> {
 protected:
  double get_noise_scale() const override { return 0.3; }

  void SetUp() override {
    Contract::SetUp();
    context = make_valid_context(kRowCount);
    noise = make_normal_noise(kRowCount, subject->noise_features());
    x = subject->from_noise(noise, context).detach();
  }

  static constexpr int64_t kRowCount = 5;
  Tensor context, noise, x;
};

TEST_P(HostStateContract, AutocastDoesNotChangeResults) {
  subject->to(torch::kFloat);
  const auto compute_results = [&] {
    return at::cat({subject->log_prob(x, context).unsqueeze(1), subject->from_noise(noise, context),
                    subject->training_score(x, context, {make_generator(1)}).unsqueeze(1)},
                   1);
  };
  const Tensor expected = compute_results();
  at::autocast::set_autocast_enabled(get_device().type(), true);
  const auto restore =
      c10::make_scope_exit([&] { at::autocast::set_autocast_enabled(get_device().type(), false); });
  EXPECT_TRUE(is_close(compute_results(), expected, 0));
  EXPECT_TRUE(at::autocast::is_autocast_enabled(get_device().type()));
}

TEST_P(HostStateContract, HandlesNegatedViews) {
  const auto make_view = [](const Tensor& values) {
    return values.defined() ? at::_neg_view(-values) : values;
  };
  EXPECT_TRUE(is_close(subject->log_prob(make_view(x), make_view(context)), subject->log_prob(x, context),
                       kTolerance64));
  EXPECT_TRUE(is_close(subject->from_noise(make_view(noise), make_view(context)), x, kTolerance64));
}

TEST_P(HostStateContract, ForwardModeTangentMatchesReverseModeGradient) {
  const Tensor input = x.clone().requires_grad_();
  const Tensor direction = torch::randn_like(x);
  const Tensor expected =
      (compute_gradients(subject->log_prob(input, context).sum(), {input}).front() * direction).sum(1);

  const torch::NoGradGuard no_grad;
  const uint64_t level = torch::autograd::forward_ad::enter_dual_level();
  const auto restore = c10::make_scope_exit([&] { torch::autograd::forward_ad::exit_dual_level(level); });
  const auto index = static_cast<int64_t>(level);
  const Tensor tangent =
      std::get<1>(at::_unpack_dual(subject->log_prob(at::_make_dual(x, direction, index), context), index));
  // An undefined tangent is zero, which is correct for binarized pixels.
  EXPECT_TRUE(is_close(tangent.defined() ? tangent : at::zeros_like(expected), expected, 100 * kTolerance64));
}

INSTANTIATE_TEST_SUITE_P(All, HostStateContract, testing::ValuesIn(make_embedding_subjects()),
                         testing::PrintToStringParamName());

using TrainingScoreTest = Fixture;

TEST_F(TrainingScoreTest, WrappersForwardInnerModelObjective) {
  const Recipe recipe = registry().recipe("dlgm", {{"hidden", "4"}, {"warmup", "7"}});
  const auto make_step = [] { return TrainingStep{make_generator(3), 0.25}; };
  const Tensor x = torch::randn({6, 2}, torch::kDouble);
  const auto inner = recipe.build({2});
  randomize_parameters(*inner);
  const Tensor expected = inner->training_score(x, {}, make_step());
  ASSERT_FALSE(is_close(expected, inner->log_prob(x), 1e-2));

  const Mixture mixture({inner});
  const Flow flow(std::make_shared<ActNorm>(2), inner);
  for (const Model* wrapper : std::vector<const Model*>{&mixture, &flow}) {
    EXPECT_TRUE(is_close(wrapper->training_score(x, {}, make_step()), expected, kTolerance32));
    EXPECT_EQ(wrapper->get_traits().warmup_steps, 7);
  }

  TableModel table(make_real_schema(2), recipe);
  table.initialize(x, {});
  save(table, get_path("m.dgm"));
  const TableModel::InnerRows rows = table.encode_inner_rows(x, {});
  EXPECT_TRUE(is_close(load(get_path("m.dgm"))->training_score(x, {}, make_step()),
                       table.inner().training_score(rows.x, {}, make_step()) + rows.log_det, kTolerance32));

  const Split split({3, 0, {2, 0, 0}}, [&](const Variables& variables) { return recipe.build(variables); });
  const Tensor category = torch::ones({6, 1}, torch::kDouble);
  const Tensor one_hot =
      split.categorical_model().encode_inputs(category.to(torch::kFloat), {}).slice(0, 0, -1).t();
  EXPECT_TRUE(is_close(split.training_score(at::cat({category, x}, 1), {}, make_step()),
                       split.categorical_model().log_prob(category) +
                           split.real_model().training_score(x, one_hot, make_step()),
                       kTolerance32));
}

}  // namespace
}  // namespace dgm::test
