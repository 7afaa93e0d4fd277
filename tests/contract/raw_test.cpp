// Tests of every model on every column type.

#include <torch/utils.h>

#include "contract/subjects.h"
#include "dgm/latent/dlgm.h"

namespace dgm::test {
namespace {

class RawContract : public Contract<Model> {
 protected:
  double get_noise_scale() const override { return 0.2; }
  const TableModel& get_table_model() const { return *subject->as<TableModel>(); }

  /// Returns the subject's model type on `columns`, which must be few enough for quadrature.
  std::shared_ptr<TableModel> make_model_with_columns(const std::vector<Column>& columns) const {
    Schema schema{columns};
    if (get_table_model().abilities().graph) schema.graph = {{0, std::ssize(columns) - 1}};
    auto model = std::make_shared<TableModel>(schema, get_table_model().inner().recipe().value());
    randomize_parameters(*model, get_noise_scale());
    model->to(get_device(), torch::kDouble);
    // Quadrature needs a latent model's true density, which few importance samples estimate with a bias.
    if (auto* dlgm = model->inner().as<Dlgm>()) dlgm->set_eval_samples(1024);
    return model;
  }

  /// Returns the size of a quadrature grid. A latent model's density is smooth, and costly to estimate.
  int64_t get_cell_count() const { return subject->is_exact() ? 4000 : 400; }

