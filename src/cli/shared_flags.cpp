#include "cli/shared_flags.h"

#include "cli/outputs.h"

namespace dgm::cli {

ReadOptions parse_read_options(const Arguments& arguments) {
  ReadOptions options{
      .decimal = parse_choice<char>(arguments, "decimal", {{".", '.'}, {",", ','}}),
      .header = parse_choice<bool>(arguments, "header", get_boolean_choices()),
      .skip_lines = arguments.get_integer("skip-lines").value_or(0),
      .encoding = arguments.get_string("encoding").value_or(""),
      .day_first = parse_choice<bool>(arguments, "dates", {{"day-first", true}, {"month-first", false}}),
      .header_rows = arguments.get_integer("header-rows"),
      .quoting = parse_choice<bool>(arguments, "quoting", get_boolean_choices()),
      .missing_values = arguments.get_list("missing-values")};
  check_between("--header-rows", options.header_rows.value_or(1), 0, 100);
  check_between("--skip-lines", options.skip_lines, 0, 1'000'000'000);
  const std::string delimiter = arguments.get_string("delimiter").value_or("");
  options.delimiter =
      delimiter.size() == 1
          ? delimiter.front()
          : parse_choice<char>(arguments, "delimiter", {{"tab", '\t'}, {"\\t", '\t'}, {"space", ' '}});
  return options;
}

Flags make_input_flags() {
  return {
      {"delimiter", "CHAR", "the field delimiter, also 'tab' or 'space' (default: auto-detected)"},
      {"decimal", "CHAR", "the decimal mark, '.' or ',', for columns where it is ambiguous"},
      {"header", "yes|no", "whether the first row names the columns (default: auto-detected)"},
      {"header-rows", "N", "number of header rows, including unit rows (default: auto-detected)"},
      {"quoting", "yes|no", "whether double quotes enclose cells (default: yes, where that is unambiguous)"},
      {"missing-values", "A,B",
       "additional strings or numbers that denote a missing value; train stores them"},
      {"dates", "ORDER", "day-first or month-first, for dates such as 03/04/2020 (default: auto-detected)"},
      {"skip-lines", "N", "number of leading lines to skip"},
      {"encoding", "NAME", "the text encoding (default utf-8)"}};
}

Flag make_keep_flag() { return {"keep", "A,B", "columns of the input to copy to the output"}; }

RowOptions parse_row_options(const Arguments& arguments, bool allows_images) {
  return {parse_table_output_path(arguments, allows_images), arguments.get_list("keep"),
          parse_read_options(arguments)};
}

Flag make_intervention_flag() {
  return {"do", "COL=VALUE", "intervene: set a column and remove its incoming graph edges; repeatable"};
}

Flags make_query_flags() {
  return {{"given", "CONDITION",
           "condition on COL=VALUE, or on a range such as 'COL>V' or 'LO<COL<=HI'; repeatable"},
          make_intervention_flag()};
}

QueryValues parse_query(const Arguments& arguments) {
  return {.interventions = arguments.get_pairs("do"),
          .conditions = {std::from_range, arguments.get_values("given")}};
}

Flag make_weight_flag() {
  return {"weight", "COL", "a column of row weights, or '' for none (default: the training weight column)"};
}

EvaluateOptions parse_evaluate_options(const Arguments& arguments) {
  return {arguments.get_string("weight"), parse_read_options(arguments)};
}

std::optional<uint64_t> parse_seed(const Arguments& arguments) { return arguments.get_integer("seed"); }

}  // namespace dgm::cli
