// Tests that default models of ordinary tables have the properties of the distribution that generated them.

#include "cli/cli.h"
#include "dgm/api/fit.h"
#include "train/data/holdout.h"

namespace dgm::test {
namespace {

class RealTableTest : public CliTest {
 protected:
  using Columns = std::vector<std::pair<std::string, Tensor>>;

  static DataSource to_table(const Columns& columns) {
    std::vector<Tensor> cells;
    for (const Tensor& column : columns | std::views::values) cells.push_back(column.to(torch::kDouble));
    return make_table({std::from_range, columns | std::views::keys}, torch::stack(cells, 1));
  }

  static FittedModel fit_columns(const Columns& columns, const std::string& model = "auto") {
    return fit(to_table(columns), {.model = model, .train_options = {.epochs = 30}});
  }

  static std::vector<Tensor> to_columns(const Table& table) {
    return table.read_numbers({std::from_range, std::views::iota(0, static_cast<int>(table.names().size()))})
        .unbind(1);
  }

  static std::vector<Tensor> draw_columns(const FittedModel& model, SampleOptions options = {}) {
    options.seed = 1;
    return to_columns(*model.sample(10'000, options));
  }

  static double compute_mean(const Tensor& values) { return to_double(values.to(torch::kDouble).mean()); }
  static Tensor draw_normal(int64_t count) { return torch::randn({count}, torch::kDouble); }
  static Tensor draw_uniform(int64_t count) { return torch::rand({count}, torch::kDouble); }
  static Tensor draw_poisson(int64_t count, double rate) {
    return torch::poisson(torch::full({count}, rate, torch::kDouble));
  }
};

TEST_F(RealTableTest, GroupWithoutValuesKeepsItsProbabilityAndPattern) {
  const Tensor age = (20 + 50 * draw_uniform(1000)).floor();
  const Tensor is_single = torch::arange(1000) % 5 == 0;
  const Tensor spouse_age = (age + 2 * draw_normal(1000)).round().masked_fill(is_single, NAN);
  const FittedModel model = fit_columns({{"single", is_single}, {"age", age}, {"spouse_age", spouse_age}});
  const std::vector<Tensor> x = draw_columns(model);
  EXPECT_NEAR(compute_mean(x[0]), 0.2, 0.03);
  EXPECT_LT(compute_mean((x[0] == 1) != x[2].isnan()), 0.005);
  const std::vector<Tensor> complete = draw_columns(model, {.complete = true});
  EXPECT_TRUE(is_all_finite(complete[2]));
  EXPECT_TRUE(complete[1].equal(x[1]));
  EXPECT_TRUE(
      (draw_columns(model, {.query = {.given = {{"spouse_age", "40"}}}})[2] == 40).all().item<bool>());
}

// y is missing where x is large, so a fit to the complete rows alone lowers the mean of x by 0.35.
TEST_F(RealTableTest, EveryModelLearnsFromIncompleteRows) {
  const Tensor x = draw_normal(3000);
  const Tensor is_missing = draw_uniform(3000) < (3 * (x - 1)).sigmoid();
  const Columns columns = {{"x", x}, {"y", (x + 0.5 * draw_normal(3000)).masked_fill(is_missing, NAN)}};
  for (const char* name : {"auto", "nsf", "made", "dlgm", "gmm"}) {
    const FittedModel model = fit_columns(columns, name);
    EXPECT_NEAR(compute_mean(draw_columns(model)[0]), compute_mean(x), 0.12) << name;
    EXPECT_NEAR(compute_mean((to_columns(*model.impute(to_table(columns)))[1] - x).index({is_missing})), 0,
                0.12)
        << name;
    const Tensor scores = to_columns(*model.score(to_table(columns)))[0].index({is_missing});
    EXPECT_NEAR(compute_mean(scores),
                compute_mean(-(x.square() + std::log(2 * std::numbers::pi)).index({is_missing}) / 2), 0.1)
        << name;
  }
}

TEST_F(RealTableTest, LinearNetworkLearnsFromIncompleteRows) {
  const Tensor x = draw_normal(4000);
  const Tensor y = 2 * x + draw_normal(4000);
  write_file("g.edges", "x -> y\n");
  const FittedModel model = fit(to_table({{"x", x.masked_fill(y > 1, NAN)}, {"y", y}}),
                                {.settings = {{"conditional", "linear"}}, .graph = get_path("g.edges")});
  model.save(get_path("m.dgm"));
  const nlohmann::json equations = run_cli_json("info m.dgm")["equations"];
  EXPECT_NEAR(equations["y"]["coefficients"]["x"], 2, 0.1);
  EXPECT_NEAR(equations["x"]["intercept"], 0, 0.08);
}

// The true distribution scores about -291.
TEST_F(RealTableTest, WideIncompleteTableIsRegularized) {
  const Tensor loadings = torch::randn({3, 200}, torch::kDouble);
  const auto draw_table = [&](int64_t rows, double missing_fraction) {
    const Tensor x =
        torch::randn({rows, 3}, torch::kDouble).mm(loadings) + torch::randn({rows, 200}, torch::kDouble);
    Columns columns;
    for (const Tensor& column : x.masked_fill(torch::rand_like(x) < missing_fraction, NAN).unbind(1))
      columns.emplace_back(fmt::format("c{}", columns.size()), column);
    return columns;
  };
  EXPECT_GT(fit_columns(draw_table(30, 0.01), "gmm").evaluate(to_table(draw_table(200, 0))).log_prob, -335);
}

TEST_F(RealTableTest, RatingProbabilitiesSumToOne) {
  const Tensor ratings =
      1 + torch::tensor({0.05, 0.05, 0.1, 0.3, 0.5}).multinomial(2000, /*replacement=*/true);
  for (const char* name : {"auto", "gmm", "nsf"}) {
    const Tensor probabilities =
        to_columns(*fit_columns({{"k", ratings}}, name).score(to_table({{"k", torch::arange(-20, 60)}})))[0]
            .exp();
    EXPECT_NEAR(to_double(probabilities.sum()), 1, 0.003) << name;
    EXPECT_NEAR(to_double(probabilities[25]), 0.5, 0.04) << name;
  }
}

TEST_F(RealTableTest, SamplesRespectInferredSupport) {
  const Tensor fraction = (draw_uniform(2000) * std::numbers::pi / 2).sin().square();
  const FittedModel model = fit_columns({{"count", draw_poisson(2000, 1.5)},
                                         {"day", (1 + 31 * draw_uniform(2000)).floor()},
                                         {"price", (3 + 1.5 * draw_normal(2000)).exp().round(2)},
                                         {"fraction", fraction.round(4)},
                                         {"wait", -draw_uniform(2000).log()}});
  const std::vector<Tensor> x = draw_columns(model);
  EXPECT_GE(to_double(torch::stack(x).min()), 0);
  EXPECT_EQ(to_double(x[1].min()), 1);
  EXPECT_EQ(to_double(x[1].max()), 31);
  EXPECT_LE(to_double(x[3].max()), 1);
  const Tensor rows = make_matrix({{1, 5, 9.5, 0.5, 1}, {40, 5, 9.5, 0.5, 1}, {1, 5, 9.5, 0.5, -0.01}});
  const Tensor scores =
      to_columns(*model.score(make_table({"count", "day", "price", "fraction", "wait"}, rows)))[0];
  EXPECT_TRUE(is_all_finite(scores));
  EXPECT_LT(to_double(scores.slice(0, 1).max() - scores[0]), -10);
}

TEST_F(RealTableTest, RelationsHoldInSamplesImputationsAndQueries) {
  const Tensor a = draw_poisson(2000, 3);
  const Tensor b = draw_poisson(2000, 5);
  const Tensor start = (1000 * draw_uniform(2000)).floor();
  const FittedModel model = fit_columns({{"a", a},
                                         {"b", b},
                                         {"total", a + b},
                                         {"start", start},
                                         {"end", start - (3 * draw_uniform(2000).log()).ceil()}});
  const std::vector<std::string> names = {"a", "b", "total", "start", "end"};
  const DataSource incomplete =
      make_table(names, make_matrix({{NAN, 4, 9, 500, NAN}, {NAN, NAN, 7, NAN, 20}, {2, 3, NAN, 1, 2}}));
  for (const std::vector<Tensor>& x :
       {draw_columns(model), draw_columns(model, {.query = {.given = {{"total", "6"}}}}),
        to_columns(*model.impute(incomplete))}) {
    EXPECT_TRUE(x[2].equal(x[0] + x[1]));
    EXPECT_TRUE((x[4] >= x[3]).all().item<bool>());
  }
  const Tensor scores = to_columns(*model.score(
      make_table(names, make_matrix({{3, 5, 8, 9, 10}, {3, 5, 9, 9, 10}, {3, 5, 8, 10, 9}}))))[0];
  EXPECT_TRUE(is_all_finite(scores));
  EXPECT_LT(to_double(scores.slice(0, 1).max() - scores[0]), -10);
}

TEST_F(RealTableTest, MappingIsListedAndKept) {
  std::string text = "city,state,x\n";
  for (int i = 0; i < 600; ++i)
    text += fmt::format("c{},s{},{}\n", i % 30, i % 30 / 5, to_double(draw_normal(1)));
  write_file("data.csv", text);
  EXPECT_TRUE(contains_all(run_cli("train data.csv --epochs 2 --out m.dgm").err, {"keeping the relation"}));
  EXPECT_TRUE(contains_all(run_cli("info m.dgm").out, {"relations"}));
  run_cli("sample m.dgm -n 500 --out s.csv");
  const auto samples = read_table(get_path("s.csv"));
  for (const auto& [city, state] : std::views::zip(samples->read_text(0), samples->read_text(1)))
    EXPECT_EQ(std::stoi(city.substr(1)) / 5, std::stoi(state.substr(1)));
}

TEST_F(RealTableTest, ChanceRelationsInSmallTablesAreRejected) {
  for (int trial = 0; trial < 50; ++trial) {
    const Tensor x = (3 * torch::rand({12, 8}, torch::kDouble)).floor() + torch::arange(8) % 2;
    const Schema schema{infer_columns({"a", "b", "c", "d", "e", "f", "g", "h"}, x, {.categories = true})};
    EXPECT_TRUE(infer_relations(schema, x).empty());
  }
}

TEST_F(RealTableTest, MarkerOnGridIsPointMass) {
  const Tensor is_marker = draw_uniform(2000) < 0.15;
  const Tensor x = (-(draw_uniform(2000) * draw_uniform(2000)).log()).round(1).masked_fill(is_marker, -200);
  const Tensor samples = draw_columns(fit_columns({{"x", x}, {"y", draw_normal(2000)}}))[0];
  EXPECT_NEAR(compute_mean(samples == -200), compute_mean(is_marker), 0.02);
  EXPECT_EQ(compute_mean((samples < 0) & (samples != -200)), 0);
}

TEST_F(RealTableTest, TimestampsKeepDailyCycle) {
  std::string text = "at\n";
  for (int i = 0; i < 2000; ++i) {
    const Tensor fields = (draw_uniform(5) * torch::tensor({12, 28, 8, 60, 60})).to(torch::kLong) +
                          torch::tensor({1, 1, 9, 0, 0});
    const auto field = fields.accessor<int64_t, 1>();
    text +=
        fmt::format("2020-{:02}-{:02} {:02}:{:02}:{:02}\n", field[0], field[1], field[2], field[3], field[4]);
  }
  write_file("data.csv", text);
  run_cli("train data.csv --epochs 5 --out m.dgm");
  run_cli("sample m.dgm -n 2000 --seed 1 --out s.csv");
  const auto is_outside_hours = [](const std::string& time) {
    return time.substr(11, 2) < "09" || time.substr(11, 2) > "16";
  };
  EXPECT_LT(std::ranges::count_if(read_table(get_path("s.csv"))->read_text(0), is_outside_hours), 20);
}

// The true distribution scores -15.3 on new subjects.
TEST_F(RealTableTest, RepeatedSubjectsAreNotMemorized) {
  const auto draw_visits = [](int64_t subjects, int64_t visits) {
    const auto draw_trait = [&] { return draw_normal(subjects).repeat_interleave(visits); };
    return Columns{{"height", (170 + 10 * draw_trait()).round(1)},
                   {"birth_weight", (3400 + 500 * draw_trait()).round()},
                   {"pressure", (120 + 10 * draw_trait() + 5 * draw_normal(subjects * visits)).round(1)}};
  };
  const Columns visits = draw_visits(100, 10);
  const FittedModel model = fit(to_table(visits));
  const std::vector<Tensor> x = draw_columns(model);
  const auto make_keys = [](const Tensor& height, const Tensor& weight) {
    return (10 * height).round() * 10'000 + weight;
  };
  EXPECT_LT(compute_mean(torch::isin(make_keys(x[0], x[1]), make_keys(visits[0].second, visits[1].second))),
            0.01);
  EXPECT_GT(model.evaluate(to_table(draw_visits(500, 1))).log_prob, -15.8);
}

TEST_F(RealTableTest, OutlierRowIsNotReproduced) {
  const Tensor salary = (11 + 0.3 * draw_normal(1000)).exp();
  salary[0] = 5e6;
  for (const char* name : {"auto", "gmm"}) {
    const Tensor samples =
        draw_columns(fit_columns({{"bmi", 26 + 4 * draw_normal(1000)}, {"salary", salary}}, name))[1];
    EXPECT_EQ(compute_mean((samples / 5e6 - 1).abs() < 0.01), 0) << name;
  }
}

TEST_F(RealTableTest, IdentifiersReachNeitherSamplesNorModelFile) {
  std::string text = "name,number,bill\n";
  for (int i = 0; i < 300; ++i)
    text += fmt::format("Subject{0},{0},{1}\n", i % 60, to_double(draw_normal(1)));
  write_file("data.csv", text);
  EXPECT_TRUE(
      contains_all(run_cli("train data.csv --epochs 2 --out m.dgm").err, {"same name are one subject"}));
  EXPECT_FALSE(run_cli("sample m.dgm -n 100").out.contains("Subject"));
  EXPECT_FALSE(read_file("m.dgm").contains("Subject"));
  EXPECT_TRUE(contains_all(run_cli("train data.csv --group number --epochs 2 --out m.dgm").err,
                           {"same number are one subject"}));
  EXPECT_TRUE(run_cli("sample m.dgm -n 1").out.starts_with("bill\n"));
  expect_failure("train data.csv --group nobody --out m.dgm", 2, {"--group", "nobody"});
}

TEST_F(RealTableTest, ValidationSplitKeepsSubjectsWhole) {
  const Tensor keys = (torch::arange(400) % 40).to(torch::kDouble);
  Dataset data{.x = torch::randn({400, 1}), .group = keys.masked_fill(keys < 5, NAN)};
  data.group = find_subjects(data, nullptr);
  EXPECT_DOUBLE_EQ(count_rows_per_group(data.group), 400.0 / (35 + 50));
  const Holdout holdout = split_holdout(data, {}, 80, make_generator(0));
  EXPECT_NEAR(holdout.valid_indices.numel(), 80, 10);
  EXPECT_FALSE(
      torch::isin(data.group.index({holdout.valid_indices}), data.group.index({holdout.train_indices}))
          .any()
          .item<bool>());
}

}  // namespace
}  // namespace dgm::test
