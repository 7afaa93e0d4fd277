#include "cli/cli.h"

namespace dgm::test {
namespace {

/// Trains m.dgm to the exact model "b b" ~ N(10, 4), "rate (%)" = 2 "b b" + N(0, 1), min ~ N(0, 1).
class ExpectTest : public CliTest {
 protected:
  ExpectTest() {
    write_file("exact.csv", "b b,rate (%),min\n8,15,1\n8,17,-1\n12,23,-1\n12,25,1\n");
    write_file("g.txt", "b b -> rate (%)\n");
    run_cli(
        "train exact.csv --graph g.txt --set conditional=linear --type 'b b=real' --type min=real --out "
        "m.dgm");
  }

  void expect_mean(const std::string& arguments, double expected) const {
    const nlohmann::json result = run_cli_json("expect m.dgm --seed 1 " + arguments);
    EXPECT_NEAR(result["estimate"], expected, 4 * result["std_error"].get<double>()) << arguments;
    EXPECT_LT(result["std_error"], 0.02) << arguments;
  }

  void expect_expression_error(const std::string& expression, int position, const std::string& reason) const {
    const Result result = run_script("dgm expect m.dgm '" + expression + "'");
    EXPECT_EQ(result.status, 2);
    EXPECT_TRUE(
        contains_all(result.err, {reason, fmt::format("\n  {}\n  {:>{}}\n", expression, '^', position)}));
  }
};

TEST_F(ExpectTest, ParsesQuotedAndUnquotedColumnNames) {
  expect_mean("'b b > 12'", 0.158655);
  expect_mean("'Rate (%)-2*`b b` + 1e-1' --draws sobol", 0.1);
  expect_mean("'min(min, 0) + -min**2' --draws antithetic", -1 - 1 / std::sqrt(2 * M_PI));
  expect_mean("'sqrt((b b - 10)^2 / 4 + min^2)' --tolerance 0.005", std::sqrt(M_PI / 2));
  expect_mean("'min > 0 and \"b b\" > 10 or cos(pi) > 0'", 0.25);
}

TEST_F(ExpectTest, EvaluatesConditionalAndInterventionalQueries) {
  expect_mean("'b b' --given 'rate (%)=24'", 10 + 4.0 * 8 / 17);
  expect_mean("'b b' --do 'rate (%)=24'", 10);
  expect_mean("'rate (%) - b b' --do 'b b=3'", 3);
  const nlohmann::json result = run_cli_json("expect m.dgm min -n 5000 --given 'rate (%)=24'");
  EXPECT_EQ(result["samples"], 5000);
  EXPECT_LT(result["effective_samples"], 2000);
  for (const auto& [command, status, message] :
       {std::tuple("expect m.dgm min --given 'rate (%)=900'", 1, "too unlikely"),
        std::tuple("sample m.dgm -n 2 --given 'rate (%)=900'", 1, "too unlikely"),
        std::tuple("sample m.dgm -n 2 --do min=1e39", 2, "too far")}) {
    const Result failure = run_script(fmt::format("dgm {}", command));
    EXPECT_EQ(failure.status, status) << command;
    EXPECT_EQ(failure.out, "") << command;
    EXPECT_TRUE(contains_all(failure.err, {"far outside the training range", message}));
  }
  expect_failure("sample m.dgm -n 2 --given min=1 --given MIN=2", 2, {"twice"});
  EXPECT_TRUE(contains_all(run_cli("info m.dgm").out,
                           {"b b -> rate (%)", " + 2 b b + noise of standard deviation 1"}));
}

TEST_F(ExpectTest, ExpressionErrorReportsPosition) {
  expect_expression_error("b b + * 2", 7, "unexpected token");
  expect_expression_error("1 + mni", 5, "did you mean 'min'");
  expect_expression_error("sqr(b b)", 1, "did you mean 'sqrt'");
  expect_expression_error("(b b + 1", 9, "unclosed parenthesis");
  expect_expression_error("b b = 1", 5, "==");
  expect_expression_error("8 < b b < 9", 9, "do not chain");
  expect_expression_error("b b == 10", 1, "continuous");
  expect_expression_error("max(b b)", 8, "two or more");
  expect_failure("expect m.dgm 'sqrt(min) < 1' -n 1000", 1, {"not finite in"});
  expect_expression_error("b b > 1,5", 8, "decimal separator");
  expect_failure("expect m.dgm 'log(min)' -n 1000", 1, {"not finite in", "of the first 1000 draws"});
  EXPECT_TRUE(contains_all(run_cli("expect m.dgm 'min > 9'").err, {"probability under 3e-05"}));
}

}  // namespace
}  // namespace dgm::test
