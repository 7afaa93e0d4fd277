#include <fmt/ranges.h>

#include "cli/cli.h"

namespace dgm::test {
namespace {

/// Writes shop.csv with an identifier, a date, a category, a count, a price that depends on the category, a
/// zero-inflated tip, free text, and a mostly missing column.
class RawTableTest : public CliTest {
 protected:
  RawTableTest() {
    std::string text = "id,day,<b>kind</b>,count,price,tip,remark,rare\n";
    for (int i = 0; i < 600; ++i) {
      const Tensor z = torch::randn(3);
      text +=
          fmt::format("r{},2020-03-{:02},{},{},{:.2f},{:.3f},{},{}\n", i, 1 + i * 5 % 28,
                      i % 2 == 0 ? "<script>" : "=tea", std::lround(20 + 3 * to_double(z[0])),
                      (i % 2 == 0 ? 10 : 20) + to_double(z[1]), i % 3 == 0 ? std::exp(to_double(z[2])) : 0.0,
                      i % 100 == 0 ? fmt::format("the {}th order came late", i) : "",
                      i % 10 == 0 ? fmt::to_string(i) : "");
    }
    write_file("shop.csv", text);
  }
};

TEST_F(RawTableTest, TrainsWithoutPreprocessingAndSamplesMatchInputFormat) {
  EXPECT_TRUE(contains_all(
      run_cli("train shop.csv --out m.dgm").err,
      {"excluded: an identifier", "excluded: free text", "sometimes missing", "date, with a probability",
       "integer, with a probability", "steps of 0.01", "often exactly 0", "training auto", "chose "}));
  run_cli("sample m.dgm -n 5000 --seed 0 --out s.csv");
  EXPECT_TRUE(
      contains_all(read_file("s.csv"), {"day,<b>kind</b>,count,price,tip,rare\n", "\n2020-03-16,'=tea,"}));
  const Tensor x = read_columns("s.csv", {"count", "price", "tip"});
  EXPECT_TRUE(is_close(x, (x * make_matrix({{1, 100, 1000}})).round() / make_matrix({{1, 100, 1000}}), 0));
  EXPECT_NEAR(to_double((x.select(1, 2) == 0).sum()) / 5000, 2.0 / 3, 0.04);
  EXPECT_GE(to_double(x.min()), 0);
  EXPECT_NEAR(to_double(read_columns("s.csv", {"rare"}).isnan().sum()) / 5000, 0.9, 0.03);

  EXPECT_NEAR(run_cli_json("expect m.dgm price --given '<b>kind</b>==tea' -n 4000")["estimate"], 20, 0.3);
  EXPECT_GT(run_cli_json("expect m.dgm '`<b>kind</b>` == \"=tea\"' --given price=20.5 -n 4000")["estimate"],
            0.95);
  EXPECT_NEAR(run_cli_json("expect m.dgm 'day < \"2020-03-15\"' -n 4000")["estimate"], 0.5, 0.06);
  expect_failure("sample m.dgm -n 1 --given day=03/04/2020", 2, {"1970-01-01"});
  expect_failure("encode m.dgm shop.csv", 2, {"--model nsf"});

  write_file(
      "incomplete.csv",
      "id,day,<b>kind</b>,count,price,tip,rare\na,3 Mar 2020,,20,10.2,0,300\nb,2020-03-04,=tea,21,,0,\n");
  run_cli("impute m.dgm incomplete.csv --out filled.csv");
  EXPECT_TRUE(contains_all(read_file("filled.csv"), {"a,3 Mar 2020,<script>,20,10.2,0,300\n"}));
  EXPECT_NEAR(to_double(read_columns("filled.csv", {"price"})[1]), 20, 0.6);

  EXPECT_TRUE(contains_all(run_cli("export m.dgm --out m.c --fortran").err, {"m.c, m.h, m.f90"}));
#ifndef DGM_NO_TORCHSCRIPT
  EXPECT_TRUE(contains_all(run_cli("export m.dgm --out m.pt").err, {"matches the model"}));
#endif
  run_cli("sample m.dgm -n 5000 --seed 0 --out s.parquet");
  EXPECT_EQ(run_cli_json("eval m.dgm s.parquet"), run_cli_json("eval m.dgm s.csv"));
}

TEST_F(RawTableTest, LetterCaseAndTotalsRowDoNotChangeModel) {
  write_file("clean.csv", "kind,x\ncat,1.5\ndog,2.5\ncat,4\ndog,3\ncat,7\n");
  write_file("typed.csv", "kind,x\nCAT,1.5\ndog,2.5\ncat,4\ndog,3\ncat,7\nTotal,18\n");
  run_cli("train clean.csv --model gmm --out a.dgm");
  EXPECT_TRUE(contains_all(run_cli("train typed.csv --model gmm --quiet --out b.dgm").err,
                           {"holds totals", "treated as one category"}));
  EXPECT_EQ(read_file("a.dgm"), read_file("b.dgm"));
}

TEST_F(RawTableTest, ReportIsCompleteAndEscapesHtml) {
  run_cli("train shop.csv --model made --epochs 5 --out m.dgm");
  run_cli("report m.dgm shop.csv --map price,count --out r.html");
  const std::string page = read_file("r.html");
  EXPECT_TRUE(contains_all(page, {"Learning curve", "Calibration", "Pairs", "data:image/png",
                                  "Least likely rows", "<td>line ", "&#60;script&#62;", "exactly 0"}));
  for (const char* forbidden : {"<script", "<b>kind", "http:", "https:", "nan"})
    EXPECT_EQ(page.substr(0, page.find("data:image/png")).find(forbidden), std::string::npos) << forbidden;
  EXPECT_EQ(page.find("<script"), std::string::npos);
  expect_failure("report m.dgm shop.csv --map price --out r.html", 2, {"two different"});
  EXPECT_EQ(read_file("r.html"), page);
}

TEST_F(RawTableTest, ReportFiguresMatchScoresAndClosedForms) {
  write_data();
  run_cli("train data.csv --columns 'b b' --model gmm --set components=1 --out m.dgm");
  run_cli("score m.dgm data.csv --out s.csv");
  run_cli("report m.dgm data.csv --out r.html");
  const Tensor scores = read_columns("s.csv", {"log_prob"});
  const std::string page = read_file("r.html");
  EXPECT_TRUE(contains_all(
      page,
      {fmt::format("{:.3f} ± {:.3f}", to_double(scores.mean()), to_double(scores.std()) / std::sqrt(300)),
       fmt::format("<td>line {}</td><td>{:.2f}</td>", scores.argmin().item<int64_t>() + 2,
                   to_double(scores.min()))}));
  // The densest 50% of a normal lies within 0.6745 standard deviations.
  const Tensor x = read_columns("data.csv", {"b b"});
  const double expected =
      100 * to_double(((x - x.mean()).abs() < 0.6745 * x.std(false)).to(torch::kDouble).mean());
  const std::string prefix = "99% hold ";
  EXPECT_NEAR(std::stod(page.substr(page.find(prefix) + prefix.size())), expected, 2);
}

TEST_F(RawTableTest, EnforcesDeclaredTypesAndReportsViolatingRow) {
  run_cli(
      "train shop.csv --columns price,tip --type tip=positive --type price=periodic:-pi:2pi --model maf "
      "--epochs 3 --out m.dgm");
  EXPECT_TRUE(contains_all(run_cli("info m.dgm").out, {"from 0 up", "periodic from -3.14"}));
  write_file("new.csv", "price,tip\n1,0\n1,-2\n");
  EXPECT_TRUE(
      contains_all(run_cli("score m.dgm new.csv").err, {"line 3, column 'tip'", "outside the bounds"}));
  expect_failure("train shop.csv --type price=integer --out m.dgm", 1, {"line 2, column 'price'", "--type"});
  expect_failure("train shop.csv --type price=bounded:0:15 --out m.dgm", 1, {"line 3, column 'price'"});
  expect_failure("train shop.csv --type price=bounded:5:1 --out m.dgm", 2, {"lower bound"});
  expect_failure("train shop.csv --type price=periodic --out m.dgm", 2, {"periodic:LO:HI"});
  expect_failure("train shop.csv --columns id,price --out m.dgm", 1, {"'id' is an identifier"});
}

TEST_F(RawTableTest, AutoLearnsFromTableWithoutCompleteRows) {
  std::string text = "kind,a,b\n";
  for (int i = 0; i < 300; ++i) {
    std::array<std::string, 3> cells = {i % 2 == 0 ? "p" : "q",
                                        fmt::to_string(i % 2 * 10 + to_double(torch::randn({}))),
                                        fmt::to_string(i % 2 * 10 + to_double(torch::randn({})))};
    cells[i % 3].clear();
    text += fmt::format("{}\n", fmt::join(cells, ","));
  }
  write_file("incomplete.csv", text);
  EXPECT_TRUE(contains_all(run_cli("train incomplete.csv --out m.dgm").err,
                           {"300 missing values", "training auto on 300 rows"}));
  write_file("new.csv", "kind,a,b\nq,,\n,0.5,\n");
  EXPECT_TRUE(contains_all(run_cli("impute m.dgm new.csv").out, {"\np,0.5,"}));
  run_cli("report m.dgm incomplete.csv --out r.html");
  run_cli("train incomplete.csv --model gmm --out m.dgm");
  run_cli("score m.dgm new.csv --out s.csv");
  EXPECT_NEAR(to_double(read_columns("s.csv", {"log_prob"})[0]), std::log(0.5), 0.02);
  EXPECT_TRUE(contains_all(run_cli("info m.dgm").out, {"q, with probability"}));
}

}  // namespace
}  // namespace dgm::test
