#include "dgm/tables/reader.h"
#include "dgm/tables/writer.h"
#include "support/support.h"

namespace dgm::test {
namespace {

class ChunksTest : public Fixture {
 protected:
  static constexpr ChunkSize kSmallChunk{.rows = 37};
  static constexpr int kRows = 3000;

  template <class Row>
  static std::string make_rows(const Row& row) {
    std::string text;
    for (int i = 0; i < kRows; ++i) text += row(i);
    return text;
  }

  void expect_chunks_match_table(const std::string& file, const ReadOptions& options = {}) const {
    SCOPED_TRACE(file);
    const auto full_table = read_table(get_path(file), options);
    ASSERT_EQ(full_table->rows(), kRows);
    TableReader reader(get_path(file), options, kSmallChunk);
    std::vector<std::string> last_column;
    int64_t empty_row_count = 0;
    std::vector<std::string> warnings;
    const int last = static_cast<int>(full_table->names().size()) - 1;
    while (const auto chunk = reader.read_chunk()) {
      ASSERT_LT(chunk->rows(), kRows / 2);
      ASSERT_EQ(chunk->names(), full_table->names());
      EXPECT_EQ(chunk->format_location(chunk->rows() - 1),
                full_table->format_location(std::ssize(last_column) + chunk->rows() - 1));
      last_column.append_range(chunk->read_text(last));
      empty_row_count += chunk->empty_row_count();
      warnings.append_range(chunk->get_warnings());
    }
    EXPECT_EQ(last_column, full_table->read_text(last));
    EXPECT_EQ(empty_row_count, full_table->empty_row_count());
    EXPECT_EQ(warnings, full_table->get_warnings());
  }
};

TEST_F(ChunksTest, SplitsTextAtRowBoundaries) {
  const std::map<std::string, std::string> files = {
      {"crlf.csv",
       "title\r\n\r\na,b,\r\n" + make_rows([](int i) { return fmt::format("{},{},\r\n", i, i * i); })},
      {"quoted.csv", "a,b\n" + make_rows([](int i) { return fmt::format("{},\"x\n\"\"{},\n\"\n", i, i); })},
      {"spaces.txt", make_rows([](int i) { return fmt::format("{:6} {:9}\n", i, -i); })},
      {"empty_rows.csv", "a;b\n" + make_rows([](int i) {
                           return fmt::format("{0},5;{0}\n", i) + std::string(i % 500 == 9 ? 900 : 0, '\n');
                         }) + "Total;7\n\n"}};
  for (const auto& [name, content] : files) {
    write_file(name, content);
    expect_chunks_match_table(name);
  }
  ASSERT_EQ(run_shell("gzip -k quoted.csv").status, 0);
  expect_chunks_match_table("quoted.csv.gz");
}

TEST_F(ChunksTest, TranscodesCharacterAcrossBlockBoundary) {
  std::string label;
  for (int i = 0; i < 50; ++i) label += "\x82\xa0";  // one kana in Shift JIS
  write_file("t.csv", "aa,b\n" + make_rows([&](int i) { return fmt::format("{},{}\n", i, label); }));
  expect_chunks_match_table("t.csv", {.encoding = "shift_jis"});
}

TEST_F(ChunksTest, ReadsNpyAndParquetInChunks) {
  const Tensor values = torch::randn({kRows, 3}, torch::kDouble);
  for (const char* name : {"t.npy", "t.parquet"}) {
    TableWriter writer(get_path(name), {"a", "b", "c"}, /*rows=*/1);
    for (const Tensor& batch : values.split(1000)) writer.write({batch});
    writer.commit();
    expect_chunks_match_table(name);
  }
  std::string column_major = read_file("t.npy").substr(0, 128);
  column_major.replace(column_major.find("False"), 5, "True ");
  write_file("f.npy", column_major.append(static_cast<const char*>(values.t().contiguous().const_data_ptr()),
                                          values.nbytes()));
  expect_chunks_match_table("f.npy");
  EXPECT_TRUE(read_table(get_path("f.npy"))->read_numbers({0, 1, 2}).equal(values));
}

TEST_F(ChunksTest, InfersDateOrderFromLaterChunk) {
  TableReader reader(write_file("t.csv", "day,n\n" + make_rows([](int i) {
                                           return fmt::format("{}/02/1970,1\n", i < 2900 ? 3 : 13);
                                         })),
                     {}, kSmallChunk);
  EXPECT_EQ(to_double(reader.read_chunk()->read_times(0, Clock::kDate)[0]), 33);
}

TEST_F(ChunksTest, RejectsOversizedHeadersAndRows) {
  const auto fails_to_parse = [&](const std::string& content, const std::vector<std::string>& parts) {
    return throws_with_message([&] { TableReader(write_file("t", content)).read_chunk(); }, parts);
  };
  EXPECT_TRUE(fails_to_parse(std::string("\x93NUMPY\2\0\xff\xff\xff\x7f", 12), {"header", "limit"}));
  EXPECT_TRUE(fails_to_parse(std::string(size_t{17} << 20U, ','), {"limit of 16 MiB"}));
  EXPECT_TRUE(
      fails_to_parse("a,b\n1,\"" + std::string(size_t{17} << 20U, '\n'), {"line 2", "unterminated quote"}));
}

}  // namespace
}  // namespace dgm::test
