#include "tables/csv/csv_writer.h"

#include <ATen/Parallel.h>
#include <arrow/array.h>
#include <fmt/compile.h>

#include <array>
#include <cmath>
#include <span>

#include "tables/arrow_text.h"
#include "tables/csv/cells.h"

namespace dgm {
namespace {

/// Appends the shortest round-trip form of `value` to `line`, or nothing for NaN.
void append_number(double value, std::string& line) {
  if (std::isnan(value)) return;
  std::array<char, 32> digits{};
  line.append(digits.data(), fmt::format_to(digits.data(), FMT_COMPILE("{}"), value));
}

/// Appends `row` of `blocks` to `text`. A SourceColumn with a schema must contain `format_array` output.
void append_row(const std::vector<Cells>& blocks, int64_t row, std::string& text) {
  const size_t start = text.size();
  for (const Cells& block : blocks) {
    if (const auto* numbers = std::get_if<torch::Tensor>(&block)) {
      const int64_t width = numbers->size(1);
      for (const double value : std::span(numbers->const_data_ptr<double>() + row * width, width)) {
        append_number(value, text);
        text += ',';
      }
      continue;
    }
    if (const auto* times = std::get_if<Times>(&block)) {
      text += format_time(times->values.const_data_ptr<double>()[row], times->clock, times->is_compact);
    } else if (const auto* source = std::get_if<SourceColumn>(&block); source == nullptr) {
      append_text_cell(std::get<std::vector<std::string>>(block)[row], text);
    } else if (source->values->IsValid(row)) {
      source->schema
          ? append_text_cell(static_cast<const arrow::LargeStringArray&>(*source->values).GetView(row), text)
          : append_copied_cell(static_cast<const arrow::StringArray&>(*source->values).GetView(row), text);
    }
    text += ',';
  }
  // Readers skip a row whose cells are all empty.
  if (text.find_first_not_of(',', start) == std::string::npos) text.insert(start, "nan");
  text.back() = '\n';
}

}  // namespace

std::vector<std::string> format_csv_rows(std::vector<Cells> blocks, int64_t row_count) {
  constexpr int64_t kRowsPerPart = 1024;
  at::parallel_for(0, std::ssize(blocks), 1, [&](int64_t begin, int64_t end) {
    for (Cells& block : std::span(blocks).subspan(begin, end - begin)) {
      if (auto* source = std::get_if<SourceColumn>(&block); source != nullptr && source->schema)
        source->values = format_array(source->values);
    }
  });
  std::vector<std::string> parts((row_count + kRowsPerPart - 1) / kRowsPerPart);
  at::parallel_for(0, std::ssize(parts), 1, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin * kRowsPerPart; row < std::min(row_count, end * kRowsPerPart); ++row)
      append_row(blocks, row, parts[row / kRowsPerPart]);
  });
  return parts;
}

}  // namespace dgm
