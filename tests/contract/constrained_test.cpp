// Tests of every model with ordinal columns, inferred bounds, relations and missing values.

#include <torch/utils.h>

#include "contract/subjects.h"

namespace dgm::test {
namespace {

class ConstrainedContract : public Contract<Model> {
 protected:
  double get_noise_scale() const override { return 0.2; }
  const TableModel& get_table_model() const { return *subject->as<TableModel>(); }

  const Tensor context = make_matrix({{1}});
  const torch::NoGradGuard no_grad;
};

TEST_P(ConstrainedContract, SamplesSatisfyBoundsAndRelations) {
  const Tensor rows = subject->sample(2000, context, make_generator(0)).cpu();
  const std::vector<Tensor> x = rows.unbind(1);
  EXPECT_GE(to_double(x[1].min()), 0);
  EXPECT_TRUE(is_close(x[2], x[0] + x[1], kTolerance64));
  EXPECT_TRUE((x[4] >= x[3]).all().item<bool>());
  EXPECT_TRUE((x[5] == (x[0] < 3)).all().item<bool>());
  EXPECT_TRUE(is_all_finite(subject->log_prob(rows, context)));
}

TEST_P(ConstrainedContract, OrdinalMassFunctionSumsToOne) {
  if (!subject->is_exact()) GTEST_SKIP() << "the model's density is inexact";
  TableModel model({{get_table_model().schema().features[0]}}, get_table_model().inner().recipe().value());
  randomize_parameters(model, get_noise_scale());
  model.to(get_device(), torch::kDouble);
  const Tensor scores = model.log_prob(torch::arange(-5, 10, torch::kDouble).unsqueeze(1));
  EXPECT_TRUE(is_all_finite(scores));
  EXPECT_NEAR(to_double(scores.exp().sum()), 1, 1e-6);
}

TEST_P(ConstrainedContract, ScoreOfIncompleteRowMatchesQuadrature) {
  if (has_learned_conditionals())
    GTEST_SKIP() << "the conditionals agree with the density only after training";
  constexpr int64_t kCellCount = 2000;
  TableModel model({{get_table_model().schema().features[0], {"a"}, {"b"}}},
                   get_table_model().inner().recipe().value());
  randomize_parameters(model, get_noise_scale());
  model.to(get_device(), torch::kDouble);
  const Tensor t = (torch::arange(kCellCount, torch::kDouble) + 0.5) / kCellCount * 12 - 6;
  const Tensor points = torch::cartesian_prod(
      {torch::arange(1, 4, torch::kDouble), t.sinh(), torch::full({1}, 0.7, torch::kDouble)});
  const Tensor mass = model.log_prob(points).cpu().exp().view({3, -1}).mv(t.cosh()) * 12 / kCellCount;
  const Tensor scores = model.compute_observed_log_prob(make_matrix({{2, NAN, 0.7}, {NAN, NAN, 0.7}}));
  // The estimate has at least 24 effective draws, so its standard error is at most 0.2.
  EXPECT_NEAR(to_double(scores[0]), to_double(mass[1].log()), 0.2);
  EXPECT_NEAR(to_double(scores[1]), to_double(mass.sum().log()), 0.2);
}

TEST_P(ConstrainedContract, SaveAndClonePreserveSchemaAndMissingness) {
  const Tensor x = subject->sample(200, context, make_generator(0));
  const Tensor contexts = context.expand({200, 1});
  const Tensor mask = get_table_model().sample_missing_cells(x, contexts, make_generator(0));
  EXPECT_TRUE(mask.any(0).cpu().equal(torch::arange(6) < 2));
  save(*subject, get_path("m.dgm"));
  for (const std::shared_ptr<Model>& copy : {load(get_path("m.dgm")), clone_module(*subject)}) {
    copy->to(get_device());
    EXPECT_EQ(copy->as<TableModel>()->schema(), get_table_model().schema());
    EXPECT_TRUE(copy->as<TableModel>()->sample_missing_cells(x, contexts, make_generator(0)).equal(mask));
  }
}

INSTANTIATE_TEST_SUITE_P(All, ConstrainedContract, testing::ValuesIn(make_constrained_subjects()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace dgm::test
