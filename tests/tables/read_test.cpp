#include <fmt/format.h>

#include <numeric>

#include "dgm/tables/table.h"
#include "support/support.h"

namespace dgm::test {
namespace {

using Names = std::vector<std::string>;

class ReadTest : public Fixture {
 protected:
  std::unique_ptr<Table> parse_table(std::string_view content, const ReadOptions& options = {}) const {
    return read_table(write_file("t.csv", content), options);
  }

  Tensor parse_numbers(std::string_view content, const ReadOptions& options = {}) const {
    const auto table = parse_table(content, options);
    std::vector<int> columns(table->names().size());
    std::ranges::iota(columns, 0);
    if (table->names().front() == Table::kIndexName) columns.erase(columns.begin());
    return table->read_numbers(columns);
  }

  testing::AssertionResult fails_to_parse(std::string_view content, const Names& parts) const {
    return throws_with_message([&] { parse_numbers(content); }, parts);
  }

  static std::string make_npy_file(const std::string& dict, std::string_view data) {
    return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(dict.size()) + '\0' + dict + std::string(data);
  }
};

TEST_F(ReadTest, ParsesCommonDialects) {
  const Tensor expected = make_matrix({{1.5, -2}, {1234.25, 4}, {0.5, 6}});
  for (const char* content : {
           "a,b\n1.5,-2\n1234.25,4\n0.5,6\n",
           "a,b\r\n1.5,-2\r\n1234.25,4\r\n0.5,6",
           "a,b\r1.5,-2\r1234.25,4\r0.5,6\r",
           "\xEF\xBB\xBF\"a\",\"b\"\n\"1.5\",\"-2\"\n\"1,234.25\",\"4\"\n\".5\",\"+6\"\n",
           "a;b\n1,5;-2\n1.234,25;4\n0,5;6\n",
           "sep=;\na;b\n1,5;\u22122\n1 234,25;4\n5,0E-1;6\n",
           "a\tb\n1.5\t-2\n1234.25\t4\n0.5\t6\n",
           "```csv\na,b\n1.5,-2\n1234.25,4\n0.5,6\n```\n",
           "a|b\n1.5|-2\n1234.25|4\n0.5|6\n",
           "      a   b\n    1.5  -2\n1234.25   4  \n    0.5   6\n",
           "a, b\n1.5, -2\n1234.25, 4\n0.5, 6\n",
           "# from the lab, on Monday\n# second line\na,b\n1.5,-2\n# a pause\n1234.25,4\n0.5,6\n",
           "Results of run 7\n\na,b\n1.5,-2\n1234.25,4\n0.5,6\n",
           "Results,\n,\na,b\n1.5,-2\n,\n1234.25,4\n\n \n0.5,6\n,\n",
           "# a b\n1.5 -2\n1234.25 4\n0.5 6\n",
           "a,b,\n1.5,-2,\n1234.25,4,\n0.5,6,\n",
           "a,b\n1.5,-2,\n1234.25,4,\n0.5,6,\n",
           ",a,b\n0,1.5,-2\n1,1234.25,4\n2,0.5,6\n",
           "\"a\" \"b\"\n\"1\" 1.5 -2\n\"2\" 1234.25 4\n\"3\" 0.5 6\n",
       }) {
    SCOPED_TRACE(content);
    EXPECT_TRUE(is_close(parse_numbers(content), expected, 0));
    const auto table = parse_table(content);
    EXPECT_EQ(Names(table->names().end() - 2, table->names().end()), Names({"a", "b"}));
  }
}

TEST_F(ReadTest, DetectsHeader) {
  EXPECT_EQ(parse_table("1,2,g\n3,4,h\n")->names(), Names({"x0", "x1", "x2"}));
  EXPECT_EQ(parse_table("NA,2\n3,4\n")->rows(), 2);
  EXPECT_EQ(parse_table("NA,NA,g\n3,4,h\n5,6,g\n")->rows(), 3);
  EXPECT_EQ(parse_table("0,1\n0.5,4\n1.5,2\n")->names(), Names({"0", "1"}));
  EXPECT_EQ(parse_table("body mass\n1\n2\n")->names(), Names({"body mass"}));
  EXPECT_EQ(parse_table("1\n2\n")->rows(), 2);
  EXPECT_EQ(parse_table("7,3\n1,2\n", {.header = true})->names(), Names({"7", "3"}));
  EXPECT_EQ(parse_table("0,1\n0.5,4\n", {.header = false})->rows(), 2);
}

TEST_F(ReadTest, MissingValuesAreNan) {
  EXPECT_TRUE(parse_numbers("a,b\n1,\n2,NA\n3,nan\n4,?\n5,#N/A\n6,NULL\n7,1\n")
                  .select(1, 1)
                  .isnan()
                  .equal(torch::arange(7) < 6));
}

TEST_F(ReadTest, ErrorsReportLineAndColumn) {
  EXPECT_TRUE(fails_to_parse("", {"t.csv", "is empty"}));
  EXPECT_TRUE(fails_to_parse("a,b\n", {"t.csv", "no rows"}));
  EXPECT_TRUE(fails_to_parse("a,b\n1,2\n\n# note\n3\n4,5\n", {"t.csv, line 5", "1 cell", "2 columns"}));
  EXPECT_TRUE(fails_to_parse("1,2,9\n3,4\n5,6\n", {"line 1", "3 cells"}));
  EXPECT_TRUE(fails_to_parse("a,b,c,d\n3,4\n5,6\n", {"line 1", "4 cells"}));
  EXPECT_TRUE(
      fails_to_parse("title\na,b\n1,2\n\n3,oops\n4,5\n", {"line 5, column 'b'", "'oops' is not a number"}));
  EXPECT_TRUE(fails_to_parse("1,oops,3\n4,5,6\n7,8,9\n", {"line 1, column 'x1'"}));
  EXPECT_TRUE(fails_to_parse("a,b\n1,2\n-inf,3\n", {"line 3, column 'a'", "not a finite"}));
  EXPECT_TRUE(fails_to_parse("a,b\n1,2\n1e999,3\n", {"line 3, column 'a'"}));
  EXPECT_TRUE(fails_to_parse("a,a\n1,2\n", {"both named 'a'"}));
  EXPECT_TRUE(fails_to_parse("a,b\n1,x\n2,\"y\n3,z\n4,z\n", {"line 3", "unterminated quote"}));
  EXPECT_TRUE(
      throws_with_message([&] { read_table(get_path("absent.csv")); }, {"absent.csv", "No such file"}));
}

TEST_F(ReadTest, AmbiguityErrorsSuggestFlag) {
  const std::string thousands = "a\tb\n1,234\t5\n2,500\t6\n";
  EXPECT_TRUE(fails_to_parse(thousands, {"line 2", "--decimal"}));
  EXPECT_EQ(to_double(parse_numbers(thousands, {.decimal = ','})[0][0]), 1.234);
  EXPECT_EQ(to_double(parse_numbers(thousands, {.decimal = '.'})[0][0]), 1234);

  const std::string one_column = "mass\n1,5\n2,25\n";
  EXPECT_TRUE(fails_to_parse(one_column, {"--decimal", "--skip-lines 1"}));
  EXPECT_TRUE(is_close(parse_numbers(one_column, {.decimal = ','}), make_matrix({{1.5}, {2.25}}), 0));

  const std::string latin = "gr\xF6\xDF\x65\n1\n";
  EXPECT_TRUE(fails_to_parse(latin, {"--encoding"}));
  EXPECT_EQ(parse_table(latin, {.encoding = "cp1252"})->names(), Names({"größe"}));
}

TEST_F(ReadTest, FindsColumnsCaseInsensitively) {
  const auto table = parse_table("Mass,q,Q\n1,2,3\n");
  EXPECT_EQ(table->find("MASS"), 0);
  EXPECT_EQ(table->find("Q"), 2);
  EXPECT_TRUE(contains_all(table->describe_missing_column("mas"), {"did you mean 'Mass'"}));
}

TEST_F(ReadTest, DistinguishesTextColumnsFromInvalidNumbers) {
  const auto table = parse_table("kind,n\nred,1\nNone,oops\nNA,2\n red ,oops\nBlue,oops\n");
  EXPECT_TRUE(table->is_text_column(0));
  EXPECT_FALSE(table->is_text_column(1));
  EXPECT_EQ(table->find_labels(0), Names({"Blue", "None", "red"}));
  EXPECT_TRUE(
      is_close(table->encode_labels(0, {"blue", "red"}).nan_to_num(9), torch::tensor({1, -1, 9, 1, 0}), 0));
}

TEST_F(ReadTest, ReadsNpyMemoryOrdersAndEndianness) {
  const std::string data("\0\1\0\2\0\3\0\4\0\5\0\6", 12);
  EXPECT_TRUE(is_close(
      parse_numbers(make_npy_file("{'descr': '>i2', 'fortran_order': False, 'shape': (2, 3), }", data)),
      make_matrix({{1, 2, 3}, {4, 5, 6}}), 0));
  EXPECT_TRUE(is_close(
      parse_numbers(make_npy_file("{'descr': '<i2', 'fortran_order': True, 'shape': (2, 3), }", data)) / 256,
      make_matrix({{1, 3, 5}, {2, 4, 6}}), 0));
  EXPECT_EQ(
      parse_table(make_npy_file("{'descr': '|u1', 'fortran_order': False, 'shape': (12,), }", data))->rows(),
      12);
  EXPECT_TRUE(fails_to_parse(
      make_npy_file("{'descr': '<f8', 'fortran_order': False, 'shape': (99999999999, 3), }", data),
      {"12 bytes"}));
  EXPECT_TRUE(fails_to_parse(make_npy_file("{'descr': '|O', 'fortran_order': False, 'shape': (1,), }", data),
                             {"unsupported dtype '|O'"}));
}

TEST_F(ReadTest, DemosAreDeterministicAndSuggestClosestName) {
  EXPECT_TRUE(
      read_table("demo:moons")->read_numbers({0, 1}).equal(read_table("demo:moons")->read_numbers({0, 1})));
  EXPECT_TRUE(throws_with_message<UsageError>([] { read_table("demo:moon"); }, {"did you mean 'moons'"}));
}

TEST_F(ReadTest, ParsesSpreadsheetNumberFormats) {
  const auto table = read_table(write_file("t.csv", "a,5%,c\n\"$1,200.50\",37.7%,(1)\n(3.50),12.5%-,(2)\n"));
  EXPECT_TRUE(is_close(table->read_numbers({0, 1}), make_matrix({{1200.5, 37.7}, {-3.5, -12.5}}), 0));
  EXPECT_FALSE(table->is_text_column(0));
  EXPECT_TRUE(table->is_text_column(2));
}

TEST_F(ReadTest, DetectsHeaderWhenNameEqualsCategory) {
  std::string body;
  for (int i = 0; i < 20; ++i) body += "smoker,f\nnon-smoker,m\n";
  EXPECT_TRUE(read_table(write_file("t.csv", "smoker,sex\n" + body))->has_header());
  EXPECT_FALSE(read_table(write_file("t.csv", body))->has_header());
}

}  // namespace
}  // namespace dgm::test