  const Tensor context = make_matrix({{1}});
  const torch::NoGradGuard no_grad;
};

TEST_P(RawContract, SamplesLieInColumnSupport) {
  const Tensor x = subject->sample(2000, context, make_generator(0)).cpu();
  EXPECT_TRUE((x >= make_matrix({{0, 0, -1, -INFINITY, 0}})).all().item<bool>());
  EXPECT_TRUE((x <= make_matrix({{INFINITY, 2, 3, INFINITY, 1}})).all().item<bool>());
  EXPECT_TRUE(is_close(x.select(1, 3), x.select(1, 3).round(), 0));
  EXPECT_GT(to_double((x.select(1, 0) == 0).sum()), 100);
  EXPECT_TRUE(is_all_finite(subject->log_prob(x, context)));
}

TEST_P(RawContract, SupportIncludesBoundAndExcludesValuesOutside) {
  const Tensor scores =
      subject->log_prob(make_matrix({{1, 0, -1, 3, 0}, {-1e-9, 0, 0, 3, 0.2}, {1, 0, 0, 3, 1.001}}), context)
          .cpu();
  EXPECT_TRUE(scores.isneginf().equal(torch::tensor({false, true, true})));
  EXPECT_TRUE(is_all_finite(scores[0]));
}

TEST_P(RawContract, PeriodicDensityIsContinuousAtWrapAround) {
  const Tensor x = make_matrix(
      {{1, 0, -1 + 1e-9, 3, 0.2}, {1, 0, 3 - 1e-9, 3, 0.2}, {1, 0, 0.5, 3, 0.2}, {1, 0, 8.5, 3, 0.2}});
  const Tensor scores = subject->log_prob(x, context);
  EXPECT_TRUE(is_close(scores[0], scores[1], 1e-6));
  EXPECT_TRUE(is_close(scores[2], scores[3], kTolerance64));
}

// Sums over the categories and the point mass, and integrates the continuous part with the midpoint rule.
TEST_P(RawContract, MixedDistributionIsNormalizedAndMatchesSamples) {
  if (!subject->is_exact()) GTEST_SKIP() << "the model's density is inexact";
  constexpr int64_t kCellCount = 250;
  const std::vector<Column> features = make_raw_schema().features;
  const auto model =
      make_model_with_columns({features[1], {.name = "share", .values = {1}, .range = {0, 1}}, features[2]});
  const Tensor t = (torch::arange(kCellCount, torch::kDouble) + 0.5) / kCellCount;
  // The grid is finer near both bounds, where the density may be steep.
  const Tensor logit = 24 * t - 12;
  const Tensor fractions = at::cat({logit.sigmoid(), torch::ones(1)});
  const Tensor widths = at::cat({logit.sigmoid() * (-logit).sigmoid() * 24 / kCellCount, torch::ones(1)});
  const Tensor points = torch::cartesian_prod({torch::arange(3, torch::kDouble), fractions, 4 * t - 1});
  const Tensor mass = model->log_prob(points).cpu().exp().view({3, kCellCount + 1, kCellCount}) *
                      widths.unsqueeze(1) * 4 / kCellCount;
  EXPECT_NEAR(to_double(mass.sum()), 1, 5 * kQuadratureTolerance);

  const Tensor x = model->sample(40'000, {}, make_generator(1)).cpu();
  const auto compute_frequency = [](const Tensor& event) {
    return to_double(event.to(torch::kDouble).mean());
  };
  EXPECT_NEAR(compute_frequency((x.select(1, 0) == 2) & (x.select(1, 1) == 1)),
              to_double(mass[2][kCellCount].sum()), 0.01);
  EXPECT_NEAR(compute_frequency((x.select(1, 1) < 0.5) & (x.select(1, 2) < -0.6)),
              to_double(mass.slice(1, 0, kCellCount / 2).slice(2, 0, kCellCount / 10).sum()), 0.01);
}

TEST_P(RawContract, EvidenceAndImputationMatchQuadrature) {
  if (has_learned_conditionals())
    GTEST_SKIP() << "the conditionals agree with the density only after training";
  const int64_t cell_count = get_cell_count();
  const auto model =
      make_model_with_columns({make_raw_schema().features[1], {.name = "a", .values = {2}}, {"b"}});
  const Tensor t = (torch::arange(cell_count, torch::kDouble) + 0.5) / cell_count * 12 - 6;
  const Tensor points =
      torch::cartesian_prod({torch::arange(3, torch::kDouble), at::cat({t.sinh(), torch::full({1}, 2)}),
                             torch::full({1}, 0.7, torch::kDouble)});
  Tensor mass =
      model->log_prob(points).cpu().exp() * at::cat({t.cosh() * 12 / cell_count, torch::ones(1)}).repeat(3);
  mass /= mass.sum();

  const auto integrand = [](const Tensor& x) { return x.select(1, 1).tanh() + (x.select(1, 0) == 1); };
  const montecarlo::Estimate estimate =
      montecarlo::expectation(*model->conditionable(), {.given = {{2, 0.7}}}, integrand,
                              {.samples = 20'000, .generator = make_generator(0)});
  EXPECT_NEAR(estimate.value, to_double(mass.dot(integrand(points))), 4 * estimate.std_error);
  EXPECT_GT(estimate.effective_samples, 2000);

  const Tensor continuous_mass = mass.view({3, -1})[1].slice(0, 0, cell_count);
  const Tensor a = t.sinh();
  const double point_mass_probability =
      to_double(mass.view({3, -1})[1][cell_count] / mass.view({3, -1})[1].sum());
  const double mean = to_double(continuous_mass.dot(a) / continuous_mass.sum());
  const double deviation =
      std::sqrt(to_double(continuous_mass.dot((a - mean).square()) / continuous_mass.sum()));
  const double imputed = to_double(model->impute(make_matrix({{1, NAN, 0.7}}))[0][1]);
  EXPECT_TRUE(imputed == 2 ? point_mass_probability > 0.4 : point_mass_probability < 0.6)
      << point_mass_probability;
  EXPECT_NEAR(imputed, imputed == 2 ? 2 : mean, deviation / 10);
}

TEST_P(RawContract, EvidenceNearWrapAroundCountsBothPreimages) {
  const auto model = make_model_with_columns({make_raw_schema().features[2], {"a"}});
  const Tensor t = torch::linspace(-6, 6, get_cell_count(), torch::kDouble);
  const Tensor mass =
      model->log_prob(torch::stack({torch::full_like(t, 2.95), t.sinh()}, 1)).cpu().exp() * t.cosh();
  const auto integrand = [](const Tensor& x) { return x.select(1, 1).tanh(); };
  const montecarlo::Estimate estimate =
      montecarlo::expectation(*model->conditionable(), {.given = {{0, 2.95}}}, integrand,
                              {.samples = 20'000, .generator = make_generator(0)});
  EXPECT_NEAR(estimate.value, to_double(mass.dot(t.sinh().tanh()) / mass.sum()), 4 * estimate.std_error);
}

TEST_P(RawContract, EvidenceOnPointMassIsSatisfied) {
  for (const double amount : {0.0, 1.5}) {
    const Tensor x =
        montecarlo::sample(*get_table_model().conditionable(context), {.given = {{0, amount}, {1, 2}}}, 20,
                           {.context = context, .generator = make_generator(0)})
            .x;
    EXPECT_TRUE(is_close(x.slice(1, 0, 2), make_matrix({{amount, 2}}).expand({20, 2}), 0));
    EXPECT_TRUE(is_all_finite(subject->log_prob(x, context)));
  }
}

TEST_P(RawContract, SaveAndClonePreserveSchemaSamplesAndScores) {
  const Tensor x = subject->sample(50, context, make_generator(0));
  save(*subject, get_path("m.dgm"));
  for (const std::shared_ptr<Model>& copy : {load(get_path("m.dgm")), clone_module(*subject)}) {
    copy->to(get_device());
    EXPECT_EQ(copy->as<TableModel>()->schema(), get_table_model().schema());
    EXPECT_TRUE(is_close(copy->sample(50, context, make_generator(0)), x, 0));
    EXPECT_TRUE(is_close(copy->log_prob(x, context), subject->log_prob(x, context), 0));
  }
}

INSTANTIATE_TEST_SUITE_P(All, RawContract, testing::ValuesIn(make_raw_subjects()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace dgm::test
