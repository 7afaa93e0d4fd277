// Property tests on seeded random tables: `impute` and `score --keep` return every observed cell unchanged.

#include <fmt/ranges.h>

#include <arrow/compute/cast.h>
#include <arrow/csv/api.h>
#include <arrow/extension/json.h>
#include <arrow/extension/uuid.h>

#include <random>

#include "cli/cli.h"
#include "tables/arrow_files.h"

namespace dgm::test {
namespace {

class PassthroughTest : public CliTest, public testing::WithParamInterface<int> {
 protected:
  using CellGenerator = std::function<std::string()>;
  static constexpr int kRowCount = 120;

  int64_t draw_integer(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(engine_);
  }
  CellGenerator make_choice_generator(const std::vector<std::string>& cells) {
    return [this, cells] { return cells[draw_integer(0, std::ssize(cells) - 1)]; };
  }
  CellGenerator make_integer_generator(int64_t low, int64_t high, const std::string& pattern = "{}") {
    return [=, this] { return fmt::format(fmt::runtime(pattern), draw_integer(low, high)); };
  }

  /// Trains on `file`, and writes filled.EXTENSION and kept.EXTENSION.
  void run_commands(const std::string& file, const std::vector<std::string>& modelled_names,
                    const std::vector<std::string>& all_names, const std::string& extension) const {
    run_cli(fmt::format(
        "train {} --columns {} --model gmm --set components=1 --set covariance=diagonal --out m.dgm", file,
        fmt::join(modelled_names, ",")));
    run_cli(fmt::format("impute m.dgm {} --seed 0 {} --out filled.{}", file,
                        GetParam() % 2 == 0 ? "" : "--draw", extension));
    run_cli(
        fmt::format("score m.dgm {} --keep {} --out kept.{}", file, fmt::join(all_names, ","), extension));
  }

  /// Expects column `name` to keep its type and observed cells, and its missing cells to be imputed if and
  /// only if `is_filled`.
  static void expect_unchanged(const arrow::Table& input, const arrow::Table& output, const std::string& name,
                               bool is_filled) {
    SCOPED_TRACE(name);
    const auto input_column = input.GetColumnByName(name);
    const auto output_column = output.GetColumnByName(name);
    ASSERT_TRUE(output_column && output_column->type()->Equals(input_column->type()))
        << (output_column ? output_column->type()->ToString() : "absent");
    ASSERT_EQ(output_column->length(), input_column->length());
    const auto get_value = [](const arrow::ChunkedArray& column, int64_t row) {
      const auto scalar = column.GetScalar(row).ValueOrDie();
      const auto* encoded = dynamic_cast<const arrow::DictionaryScalar*>(scalar.get());
      return encoded != nullptr ? encoded->GetEncodedValue().ValueOrDie() : scalar;
    };
    for (int64_t row = 0; row < input_column->length(); ++row) {
      const auto expected = get_value(*input_column, row);
      const auto actual = get_value(*output_column, row);
      ASSERT_TRUE(expected->is_valid ? actual->Equals(*expected) : actual->is_valid == is_filled)
          << "row " << row << ": " << actual->ToString();
    }
  }

  void expect_all_unchanged(const arrow::Table& input, const arrow::Table& filled, const arrow::Table& kept,
                            const std::vector<std::string>& modelled_names) const {
    EXPECT_EQ(filled.ColumnNames(), input.ColumnNames());
    for (const std::string& name : input.ColumnNames()) {
      expect_unchanged(input, filled, name, std::ranges::contains(modelled_names, name));
      expect_unchanged(input, kept, name, false);
    }
  }

  /// Reads `file` with every cell as a string, and empty cells as null.
  std::shared_ptr<arrow::Table> read_csv(const std::string& file, char delimiter,
                                         const std::vector<std::string>& names) const {
    auto parse_options = arrow::csv::ParseOptions::Defaults();
    parse_options.delimiter = delimiter;
    parse_options.newlines_in_values = true;
    auto convert_options = arrow::csv::ConvertOptions::Defaults();
    convert_options.null_values = {""};
    convert_options.strings_can_be_null = true;
    for (const std::string& name : names) convert_options.column_types[name] = arrow::utf8();
    return arrow::csv::TableReader::Make(arrow::io::default_io_context(),
                                         arrow::io::ReadableFile::Open(get_path(file)).ValueOrDie(),
                                         arrow::csv::ReadOptions::Defaults(), parse_options, convert_options)
        .ValueOrDie()
        ->Read()
        .ValueOrDie();
  }

