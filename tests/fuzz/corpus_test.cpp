#include <fstream>

#include "fuzz/parsers.h"
#include "support/support.h"

namespace dgm::test {
namespace {

// The seed corpus includes regression inputs for the bugs that fuzzing found.
TEST(FuzzCorpus, SeedsParseOrThrowExpectedError) {
  const std::map<std::string, std::string> expected_messages = {
      {"offset-beyond-integers", "expected an integer"},
      {"version-1-with-knees", "version 1 has no tensor"},
      {"singular-mixture", "covariance is singular"},
      {"dates.csv", "--dates day-first"},
      {"semicolons.csv", "different units"},
      {"huge-mixture", "more than 2 weights"},
      {"wide-context", "more than 2 weights"}};
  int file_count = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(DGM_SOURCE_DIR "/tests/fuzz/corpus")) {
    if (!entry.is_regular_file()) continue;
    std::ifstream file(entry.path(), std::ios::binary);
    const std::string message =
        try_parse(entry.path().parent_path().filename().string(), {std::istreambuf_iterator<char>(file), {}});
    const auto expected = expected_messages.find(entry.path().filename());
    EXPECT_TRUE(expected != expected_messages.end() ? message.contains(expected->second) : message.empty())
        << entry.path() << ": " << message;
    ++file_count;
  }
  EXPECT_GT(file_count, 0);
}

}  // namespace
}  // namespace dgm::test
