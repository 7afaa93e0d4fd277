// muparser evaluates expressions but accepts only simple identifiers, so the text is first rewritten: each
// column name becomes an identifier and each category label a numeric code.

#include "api/expression.h"

#include <muParser.h>

#include <algorithm>
#include <cfenv>
#include <numbers>

#include "api/conditions.h"
#include "core/checks.h"
#include "core/text.h"
#include "tables/times.h"

namespace dgm::api {
namespace {

bool is_name_character(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.' || c >= 0x80; }

[[noreturn]] void throw_syntax_error(std::string_view text, size_t position, std::string_view reason) {
  const auto character_count =
      std::ranges::count_if(text.substr(0, position), [](unsigned char c) { return (c & 0xC0U) != 0x80; });
  fail<UsageError>("bad expression at position {}: {}\n  {}\n  {}^", character_count + 1, reason, text,
                   std::string(character_count, ' '));
}

class ExpressionRewriter {
 public:
  ExpressionRewriter(std::string_view text, const std::vector<Column>& columns, const mu::Parser& parser)
      : text_(text), columns_(columns), names_(get_column_names(columns)), index_(names_), parser_(parser) {
    while (skip_spaces(), position_ < text_.size()) rewrite_token();
    source_offsets.push_back(text_.size());
  }

  std::string result;
  std::vector<size_t> source_offsets;  ///< The input offset of each character of `result`.
  std::vector<int64_t> used_columns;   ///< Identifier `_i` refers to column `used_columns[i]`.

 private:
  std::string_view get_remainder() const { return text_.substr(position_); }
  [[noreturn]] void throw_error(std::string_view reason) const {
    throw_syntax_error(text_, position_, reason);
  }
  void skip_spaces() { position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size()); }

  void emit_token(std::string_view replacement, size_t length) {
    (result += replacement) += ' ';
    source_offsets.resize(result.size(), position_);
    position_ += length;
  }

  struct NameToken {
    std::string text;
    size_t length;
  };

  /// Scans a quoted string, or else the longest match in `known_names`, or else one word.
  NameToken scan_name(const std::vector<std::string>& known_names) const {
    const std::string_view suffix = get_remainder();
    if (suffix.find_first_of("`\"'") == 0) {
      const size_t end = suffix.find(suffix.front(), 1);
      if (end == std::string_view::npos) throw_error("unterminated quote");
      return {std::string(suffix.substr(1, end - 1)), end + 1};
    }
    auto length = static_cast<size_t>(std::ranges::find_if_not(suffix, is_name_character) - suffix.begin());
    for (const std::string& name : known_names) {
      const bool is_whole_word = name.size() >= suffix.size() || !is_name_character(suffix[name.size()]) ||
                                 !is_name_character(name.back());
      if (name.size() > length && is_whole_word && to_lower(suffix.substr(0, name.size())) == to_lower(name))
        length = name.size();
    }
    return {std::string(suffix.substr(0, length)), length};
  }

  void rewrite_token() {
    const std::string_view suffix = get_remainder();
    const NameToken name = scan_name(names_);
    if (name.length == 0) return rewrite_operator();
    const bool is_unquoted = name.length == name.text.size();
    const std::string word = to_lower(name.text);
    const bool has_call_syntax = trim(suffix.substr(name.length)).starts_with('(');
    // muparser's rnd() is rejected because it ignores --seed.
    const bool is_call =
        is_unquoted && word != "rnd" && has_call_syntax && parser_.GetFunDef().contains(word);
    double number = 0;
    const char* number_end = std::from_chars(&text_[position_], std::to_address(text_.end()), number).ptr;
    const auto number_length = static_cast<size_t>(number_end - suffix.data());
    // An unquoted 2020-03-01 would parse as a subtraction.
    const std::optional<Time> time =
        parse_time(suffix.substr(0, suffix.find_first_not_of("0123456789-/:")), true);
    if (last_time_column_ != nullptr && time && (!time->is_compact || last_time_column_->is_compact))
      throw_error("a date or time must be quoted");
    if (suffix.find_first_of("0123456789.") == 0 && number_length >= name.length)
      return emit_token(suffix.substr(0, number_length), number_length);
    if (const auto found = index_.find(name.text); found && !is_call)
      return rewrite_column(*found, name.length);
    if (!is_unquoted && last_time_column_ != nullptr)
      return emit_token(
          fmt::format("({})", parse_column_value(*last_time_column_, name.text, last_time_column_->name)),
          name.length);
    if (is_call) {
      is_variadic_call_ = parser_.GetFunDef().at(word).GetArgc() < 0;
      result += word;  // muparser allows no space before the parenthesis
      source_offsets.resize(result.size(), std::exchange(position_, position_ + name.length));
    } else if (is_unquoted && (word == "and" || word == "or")) {
      scopes_.back().has_comparison = false;
      emit_token(word == "and" ? "&&" : "||", name.length);
    } else if (is_unquoted && word == "pi") {
      emit_token(fmt::to_string(std::numbers::pi), name.length);
    } else {
      const auto functions = std::views::keys(parser_.GetFunDef());
      throw_error(fmt::format(
          "unknown {} '{}'; {}", has_call_syntax ? "function" : "column", name.text,
          suggest_name(name.text,
                       has_call_syntax ? std::vector(functions.begin(), functions.end()) : names_)));
    }
  }

  void rewrite_column(int64_t index, size_t length) {
    if (!std::ranges::contains(used_columns, index)) used_columns.push_back(index);
    const std::string identifier =
        fmt::format("_{}", std::ranges::find(used_columns, index) - used_columns.begin());
    const Column& column = columns_[index];
    if (column.type == ColumnType::kReal && column.grid.step == 0 && column.values.empty() &&
        trim(get_remainder().substr(length)).starts_with("==")) {
      throw_error(
          fmt::format("column '{0}' is continuous, so it never equals a value exactly; use a range, or train "
                      "with --type '{0}=categorical'",
                      column.name));
    }
    if (is_calendar(column.clock)) last_time_column_ = &column;
    if (column.labels.empty()) return emit_token(identifier, length);
    // Parenthesize the comparison, so that arithmetic cannot apply to the category code.
    emit_token("(" + identifier, length);
    skip_spaces();
    if (!get_remainder().starts_with("==") && !get_remainder().starts_with("!="))
      throw_error(
          fmt::format("column '{0}' contains text and must be compared with a label, as in {0} == {1}",
                      column.name, column.labels.front()));
    emit_token(get_remainder().substr(0, 2), 2);
    skip_spaces();
    const NameToken label = scan_name(column.labels);
    try {
      emit_token(fmt::format("{})", parse_column_value(column, label.text, column.name)), label.length);
    } catch (const UsageError& error) {
      throw_error(error.what());
    }
  }

  void rewrite_operator() {
    constexpr std::array<std::string_view, 7> kTwoCharOperators = {"**", "==", "!=", "<=", ">=", "&&", "||"};
    std::string_view token = get_remainder().substr(0, 2);
    if (!std::ranges::contains(kTwoCharOperators, token)) token = token.substr(0, 1);
    if (token == "=") throw_error("unexpected '='; use == to compare");
    if (token == "," && scopes_.size() == 1)
      throw_error("unexpected ',' outside a function call; the decimal separator is '.'");
    if (token.find_first_of("=!<>") == 0) {
      // 1 < x < 2 would compare 2 with a boolean.
      if (scopes_.back().has_comparison) throw_error("comparisons do not chain; write 1 < x and x < 2");
      scopes_.back().has_comparison = true;
    }
    if (token.find_first_of("&|?:,") == 0) scopes_.back().has_comparison = false;
    if (token == ",") scopes_.back().needs_comma = false;
    if (token == "(") scopes_.push_back({.needs_comma = std::exchange(is_variadic_call_, false)});
    if (token == ")" && scopes_.back().needs_comma)
      throw_error("min, max, sum and avg operate on one row and require two or more arguments");
    if (token == ")" && scopes_.size() > 1) scopes_.pop_back();
    emit_token(token == "**" ? "^" : token, token.size());
  }

  std::string_view text_;
  const std::vector<Column>& columns_;
  std::vector<std::string> names_;
  NameIndex index_;
  const mu::Parser& parser_;
  size_t position_ = 0;
  const Column* last_time_column_ = nullptr;  // determines the format of quoted dates and times
  bool is_variadic_call_ = false;             // whether the last function scanned is variadic

  /// Parser state for the top level or for one open parenthesis.
  struct Scope {
    bool has_comparison = false;  // whether the current operand contains a comparison
    bool needs_comma = false;
  };
  std::vector<Scope> scopes_{1};
};

std::string describe_parser_error(const mu::ParserError& error) {
  switch (error.GetCode()) {
    case mu::ecUNEXPECTED_EOF:
    case mu::ecEMPTY_EXPRESSION:
      return "unexpected end of expression";
    case mu::ecMISSING_PARENS:
      return "unclosed parenthesis";
    case mu::ecTOO_MANY_PARAMS:
      return fmt::format("{} has too many arguments", error.GetToken());
    case mu::ecTOO_FEW_PARAMS:
      return fmt::format("{} has too few arguments", error.GetToken());
    case mu::ecMISSING_ELSE_CLAUSE:
      return "'?' has no matching ':'";
    case mu::ecEXPRESSION_TOO_LONG:
      return "expression is too long";
    default:
      return "unexpected token";
  }
}

/// Returns the offset of `error` in `parsed`. muparser reports either the start or the end of the token.
size_t find_error_position(const mu::ParserError& error, const std::string& parsed) {
  if (error.GetPos() < 0 || error.GetCode() == mu::ecMISSING_PARENS ||
      error.GetCode() == mu::ecUNEXPECTED_EOF)
    return parsed.size();
  return std::min<size_t>(error.GetPos(), parsed.size());
}

}  // namespace

Expression::Expression(const std::string& text, const std::vector<Column>& columns)
    : parser_(std::make_unique<mu::Parser>()) {
  constexpr size_t kMaxLength = 5000;
  if (text.size() > kMaxLength)
    fail<UsageError>("expression is too long: {} characters, and the limit is {}", text.size(), kMaxLength);
  // muparser's built-in versions lose precision, or round ties differently from C.
  parser_->DefineFun("rint", [](double x) { return std::rint(x); });
  parser_->DefineFun("log2", [](double x) { return std::log2(x); });
  parser_->DefineFun("log10", [](double x) { return std::log10(x); });
  parser_->DefineFun("asinh", [](double x) { return std::asinh(x); });
  parser_->DefineFun("acosh", [](double x) { return std::acosh(x); });
  parser_->DefineFun("atanh", [](double x) { return std::atanh(x); });
  parser_->DefineFun("floor", [](double x) { return std::floor(x); });
  parser_->DefineFun("ceil", [](double x) { return std::ceil(x); });
  const ExpressionRewriter rewriter(text, columns, *parser_);
  used_columns_ = rewriter.used_columns;
  values_.resize(used_columns_.size());
  try {
    parser_->EnableOptimizer(false);  // reordering loses precision with large offsets
    for (size_t i = 0; i < used_columns_.size(); ++i) parser_->DefineVar(fmt::format("_{}", i), &values_[i]);
    parser_->SetExpr(rewriter.result);
    parser_->Eval();
  } catch (const mu::ParserError& error) {
    throw_syntax_error(text, rewriter.source_offsets[find_error_position(error, rewriter.result)],
                       describe_parser_error(error));
  }
}

Expression::~Expression() = default;

torch::Tensor Expression::operator()(const torch::Tensor& rows) {
  const torch::Tensor host_rows = rows.to(torch::kCPU, torch::kDouble);
  const auto cells = host_rows.accessor<double, 2>();
  torch::Tensor results = torch::empty({rows.size(0)}, torch::kDouble);
  auto* result = results.data_ptr<double>();
  std::feclearexcept(FE_INVALID);
  for (int64_t row = 0; row < cells.size(0); ++row) {
    for (size_t i = 0; i < used_columns_.size(); ++i) values_[i] = cells[row][used_columns_[i]];
    result[row] = parser_->Eval();
    // Check FE_INVALID, because a comparison such as sqrt(x) < 1 does not propagate NaN.
    if (std::fetestexcept(FE_INVALID) != 0) {
      result[row] = std::numeric_limits<double>::quiet_NaN();
      std::feclearexcept(FE_INVALID);
    }
  }
  return results;
}

}  // namespace dgm::api
