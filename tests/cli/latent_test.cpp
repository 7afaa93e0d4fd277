#include <png.h>

#include "cli/cli.h"

namespace dgm::test {
namespace {

using LatentCliTest = CliTest;

TEST_F(LatentCliTest, MixtureFindsClustersAndReportsOriginalUnits) {
  write_data();
  EXPECT_TRUE(contains_all(run_cli("train data.csv --model gmm --drop id,c --out m.dgm").err,
                           {"chose 2 components"}));
  const nlohmann::json mixture = run_cli_json("info m.dgm")["mixture"];
  const int upper_component = mixture["means"][0][0] > 0 ? 0 : 1;
  const Tensor rows = read_columns("data.csv", {"a", "b b"}).slice(0, 1, std::nullopt, 2);
  EXPECT_NEAR(mixture["weights"][upper_component], 0.5, 1e-5);
  EXPECT_NEAR(mixture["means"][upper_component][1], to_double(rows.mean(0)[1]), 1e-4);
  EXPECT_NEAR(mixture["covariances"][upper_component][0][1], to_double(rows.t().cov(0)[0][1]), 1e-4);
  EXPECT_NEAR(mixture["bic"],
              11 * std::log(300) - 600 * run_cli_json("eval m.dgm data.csv")["log_prob"].get<double>(), 0.01);
  EXPECT_TRUE(contains_all(run_cli("info m.dgm").out, {"BIC", "component 1, weight 0.5"}));

  run_cli("encode m.dgm data.csv --keep c --out z.csv");
  const Tensor z = read_columns("z.csv", {"c", "component", fmt::format("p{}", upper_component)});
  EXPECT_TRUE((z.select(1, 0) > 0).equal(z.select(1, 1) == upper_component));
  EXPECT_TRUE(is_close(z.select(1, 2), z.select(1, 0) > 0, 1e-6));
  expect_failure("decode m.dgm z.csv", 2, {"does not support decode"});
}

// y = 2 x + 1 ± 1, so the mean of y is known at every x.
TEST_F(LatentCliTest, MixtureTrainsScoresAndImputesWithMissingValues) {
  std::string text = "name;y;x;unit\n";
  for (int i = 0; i < 200; ++i) text += fmt::format("r{};{};{};cm\n", i, 2 * (i / 2) + 2 * (i % 2), i / 2);
  write_file("t.csv", text + "=a;;10;\nb;NA;;cm\nc;;;\n");
  EXPECT_TRUE(contains_all(
      run_cli(
          "train t.csv --model gmm --set components=1 --drop name --type x=real --type y=real --out m.dgm")
          .err,
      {"skipped 1 row", "4 missing values"}));
  EXPECT_EQ(run_cli_json("eval m.dgm t.csv")["skipped_rows"], 1);
  EXPECT_TRUE(contains_all(run_cli("impute m.dgm t.csv --out full.csv").err, {"filled 7 cells"}));
  EXPECT_TRUE(read_file("full.csv").starts_with("name,y,x,unit\nr0,0,0,cm\n") &&
              read_file("full.csv").ends_with(",cm\n"));
  EXPECT_TRUE(contains_all(read_file("full.csv"), {"\n'=a,"}));
  EXPECT_TRUE(is_close(read_columns("full.csv", {"y", "x"}).slice(0, 200),
                       make_matrix({{21, 10}, {99.6, 49.3}, {99.6, 49.3}}), 1e-3));
  EXPECT_EQ(run_cli("impute m.dgm t.csv --draw --seed 1").out,
            run_cli("impute m.dgm t.csv --draw --seed 1").out);
  EXPECT_NE(run_cli("impute m.dgm t.csv --draw --seed 1").out, read_file("full.csv"));
  EXPECT_NEAR(run_cli_json("expect m.dgm y --given x=10 --seed 0")["estimate"], 21, 0.03);
  write_file("u.csv", "x;y;unit;other\n0,5;2,5;cm;-2,25\n;;;\n1,5;4,5;cm;1,5\n");
  const Result decimal_comma_result = run_cli("impute m.dgm u.csv");
  EXPECT_EQ(decimal_comma_result.out,
            "x,y,unit,other\n\"0,5\",\"2,5\",cm,\"-2,25\"\n\"1,5\",\"4,5\",cm,\"1,5\"\n");
  EXPECT_TRUE(contains_all(decimal_comma_result.err, {"1 empty row"}));
  expect_failure("impute m.dgm t.csv --out t.csv", 2, {"overwrite"});
}

/// Writes bars.idx with 600 images of 4 by 6 pixels, each with one grey row.
class ImagesTest : public CliTest {
 protected:
  ImagesTest() {
    std::string bytes = {0, 0, 8, 3, 0, 0, 2, 88, 0, 0, 0, 4, 0, 0, 0, 6};
    for (int i = 0; i < 600 * 24; ++i) bytes += static_cast<char>(i / 6 % 4 == i / 24 % 3 ? 250 : 0);
    write_file("bars.idx", bytes);
  }

