#include "tables/times.h"

#include "dgm/tables/table.h"
#include "dgm/tables/writer.h"
#include "support/support.h"

namespace dgm::test {
namespace {

using TimesTest = Fixture;

TEST_F(TimesTest, ParsesCommonDateFormats) {
  for (const char* cell :
       {"2007-11-23", "2007/11/23", "23.11.2007", "23.11.07", "23/11/2007", "23/11/07", "23-11-2007",
        "23 Nov 2007", "23-NOV-07", "November 23, 2007", "Fri, 23 Nov 2007", "2007-Nov-23"}) {
    const std::optional<Time> time = parse_time(cell, true);
    ASSERT_TRUE(time) << cell;
    EXPECT_EQ(time->convert_to_clock(Clock::kDate), 13840) << cell;
  }
  for (const char* cell : {"2007-02-30", "1.2.10", "21-03-05", "2007", "12.5", "2007-13", "25:00", "may",
                           "1 2 2003", "10:5", "2007-11-23 x"})
    EXPECT_FALSE(parse_time(cell, true)) << cell;
}

TEST_F(TimesTest, ParsesAndFormatsTimesWithZones) {
  for (const char* cell : {"2001-09-09 01:46:40", "2001-09-09T01:46:40Z", "2001-09-09T03:46:40.000+02:00",
                           "2001-09-08 20:16:40-0530", "9/9/2001 1:46:40 AM"})
    EXPECT_EQ(parse_time(cell, false).value().seconds, 1e9) << cell;
  EXPECT_EQ(parse_time("12:30 am", false).value().seconds, 1800);
  EXPECT_EQ(format_time(1e9 + 0.25, Clock::kUtc), "2001-09-09T01:46:40.25Z");
  EXPECT_EQ(format_time(-1, Clock::kDate), "1969-12-31");
  EXPECT_EQ(format_time(36000, Clock::kTimeOfDay), "10:00:00");
}

TEST_F(TimesTest, InfersDateOrderOrReportsAmbiguity) {
  const auto parse_days = [&](const std::string& cells, const ReadOptions& options = {}) {
    return read_table(write_file("t.csv", "day,n\n" + cells), options)->read_times(0, Clock::kDate);
  };
  EXPECT_TRUE(is_close(parse_days("02/01/1970,1\n13/01/1970,2\n"), torch::tensor({1, 12}), 0));
  EXPECT_TRUE(is_close(parse_days("02/01/1970,1\n01/13/1970,2\n"), torch::tensor({31, 12}), 0));
  EXPECT_TRUE(is_close(parse_days("02/01/1970,1\n", {.day_first = true}), torch::tensor({1}), 0));
  EXPECT_TRUE(throws_with_message([&] { parse_days("02/01/1970,1\n"); }, {"line 2", "--dates"}));
  EXPECT_TRUE(
      throws_with_message([&] { parse_days("13/01/1970,1\n01/13/1970,2\n"); }, {"line 3", "not a date"}));
}

TEST_F(TimesTest, ParquetRoundTripsAllColumnTypes) {
  const std::vector<Column> columns = {{"n"},
                                       Column::make_text("kind", {"=a", "b"}),
                                       {.name = "day", .clock = Clock::kDate},
                                       {.name = "at", .clock = Clock::kUtc},
                                       {.name = "hour", .clock = Clock::kTimeOfDay}};
  const Tensor values =
      make_matrix({{0.1, 1, 13840, 1e9 + 0.5, 3601}, {NAN, NAN, NAN, NAN, NAN}, {-3, 0, -5, 7, 0}});
  TableWriter writer(get_path("t.parquet"), get_column_names(columns), 3);
  for (const Tensor& rows : values.split(2)) {
    std::vector<Cells> blocks;
    append_cells(columns, rows, blocks);
    writer.write(blocks);
  }
  writer.commit();

  const auto table = read_table(get_path("t.parquet"));
  EXPECT_EQ(table->names(), get_column_names(columns));
  std::vector<Tensor> cells = {table->read_numbers({0}).squeeze(1),
                               table->encode_labels(1, columns[1].labels)};
  for (int i = 2; i < 5; ++i) {
    EXPECT_EQ(table->infer_time_format(i).clock, columns[i].clock);
    cells.push_back(table->read_times(i, columns[i].clock));
  }
  EXPECT_TRUE(is_close(torch::stack(cells, 1).nan_to_num(99), values.nan_to_num(99), 0));
  EXPECT_TRUE(throws_with_message(
      [&] { read_table(write_file("truncated.parquet", read_file("t.parquet").substr(0, 200))); },
      {"truncated.parquet"}));
}

}  // namespace
}  // namespace dgm::test
