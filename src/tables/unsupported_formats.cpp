// Detects unsupported file formats, so that the error message can suggest a conversion.

#include <algorithm>
#include <array>

#include "core/checks.h"
#include "core/text.h"
#include "tables/readers.h"

namespace dgm {
namespace {

using namespace std::string_view_literals;

struct UnsupportedFormat {
  std::string_view prefix;
  std::string_view content;  ///< A substring that the start of the file must also contain.
  std::string_view name;
  std::string_view advice = "save the table as CSV or Parquet";
};

constexpr std::string_view kSpreadsheetAdvice = "save the sheet as CSV";
constexpr std::string_view kCompressionAdvice = "decompress it first, as only gzip is read directly";

constexpr auto kUnsupportedFormats = std::to_array<UnsupportedFormat>({
    {"PK\3\4", "xl/", "an Excel workbook (.xlsx)", kSpreadsheetAdvice},
    {"PK\3\4", "opendocument.spreadsheet", "an OpenDocument spreadsheet (.ods)", kSpreadsheetAdvice},
    {"PK\3\4", ".npy", "a NumPy archive (.npz)", "save one array as .npy with numpy.save"},
    {"PK\3\4", "", "a ZIP archive", "extract the table from it, as CSV or Parquet"},
    {"\xD0\xCF\x11\xE0", "", "an Excel 97 workbook (.xls)", kSpreadsheetAdvice},
    {"BZh", "1AY&SY", "compressed with bzip2", kCompressionAdvice},
    {"\xFD\x37zXZ", "", "compressed with xz", kCompressionAdvice},
    {"\x28\xB5\x2F\xFD", "", "compressed with Zstandard", kCompressionAdvice},
    {"", "\0ustar"sv, "a tar archive", "extract the table from it"},
    {"\x89HDF", "", "an HDF5 file"},
    {"SQLite format 3", "", "an SQLite database"},
    {"MATLAB 5.0 MAT-file", "", "a MATLAB file"},
    {"$FL2", "", "an SPSS file"},
    {"<stata_dta>", "", "a Stata file"},
    {"\0\0\0\0"sv, "SAS FILE", "a SAS file"},
    {"X\n\0\0\0"sv, "", "an R object (.rds)"},
    {"RDX3\n", "", "an R workspace (.RData)"},
    {"\x80\x04\x95", "", "a Python pickle"},
    {"\x80\x05\x95", "", "a Python pickle"},
    {"FEA1", "\0"sv, "a Feather version 1 file", "save it as Feather version 2 or Parquet"},
    {"{\"", "\":", "JSON"},
    {"[{", "\":", "JSON"},
    {"[\n", "\":", "JSON"},
    {"{\n", "\":", "JSON"},
});

/// Returns whether the first line that is not a % comment declares a relation.
bool is_arff(std::string_view head) {
  for (const auto& range : std::views::split(head, '\n')) {
    const std::string_view line = trim(std::string_view(range));
    if (!line.empty() && !line.starts_with('%')) return to_lower(line.substr(0, 9)) == "@relation";
  }
  return false;
}

}  // namespace

void check_format_is_supported(Input& input) {
  const std::string_view head = input.peek(size_t{1} << 18U);
  for (const auto& [prefix, content, name, advice] : kUnsupportedFormats) {
    if (head.starts_with(prefix) && head.contains(content))
      fail("{} is {}, which dgm does not read; {}", input.name(), name, advice);
  }
  if (is_arff(head))
    fail("{} is a Weka ARFF file, which dgm does not read; save the table as CSV", input.name());
}

}  // namespace dgm
