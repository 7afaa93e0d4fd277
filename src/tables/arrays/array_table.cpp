#include <arrow/api.h>
#include <arrow/io/interfaces.h>
#include <c10/util/safe_numerics.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <ranges>

#include "core/checks.h"
#include "core/tensors.h"
#include "tables/arrow_result.h"
#include "tables/arrow_values.h"
#include "tables/readers.h"

namespace dgm {
namespace {

class ArrayTable : public Table {
 public:
  ArrayTable(std::string name, const torch::Tensor& values, std::vector<int64_t> image_shape)
      : Table(std::move(name), {}, values.size(1), values.size(0)),
        values_(values.to(torch::kDouble).contiguous()),
        integers_(values.dtype() == torch::kLong || values.dtype() == torch::kUInt64 ? values
                                                                                     : torch::Tensor()),
        image_shape_(std::move(image_shape)) {}

  std::vector<int64_t> image_shape() const override { return image_shape_; }

  DeclaredType get_declared_type(int /*column*/) const override {
    return {.kind = DeclaredType::Kind::kElement, .is_wide_integer = integers_.defined()};
  }

  void scan_cells(int column, int64_t max_rows, const CellVisitor& visit) const override {
    for (int64_t row = 0; row < std::min(rows(), max_rows) && visit(format_cell(row, column));) ++row;
  }

  SourceColumn get_source_column(int column) const override {
    ArrowArray array;
    if (integers_.defined()) {
      const auto type = integers_.dtype() == torch::kLong ? arrow::int64() : arrow::uint64();
      const auto buffer =
          arrow::Buffer::FromVector(to_indices(integers_.view(torch::kLong).select(1, column)));
      array = arrow::MakeArray(arrow::ArrayData::Make(type, rows(), {nullptr, buffer}));
    } else {
      array = make_value_array(values_.select(1, column), Clock::kNone, arrow::float64());
    }
    return {array, arrow::schema({arrow::field(names()[column], array->type())})};
  }

 private:
  std::unique_ptr<Table> clone() const override { return std::make_unique<ArrayTable>(*this); }

  torch::Tensor read_unmasked_numbers(const std::vector<int>& columns) const override {
    const bool selects_all =
        std::ranges::equal(columns, std::views::iota(0, static_cast<int>(values_.size(1))));
    return selects_all ? values_.clone() : values_.index_select(1, torch::tensor(columns, torch::kLong));
  }

  std::string format_cell(int64_t row, int column) const {
    if (!integers_.defined()) return format_time(values_.accessor<double, 2>()[row][column], Clock::kNone);
    return integers_.dtype() == torch::kLong ? fmt::to_string(integers_.accessor<int64_t, 2>()[row][column])
                                             : fmt::to_string(integers_.accessor<uint64_t, 2>()[row][column]);
  }

  torch::Tensor values_;
  torch::Tensor integers_;  // the original 64-bit integers, which float64 may round
  std::vector<int64_t> image_shape_;
};

/// Returns {height, width, channels} for `array_shape`, or an empty vector for a 1-D or 2-D array.
std::vector<int64_t> infer_image_shape(const std::string& name, const std::vector<int64_t>& array_shape) {
  std::vector<int64_t> shape = array_shape;
  if (shape.size() == 1 || shape.size() == 2) return {};
  if (shape.size() == 4 && shape[1] == 1) shape.erase(shape.begin() + 1);  // PyTorch's [N, 1, H, W]
  if (shape.size() == 3) shape.push_back(1);
  if (shape.size() != 4 || (shape[3] != 1 && shape[3] != 3))
    fail(
        "{} has the shape {}; expected 1 or 2 dimensions for a table, or [count, height, width] or [count, "
        "height, width, 3] for images",
        name, array_shape);
  return {shape.begin() + 1, shape.end()};
}

class ArrayChunkReader : public ChunkReader {
 public:
  ArrayChunkReader(Input& input, ArrayHeader header, ChunkSize size)
      : input_(&input),
        header_(std::move(header)),
        element_size_(static_cast<int64_t>(c10::elementSize(header_.dtype))),
        total_bytes_(element_size_) {
    for (const int64_t extent : header_.shape) {
      if (extent < 0 || c10::mul_overflows(total_bytes_, extent, &total_bytes_))
        fail("{}: invalid header: the shape {} is negative or too large", input.name(), header_.shape);
    }
    if (const auto remaining_bytes = input.get_remaining_size())
      check_size(static_cast<int64_t>(*remaining_bytes));
    if (total_bytes_ == 0) fail("{} has no rows of data", input.name());
    image_shape_ = infer_image_shape(input.name(), header_.shape);
    columns_ = total_bytes_ / element_size_ / header_.shape.front();
    check_column_count(input.name(), columns_);
    chunk_rows_ = size.get_row_count(columns_);
    if (!header_.is_column_major) return;
    std::tie(file_, offset_) = input.open_random_access();
    check_size(unwrap_result(file_->GetSize(), input.name()) - offset_);
  }

