// Compiles the C export of every model, and compares its results with the library's.

#include <torch/utils.h>

#include "contract/subjects.h"

namespace dgm::test {
namespace {

constexpr const char* kStrictFlags = "-std=c99 -pedantic -Wall -Wextra -Werror";

/// Reads rows of x, context and noise from standard input, and writes the score and the sample of each.
constexpr const char* kDriver = R"(#include <stdio.h>
#include "model.h"

int main(void) {
  double row[MODEL_FEATURE_COUNT + MODEL_CONTEXT_COUNT + MODEL_NOISE_COUNT], result[1 + MODEL_FEATURE_COUNT];
  const double* const context = MODEL_CONTEXT_COUNT > 0 ? row + MODEL_FEATURE_COUNT : NULL;
  while (fread(row, sizeof row, 1, stdin) == 1) {
    result[0] = model_log_prob(row, context);
    model_from_noise(row + MODEL_FEATURE_COUNT + MODEL_CONTEXT_COUNT, context, result + 1);
    fwrite(result, sizeof result, 1, stdout);
  }
  return 0;
}
)";

class CExportContract : public Contract<Model> {
 protected:
  double get_noise_scale() const override { return 0.3; }

  /// Returns the compiled export's scores and samples [rows, 1 + features].
  Tensor run_export(const Tensor& rows) const {
    export_model(*subject, get_path("model.c"));
    write_file("driver.c", kDriver);
    write_file("rows", {static_cast<const char*>(rows.const_data_ptr()), rows.nbytes()});
    const ShellResult result =
        run_shell(fmt::format("{{ ! command -v clang >/dev/null || clang {0} -fsyntax-only model.c; }} && "
                              "gcc {0} -fsanitize=address,undefined,float-cast-overflow "
                              "-fno-sanitize-recover=all model.c driver.c -lm && ./a.out <rows",
                              kStrictFlags));
    EXPECT_EQ(result.status, 0) << result.err;
    const Tensor values = torch::zeros({rows.size(0), 1 + subject->features()}, torch::kDouble);
    result.out.copy(static_cast<char*>(values.data_ptr()), values.nbytes());
    return values;
  }
};

TEST_P(CExportContract, MatchesLibraryOnOrdinaryAndFarRows) {
  if (!get_device().is_cpu() || run_shell("command -v gcc").status != 0)
    GTEST_SKIP() << "needs the CPU and gcc";
  if (std::ranges::contains(std::array{"student_t", "flow_with_mixture_base", "mixed_chain"},
                            GetParam().name)) {
    EXPECT_TRUE(throws_with_message([&] { export_model(*subject, get_path("m.c")); }, {"only on tensors"}));
    return;
  }
  constexpr int64_t kRowCount = 60;
  const torch::NoGradGuard no_grad;
  subject->to(torch::kFloat);
  const Tensor context = make_valid_context(kRowCount);
  const Tensor noise = make_normal_noise(kRowCount, subject->noise_features());
  noise.slice(0, 0, 20).mul_(3);
  const Tensor x = subject->from_noise(noise, context).to(torch::kDouble).contiguous();
  x.slice(0, 10, 30).select(1, 0).mul_(100);
  if (subject->abilities().missing && subject->features() > 1)
    x.slice(0, 0, kRowCount, 3).select(1, 1).fill_(NAN);
  const Tensor actual =
      run_export(context.defined() ? at::cat({x, context, noise}, 1) : at::cat({x, noise}, 1));

  // The export computes in float64. dlgm draws its importance samples in the dtype of its weights.
  if (subject->is_exact()) subject->to(torch::kDouble);
  const auto mark_non_finite = [](const Tensor& values) {
    return values.to(torch::kDouble).nan_to_num(1e100, 2e100, -2e100);
  };
  EXPECT_TRUE(
      is_close(mark_non_finite(actual.select(1, 0)), mark_non_finite(subject->log_prob(x, context)), 1e-4));
  EXPECT_TRUE(is_close(mark_non_finite(actual.slice(1, 1)),
                       mark_non_finite(subject->from_noise(noise, context)), 1e-4));
}

INSTANTIATE_TEST_SUITE_P(Registered, CExportContract, testing::ValuesIn(make_embedding_subjects()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Composed, CExportContract, testing::ValuesIn(make_composed_subjects()),
                         testing::PrintToStringParamName());

using CExportTest = Fixture;

TEST_F(CExportTest, FortranCallsExportAndGetsClosedForm) {
  if (run_shell("command -v gfortran").status != 0) GTEST_SKIP() << "needs gfortran";
  GaussianMixture model(Variables{2}, {.components = 1});
  model.assign(torch::ones({1}), make_matrix({{1, -2}}), make_matrix({{4, 0}, {0, 0.25}}).unsqueeze(0));
  export_model(model, get_path("2 normals.c"), {.fortran = true});
  write_file("main.f90", R"(program main
  use model_2_normals
  double precision :: x(MODEL_2_NORMALS_FEATURE_COUNT)
  call model_2_normals_from_noise([0d0, 1d0, -2d0], x=x)
  print '(3F8.4)', x, model_2_normals_log_prob(x)
end program
)");
  const ShellResult result =
      run_shell(fmt::format("gfortran {} -O3 -c '2 normals.c' -o c.o && gfortran -std=f2018 -Wall -Werror '2 "
                            "normals.f90' main.f90 c.o && ./a.out",
                            kStrictFlags));
  EXPECT_EQ(result.out, fmt::format("  3.0000 -3.0000{:8.4f}\n", -2.5 - std::log(2 * std::numbers::pi)))
      << result.err;
}

TEST_F(CExportTest, NamesAndLabelsStayInComments) {
  const std::vector<std::string> labels = {"*/ int injected; /*", "\"\\", "?\?/\n#error", "\u00e9\u202e"};
  const Schema schema{
      {{"*/\n#error"}, Column::make_text("/*/", labels), Column::make_text("constant", {"*/ x"})}};
  export_model(TableModel(schema, registry().recipe("gmm")), get_path("m.c"));
  EXPECT_TRUE(contains_all(read_file("m.h"), {"x[1]", R"(1 "\"\\")", "\u00e9"}));
  const ShellResult result =
      run_shell(fmt::format("gcc {0} -fsyntax-only -include m.h m.c && gcc {0} -E -P m.h", kStrictFlags));
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_FALSE(result.out.contains("injected"));
}

TEST_F(CExportTest, OmitsMaskedWeights) {
  const std::shared_ptr<Model> model = make_model("maf", 16, 0, {{"transforms", "1"}, {"hidden", "64,64"}});
  randomize_parameters(*model);
  export_model(*model, get_path("m.c"));
  int64_t parameter_count = 0;
  for (const Tensor& parameter : model->parameters()) parameter_count += parameter.numel();
  const auto weight_count =
      std::ranges::distance(std::views::split(read_file("m.c"), std::string_view("f,")));
  EXPECT_NEAR(static_cast<double>(weight_count) / static_cast<double>(parameter_count), 0.53, 0.05);
}

TEST_F(CExportTest, FailureLeavesExistingFilesUnchanged) {
  struct CustomNormal : Model {
    CustomNormal() : Model(1, 0) {}
    Tensor do_log_prob(const Tensor& x, const Tensor& /*context*/) const override {
      return -x.square().sum(1) / 2;
    }
    Tensor do_from_noise(const Tensor& noise, const Tensor& /*context*/) const override { return noise; }
  };
  const std::string long_name = std::string(60, 'm') + ".c";
  for (const std::string& name : {std::string("m.c"), long_name}) write_file(name, "old");
  EXPECT_TRUE(throws_with_message([&] { export_model(CustomNormal(), get_path("m.c")); }, {"user-defined"}));
  EXPECT_TRUE(throws_with_message(
      [&] { export_model(StandardNormal(1), get_path(long_name), {.fortran = true}); }, {"49 characters"}));
  EXPECT_TRUE(
      throws_with_message([&] { export_model(StandardNormal(1), get_path("m.cpp")); }, {"'.cpp'", ".c"}));
  EXPECT_EQ(read_file("m.c") + read_file(long_name), "oldold");
  EXPECT_EQ(list_files().size(), 2);
}

}  // namespace
}  // namespace dgm::test
