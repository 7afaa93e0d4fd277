#include "contract/subjects.h"

namespace dgm::test {
namespace {

class MixedContract : public Contract<Model> {
 protected:
  const Tensor context = make_matrix({{1}});
};

// On CUDA this compares the GPU with the CPU.
TEST_P(MixedContract, ScoresAndQueriesMatchCpuClone) {
  const std::shared_ptr<Model> cpu_copy = clone_module(*subject);
  cpu_copy->to(torch::kCPU);
  const auto sample_with_evidence = [&](const Model& model) {
    return montecarlo::sample(model, {.given = {{1, 2}, {3, 0.25}}}, 30,
                              {.context = context, .generator = make_generator(1)})
        .x;
  };
  const Tensor x = sample_with_evidence(*subject);
  EXPECT_TRUE(is_close(x, sample_with_evidence(*cpu_copy), kTolerance64));
  EXPECT_TRUE(is_close(x.slice(1, 1), make_matrix({{2, 2, 0.25}}).expand({30, 3}), 0));
  EXPECT_TRUE(is_close(subject->log_prob_by_feature(x, context), cpu_copy->log_prob_by_feature(x, context),
                       kTolerance64));
}

TEST_P(MixedContract, UnseenValuesHaveZeroProbability) {
  const Tensor x = make_matrix({{0, 1, 2, 0}, {0, 3, 2, 0}, {0, 1, 2.5, 0}, {0, 1, 2, 0}});
  EXPECT_TRUE(
      subject->log_prob(x, make_matrix({{0}, {0}, {0}, {-1}})).isneginf().cpu().equal(torch::arange(4) > 0));
}

TEST_P(MixedContract, TrainingLearnsCategoricalConditional) {
  const Tensor x = subject->sample(500, context, make_generator(1)).cpu();
  x.select(1, 1).copy_(x.select(1, 0) > x.select(1, 0).median());
  const auto compute_category_score = [&] {
    return to_double(subject->log_prob_by_feature(x, context).select(1, 1).mean());
  };
  train(*subject, {x, context.expand({500, 1})}, {.epochs = 20, .learning_rate = 0.03});
  EXPECT_GT(compute_category_score(), -0.5 * std::log(2));
}

INSTANTIATE_TEST_SUITE_P(All, MixedContract, testing::ValuesIn(make_mixed_subjects()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace dgm::test
