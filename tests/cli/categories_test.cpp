#include "cli/cli.h"

namespace dgm::test {
namespace {

/// Writes pets.csv with the columns mass, kind and flag (0 or 1). The mean mass is 4, 20 or 1, depending on
/// kind.
class CategoriesTest : public CliTest {
 protected:
  CategoriesTest() {
    const std::array<std::pair<const char*, double>, 3> kinds = {
        {{"cat", 4}, {"\"big, dog\"", 20}, {"=rat", 1}}};
    std::string text = "mass,kind,flag\n";
    for (int i = 0; i < 600; ++i)
      text += fmt::format("{},{},{}\n", kinds[i % 3].second + 0.3 * to_double(torch::randn({})),
                          kinds[i % 3].first, i % 2);
    write_file("pets.csv", text);
  }
};

TEST_F(CategoriesTest, MadeSamplesTextLabelsAndAcceptsTextEvidence) {
  EXPECT_TRUE(contains_all(run_cli("train pets.csv --model made --set hidden=32 --out m.dgm").err,
                           {R"(categorical: =rat, "big, dog", cat)", "categorical: 0, 1"}));
  const Result dogs = run_cli("sample m.dgm -n 500 --given 'kind=Big, Dog' --seed 0 --out s.csv");
  EXPECT_TRUE(contains_all(dogs.err, {"effective sample size"}));
  EXPECT_NEAR(to_double(read_columns("s.csv", {"mass"}).median()), 20, 0.1);
  EXPECT_EQ(read_table(get_path("s.csv"))->find_labels(1), std::vector<std::string>{"big, dog"});
  EXPECT_EQ(read_table(get_path("s.csv"))->find_labels(2), std::vector<std::string>({"0", "1"}));
  EXPECT_TRUE(contains_all(run_cli("sample m.dgm -n 1 --given kind==rat").out, {",'=rat,"}));
  EXPECT_GT(run_cli_json("expect m.dgm 'kind == cat' --given mass=4.1")["estimate"], 0.95);

  write_file("cases.csv", "kind\ncat\n\"big, dog\"\n");
  run_cli("sample m.dgm -n 2 --given-file cases.csv --seed 0 --out s.csv");
  EXPECT_TRUE(is_close(read_columns("s.csv", {"mass"}), make_matrix({{4}, {4}, {20}, {20}}), 0.25));
  expect_failure("sample m.dgm -n 1 --given kind=cta", 2, {"did you mean 'cat'"});
  expect_failure("sample m.dgm -n 1 --do kind=cat", 2, {"bayes-net"});
  expect_failure("sample m.dgm -n 1 --out s.npy", 1, {"'kind'", ".csv"});
  expect_failure("encode m.dgm pets.csv", 2, {"no latent coordinates"});
}

TEST_F(CategoriesTest, PerColumnScoresIdentifyAnomalousCell) {
  write_file("g.dot", "digraph { kind -> mass }");
  run_cli("train pets.csv --graph g.dot --set components=1 --epochs 60 --out m.dgm");
  write_file("new.csv", "flag,KIND,mass\n1,Cat,4\n1,cat,20\n0,yak,4\n");
  EXPECT_TRUE(contains_all(run_cli("score m.dgm new.csv --by-column --out s.csv").err,
                           {"zero probability (log_prob -inf) for 1 row", "line 4", "'yak'"}));
  EXPECT_TRUE(contains_all(read_file("s.csv"),
                           {"log_prob,log_prob_mass,log_prob_kind,log_prob_flag\n", "\n-inf,,-inf,"}));
  write_file("s.csv", read_file("s.csv").substr(0, read_file("s.csv").find("\n-inf") + 1));
  const Tensor terms = read_columns("s.csv", {"log_prob_mass", "log_prob_kind", "log_prob_flag"});
  EXPECT_TRUE(is_close(
      terms[0], torch::tensor({-std::log(0.3 * std::sqrt(2 * M_PI)), -std::log(3), -std::log(2)}), 0.15));
  EXPECT_LT(to_double(terms[1][0]), -1000);  // a Gaussian at 50 standard deviations
  EXPECT_TRUE(is_close(terms.sum(1, true), read_columns("s.csv", {"log_prob"}), kTolerance64));
}

TEST_F(CategoriesTest, FlowAcceptsTextAsFeatureOrContext) {
  run_cli("train pets.csv --model maf --epochs 40 --out m.dgm");
  EXPECT_NEAR(run_cli_json("expect m.dgm mass --given kind=cat -n 6000")["estimate"], 4, 0.2);
  run_cli("encode m.dgm pets.csv --out z.csv");
  run_cli("decode m.dgm z.csv --out back.csv");
  EXPECT_TRUE(is_close(read_columns("back.csv", {"mass", "flag"}), read_columns("pets.csv", {"mass", "flag"}),
                       kTolerance32));

  run_cli("train pets.csv --model maf --context kind --drop flag --epochs 40 --out m.dgm");
  EXPECT_NEAR(run_cli_json("expect m.dgm mass --given kind=cat -n 2000")["estimate"], 4, 0.2);
  EXPECT_TRUE(run_cli("sample m.dgm -n 1 --given kind=cat").out.ends_with(",cat\n"));

  expect_failure("score m.dgm pets.csv --by-column", 2, {"made or bayes-net", "--explain"});
}

TEST_F(CategoriesTest, DuplicateCasesShareQueryAndPreserveRowOrder) {
  std::string table = "kind,x\n";
  std::string cases = "kind\n";
  for (int i = 0; i < 9000; ++i) {
    table += fmt::format("{},{}\n", i % 3 == 0 ? "far" : "near", (i % 3 == 0 ? 100 : 0) + std::sin(i));
    cases += i % 3 == 0 ? "far\n" : "near\n";
  }
  write_file("t.csv", table);
  write_file("cases.csv", cases);
  run_cli("train t.csv --model gmm --set components=2 --out m.dgm");
  run_cli("sample m.dgm -n 3 --given-file cases.csv --seed 0 --out s.csv");
  const Tensor x = read_columns("s.csv", {"x"}).view({3000, 3, 3});
  EXPECT_NEAR(to_double(x.select(1, 0).median()), 100, 0.1);
  EXPECT_NEAR(to_double(x.slice(1, 1).median()), 0, 0.1);
  EXPECT_NEAR(to_double(x.slice(1, 1).abs().median()), 0.6745 / std::sqrt(2), 0.03);
}

TEST_F(CategoriesTest, UnseenLabelEncodesToNan) {
  write_file("t.csv", "kind,x\na,0.13\nb,1.71\na,0.32\nb,1.27\na,0.25\nb,1.58\n");
  write_file("new.csv", "kind,x\na,0.2\nc,0.2\n");
  run_cli("train t.csv --model gmm --set components=2 --type x=real --out m.dgm");
  EXPECT_TRUE(contains_all(run_cli("encode m.dgm new.csv --out z.csv").err, {"line 3", "never seen"}));
  const Tensor z = read_columns("z.csv", {"p0", "p1", "component"});
  EXPECT_TRUE(is_all_finite(z[0]));
  EXPECT_TRUE(z[1].isnan().all().item<bool>());
}

TEST_F(CategoriesTest, PreservesFormattingOfCategoricalCodes) {
  write_file("codes.csv", "code,n\n007,1.0\n7,2.0\n1.1,3.0\n1.10,1.0\n");
  run_cli("train codes.csv --model made --type code=categorical --type n=categorical --epochs 1 --out m.dgm");
  EXPECT_TRUE(contains_all(run_cli("info m.dgm").out,
                           {"categorical: 007, 1.1, 1.10, 7\n", "categorical: 1, 2, 3\n"}));
}

TEST_F(CategoriesTest, ReportsInvalidGraphs) {
  write_file("loop.txt", "kind -> mass\nmass -> kind\n");
  expect_failure("train pets.csv --graph loop.txt --out m.dgm", 1, {"cycle", "kind -> mass", "mass -> kind"});
  expect_failure("train pets.csv --graph loop.txt --context kind --out m.dgm", 1, {"'kind' is in --context"});
}

TEST_F(CliTest, LearnedGraphIsPrintedAsGraphFile) {
  write_data();
  run_cli("train data.csv --model bayes-net --epochs 2 --out learned.dgm");
  const nlohmann::json graph = run_cli_json("info learned.dgm")["graph"];
  ASSERT_EQ(graph.size(), 1);
  EXPECT_EQ(graph[0].get<std::set<std::string>>(), (std::set<std::string>{"a", "c"}));
  const std::string info = run_cli("info learned.dgm").out;
  EXPECT_TRUE(contains_all(info, {"need not be causal"}));
  write_file("g.txt", info.substr(info.find("\ngraph\n") + 7));
  run_cli("train data.csv --graph g.txt --epochs 2 --out given.dgm");
  EXPECT_EQ(run_cli_json("info given.dgm")["graph"], graph);
}

}  // namespace
}  // namespace dgm::test
