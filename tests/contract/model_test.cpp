#include <torch/optim/sgd.h>
#include <torch/utils.h>

#include "contract/subjects.h"
#include "dgm/train/optimizer.h"

namespace dgm::test {
namespace {

class ModelContract : public Contract<Model> {
 protected:
  void SetUp() override {
    Contract::SetUp();
    context = make_context(kRowCount);
    x = subject->sample(kRowCount, context, make_generator(1));
  }

  const Model& get_inner_model() const {
    return subject->as<TableModel>() != nullptr ? subject->as<TableModel>()->inner() : *subject;
  }
  Tensor compute_scores(const Model& model) const { return model.log_prob(x, context).detach(); }

  static constexpr int64_t kRowCount = 37;
  Tensor x, context;
};

TEST_P(ModelContract, GradientsMatchFiniteDifferences) {
  expect_correct_gradients([&] { return subject->log_prob(x, context).mean(); },
                           collect_leaves(*subject, {x, context}));
}

TEST_P(ModelContract, SecondDerivativesMatchFiniteDifferences) {
  std::vector<Tensor> inputs = {x.requires_grad_()};
  if (context.defined()) inputs.push_back(context.requires_grad_());
  expect_correct_gradients(
      [&] {
        return at::cat(compute_gradients(subject->log_prob(x, context).sum(), inputs, true), 1)
            .square()
            .sum()
            .log1p();
      },
      inputs);
}

TEST_P(ModelContract, FusedMatchesPortableOnCpu) {
  const Tensor noise = make_normal_noise(kRowCount, subject->noise_features());
  const std::shared_ptr<Model> reference = clone_module(*subject);
  reference->to(torch::kCPU);
  const auto [scores, samples] = [&] {
    const PortableScope portable;
    return std::pair(compute_scores(*reference), reference->from_noise(noise, context));
  }();
  for_each_simd_target([&] {
    EXPECT_TRUE(is_close(compute_scores(*subject), scores, kTolerance64));
    EXPECT_TRUE(is_close(subject->from_noise(noise, context), samples, kTolerance64));
  });
}

TEST_P(ModelContract, SampleIsDeterministicFunctionOfNoise) {
  const Tensor noise =
      sample_noise({kRowCount, subject->noise_features()}, subject->tensor_options(), make_generator(1));
  EXPECT_TRUE(is_close(subject->from_noise(noise, context), x, 0));
  EXPECT_FALSE(subject->sample(kRowCount, context, make_generator(2)).equal(x));
  EXPECT_FALSE(x.requires_grad());
}

TEST_P(ModelContract, EncodeDecodeRoundTrips) {
  if (subject->latent_features() == 0) {
    EXPECT_THROW(subject->encode(x, context), UsageError);
    return;
  }
  const Tensor z = subject->encode(x, context);
  EXPECT_EQ(z.sizes(), torch::IntArrayRef({kRowCount, subject->latent_features()}));
  if (get_inner_model().as<Flow>() != nullptr) {
    EXPECT_TRUE(is_close(subject->decode(z, context), x, kTolerance64));
  }
}

TEST_P(ModelContract, PerFeatureTermsSumToLogProb) {
  if (get_inner_model().recipe()->abilities.terms) {
    EXPECT_TRUE(
        is_close(subject->log_prob_by_feature(x, context).sum(1), compute_scores(*subject), kTolerance64));
  } else {
    EXPECT_TRUE(throws_with_message<UsageError>([&] { subject->log_prob_by_feature(x, context); },
                                                {"made or bayes-net"}));
  }
}

TEST_P(ModelContract, SupportsEvidenceAndMissingValuesAsDeclared) {
  const auto sample_with_evidence = [&] {
    return subject
        ->weighted_from_noise({.given = {{0, 1}}}, make_normal_noise(kRowCount, subject->noise_features()),
                              context)
        .x;
  };
  if (get_inner_model().recipe()->abilities.evidence) {
    EXPECT_TRUE(is_close(sample_with_evidence().select(1, 0), torch::ones(kRowCount), 0));
  } else {
    EXPECT_THROW(sample_with_evidence(), UsageError);
  }
  x.slice(0, 0, kRowCount, 2).select(1, 0).fill_(NAN);
  if (get_inner_model().recipe()->abilities.missing) {
    EXPECT_TRUE(is_all_finite(subject->log_prob(x, context)) && is_all_finite(subject->impute(x, context)));
  } else {
    EXPECT_TRUE(subject->log_prob(x, context).isnan().equal(x.isnan().any(1)));
  }
}

TEST_P(ModelContract, SaveLoadRoundTripsUnderDifferentSeed) {
  save(*subject, get_path("model.dgm"));
  torch::manual_seed(2);
  const std::shared_ptr<Model> loaded = load(get_path("model.dgm"));
  loaded->to(get_device());
  EXPECT_TRUE(is_close(compute_scores(*loaded), compute_scores(*subject), 0));
  EXPECT_TRUE(is_close(loaded->sample(kRowCount, context, make_generator(1)), x, 0));
}

TEST_P(ModelContract, CloneIsEqualAndIndependent) {
  const Tensor expected = compute_scores(*subject);
  const std::shared_ptr<Model> copy = clone_module(*subject);
  randomize_parameters(*subject);
  EXPECT_TRUE(is_close(compute_scores(*copy), expected, 0));
  EXPECT_FALSE(is_close(compute_scores(*subject), expected, kTolerance32));
}

TEST_P(ModelContract, SupportsDtypeCastOfParentModule) {
  const Tensor expected = compute_scores(*subject);
  torch::nn::Module parent;
  parent.register_module("child", subject);
  parent.to(torch::kFloat);
  EXPECT_TRUE(is_close(compute_scores(*subject), expected, kTolerance32));
  EXPECT_EQ(subject->sample(kRowCount, context).dtype(),
            subject->as<TableModel>() ? torch::kDouble : torch::kFloat);
  parent.to(torch::kDouble);
  EXPECT_TRUE(
      is_close(compute_scores(*subject), expected, kTolerance64));  // the weights were initialized in float32
  EXPECT_EQ(subject->sample(kRowCount, context).dtype(), torch::kDouble);
  EXPECT_EQ(subject->sample(kRowCount, context).device(), get_device());
}

// The fused optimizer updates weights without incrementing their version counters, so cached weights would
// become stale.
TEST_P(ModelContract, ScoresReflectOptimizerUpdates) {
  x = x + 0.5;
  const double initial_score = to_double(compute_scores(*subject).mean());
  Optimizer optimizer(subject->parameters(), 0, 1);
  optimizer.set_learning_rate(1e-4);
  optimizer.step(-subject->log_prob(x, context).mean());
  const double updated_score = to_double(compute_scores(*subject).mean());
  EXPECT_GT(updated_score, initial_score);
  EXPECT_TRUE(is_close(compute_scores(*subject), compute_scores(*clone_module(*subject)), 0));

  (-subject->log_prob(x, context).mean()).backward();
  torch::optim::SGD(subject->parameters(), 1e-6).step();
  EXPECT_GT(to_double(compute_scores(*subject).mean()), updated_score);
}

TEST_P(ModelContract, AcceptsEmptySingleRowAndLargeBatches) {
  for (const int64_t row_count : {0, 1, 1000}) {
    const Tensor batch_context = make_context(row_count);
    const Tensor samples = subject->sample(row_count, batch_context);
    EXPECT_EQ(samples.sizes(), torch::IntArrayRef({row_count, subject->features()}));
    const Tensor scores = subject->log_prob(samples, batch_context);
    EXPECT_EQ(scores.sizes(), torch::IntArrayRef({row_count}));
    EXPECT_TRUE(is_all_finite(scores));
  }
}

TEST_P(ModelContract, RowScoreIsIndependentOfBatch) {
  subject->train();
  const Tensor first_context = context.defined() ? context[0] : context;
  const Tensor single_score = subject->log_prob(x[0], first_context);
  const Tensor batch_scores =
      subject->log_prob(torch::stack({x[0], torch::full_like(x[0], 1000)}), first_context);
  EXPECT_TRUE(is_close(batch_scores[0], single_score, kTolerance64));
}

TEST_P(ModelContract, AcceptsLeadingDimensionsAndStridedInput) {
  const Tensor strided = torch::stack({x, x}, 2).permute({2, 0, 1});
  EXPECT_TRUE(is_close(subject->log_prob(strided, context), compute_scores(*subject).expand({2, kRowCount}),
                       kTolerance64));
  EXPECT_TRUE(
      is_close(subject->log_prob(x.t().contiguous().t(), context), compute_scores(*subject), kTolerance64));
}

TEST_P(ModelContract, UsesAndValidatesContext) {
  if (subject->context() > 0) {
    EXPECT_FALSE(is_close(subject->log_prob(x, context + 1), compute_scores(*subject), kTolerance32));
    EXPECT_TRUE(throws_with_message<UsageError>([&] { subject->log_prob(x); }, {"context", "is undefined"}));
  } else {
    EXPECT_TRUE(throws_with_message<UsageError>([&] { subject->log_prob(x, x); }, {"unconditional"}));
  }
}

TEST_P(ModelContract, ShapeErrorReportsExpectedAndActual) {
  EXPECT_TRUE(
      throws_with_message<UsageError>([&] { subject->log_prob(make_normal_noise(2, 9), make_context(2)); },
                                      {fmt::format("[..., {}]", subject->features()), "[2, 9]"}));
}

TEST_P(ModelContract, TrainingIncreasesLogProb) {
  context = make_context(300);
  x = 0.3 * make_normal_noise(300, subject->features()) + 1;
  // Only the first initialisation has an effect, so any gain on other data comes from optimisation.
  subject = GetParam().create();
  subject->to(get_device());
  subject->initialize(make_normal_noise(300, subject->features()), context);
  const double initial_score = to_double(compute_scores(*subject).mean());
  train(*subject, {x, context}, {.epochs = 10});
  EXPECT_GT(to_double(compute_scores(*subject).mean()), initial_score + 0.1);
}

INSTANTIATE_TEST_SUITE_P(All, ModelContract, testing::ValuesIn(make_model_subjects()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace dgm::test
