#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/serialization/import.h>

#include "contract/subjects.h"

namespace dgm::test {
namespace {

using TorchScriptTest = Fixture;

/// A user-defined N(mean, 1) that reads the batch size. If `has_branch`, it also branches on the batch size,
/// which tracing cannot capture.
class ShiftedNormal : public Model {
 public:
  explicit ShiftedNormal(bool has_branch)
      : Model(1, 0), has_branch_(has_branch), mean_(register_parameter("mean", torch::ones({1}))) {}

 private:
  Tensor do_log_prob(const Tensor& x, const Tensor& /*context*/) const override {
    if (has_branch_ && x.size(0) == 1) return x.sum(1);
    return torch::full({x.size(0)}, -std::log(2 * M_PI) / 2, x.options()) -
           (x - mean_).square().view({x.size(0)}) / 2;
  }
  Tensor do_from_noise(const Tensor& noise, const Tensor& /*context*/) const override {
    return noise + mean_;
  }
  std::shared_ptr<Module> do_rebuild() const override { return std::make_shared<ShiftedNormal>(has_branch_); }

  bool has_branch_;
  Tensor mean_;
};

TEST_F(TorchScriptTest, CustomModelExportsAndEvaluates) {
  const auto model = std::make_shared<ShiftedNormal>(false);
  export_torchscript(*model, get_path("m.pt"));
  const Tensor x = torch::randn({7, 1}).requires_grad_();
  const Tensor scores = torch::jit::load(get_path("m.pt")).forward({x}).toTensor();
  EXPECT_TRUE(is_close(scores, model->log_prob(x), kTolerance32));
  EXPECT_TRUE(is_close(compute_gradients(scores.sum(), {x}).front(), 1 - x, kTolerance32));

  Evaluator evaluator(model);
  EXPECT_NEAR(evaluator.log_prob(std::array{1.0}), -std::log(2 * M_PI) / 2, kTolerance32);
  EXPECT_TRUE(
      throws_with_message<UsageError>([&] { evaluator.log_prob(std::array{1.0, 2.0}); }, {"[1]", "[2]"}));
}

TEST_F(TorchScriptTest, RejectsIncorrectTraceAndPreservesExistingFile) {
  write_file("m.pt", "old");
  EXPECT_TRUE(throws_with_message([&] { export_torchscript(ShiftedNormal(true), get_path("m.pt")); },
                                  {"log_prob differs"}));
  EXPECT_EQ(read_file("m.pt"), "old");
}

TEST_F(TorchScriptTest, ExportKeepsFloat64ColumnsAndStoresNamesAsAttributes) {
  const Tensor time = 1.126e9 + 0.01 * torch::randn({500, 1}, torch::kDouble);
  const Tensor x = at::cat({time, (time > 1.126e9).to(torch::kDouble)}, 1);
  TableModel model({{{"t \"s\""}, Column::make_text("kind", {"a'\n", "\u00e9"})}}, registry().recipe("maf"));
  train(model, {x}, {.epochs = 3});
  export_torchscript(model, get_path("m.pt"));

  torch::jit::Module module = torch::jit::load(get_path("m.pt"));
  module.to(torch::kFloat);
  EXPECT_TRUE(is_close(module.forward({x}).toTensor(), model.log_prob(x), kTolerance32));
  EXPECT_EQ(module.attr("columns").to<std::vector<std::string>>(), get_column_names(model.schema().features));
  EXPECT_EQ(module.attr("labels").toGenericDict().at("kind").to<std::vector<std::string>>(),
            model.schema().features[1].labels);
  EXPECT_TRUE(throws_with_message<std::exception>([&] { module.forward({time}); }, {"[..., 2]", "[500, 1]"}));
}

}  // namespace
}  // namespace dgm::test
