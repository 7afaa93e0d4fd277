#include "io/safetensors.h"
#include "support/support.h"

namespace dgm::test {
namespace {

class ModelFileTest : public Fixture {
 protected:
  ModelFileTest()
      : model(make_real_schema(2),
              registry().recipe("nsf", {{"hidden", "2"}, {"transforms", "2"}, {"bins", "2"}})) {
    save(model, get_path("m.dgm"));
  }

  /// Applies `edit_archive` to m.dgm and writes a copy with a valid checksum. Passes if loading the copy
  /// throws an error that contains all of `substrings`.
  testing::AssertionResult check_load_fails(const std::function<void(Archive&)>& edit_archive,
                                            const std::vector<std::string>& substrings) const {
    Archive archive = read_archive(get_path("m.dgm"));
    edit_archive(archive);
    write_archive(get_path("edited.dgm"), archive);
    return throws_with_message([&] { load(get_path("edited.dgm")); }, substrings);
  }

  TableModel model;
};

TEST_F(ModelFileTest, RejectsTruncationAndBitFlipAtAllOffsets) {
  const std::string bytes = read_file("m.dgm");
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string flipped = bytes;
    flipped[i] = static_cast<char>(static_cast<unsigned char>(flipped[i]) ^ (1U << (i % 8)));
    for (const std::string& corrupted : {flipped, bytes.substr(0, i)}) {
      std::filesystem::remove(get_path("bad.dgm"));
      ASSERT_TRUE(
          throws_with_message([&] { load(write_file("bad.dgm", corrupted)); }, {"cannot load", "bad.dgm"}))
          << "byte " << i;
    }
  }
}

TEST_F(ModelFileTest, RejectsInvalidContentWithValidChecksum) {
  const std::string order_key = "model.bijection.inverted.2.order";
  EXPECT_TRUE(check_load_fails([](Archive& archive) { archive.metadata["dgm_format"] = "99"; },
                               {"version 99", "newer dgm"}));
  EXPECT_TRUE(check_load_fails([](Archive& archive) { archive.metadata["config"] = "{}"; }, {"malformed"}));
  EXPECT_TRUE(check_load_fails([](Archive& archive) { archive.tensors.erase("columns.units.scale"); },
                               {"'columns.units.scale' is missing"}));
  EXPECT_TRUE(check_load_fails([](Archive& archive) { archive.tensors.insert("extra", torch::ones(1)); },
                               {"'extra'"}));
  EXPECT_TRUE(
      check_load_fails([](Archive& archive) { archive.tensors["columns.units.scale"] = torch::ones(3); },
                       {"shape [3]", "[2]"}));
  EXPECT_TRUE(check_load_fails(
      [](Archive& archive) { archive.tensors["columns.units.scale"] = torch::ones(2); }, {"wrong type"}));
  EXPECT_TRUE(check_load_fails([](Archive& archive) { archive.tensors["columns.units.scale"].fill_(0); },
                               {"must be positive"}));
  EXPECT_TRUE(check_load_fails([](Archive& archive) { archive.tensors["columns.units.center"].fill_(NAN); },
                               {"not finite"}));
  EXPECT_TRUE(
      check_load_fails([&](Archive& archive) { archive.tensors[order_key][0] = 7; }, {"permutation"}));
  EXPECT_TRUE(check_load_fails(
      [](Archive& archive) {
        std::string& config = archive.metadata["config"];
        config.replace(config.find(R"("hidden":"2")"), 12, R"("hidden":"16384,16384")");
      },
      {"more than"}));
}

TEST_F(ModelFileTest, ReportsMissingOrNonModelFile) {
  EXPECT_TRUE(throws_with_message([&] { load(get_path("absent.dgm")); }, {"absent.dgm", "No such file"}));
  EXPECT_TRUE(throws_with_message([&] { load(write_file("table.csv", "alpha,beta\n1,2\n")); },
                                  {"table.csv", "not a dgm model"}));
}

TEST_F(ModelFileTest, FailedSavePreservesExistingFile) {
  const std::string original_bytes = read_file("m.dgm");
  EXPECT_TRUE(throws_with_message([&] { save(model, get_path("no/such/folder.dgm")); },
                                  {"cannot write", "folder.dgm"}));
  model.parameters().back().detach().fill_(NAN);
  EXPECT_TRUE(throws_with_message([&] { save(model, get_path("m.dgm")); }, {"not finite"}));
  EXPECT_EQ(read_file("m.dgm"), original_bytes);
  EXPECT_EQ(list_files(), std::vector<std::string>{"m.dgm"});
}

TEST_F(ModelFileTest, SavePreservesSymlinkAndTargetPermissions) {
  namespace fs = std::filesystem;
  fs::permissions(get_path("m.dgm"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(get_path("m.dgm"), get_path("link.dgm"));
  save(model, get_path("link.dgm"));
  EXPECT_TRUE(fs::is_symlink(get_path("link.dgm")));
  EXPECT_EQ(fs::status(get_path("m.dgm")).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

}  // namespace
}  // namespace dgm::test