  Tensor read_png(const std::string& name) const {
    png_image image{};
    image.version = PNG_IMAGE_VERSION;
    EXPECT_TRUE(png_image_begin_read_from_file(&image, get_path(name).c_str()));
    Tensor pixels = torch::empty({image.height, image.width}, torch::kByte);
    EXPECT_TRUE(image.format == PNG_FORMAT_GRAY &&
                png_image_finish_read(&image, nullptr, pixels.data_ptr(), 0, nullptr));
    return pixels;
  }
};

TEST_F(ImagesTest, VaeLearnsImagesAndWritesSampleGrid) {
  run_script("gzip -k bars.idx");
  run_cli("train bars.idx.gz --model dlgm --set latent=2 --set hidden=32 --out m.dgm");
  const nlohmann::json result = run_cli_json("eval m.dgm bars.idx --samples 100");
  const double grey = 250.0 / 255;
  EXPECT_NEAR(result["log_prob"],
              -std::log(3) + 6 * (grey * std::log(grey) + (1 - grey) * std::log(1 - grey)), 0.3);
  EXPECT_EQ(result["exact"], false);
  EXPECT_EQ(run_cli_json("eval m.dgm bars.idx.gz --samples 100"), result);
  EXPECT_TRUE(
      contains_all(run_cli("score m.dgm bars.idx --samples 3").err, {"estimate from 3 importance samples"}));

  run_cli("sample m.dgm -n 5 --seed 1 --out s.npy");
  run_cli("sample m.dgm -n 5 --seed 1 --out s.png");
  const Tensor grid = read_png("s.png");
  ASSERT_EQ(grid.sizes(), torch::IntArrayRef({11, 22}));
  const auto samples = read_table(get_path("s.npy"));
  for (int pixel = 0; pixel < 24; ++pixel)
    EXPECT_EQ(to_double(grid[6 + pixel / 6][8 + pixel % 6]), to_double(samples->read_numbers({pixel})[4]));

  write_file("small.idx", std::string{0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 5, 0, 0, 0, 6} + std::string(30, 9));
  expect_failure("eval m.dgm small.idx", 1, {"5 by 6", "4 by 6"});
  write_file("dark.idx", read_file("bars.idx").substr(0, 16) + std::string(14400, 1));
  expect_failure("eval m.dgm dark.idx", 1, {"above 1", "255"});

  run_cli("encode m.dgm bars.idx --out z.npy");
  run_cli("decode m.dgm z.npy --out back.csv");
  EXPECT_LT(
      to_double(
          (read_columns("back.csv", {"x0", "x23"}) - read_columns("bars.idx", {"x0", "x23"})).abs().mean()),
      8);
}

TEST_F(ImagesTest, ValidatesShapesAndRanges) {
  write_file("cut.idx", read_file("bars.idx").substr(0, 999));
  expect_failure("train cut.idx --model dlgm --out m.dgm", 1, {"cut.idx", "its shape needs 14400"});
  expect_failure("train bars.idx --model dlgm --image-shape 5,5 --out m.dgm", 2, {"5x5x1", "24 values"});
  expect_failure("train demo:moons --model dlgm --set likelihood=bernoulli --out m.dgm", 1,
                 {"values in [0, 1]"});
  run_cli("train demo:moons --model gmm --set components=1 --out m.dgm");
  expect_failure("sample m.dgm -n 1 --out s.png", 2, {"image model"});
  run_cli(
      "train bars.idx --model gmm --set components=3 --set covariance=diagonal --image-shape 2,12 --out "
      "m.dgm");
  run_cli("sample m.dgm -n 1 --out s.png");
  EXPECT_EQ(read_png("s.png").sizes(), torch::IntArrayRef({4, 14}));
}

}  // namespace
}  // namespace dgm::test
