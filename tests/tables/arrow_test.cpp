#include <arrow/extension/uuid.h>
#include <arrow/ipc/writer.h>

#include "core/tensors.h"
#include "dgm/tables/table.h"
#include "support/support.h"
#include "tables/arrow_files.h"

namespace dgm::test {
namespace {

class ArrowFileTest : public Fixture {
 protected:
  using Strings = std::vector<std::string>;

  std::unique_ptr<Table> write_and_read(const NamedArrays& columns, bool uses_int96 = false) const {
    write_parquet(get_path("t.parquet"), *make_arrow_table(columns), 1 << 20, uses_int96);
    return read_table(get_path("t.parquet"));
  }

  void write_part(const std::string& name, const NamedArrays& columns) const {
    std::filesystem::create_directories(std::filesystem::path(get_path(name)).parent_path());
    write_parquet(get_path(name), *make_arrow_table(columns));
  }
};

TEST_F(ArrowFileTest, DeclaredTypeDeterminesTextColumns) {
  const auto table = write_and_read({{"string", parse_array(arrow::utf8(), R"(["1", "2.50"])")},
                                     {"small", parse_array(arrow::int64(), "[1, 9007199254740992]")},
                                     {"large", parse_array(arrow::int64(), "[1, 9007199254740993]")},
                                     {"float", parse_array(arrow::float64(), "[1, 1e300]")}});
  EXPECT_TRUE(table->is_text_column(0));
  EXPECT_FALSE(table->is_text_column(1));
  EXPECT_TRUE(table->is_text_column(2));
  EXPECT_FALSE(table->is_text_column(3));
  EXPECT_EQ(table->find_labels(2), Strings({"1", "9007199254740993"}));
}

TEST_F(ArrowFileTest, ConvertsDurationsBetweenUnits) {
  const auto table =
      write_and_read({{"wait", parse_array(arrow::duration(arrow::TimeUnit::MILLI), "[1500, 7]")}});
  EXPECT_EQ(table->infer_time_format(0).clock, Clock::kMilliseconds);
  EXPECT_EQ(to_vector(table->read_times(0, Clock::kSeconds)), std::vector({1.5, 0.007}));
  EXPECT_EQ(to_vector(table->read_times(0, Clock::kNanoseconds)), std::vector({1.5e9, 7e6}));
}

TEST_F(ArrowFileTest, Int96PreservesRangeAndNanoseconds) {
  EXPECT_EQ(write_and_read(
                {{"t", parse_array(arrow::timestamp(arrow::TimeUnit::MICRO), R"(["9999-12-31"])")}}, true)
                ->read_text(0),
            Strings{"9999-12-31 00:00:00.000000"});
  EXPECT_EQ(
      write_and_read({{"t", parse_array(arrow::timestamp(arrow::TimeUnit::NANO), "[1000000001]")}}, true)
          ->read_text(0),
      Strings{"1970-01-01 00:00:01.000000001"});
}

TEST_F(ArrowFileTest, ReadsZonedTimestampsWithoutTimeZoneDatabase) {
  const auto table = write_and_read(
      {{"t", parse_array(arrow::timestamp(arrow::TimeUnit::MILLI, "No/Such_Zone"), "[1500]")}});
  EXPECT_EQ(table->infer_time_format(0).clock, Clock::kUtc);
  EXPECT_EQ(to_double(table->read_times(0, Clock::kUtc)), 1.5);
}

TEST_F(ArrowFileTest, FormatsNestedBinaryAndUuidValuesAsText) {
  const auto uuids = arrow::ExtensionType::WrapArray(
      arrow::extension::uuid(), parse_array(arrow::fixed_size_binary(16), R"(["0123456789:;<=>?", null])"));
  const auto table = write_and_read(
      {{"list", parse_array(arrow::list(arrow::float64()), "[[1.5, null], []]")},
       {"struct",
        parse_array(arrow::struct_({arrow::field("a", arrow::utf8()), arrow::field("b", arrow::boolean())}),
                    R"([["x\"", true], null])")},
       {"binary", parse_array(arrow::binary(), R"(["a\u0000", "text"])")},
       {"uuid", uuids}});
  EXPECT_EQ(table->read_text(0), Strings({"[1.5,null]", "[]"}));
  EXPECT_EQ(table->read_text(1), Strings({R"({"a":"x\"","b":true})", ""}));
  EXPECT_EQ(table->read_text(2), Strings({"0x6100", "text"}));
  EXPECT_EQ(table->read_text(3), Strings({"30313233-3435-3637-3839-3a3b3c3d3e3f", ""}));
  EXPECT_EQ(table->get_declared_type(3).kind, DeclaredType::Kind::kOpaque);
}

TEST_F(ArrowFileTest, RejectsPageChecksumMismatch) {
  write_and_read({{"label", parse_array(arrow::utf8(), R"(["needle"])")}});
  std::string bytes = read_file("t.parquet");
  bytes[bytes.find("needle")] = 'm';
  EXPECT_TRUE(
      throws_with_message([&] { read_table(write_file("t.parquet", bytes)); }, {"t.parquet", "checksum"}));
}

TEST_F(ArrowFileTest, RecognisesPandasIndexColumns) {
  const auto values = parse_array(arrow::int64(), "[1, 2]");
  const auto source = make_arrow_table({{"x", values}, {"key", values}, {"__index_level_1__", values}});
  write_parquet(get_path("t.parquet"),
                *source->ReplaceSchemaMetadata(arrow::key_value_metadata(
                    {"pandas"}, {R"({"index_columns": ["key", "__index_level_1__"]})"})));
  const auto table = read_table(get_path("t.parquet"));
  EXPECT_EQ(std::vector({table->is_index(0), table->is_index(1), table->is_index(2)}),
            std::vector({false, true, true}));
}

TEST_F(ArrowFileTest, ReadsFeather) {
  const auto source = make_arrow_table({{"x", parse_array(arrow::float32(), "[1.5, 2, 3]")}});
  const auto writer =
      arrow::ipc::MakeFileWriter(arrow::io::FileOutputStream::Open(get_path("t.feather")).ValueOrDie(),
                                 source->schema())
          .ValueOrDie();
  ASSERT_TRUE(writer->WriteTable(*source, 2).ok() && writer->Close().ok());
  EXPECT_EQ(to_vector(read_table(get_path("t.feather"))->read_numbers({0})), std::vector({1.5, 2.0, 3.0}));
}

TEST_F(ArrowFileTest, ReadsPartitionedDirectoryInNaturalOrder) {
  write_part("d/zip=007/year=2020/part-10.parquet", {{"x", parse_array(arrow::float64(), "[2.5]")}});
  write_part("d/zip=007/year=2020/part-2.parquet", {{"x", parse_array(arrow::int32(), "[1]")}});
  write_part("d/zip=a%20b/year=__HIVE_DEFAULT_PARTITION__/part-0.parquet",
             {{"x", parse_array(arrow::null(), "[null]")}});
  write_file("d/_SUCCESS", "");
  const auto table = read_table(get_path("d"));
  EXPECT_EQ(table->names(), Strings({"x", "zip", "year"}));
  EXPECT_EQ(table->read_text(0), Strings({"1", "2.5", ""}));
  EXPECT_EQ(table->read_text(1), Strings({"007", "007", "a b"}));
  EXPECT_EQ(table->read_text(2), Strings({"2020", "2020", ""}));

  write_part("d/zip=1/year=1/other.parquet", {{"y", parse_array(arrow::int32(), "[1]")}});
  EXPECT_TRUE(throws_with_message([&] { read_table(get_path("d")); }, {"same columns"}));
  write_file("d/notes.txt", "x\n1\n");
  EXPECT_TRUE(throws_with_message([&] { read_table(get_path("d")); }, {"notes.txt", "only Parquet"}));
}

}  // namespace
}  // namespace dgm::test
