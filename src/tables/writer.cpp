#include "dgm/tables/writer.h"

#include <arrow/array.h>

#include <cmath>
#include <cstdio>
#include <unordered_set>

#include "core/checks.h"
#include "core/text.h"
#include "io/output_file.h"
#include "tables/arrays/image_grid.h"
#include "tables/arrow_text.h"
#include "tables/csv/cells.h"
#include "tables/csv/csv_writer.h"
#include "tables/missing_values.h"
#include "tables/number_cells.h"
#include "tables/parquet/parquet_writer.h"
#include "tables/readers.h"
#include "tables/record_batch.h"

namespace dgm {
namespace {

std::string get_checked_extension(const std::string& path, bool may_be_images) {
  std::string extension = get_extension(path);
  if (!extension.empty() && extension != ".csv" && extension != ".npy" && extension != ".parquet" &&
      !(may_be_images && extension == ".png"))
    fail<UsageError>(
        "cannot write {}: expected the extension .csv, .parquet or .npy, or .png for an image model's "
        "samples",
        path);
  return extension;
}

double parse_array_element(std::string_view cell, const std::string& column_name) {
  if (is_missing(cell)) return std::nan("");
  const auto number = parse_formatted_number(cell);
  if (!number || is_code(trim(cell)) || (cell.contains(',') && !find_decimal_mark(cell)))
    fail("column '{}' contains '{:.60}', which a float64 .npy file cannot store; write .csv or .parquet",
         column_name, cell);
  return number->value;
}

/// Converts the single-column, non-tensor `block` to float64 [rows].
torch::Tensor convert_to_numbers(const Cells& block, int64_t rows, const std::string& column_name) {
  if (const auto* times = std::get_if<Times>(&block)) {
    if (is_duration(times->clock)) return times->values;
    fail("column '{}' contains dates or times, which a .npy file cannot store; write .csv or .parquet",
         column_name);
  }
  torch::Tensor numbers = torch::empty({rows}, torch::kDouble);
  auto* values = numbers.data_ptr<double>();
  if (const auto* texts = std::get_if<std::vector<std::string>>(&block)) {
    for (const std::string& cell : *texts) *values++ = parse_array_element(cell, column_name);
    return numbers;
  }
  const ArrowArray source = decode_array(std::get<SourceColumn>(block).values);
  if (is_numeric_like(*source->type())) {
    read_doubles(source, values);
    if (!(numbers.abs() >= 0x1p53).any().item<bool>()) return numbers;
  }
  for (const auto text = format_array(source); const auto cell : *text)
    *values++ = parse_array_element(cell.value_or(""), column_name);
  return numbers;
}

torch::Tensor concat_as_numbers(const std::vector<Cells>& blocks, int64_t rows,
                                const std::vector<std::string>& names) {
  std::vector<torch::Tensor> parts;
  int64_t column = 0;
  for (const Cells& block : blocks) {
    const auto* numbers = std::get_if<torch::Tensor>(&block);
    parts.push_back(numbers != nullptr ? *numbers
                                       : convert_to_numbers(block, rows, names[column]).unsqueeze(1));
    column += parts.back().size(1);
  }
  return parts.size() == 1 ? parts.front() : at::cat(parts, 1);
}

}  // namespace

void append_cells(const std::vector<Column>& columns, const torch::Tensor& values,
                  std::vector<Cells>& blocks) {
  if (columns.empty()) return;
  const torch::Tensor host_values = values.to(torch::kCPU, torch::kDouble);
  const auto cells = host_values.accessor<double, 2>();
  int64_t first = 0;  // the first numeric column not yet appended
  for (int64_t i = 0; i <= std::ssize(columns); ++i) {
    if (i < std::ssize(columns) && columns[i].labels.empty() && columns[i].clock == Clock::kNone) continue;
    if (first < i) blocks.emplace_back(host_values.slice(1, first, i));
    if (i == std::ssize(columns)) break;
    if (columns[i].clock != Clock::kNone) {
      blocks.emplace_back(Times{host_values.select(1, i), columns[i].clock, columns[i].is_compact});
    } else {
      auto& text = std::get<1>(blocks.emplace_back(std::vector<std::string>(host_values.size(0))));
      for (int64_t row = 0; row < host_values.size(0); ++row)
        text[row] = columns[i].format_value(cells[row][i]);
    }
    first = i + 1;
  }
}

TableWriter::TableWriter(const std::optional<std::string>& path, std::vector<std::string> names, int64_t rows,
                         std::optional<Image> image)
    : names_(std::move(names)),
      extension_(get_checked_extension(path.value_or(""), image.has_value())),
      declared_rows_(rows),
      image_(extension_ == ".png" ? image : std::nullopt),
      file_(path && !path->empty() ? std::make_unique<OutputFile>(*path) : nullptr) {
  std::unordered_set<std::string> seen;
  std::string header;
  for (const std::string& name : names_) {
    if (!seen.insert(name).second && !name.empty())
      fail<UsageError>("the output would have two columns named '{}'", name);
    append_text_cell(name, header);
    header += &name != &names_.back() ? ',' : '\n';
  }
  if (!path) {
    batches_.emplace();
  } else if (image_) {
    check_image_count(*image_, rows);
  } else if (extension_ == ".parquet") {
    parquet_ = std::make_unique<ParquetWriter>(*file_, names_);
  } else {
    header_ = extension_ == ".npy" ? format_npy_header(rows, std::ssize(names_)) : header;
  }
}

TableWriter::~TableWriter() = default;

void TableWriter::check_path(const std::string& path, bool may_be_images) {
  if (path.empty()) return;
  get_checked_extension(path, may_be_images);
  OutputFile::check_writable(path);
}

void TableWriter::write_bytes(std::string_view bytes) {
  if (!header_.empty()) write_bytes(std::exchange(header_, {}));
  if (file_) {
    file_->write(bytes);
  } else if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size()) {
    fail("cannot write to standard output: {}", std::generic_category().message(errno));
  }
}

