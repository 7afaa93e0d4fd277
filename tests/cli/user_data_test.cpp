// End-to-end tests of codes, dates, missing values and weights, from the input file to the output file.

#include <arrow/extension/uuid.h>

#include "cli/cli.h"
#include "core/tensors.h"
#include "tables/arrow_files.h"

namespace dgm::test {
namespace {

class UserDataTest : public CliTest {
 protected:
  using Strings = std::vector<std::string>;

  void write_rows(const std::string& header, int row_count,
                  const std::function<std::string(int)>& make_row) const {
    std::string text = header + "\n";
    for (int i = 0; i < row_count; ++i) text += make_row(i) + "\n";
    write_file("t.csv", text);
  }

  Result train_gaussian(const std::string& arguments) const {
    return run_cli("train --model gmm --set components=1 --valid-fraction 0 --out m.dgm " + arguments);
  }
};

TEST_F(UserDataTest, SamplesPreserveFormatOfCodesAndCompactDates) {
  write_rows("zip,key,day,month", 300, [](int i) {
    return fmt::format("{:05},{},2020{:02}{:02},{}-{:02}", 553 + i % 3 * 9000, (1LL << 53) + i % 2 * 3,
                       1 + i % 12, 1 + i % 28, 2018 + i % 5, 1 + i % 12);
  });
  EXPECT_TRUE(contains_all(train_gaussian("t.csv").err, {" date;", " month;"}));
  run_cli("sample m.dgm -n 500 --seed 0 --out s.csv");
  const auto samples = read_table(get_path("s.csv"));
  EXPECT_EQ(samples->find_labels(0), Strings({"00553", "09553", "18553"}));
  EXPECT_EQ(samples->find_labels(1), Strings({"9007199254740992", "9007199254740995"}));
  for (const std::string& day : samples->read_text(2)) {
    ASSERT_EQ(day.size(), 8);
    EXPECT_TRUE(
        (std::chrono::year(std::stoi(day) / 10000) / (std::stoi(day) / 100 % 100) / (std::stoi(day) % 100))
            .ok())
        << day;
  }
  for (const std::string& month : samples->read_text(3))
    EXPECT_TRUE(month.size() == 7 && month[4] == '-' && std::stoi(month.substr(5)) <= 12) << month;
  EXPECT_TRUE(contains_all(run_cli("sample m.dgm -n 1 --given day=20200229 --given month=2019-07").out,
                           {",20200229,2019-07\n"}));
  EXPECT_TRUE(
      contains_all(train_gaussian("t.csv --type day=integer --type zip=real").err, {"integer;", "real\n"}));
  expect_failure("train t.csv --type zip=date --out m.dgm", 1, {"zip=date", "20200131"});
}

TEST_F(UserDataTest, WarnsAboutSpreadsheetDayNumbers) {
  write_rows("Start Date,updates", 30, [](int i) { return fmt::format("{},{}", 39'400 + i, i); });
  const std::string warnings = train_gaussian("t.csv --quiet").err;
  EXPECT_TRUE(contains_all(warnings, {"'Start Date'", "serial dates"}));
  EXPECT_FALSE(contains_all(warnings, {"updates"}));
}

TEST_F(UserDataTest, ImputedValuesUseColumnFormat) {
  write_rows("share;price;day", 21, [](int i) { return fmt::format("{0},5%;${0};2020010{0}", 1 + i % 3); });
  train_gaussian("t.csv --set covariance=diagonal");
  write_file("new.csv", "share;price;day\n3,5%;;\n;$2;20200102\n");
  EXPECT_EQ(run_cli("impute m.dgm new.csv").out,
            "share,price,day\n\"3,5%\",$3,20200103\n\"2,5%\",$2,20200102\n");
}

TEST_F(UserDataTest, ModelStoresMissingValueMarkers) {
  write_file("t.csv", "x,kind,note\n1,a,-999\n-999,b,n.d.\n3,n.d.,1\n-999.0,a,2\n");
  train_gaussian("t.csv --drop note --type x=integer --missing-values -999,n.d.");
  EXPECT_EQ(run_cli("impute m.dgm t.csv").out, "x,kind,note\n1,a,-999\n2,b,n.d.\n3,a,1\n2,a,2\n");
  EXPECT_TRUE(contains_all(run_cli("info m.dgm").out, {"-999, n.d."}));
}

TEST_F(UserDataTest, NonNumericCellErrorSuggestsValidOptions) {
  write_rows("size,x", 60,
             [](int i) { return fmt::format("{},{}", i == 50 ? "XL" : fmt::to_string(i % 9), std::sin(i)); });
  expect_failure("train t.csv --out m.dgm", 1,
                 {"line 52", "--missing-values 'XL'", "--type 'size=categorical'"});
  EXPECT_TRUE(contains_all(train_gaussian("t.csv --type size=categorical").err, {"7, 8, XL"}));
  EXPECT_TRUE(contains_all(train_gaussian("t.csv --missing-values XL").err, {"1 missing value"}));
}

TEST_F(UserDataTest, CodeInLaterChunkIsNotParsedAsNumber) {
  write_rows("zip,x", 70'000,
             [](int i) { return fmt::format("{:05},{}", i < 69'999 ? 10'000 + i % 3 : 7030, i % 7); });
  expect_failure("train t.csv --memory 1M --out m.dgm", 1,
                 {"line 70001", "'07030'", "--type 'zip=categorical'"});
}

TEST_F(UserDataTest, LargeIntegerInLaterPipeChunkIsNotRounded) {
  write_rows("x,y", 70'000,
             [](int i) { return fmt::format("{},{}", i < 69'999 ? i : (1LL << 53) + 1, i % 7); });
  train_gaussian("t.csv --type x=real");
  const Result result = run_script("cat t.csv | dgm impute m.dgm - --out f.parquet");
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(contains_all(result.err, {"line 70001", "9007199254740993"}));
}

TEST_F(UserDataTest, EvalAndReportUseTrainingWeights) {
  write_rows("x,w,equal", 200, [](int i) { return fmt::format("{},{},3", i / 50.0, std::exp(-i / 50.0)); });
  train_gaussian("t.csv --columns x --weight w");
  run_cli("score m.dgm t.csv --out s.csv");
  const Tensor scores = read_columns("s.csv", {"log_prob"});
  const Tensor normalized_weights = read_columns("t.csv", {"w"}) / read_columns("t.csv", {"w"}).sum();
  const double expected = to_double((scores * normalized_weights).sum());
  const nlohmann::json result = run_cli_json("eval m.dgm t.csv");
  EXPECT_NEAR(result["log_prob"], expected, kTolerance64);
  EXPECT_NEAR(result["std_error"],
              to_double((normalized_weights * (scores - expected)).norm()) * std::sqrt(200.0 / 199),
              kTolerance64);
  for (const char* flag : {"--weight equal", "--weight ''"})
    EXPECT_NEAR(run_cli_json(fmt::format("eval m.dgm t.csv {}", flag))["log_prob"], to_double(scores.mean()),
                kTolerance64);
  run_cli("report m.dgm t.csv --out r.html");
  EXPECT_TRUE(contains_all(read_file("r.html"), {fmt::format("{:.3f} ±", expected), "weighted by w"}));

  write_file("counts.csv", "kind,count\na,90\nb,10\n");
  run_cli("train counts.csv --weight count --model made --epochs 1 --out m.dgm");
  run_cli("report m.dgm counts.csv --out r.html");
  EXPECT_TRUE(contains_all(read_file("r.html"), {"<em>90.0%</em>", "<em>10.0%</em>"}));
}

TEST_F(UserDataTest, CasesWithMissingContextGiveEmptyRowsAndPreserveKey) {
  write_rows("c,x,y", 200,
             [](int i) { return fmt::format("{},{},{}", i, 100 * i + std::sin(i), std::cos(i)); });
  train_gaussian("t.csv --context c");
  for (const char* cases : {"key,c\n007,1.0\n008,\n009,2\n", "key,c,y\n007,1.0,0.5\n008,,0.5\n009,2,\n"}) {
    write_file("cases.csv", cases);
    EXPECT_TRUE(contains_all(
        run_cli("sample m.dgm -n 2 --given-file cases.csv --keep key --with-log-prob --out s.csv").err,
        {"1 row", "line 3"}));
    const auto samples = read_table(get_path("s.csv"));
    EXPECT_EQ(samples->read_text(0), Strings({"007", "007", "008", "008", "009", "009"}));
    EXPECT_EQ(samples->read_text(3), Strings({"1.0", "1.0", "", "", "2", "2"}));
    EXPECT_EQ(to_vector((read_columns("s.csv", {"x"}) / 100).round().nan_to_num(-1)),
              std::vector<double>({1, 1, -1, -1, 2, 2}));
  }
}

TEST_F(UserDataTest, ParquetTypesDetermineColumnTypes) {
  const auto uuids = arrow::ExtensionType::WrapArray(
      arrow::extension::uuid(),
      parse_array(arrow::fixed_size_binary(16), R"(["0123456789abcdef", "0123456789abcdeg", null])"));
  write_parquet(
      get_path("t.parquet"),
      *make_arrow_table({{"id", uuids},
                         {"tags", parse_array(arrow::list(arrow::int8()), "[[1], [], [2]]")},
                         {"grade", parse_array(arrow::utf8(), R"(["1", "2.50", "3"])")},
                         {"wait", parse_array(arrow::duration(arrow::TimeUnit::MILLI), "[5, 70, 31]")}}));
  EXPECT_TRUE(contains_all(train_gaussian("t.parquet").err,
                           {"excluded: an identifier", "excluded: of unsupported type list",
                            "categorical: 1, 2.50, 3", "duration in ms"}));
  run_cli("sample m.dgm -n 3 --out s.parquet");
  EXPECT_EQ(read_parquet(get_path("s.parquet"))->schema()->ToString(), "grade: string\nwait: duration[ms]");
}

TEST_F(UserDataTest, ConvertsTextToParquetNumberOnlyIfLossless) {
  write_file("t.csv", ",x,count,version,phone\n0,1.50,1,1.10,+44123\n1,2.25,,1.2,+44124\n2,4,3.0,2,+44125\n");
  train_gaussian("t.csv --columns x");
  run_cli("impute m.dgm t.csv --out f.parquet");
  EXPECT_EQ(read_parquet(get_path("f.parquet"))->schema()->ToString(),
            "__index_level_0__: double\nx: double\ncount: double\nversion: string\nphone: string");
  EXPECT_EQ(run_cli("impute m.dgm t.csv").out, read_file("t.csv"));
  write_file("codes.csv", "x,zip\n1,07030\n");
  expect_failure("score m.dgm codes.csv --keep zip --out s.npy", 1, {"'07030'", ".npy"});
}

}  // namespace
}  // namespace dgm::test
