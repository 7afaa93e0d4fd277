#include "dgm/tables/writer.h"

#include "core/tensors.h"
#include "dgm/tables/table.h"
#include "support/support.h"

namespace dgm::test {
namespace {

using WriterTest = Fixture;

TEST_F(WriterTest, NumbersRoundTripExactly) {
  const Tensor values = (30 * torch::randn({3000, 2}, torch::kDouble)).sinh();
  for (const std::string& file : {get_path("t.csv"), get_path("t.npy")}) {
    TableWriter writer(file, {"a", "b"}, 3000);
    for (const Tensor& part : values.split(2500)) writer.write({part});
    writer.commit();
    EXPECT_TRUE(read_table(file)->read_numbers({0, 1}).equal(values)) << file;
  }
}

TEST_F(WriterTest, EscapesSpreadsheetFormulas) {
  const std::vector<std::string> cells = {"=1+1", "-5", "a,\"b\"", "@cmd"};
  TableWriter writer(get_path("t.csv"), {"=name", "n"}, 4);
  writer.write({cells, make_matrix({{1}, {2}, {3}, {NAN}})});
  writer.commit();
  EXPECT_EQ(read_file("t.csv"), "'=name,n\n'=1+1,1\n-5,2\n\"a,\"\"b\"\"\",3\n'@cmd,\n");
  const auto table = read_table(get_path("t.csv"));
  EXPECT_EQ(table->names().front(), "=name");
  EXPECT_EQ(table->read_text(0), cells);
}

TEST_F(WriterTest, ParquetTreatsOnlyEmptyLabelAsMissing) {
  TableWriter writer(get_path("t.parquet"), {"country"}, 3);
  writer.write({std::vector<std::string>{"DE", "NA", ""}});
  writer.commit();
  const Tensor codes = read_table(get_path("t.parquet"))->encode_labels(0, {"DE"});
  EXPECT_EQ(to_vector(codes.nan_to_num(9)), (std::vector<double>{0, -1, 9}));
}

TEST_F(WriterTest, UncommittedWriteLeavesFileUnchanged) {
  write_file("t.csv", "old");
  TableWriter(get_path("t.csv"), {"a"}, 1).write({make_matrix({{1}})});
  EXPECT_EQ(read_file("t.csv"), "old");
  EXPECT_EQ(list_files(), std::vector<std::string>{"t.csv"});
}

}  // namespace
}  // namespace dgm::test
