#include <ATen/Parallel.h>
#include <arrow/array/builder_binary.h>

#include "core/text.h"
#include "tables/arrow_result.h"
#include "tables/csv/cells.h"
#include "tables/csv/text_body.h"

namespace dgm {
namespace {

class TextTable : public Table {
 public:
  TextTable(const std::string& name, const Layout& layout, Body body)
      : Table(name, layout.names, std::ssize(body.columns),
              std::count(body.is_empty_row.begin(), body.is_empty_row.end(), false)),
        body_(std::move(body)) {}

  DeclaredType get_declared_type(int /*column*/) const override { return {}; }

  void scan_cells(int column, int64_t max_rows, const CellVisitor& visit) const override {
    body_.scan_rows(column, [&](int64_t row, std::string_view cell) {
      return row < max_rows && visit(cell.starts_with('\'') ? trim(unescape_formula(cell)) : trim(cell));
    });
  }

  SourceColumn get_source_column(int column) const override {
    arrow::StringBuilder builder;
    body_.scan_rows(column, [&](int64_t /*row*/, std::string_view cell) {
      check_status(cell.empty() ? builder.AppendNull() : builder.Append(cell), source());
      return true;
    });
    return {unwrap_result(builder.Finish(), source())};
  }

  std::vector<std::string> get_warnings() const override { return body_.warnings; }

  int64_t empty_row_count() const override { return body_.empty_row_count; }

 private:
  bool marks_na_as_missing(int column) const override {
    return body_.quote_usage[column].marks_na_as_missing();
  }

  std::unique_ptr<Table> clone() const override { return std::make_unique<TextTable>(*this); }

  torch::Tensor read_unmasked_numbers(const std::vector<int>& columns) const override {
    const torch::Tensor transposed = torch::empty({std::ssize(columns), rows()}, torch::kDouble);
    auto* values = transposed.data_ptr<double>();
    // Report the error of the first invalid column, regardless of thread timing.
    std::vector<std::exception_ptr> errors(columns.size());
    at::parallel_for(0, std::ssize(columns), 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        try {
          parse_numbers(columns[i], values + i * rows());
        } catch (const Error&) {
          errors[i] = std::current_exception();
          return;
        }
      }
    });
    for (const std::exception_ptr& error : errors) {
      if (error) std::rethrow_exception(error);
    }
    return transposed.t().contiguous();
  }

  std::string format_row_location(int64_t row) const override {
    int64_t index = 0;
    for (int64_t seen = 0; body_.is_empty_row[index] || seen++ < row;) ++index;
    return fmt::format("line {}", body_.find_line_number(index));
  }

  Body body_;
};

}  // namespace

std::unique_ptr<Table> make_text_table(const std::string& name, const Layout& layout, Body body) {
  return std::make_unique<TextTable>(name, layout, std::move(body));
}

}  // namespace dgm
