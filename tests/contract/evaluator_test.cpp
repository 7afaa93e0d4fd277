// Tests of Evaluator against the tensor methods, on composed models, users' kernels and impossible rows.

#include "contract/subjects.h"

namespace dgm::test {
namespace {

/// Evaluates each row of `input` with an Evaluator, and returns the scores [rows, 1] or the samples.
Tensor evaluate_rows(const std::shared_ptr<Model>& model, const Tensor& input, const Tensor& context,
                     bool is_sampling) {
  const auto get_row = [](const Tensor& matrix, int64_t i) {
    return matrix.defined() ? std::span(matrix[i].data_ptr<double>(), matrix.size(1)) : std::span<double>();
  };
  Evaluator evaluator(model);
  Tensor output = torch::empty({input.size(0), is_sampling ? model->features() : 1}, torch::kDouble);
  for (int64_t i = 0; i < input.size(0); ++i) {
    if (is_sampling) evaluator.from_noise(get_row(input, i), get_row(output, i), get_row(context, i));
    if (!is_sampling) get_row(output, i)[0] = evaluator.log_prob(get_row(input, i), get_row(context, i));
  }
  return output;
}

/// NaN and infinities must be in the same entries.
void expect_evaluator_matches(const std::shared_ptr<Model>& model, const Tensor& x, const Tensor& context) {
  const auto mark_non_finite = [](const Tensor& values) { return values.nan_to_num(1e100, 2e100, -2e100); };
  const Tensor noise = torch::randn({x.size(0), model->noise_features()}, torch::kDouble);
  EXPECT_TRUE(is_close(mark_non_finite(evaluate_rows(model, x, context, false).squeeze(1)),
                       mark_non_finite(model->log_prob(x, context)), 100 * kTolerance64));
  EXPECT_TRUE(is_close(mark_non_finite(evaluate_rows(model, noise, context, true)),
                       mark_non_finite(model->from_noise(noise, context)), kTolerance64));
}

using EvaluatorContract = Contract<Model>;

TEST_P(EvaluatorContract, MatchesBatchOnComposedModel) {
  if (!get_device().is_cpu()) GTEST_SKIP() << "Evaluator supports only the CPU";
  const Tensor context = make_context(20);
  expect_evaluator_matches(subject, subject->sample(20, context).contiguous(), context);
}

INSTANTIATE_TEST_SUITE_P(All, EvaluatorContract, testing::ValuesIn(make_composed_subjects()),
                         testing::PrintToStringParamName());

using EvaluatorTest = Fixture;

TEST_F(EvaluatorTest, MatchesBatchOnImpossibleCellsAndSeveralPeriodicColumns) {
  const Column angle{.name = "angle", .range = {0, 1, true}};
  Schema schema{{angle,
                 Column::make_text("kind", {"a", "b", "c"}),
                 angle,
                 {.name = "share", .values = {0}, .range = {0, 1}},
                 Column::make_real("constant", torch::full({2}, 2))},
                {Column::make_text("side", {"l", "r"}), {.name = "dose", .range = {0, 1}}}};
  schema.features[2].name = "phase";
  for (const char* name : {"gmm", "made", "maf"}) {
    SCOPED_TRACE(name);
    const auto model = std::make_shared<TableModel>(schema, registry().recipe(name));
    randomize_parameters(*model, 0.05);
    model->to(torch::kDouble);
    const Tensor context = torch::rand({300, 2}, torch::kDouble);
    context.select(1, 0).round_();
    const Tensor x = model->sample(300, context).contiguous();
    x.slice(1, 0, 3, 2).uniform_(-0.15, 0.15);
    for (int64_t column = 0; column < 7; ++column) {
      const Tensor cells = column < 5 ? x.select(1, column) : context.select(1, column - 5);
      cells[2 * column] = 7.5;
      if (column < 5) cells[2 * column + 1] = NAN;
    }
    ASSERT_EQ(to_double(model->log_prob(x, context).isneginf().sum()), 5);
    expect_evaluator_matches(model, x, context);
  }
}

/// The identity, whose kernel reports a log-determinant of 1 forward and -1 in the inverse.
class MarkedIdentity : public Bijection {
 public:
  MarkedIdentity() : Bijection(1) {}

  std::unique_ptr<RowMap> row_map(Direction direction) const override {
    struct Kernel : RowMap {
      double run(Values x, Values /*context*/, std::span<double> y) override {
        y[0] = x[0];
        return log_det;
      }
      double log_det = 0;
    };
    auto kernel = std::make_unique<Kernel>();
    kernel->log_det = direction == Direction::kForward ? 1 : -1;
    return kernel;
  }

 private:
  Mapped do_forward(const Tensor& x, const Tensor& /*context*/) const override { return {x, 0 * x.sum(1)}; }
  Mapped do_inverse(const Tensor& y, const Tensor& context) const override { return do_forward(y, context); }
};

/// A built-in model whose kernel scores 10 x, and samples twice its noise.
class MarkedNormal : public StandardNormal {
 public:
  MarkedNormal() : StandardNormal(1) {}

  std::unique_ptr<RowKernel> row_kernel() const override {
    struct Kernel : RowKernel {
      double log_prob(Values x, Values /*context*/) override { return 10 * x[0]; }
      void from_noise(Values noise, Values /*context*/, std::span<double> x) override { x[0] = 2 * noise[0]; }
    };
    return std::make_unique<Kernel>();
  }
};

TEST_F(EvaluatorTest, CallsOverriddenKernelsInsideComposite) {
  const auto flow =
      std::make_shared<Flow>(inverted(std::make_shared<MarkedIdentity>()), std::make_shared<MarkedNormal>());
  Evaluator evaluator(std::make_shared<Mixture>(std::vector<std::shared_ptr<Model>>{flow}));
  EXPECT_EQ(evaluator.log_prob(std::array{3.0}), 31);
  std::array<double, 1> x{};
  evaluator.from_noise(std::array{0.0, 4.0}, x);
  EXPECT_EQ(x[0], 8);
}

}  // namespace
}  // namespace dgm::test