  bool is_done() const override { return next_row_ == header_.shape.front(); }

  std::unique_ptr<Table> read_chunk() override {
    const int64_t rows = std::min(chunk_rows_, header_.shape.front() - next_row_);
    const torch::Tensor values = header_.is_column_major ? read_column_major(rows) : read_row_major(rows);
    next_row_ += rows;
    return make_array_table(input_->name(), values, image_shape_);
  }

 private:
  void check_size(int64_t actual_bytes) const {
    if (actual_bytes != total_bytes_)
      fail("{} has {} bytes of data, but its shape needs {}", input_->name(), actual_bytes, total_bytes_);
  }

  /// Reinterprets the bytes `raw` [elements, element size] as the array's dtype.
  torch::Tensor decode_elements(const torch::Tensor& raw) const {
    return (header_.is_big_endian && element_size_ > 1 ? raw.flip(1) : raw).view(header_.dtype);
  }

  torch::Tensor read_row_major(int64_t rows) {
    const int64_t expected_bytes = rows * columns_ * element_size_;
    const bool is_last_chunk = next_row_ + rows == header_.shape.front();
    const std::string_view bytes = input_->peek(expected_bytes + (is_last_chunk ? 1U : 0U));
    if (std::ssize(bytes) != expected_bytes)
      check_size(next_row_ * columns_ * element_size_ + std::ssize(bytes));
    const torch::Tensor raw = torch::empty({rows * columns_, element_size_}, torch::kByte);
    std::memcpy(raw.data_ptr(), bytes.data(), bytes.size());
    input_->skip(bytes.size());
    return decode_elements(raw).view({rows, columns_});
  }

  torch::Tensor read_column_major(int64_t rows) const {
    const torch::Tensor raw = torch::empty({columns_ * rows, element_size_}, torch::kByte);
    for (int64_t column = 0; column < columns_; ++column) {
      unwrap_result(
          file_->ReadAt(offset_ + (column * header_.shape.front() + next_row_) * element_size_,
                        rows * element_size_, raw.data_ptr<uint8_t>() + column * rows * element_size_),
          input_->name());
    }
    std::vector<int64_t> reversed(header_.shape.rbegin(), header_.shape.rend());
    reversed.back() = rows;
    std::vector<int64_t> axes(reversed.size());
    std::iota(axes.rbegin(), axes.rend(), 0);
    return decode_elements(raw).view(reversed).permute(axes).reshape({rows, columns_});
  }

  Input* input_;
  ArrayHeader header_;
  int64_t element_size_, total_bytes_;
  std::vector<int64_t> image_shape_;
  int64_t columns_ = 0, chunk_rows_ = 0, next_row_ = 0;
  std::shared_ptr<arrow::io::RandomAccessFile> file_;  // only for column-major arrays
  int64_t offset_ = 0;
};

}  // namespace

std::unique_ptr<ChunkReader> open_array(Input& input, ArrayHeader header, ChunkSize size) {
  return std::make_unique<ArrayChunkReader>(input, std::move(header), size);
}

std::unique_ptr<Table> make_array_table(std::string name, const torch::Tensor& values,
                                        std::vector<int64_t> image_shape) {
  return std::make_unique<ArrayTable>(std::move(name), values, std::move(image_shape));
}

}  // namespace dgm
