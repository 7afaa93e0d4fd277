// Ambiguous or malformed delimited text. Each case parses correctly, or fails and suggests a working flag.

#include <fmt/ranges.h>

#include "core/tensors.h"
#include "dgm/tables/reader.h"
#include "support/support.h"

namespace dgm::test {
namespace {

class TextEdgeCaseTest : public Fixture {
 protected:
  using Strings = std::vector<std::string>;
  using Numbers = std::vector<double>;

  std::unique_ptr<Table> parse_table(std::string_view content, const ReadOptions& options = {}) const {
    return read_table(write_file("t.csv", content), options);
  }

  /// Returns the last column, with 99 for a missing value.
  Numbers read_last_column(std::string_view content, const ReadOptions& options = {}) const {
    const auto table = parse_table(content, options);
    return to_vector(table->read_numbers({static_cast<int>(table->names().size()) - 1}).nan_to_num(99));
  }

  testing::AssertionResult fails_to_parse(std::string_view content, const Strings& parts) const {
    return throws_with_message([&] { read_last_column(content); }, parts);
  }

  static std::string make_rows(int count, const std::function<std::string(int)>& make_row) {
    std::string text;
    for (int i = 0; i < count; ++i) text += make_row(i) + "\n";
    return text;
  }

  static std::string join_warnings(const Table& table) {
    return fmt::format("{}", fmt::join(table.get_warnings(), "\n"));
  }
};

TEST_F(TextEdgeCaseTest, DetectsYearHeaderAfterPreamble) {
  const std::string body =
      make_rows(30, [](int i) { return fmt::format("land{},{},,{},{},", i, 7 * i * i, 90 - i, 5000 + i); });
  for (const char* preamble : {"", "\"Data Source\",\"WDI\",\n\n\"Last Updated Date\",\"2024-01-05\",\n\n",
                               "Data Source,WDI,,,,\n,,,,,\nEdition,2024,,,,\n,,,,,\n"}) {
    const auto table = parse_table(preamble + ("Country,1960,1961,1962,1963,\n" + body));
    EXPECT_EQ(table->names(), Strings({"Country", "1960", "1961", "1962", "1963"})) << preamble;
    EXPECT_EQ(table->rows(), 30);
  }
}

TEST_F(TextEdgeCaseTest, DistinguishesNumericHeadersFromRows) {
  const std::string counts =
      make_rows(40, [](int i) { return fmt::format("{},{},{}", i * 7 % 5, i * i % 7, i % 4); });
  EXPECT_TRUE(fails_to_parse("400,410,420\n" + counts, {"--header yes"}));
  EXPECT_TRUE(fails_to_parse("1,2,3\n2,1.5,7.25\n3,2.5,1.75\n", {"--header no"}));
  EXPECT_TRUE(fails_to_parse("Sample,0,15,60\nA,1.2,3.4,5.1\nB,1.1,3.9,5.6\n", {"--header yes"}));
  EXPECT_TRUE(parse_table("age,5,10,20\n30,1.2,3.4,5.1\n41,1.1,3.9,5.6\n")->has_header());
  EXPECT_EQ(parse_table(",0\n0,1.5\n1,2.7\n")->names(), Strings({"(index)", "0"}));
  EXPECT_TRUE(contains_all(join_warnings(*parse_table("0,1\n0.1,0.995\n0.2,0.98\n")), {"--header no"}));
  EXPECT_EQ(parse_table("0,1,2\n0,1,2\n" + counts, {.header = true})->rows(), 41);
  EXPECT_TRUE(parse_table("2015,2005,1990\n" + counts)->has_header());
  EXPECT_FALSE(parse_table("1,2,3\n" + counts)->has_header());
  EXPECT_FALSE(parse_table(make_rows(20, [](int i) {
                 return fmt::format("{},{}", 1990 + i, 1991 + i);
               }))->has_header());
  EXPECT_TRUE(fails_to_parse("0,1,2\n" + counts, {"line 1", "--header yes"}));
  EXPECT_EQ(parse_table("0,1,2\n" + counts, {.header = true})->rows(), 40);
  EXPECT_EQ(parse_table("0,1,2\n" + counts, {.header = false})->rows(), 41);
}

TEST_F(TextEdgeCaseTest, SkipsSecondHeaderRowWithWarning) {
  for (const char* content : {"length,mass\nmm,kg\n1,2\n3,4\n5,6\n", "id,mass\n,(kg)\na,2\nb,4\nc,6\n",
                              "pet,tea\nResponse,Response\ncat,yes\ndog,no\ncat,no\n"}) {
    const auto table = parse_table(content);
    EXPECT_EQ(table->rows(), 3) << content;
    EXPECT_TRUE(contains_all(join_warnings(*table), {"line 2", "--header-rows 1"}));
    EXPECT_EQ(parse_table(content, {.header_rows = 1})->rows(), 4);
  }
  const std::string typo = "name,age\nAnn,unknown\nBob,3\nCy,4\nDi,5\n";
  EXPECT_TRUE(fails_to_parse(typo, {"line 2", "--missing-values 'unknown'", "--header-rows 2"}));
  EXPECT_EQ(read_last_column(typo, {.missing_values = {"unknown"}}), Numbers({99, 3, 4, 5}));
  EXPECT_EQ(read_last_column(typo, {.header_rows = 2}), Numbers({3, 4, 5}));
}

TEST_F(TextEdgeCaseTest, RowWithMoreCellsDoesNotReplaceHeader) {
  EXPECT_EQ(parse_table("ID,Age,Pets,,,Rate\n,Open-Ended "
                        "Response,Cat,Dog,Fish,Response\n1,30,Cat,,Fish,Good\n2,41,,Dog,,Bad\n")
                ->names()[1],
            "Age");
  EXPECT_EQ(parse_table(",x,c\nA0,n.d.,n.q.\nA1,1,2\nA2,3,4\n")->names()[1], "x");
  EXPECT_EQ(parse_table("#YY WSPD GST\n#yr m/s m/s\n2020 3.5 4\n2021 4.5 7\n")->names(),
            Strings({"YY", "WSPD", "GST"}));
  EXPECT_TRUE(fails_to_parse("name,a,b\nx,1.5,2.5,\ny,3.5,4.1,7\nz,5.2,6.3,\n", {"line 3", "4 cells"}));
}

TEST_F(TextEdgeCaseTest, KeepsRowsResemblingTotalsOrBlankLines) {
  EXPECT_EQ(parse_table("season,a\nWin,1\nSpr,3\nSum,9\n")->rows(), 3);
  EXPECT_EQ(parse_table("season,a\nWin,1\nSpr,3\nSum,4\n")->rows(), 2);
  EXPECT_EQ(read_last_column("c\n1\n\"\"\n3\n"), Numbers({1, 99, 3}));
}

TEST_F(TextEdgeCaseTest, SkipsRepeatedHeaderWithWarning) {
  const auto table = parse_table("kind,x\na,1\nb,2\nkind,x\nc,3\n");
  EXPECT_EQ(table->read_text(0), Strings({"a", "b", "c"}));
  EXPECT_TRUE(contains_all(join_warnings(*table), {"header", "line 4"}));
}

TEST_F(TextEdgeCaseTest, InfersDecimalMarkPerColumn) {
  const std::string content = "a;b;c\n1,5;2.125;1.234\n2,25;0.5;5.678\n";
  EXPECT_EQ(to_vector(parse_table(content)->read_numbers({0, 1})), Numbers({1.5, 2.125, 2.25, 0.5}));
  EXPECT_TRUE(fails_to_parse(content, {"column 'c'", "--decimal"}));
  EXPECT_EQ(to_vector(parse_table(content, {.decimal = ','})->read_numbers({0, 1, 2})[0]),
            Numbers({1.5, 2.125, 1234}));
  EXPECT_EQ(to_vector(parse_table(content, {.decimal = '.'})->read_numbers({0, 1, 2})[0]),
            Numbers({1.5, 2.125, 1.234}));
  EXPECT_TRUE(fails_to_parse("a;b\n1,5;1.247\n2,5;3.001\n", {"column 'b'", "--decimal"}));
  EXPECT_EQ(read_last_column("a;b\n1,5;1.247\n2,5;980\n"), Numbers({1247, 980}));
  EXPECT_TRUE(fails_to_parse("a;b\n1;1,5\n2;2.5\n", {"column 'b'", "'2.5'", "'1,5'"}));
}

TEST_F(TextEdgeCaseTest, RejectsMixedUnits) {
  EXPECT_TRUE(fails_to_parse("n,rate\n1,5.2%\n2,0.052\n", {"column 'rate'", "'5.2%'", "'0.052'"}));
  EXPECT_TRUE(fails_to_parse("n,rate\n1,0.052\n2,5.2%\n", {"column 'rate'", "'5.2%'", "'0.052'"}));
  EXPECT_TRUE(fails_to_parse("n,price\n1,$5\n2,€6\n", {"column 'price'", "'$5'", "'€6'"}));
  EXPECT_EQ(read_last_column("n,rate\n1,5.2%\n2,0\n"), Numbers({5.2, 0}));
  EXPECT_EQ(read_last_column("n,price\n1,$5\n2,6\n"), Numbers({5, 6}));

  TableReader reader(
      write_file("t.csv", "n,rate\n" + make_rows(3000, [](int i) { return i < 1500 ? "1,5%" : "1,0.05"; })),
      {}, {.rows = 1});
  EXPECT_TRUE(throws_with_message(
      [&] {
        while (const auto chunk = reader.read_chunk()) chunk->read_numbers({1});
      },
      {"line 1502", "'5%'"}));
}

TEST_F(TextEdgeCaseTest, InfersTextColumnFromCodesOrLateLabels) {
  const auto is_inferred_as_text = [&](const std::string& first, const std::string& last) {
    return parse_table("size,n\n" +
                       make_rows(1300,
                                 [&](int i) {
                                   return (i >= 1200 ? last : i % 2 == 0 ? first : "8") + ",1";
                                 }) +
                       "XL,1\n")
        ->is_text_column(0);
  };
  EXPECT_TRUE(is_inferred_as_text("6", "M"));
  EXPECT_TRUE(is_inferred_as_text("90210", "07030"));
  EXPECT_TRUE(is_inferred_as_text("6", "9007199254740993"));
  EXPECT_FALSE(is_inferred_as_text("6", "9007199254740992"));
  EXPECT_FALSE(is_inferred_as_text("6.5", "007"));
}

TEST_F(TextEdgeCaseTest, TreatsNaAsLabelOnlyAmongSimilarLabels) {
  const auto has_marker = [&](const Strings& cells, bool is_declared = false) {
    std::string text = "label,n\n";
    for (const std::string& cell : cells) text += cell + ",1\n";
    return std::ranges::contains(parse_table(text)->find_labels(0, {}, is_declared), cells.back());
  };
  EXPECT_TRUE(has_marker({"EU", "APAC", "NA"}));
  EXPECT_TRUE(has_marker({"K", "Cl", "Na"}));
  EXPECT_TRUE(has_marker({"eu", "apac", "na"}));
  EXPECT_TRUE(has_marker({"ns", "*"}));
  EXPECT_FALSE(has_marker({"\"NY\"", "\"CA\"", "NA"}));
  EXPECT_FALSE(has_marker({"low", "high", "na"}));
  EXPECT_TRUE(has_marker({"ns", "*", "***"}));
  EXPECT_TRUE(has_marker({"male", "female", "NA"}, /*is_declared=*/true));
  for (const Strings& cells : std::vector<Strings>{{"male", "female", "NA"},
                                                   {"M", "F", "NA"},
                                                   {"TRUE", "FALSE", "NA"},
                                                   {"07030", "90210", "NA"},
                                                   {"K", "Cl", "Na", "NA"},
                                                   {"red", "blue", "***"}})
    EXPECT_FALSE(has_marker(cells)) << cells.front();
  EXPECT_EQ(to_double(parse_table("region,n\nNA,1\n")->encode_labels(0, {"APAC", "EU"})), -1);
}

TEST_F(TextEdgeCaseTest, MergesUnicodeEquivalentLabels) {
  const auto table = parse_table("city,n\nZu\u0308rich,1\nZ\u00FCrich,2\nZu\u0308rich,3\nZz,4\n");
  EXPECT_EQ(table->find_labels(0), Strings({"Zz", "Zu\u0308rich"}));
  EXPECT_EQ(to_vector(table->encode_labels(0, {"Zz", "Z\u00DCRICH"})), Numbers({1, 1, 1, 0}));
}

TEST_F(TextEdgeCaseTest, LabelMatchingIgnoresWidthAndTrailingPeriod) {
  EXPECT_EQ(
      to_vector(parse_table("pay,n\n>50K.,1\n\uFF4C\uFF4F\uFF57,2\n")->encode_labels(0, {">50K", "low"})),
      Numbers({0, 1}));
}

TEST_F(TextEdgeCaseTest, ParsesAsterisksAndCustomMissingValues) {
  EXPECT_EQ(read_last_column("a,b\n1,2\n2,***\n3,*\n"), Numbers({2, 99, 99}));
  EXPECT_EQ(read_last_column("a;b\n1;-999,0\n2;n.d.\n3;N.D.\n4;0,5\n", {.missing_values = {"-999", "n.d."}}),
            Numbers({99, 99, 99, 0.5}));
}

TEST_F(TextEdgeCaseTest, MatchesMissingDatesByValueAndCodesByText) {
  const auto table = parse_table("day,code\n1900-01-01 00:00:00,00\n1970-01-02,0\n",
                                 {.missing_values = {"1900-01-01", "0"}});
  EXPECT_EQ(to_vector(table->read_times(0, Clock::kDate).nan_to_num(99)), Numbers({99, 1}));
  EXPECT_EQ(table->find_labels(1), Strings{"00"});
}

TEST_F(TextEdgeCaseTest, ParsesCompactDatesAndMonths) {
  const auto infer_clock = [&](const std::string& first, const std::string& second) {
    return parse_table(fmt::format("when,n\n{},1\n{},2\n", first, second))->infer_time_format(0).clock;
  };
  EXPECT_EQ(infer_clock("20200131", "19991231.0"), Clock::kDate);
  EXPECT_EQ(infer_clock("20200131235959", "20200201000000"), Clock::kDateTime);
  EXPECT_EQ(infer_clock("2020-01", "Feb 2020"), Clock::kMonth);
  EXPECT_EQ(infer_clock("202001", "202012"), Clock::kMonth);
  EXPECT_EQ(infer_clock("20200132", "20200231"), Clock::kNone);
  EXPECT_EQ(infer_clock("45670101", "56780202"), Clock::kNone);
  EXPECT_EQ(infer_clock("2010-11", "2011-12"), Clock::kNone);
  EXPECT_EQ(to_vector(parse_table("when,n\n19700201,1\n")->read_times(0, Clock::kDate)), Numbers{31});
  EXPECT_EQ(to_vector(parse_table("when,n\n1969-12,1\n1971-02,2\n")->read_times(0, Clock::kMonth)),
            Numbers({-1, 13}));
  EXPECT_EQ(format_time(-1, Clock::kMonth), "1969-12");
  EXPECT_EQ(format_time(31, Clock::kDate, /*is_compact=*/true), "19700201");
}

TEST_F(TextEdgeCaseTest, DistinguishesCommentsFromHashPrefixedCells) {
  const auto table = parse_table("a,b,c\n1,2,3\n# removed,5,6\n#7,\"8,9\n4,5,oops\n5,6,7\n");
  EXPECT_EQ(table->read_text(0), Strings({"1", "4", "5"}));
  EXPECT_TRUE(contains_all(join_warnings(*table), {"skipped 2 lines", "line 3"}));
  EXPECT_TRUE(throws_with_message([&] { table->read_numbers({2}); }, {"line 5"}));
  EXPECT_EQ(parse_table("color,n\nred,1\n#ff0000,2\n# old,3\n\"# 4\",4\n")->read_text(0),
            Strings({"red", "#ff0000", "# 4"}));
  EXPECT_EQ(parse_table("unit,n\n# 1,1\n# 2,2\n")->rows(), 2);
}

TEST_F(TextEdgeCaseTest, UnpairedQuotesDoNotMergeRows) {
  for (const char* closing : {"a 12\" disc", "disc 12\""}) {
    const std::string content =
        fmt::format("title\tx\nplain\t1\n\"Quoted start\t2\nplain\t3\n{}\t4\nplain\t5\n", closing);
    EXPECT_TRUE(fails_to_parse(content, {"line", "3", "--quoting no"}));
    EXPECT_EQ(read_last_column(content, {.quoting = false}), Numbers({1, 2, 3, 4, 5}));
  }
  EXPECT_TRUE(fails_to_parse("x, note\n1, a\n2, \"\n3, b\n4, \"\n5, c\n", {"lines 3 to 5"}));
  EXPECT_EQ(parse_table("a,b\n1,\"x\n2,y\"\n3,z\n", {.quoting = true})->rows(), 2);
  EXPECT_EQ(parse_table("n,title\n1,\"Big\" Ben\n2, \"a,b\" \n3,\"two\nlines, 3\"\n")->read_text(1),
            Strings({"\"Big\" Ben", "a,b", "two\nlines, 3"}));
}

TEST_F(TextEdgeCaseTest, ReadsAllGzipMembersAndRejectsCorruption) {
  ASSERT_EQ(run_shell("printf 'x\\n1\\n' | gzip >a.gz; printf '2\\n' | gzip >b.gz").status, 0);
  const std::string padding(512, '\0');
  EXPECT_EQ(read_last_column(read_file("a.gz") + padding + read_file("b.gz") + padding), Numbers({1, 2}));
  EXPECT_TRUE(fails_to_parse(read_file("a.gz") + "2\n3\n", {"gzip", "corrupt"}));
  EXPECT_TRUE(fails_to_parse(read_file("a.gz") + read_file("b.gz").substr(0, 15), {"gzip", "truncated"}));
}

TEST_F(TextEdgeCaseTest, ErrorsIdentifyUnsupportedFormat) {
  EXPECT_TRUE(fails_to_parse("PK\3\4....xl/workbook.xml", {".xlsx", "CSV"}));
  EXPECT_TRUE(fails_to_parse("PK\3\4....arr_0.npy", {".npz", ".npy"}));
  EXPECT_TRUE(fails_to_parse("% iris\n\n@RELATION iris\n@ATTRIBUTE a REAL\n@DATA\n1\n", {"ARFF", "CSV"}));
}

}  // namespace
}  // namespace dgm::test