std::function<void()> TableWriter::prepare_write(std::vector<Cells> blocks) {
  int64_t rows = 0;
  for (Cells& block : blocks) {
    auto* numbers = std::holds_alternative<Times>(block) ? &std::get<Times>(block).values
                                                         : std::get_if<torch::Tensor>(&block);
    if (numbers != nullptr) *numbers = numbers->to(torch::kCPU, torch::kDouble).contiguous();
    const auto* source = std::get_if<SourceColumn>(&block);
    rows = numbers != nullptr  ? numbers->size(0)
           : source != nullptr ? source->values->length()
                               : std::ssize(std::get<1>(block));
  }
  rows_ += rows;
  if (image_) {
    check_image_count(*image_, rows_);
    return [this, blocks] {
      pixels_.push_back(std::get<torch::Tensor>(blocks.front()).slice(1, 0, image_->size()));
    };
  }
  if (batches_)
    return [this, batch = make_record_batch(names_, blocks, rows)] { batches_->push_back(batch); };
  if (parquet_) return [this, rows, blocks = std::move(blocks)] { parquet_->write(blocks, rows); };
  if (extension_ == ".npy")
    return [this, numbers = concat_as_numbers(blocks, rows, names_)] {
      write_bytes({static_cast<const char*>(numbers.const_data_ptr()), numbers.nbytes()});
    };
  return [this, chunks = format_csv_rows(std::move(blocks), rows)] {
    for (const std::string& chunk : chunks) write_bytes(chunk);
  };
}

std::unique_ptr<Table> TableWriter::commit() {
  if (batches_) return make_table(concat_batches(*batches_));
  if (parquet_) parquet_->close();
  write_bytes(image_ ? encode_png_grid(*image_, at::cat(pixels_)) : "");
  if (extension_ == ".npy" && rows_ != declared_rows_)
    file_->rewrite_start(format_npy_header(rows_, std::ssize(names_)));
  if (file_) file_->commit();
  return nullptr;
}

}  // namespace dgm
