// Backward compatibility: model files written by a release must give the same results in every later release.

#include "contract/subjects.h"
#include "io/safetensors.h"

namespace dgm::test {
namespace {

namespace fs = std::filesystem;

using ReleasedFilesTest = Fixture;

fs::path get_format_directory(int64_t version) {
  return fs::path(DGM_SOURCE_DIR) / "tests/io" / fmt::format("format-{}", version);
}

/// Returns every model on a numeric table and on a raw table, the models that support categories on a mixed
/// table, one unwrapped model, one image model, one with date formats, one with a likelihood, and one with
/// relations and missing values.
std::vector<Subject<Model>> make_released_subjects() {
  std::vector<Subject<Model>> subjects = make_mixed_subjects();
  std::ranges::copy_if(make_model_subjects(), std::back_inserter(subjects),
                       [](const Subject<Model>& subject) {
                         return subject.name.ends_with("table_4_given_3") || subject.name == "nsf_1_given_2";
                       });
  subjects.append_range(make_raw_subjects());
  std::ranges::copy_if(make_constrained_subjects(), std::back_inserter(subjects),
                       [](const Subject<Model>& subject) { return subject.name == "auto_constrained"; });
  std::erase_if(subjects, [](const Subject<Model>& subject) { return !subject.device.is_cpu(); });
  const Schema image_schema{.features = {Column::make_level("x0", 255), Column::make_level("x1", 255)},
                            .image = Image{1, 2, 1, 255}};
  subjects.push_back({"dlgm_images", [=] {
                        return std::make_shared<TableModel>(image_schema,
                                                            registry().recipe("dlgm", {{"hidden", "3"}}));
                      }});
  const Schema formats_schema{
      .features = {{.name = "day", .grid = {1}, .clock = Clock::kDate, .is_compact = true},
                   {.name = "month", .grid = {1}, .clock = Clock::kMonth},
                   {.name = "wait", .clock = Clock::kMicroseconds}},
      .missing_values = {"-999"},
      .weight = "w"};
  subjects.push_back({"gmm_spellings", [=] {
                        return std::make_shared<TableModel>(formats_schema,
                                                            registry().recipe("gmm", {{"components", "1"}}));
                      }});
  subjects.push_back({"auto_posterior", [] {
                        const Settings settings = {{"members", "gmm components=1"},
                                                   {"likelihood", "maf transforms=1 hidden=3"},
                                                   {"prior", "made hidden=3 components=1"}};
                        auto model = std::make_shared<TableModel>(make_real_schema(2, 1),
                                                                  registry().recipe("auto", settings));
                        model->calibration = {100, {3, {0, 1, -3, 3}}, {-9, -2}, {-4, 0}, 1};
                        return model;
                      }});
  return subjects;
}

bool has_released_file(const Subject<Model>& subject) {
  return std::ranges::any_of(std::views::iota(1, kFormatVersion + 1), [&](int version) {
    return fs::exists(get_format_directory(version) / (subject.name + ".dgm"));
  });
}

std::shared_ptr<Model> load_as_float64(const fs::path& file) {
  std::shared_ptr<Model> model = load(file);
  model->to(torch::kDouble);
  return model;
}

TEST_F(ReleasedFilesTest, ReproducesStoredScoresAndSamples) {
  for (const Subject<Model>& subject : make_released_subjects())
    EXPECT_TRUE(has_released_file(subject))
        << subject.name << ": no released model file; see docs/file-format.md";
  for (int64_t version = 1; version <= kFormatVersion; ++version) {
    for (fs::path file : fs::directory_iterator(get_format_directory(version))) {
      if (file.extension() != ".dgm") continue;
      SCOPED_TRACE(file);
      const std::shared_ptr<Model> model = load_as_float64(file);
      if (file.stem() == "auto_posterior") {
        EXPECT_NE(model->as<TableModel>()->make_posterior_view(), nullptr);
        EXPECT_EQ(model->as<TableModel>()->calibration.value().scores, (std::vector<double>{-9, -2}));
      }
      const State expected = read_archive(file.replace_extension(".answers")).tensors;
      EXPECT_TRUE(
          is_close(model->from_noise(expected["noise"], expected["context"]), expected["x"], kTolerance64));
      EXPECT_TRUE(
          is_close(model->log_prob(expected["x"], expected["context"]), expected["log_prob"], kTolerance64));
    }
  }
}

// Run manually after adding a subject. Existing files are not overwritten.
TEST_F(ReleasedFilesTest, DISABLED_WritesMissingFiles) {
  fs::create_directories(get_format_directory(kFormatVersion));
  for (const Subject<Model>& subject : make_released_subjects()) {
    fs::path file = get_format_directory(kFormatVersion) / (subject.name + ".dgm");
    if (has_released_file(subject)) continue;
    const std::shared_ptr<Model> new_model = subject.create();
    randomize_parameters(*new_model);
    save(*new_model, file);
    const std::shared_ptr<Model> model = load_as_float64(file);
    const Tensor noise = torch::randn({4, model->noise_features()}, torch::kDouble);
    const Tensor context = torch::rand({4, model->context()}, torch::kDouble).round();
    const Tensor x = model->from_noise(noise, context).detach();
    const Tensor log_prob = model->log_prob(x, context).detach();
    ASSERT_TRUE(is_all_finite(log_prob)) << subject.name;
    write_archive(file.replace_extension(".answers"),
                  {{}, {{"noise", noise}, {"context", context}, {"x", x}, {"log_prob", log_prob}}});
  }
}

}  // namespace
}  // namespace dgm::test