  /// Returns an array of `type` in which each element is null with probability 0.1.
  std::shared_ptr<arrow::Array> make_array(const std::shared_ptr<arrow::DataType>& type,
                                           const CellGenerator& generate_json) {
    std::vector<std::string> elements(kRowCount);
    std::ranges::generate(elements, [&] { return draw_integer(0, 9) == 0 ? "null" : generate_json(); });
    return parse_array(type, fmt::format("[{}]", fmt::join(elements, ",")));
  }

  NamedArrays make_modelled_arrays() {
    using Unit = arrow::TimeUnit;
    const CellGenerator labels =
        make_choice_generator({R"("NA")", R"("250.00")", R"("1E5")", R"(" padded ")", R"("=1+1")"});
    NamedArrays columns;
    const auto add_column = [&](const std::shared_ptr<arrow::Array>& array) {
      columns.emplace_back(fmt::format("m{}", columns.size()), array);
    };
    for (const auto& type : arrow::IntTypes()) add_column(make_array(type, make_integer_generator(0, 100)));
    for (const auto& type : {arrow::float32(), arrow::float64()})
      add_column(make_array(type, make_integer_generator(-99999, 99999, "{}.1234567891")));
    for (const auto& type : {arrow::utf8(), arrow::large_utf8(), arrow::utf8_view(), arrow::binary()})
      add_column(make_array(type, labels));
    for (const auto& type :
         {arrow::date32(), arrow::time32(Unit::MILLI), arrow::time64(Unit::NANO),
          arrow::duration(Unit::SECOND), arrow::duration(Unit::NANO), arrow::timestamp(Unit::MILLI, "UTC")})
      add_column(make_array(type, make_integer_generator(1, 80'000)));
    add_column(arrow::compute::Cast(*make_array(arrow::float32(), make_integer_generator(0, 99, "{}.5")),
                                    arrow::float16())
                   .ValueOrDie());
    add_column(make_array(arrow::timestamp(Unit::NANO, "Europe/Oslo"),
                          make_integer_generator(1'600'000'000'000'000'000, 1'700'000'000'000'000'000)));
    add_column(make_array(arrow::boolean(), make_choice_generator({"true", "false"})));
    add_column(make_array(arrow::int64(),
                          make_choice_generator({"1234567890123456781", "1234567890123456782", "7"})));
    add_column(make_array(arrow::int32(), make_integer_generator(1, 28, "202002{:02}")));
    add_column(make_array(arrow::decimal128(22, 4), make_integer_generator(0, 99999, R"("{}.6789")")));
    add_column(make_array(arrow::dictionary(arrow::int32(), arrow::utf8()), labels));
    return columns;
  }

  NamedArrays make_copied_arrays() {
    const auto point =
        arrow::struct_({arrow::field("x", arrow::int8()), arrow::field("tags", arrow::list(arrow::utf8()))});
    return {{"list", make_array(arrow::list(arrow::int64()),
                                make_choice_generator({"[]", "[1, null]", "[9007199254740993]"}))},
            {"large_list",
             make_array(arrow::large_list(arrow::float32()), make_choice_generator({"[]", "[0.1, 2]"}))},
            {"struct", make_array(point, make_choice_generator({R"([1, ["a"]])", "[null, null]"}))},
            {"map", make_array(arrow::map(arrow::utf8(), arrow::int32()),
                               make_choice_generator({"[]", R"([["k", 1], ["l", null]])"}))},
            {"null", make_array(arrow::null(), make_choice_generator({"null"}))},
            {"empty", make_array(arrow::utf8(), make_choice_generator({R"("")", R"(" ")"}))},
            {"decimal", make_array(arrow::decimal256(50, 10),
                                   make_integer_generator(0, 1LL << 60, R"("{0}{0}.0123456789")"))},
            {"uuid",
             arrow::ExtensionType::WrapArray(arrow::extension::uuid(),
                                             make_array(arrow::fixed_size_binary(16),
                                                        make_integer_generator(0, 1 << 30, R"("{:016}")")))},
            {"json", arrow::ExtensionType::WrapArray(
                         arrow::extension::json(),
                         make_array(arrow::utf8(), make_choice_generator({R"("{}")", R"("[1]")"})))}};
  }

  std::mt19937_64 engine_{static_cast<uint64_t>(GetParam())};
};

TEST_P(PassthroughTest, PreservesCsvCellText) {
  const char delimiter = ",;\t|"[GetParam() % 4];
  const std::map<std::string, CellGenerator> modelled_columns = {
      {"account",
       make_choice_generator({"1234567890123456781", "1234567890123456782", "1234567890123456783"})},
      {"zip", make_choice_generator({"07030", "00501", "90210"})},
      {"region", make_choice_generator({"EU", "NA", "APAC"})},
      {"city",
       make_choice_generator({"Zu\u0308rich", "Z\u00FCrich", "BERN", "Bern", " Bern", "#1", "a,\"b\";c"})},
      {"real", make_choice_generator({"1.50", "+2", "1e3", "-0.0", ".5", "0.1234567890123456789", "3."})},
      {"comma", make_integer_generator(-9, 9, "{},50")},
      {"price", make_integer_generator(1, 999, "$1,{:03}.00")},
      {"rate", make_integer_generator(-20, 20, "{}.0%")},
      {"born", make_integer_generator(13, 28, "{}/07/50")},
      {"day", make_integer_generator(1, 28, "202002{:02}")},
      {"month", make_integer_generator(1, 12, "2020-{:02}")},
      {"at", make_integer_generator(10, 59, "2020-03-01T10:{}:00.123456789+01:00")},
      {"hour", make_integer_generator(1, 11, "{}:05 PM")}};
  std::map<std::string, CellGenerator> columns = modelled_columns;
  columns["remark"] = make_choice_generator(
      {"two\nlines", "NA", "n/a", "-", "***", "'=1+1", "it's", "  x  ", "12\" disc", "+441234567"});
  columns["serial"] = make_integer_generator(0, 1LL << 62, "{:020}");

  const auto names = std::ranges::to<std::vector>(std::views::keys(columns));
  const auto modelled_names = std::ranges::to<std::vector>(std::views::keys(modelled_columns));
  std::string text = fmt::format("{}\n", fmt::join(names, std::string(1, delimiter)));
  for (int row = 0; row < kRowCount; ++row) {
    for (const CellGenerator& generate : std::views::values(columns)) {
      const std::string cell = draw_integer(0, 9) == 0 ? "" : generate();
      std::ostringstream quoted;
      quoted << std::quoted(cell, '"', '"');
      (text += cell.find_first_of({delimiter, '"', '\n'}) != std::string::npos || draw_integer(0, 3) == 0
                   ? quoted.str()
                   : cell) += delimiter;
    }
    text.back() = '\n';
  }
  write_file("in.csv", text);
  run_commands("in.csv", modelled_names, names, "csv");
  const auto input = read_csv("in.csv", delimiter, names);
  expect_all_unchanged(*input, *read_csv("filled.csv", ',', names), *read_csv("kept.csv", ',', names),
                       modelled_names);
  EXPECT_TRUE(contains_all(run_cli("impute m.dgm filled.csv").err, {"filled 0 cells"}));

  run_cli("impute m.dgm in.csv --out filled.parquet");
  const auto converted = read_parquet(get_path("filled.parquet"));
  for (const char* name : {"account", "zip", "region", "city", "at", "serial"})
    expect_unchanged(*input, *converted, name, modelled_columns.contains(name));
}

TEST_P(PassthroughTest, PreservesParquetTypesAndValues) {
  NamedArrays columns = make_modelled_arrays();
  const auto modelled_names = std::ranges::to<std::vector>(std::views::keys(columns));
  columns.append_range(make_copied_arrays());
  write_parquet(get_path("in.parquet"), *make_arrow_table(columns), draw_integer(10, kRowCount));
  const auto input = read_parquet(get_path("in.parquet"));
  run_commands("in.parquet", modelled_names, input->ColumnNames(), "parquet");
  expect_all_unchanged(*input, *read_parquet(get_path("filled.parquet")),
                       *read_parquet(get_path("kept.parquet")), modelled_names);

  run_cli("impute m.dgm in.parquet --out filled.csv");
  EXPECT_EQ(read_table(get_path("filled.csv"))->rows(), kRowCount);
}

INSTANTIATE_TEST_SUITE_P(Seeds, PassthroughTest, testing::Range(0, 4));

}  // namespace
}  // namespace dgm::test
