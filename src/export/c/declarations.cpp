#include "export/c/declarations.h"

#include "core/checks.h"
#include "dgm/columns/table_model.h"

namespace dgm::c_export {
namespace {

/// Returns `text` as a string literal that can be part of a comment. Escapes keep it from ending the comment,
/// opening another or forming a trigraph.
std::string quote_text(const std::string& text) {
  std::string quoted;
  for (const char c : fmt::format("{:?}", text)) {
    const std::array pair = {quoted.empty() ? ' ' : quoted.back(), c};
    const bool needs_escape =
        pair == std::array{'*', '/'} || pair == std::array{'/', '*'} || pair == std::array{'?', '?'};
    quoted += needs_escape ? fmt::format("\\{:03o}", static_cast<int>(c)) : std::string(1, c);
  }
  return quoted;
}

std::string_view describe_unit(Clock clock) {
  switch (clock) {
    case Clock::kNone:
      return "";
    case Clock::kDate:
      return ", in days since 1970-01-01";
    case Clock::kMonth:
      return ", in months since January 1970";
    case Clock::kTimeOfDay:
      return ", in seconds since midnight";
    case Clock::kDateTime:
    case Clock::kUtc:
      return ", in seconds since 1970-01-01";
    default:
      return "";  // the description of a duration names its unit
  }
}

std::string list_columns(std::string_view array, const std::vector<Column>& columns) {
  std::string text;
  for (const auto& [index, column] : std::views::enumerate(columns)) {
    text += fmt::format(" *   {}[{}] {}: {}{}\n", array, index, quote_text(column.name),
                        column.labels.empty() ? column.get_description() : "the index of a label",
                        describe_unit(column.clock));
    for (const auto& [code, label] : std::views::enumerate(column.labels))
      text += fmt::format(" *     {} {}\n", code, quote_text(label));
  }
  return text;
}

std::string list_sizes(const Model& model, const std::string& prefix,
                       fmt::format_string<const std::string&, std::string_view, int64_t> format) {
  return fmt::format(format, prefix, std::string_view("FEATURE"), model.features()) +
         fmt::format(format, prefix, std::string_view("CONTEXT"), model.context()) +
         fmt::format(format, prefix, std::string_view("NOISE"), model.noise_features());
}

std::string to_upper(std::string text) {
  for (char& c : text) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return text;
}

}  // namespace

std::string make_identifier(std::string_view stem) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  std::string name = !stem.empty() && is_letter(stem.front()) ? "" : "model_";
  for (const char c : stem) name += is_letter(c) || (c >= '0' && c <= '9') ? c : '_';
  return name;
}

std::array<std::string, 2> format_signatures(const std::string& name) {
  return {fmt::format("double {}_log_prob(const double* x, const double* context)", name),
          fmt::format("void {}_from_noise(const double* noise, const double* context, double* x)", name)};
}

std::string format_header(const Model& model, const std::string& name, int64_t stack_size) {
  const auto* table = model.as<TableModel>();
  const std::string columns = table == nullptr
                                  ? ""
                                  : " *\n * Columns:\n" + list_columns("x", table->schema().features) +
                                        list_columns("context", table->schema().context);
  const auto [log_prob, from_noise] = format_signatures(name);
  return fmt::format(
      R"(/* A model exported by dgm. Both functions are thread-safe, allocate nothing, and use about {0} KiB of stack.
 * `context` may be NULL if {1}_CONTEXT_COUNT is 0.
{2} */
#ifndef DGM_{1}_H
#define DGM_{1}_H

{3}
#ifdef __cplusplus
extern "C" {{
#endif

/* Returns {4} of the row `x`, in nats. */
{5};

/* Maps {1}_NOISE_COUNT independent standard normal values to the sample `x`. */
{6};

#ifdef __cplusplus
}}
#endif

#endif
)",
      stack_size / 1024 + 1, to_upper(name), columns,
      list_sizes(model, to_upper(name), "#define {}_{}_COUNT {}\n"),
      model.is_exact() ? "the log-density" : "an estimate of the log-density", log_prob, from_noise);
}

std::string format_fortran_module(const Model& model, const std::string& name) {
  constexpr size_t kMaxNameLength = 49;  // an identifier has at most 63 characters
  if (name.size() > kMaxNameLength)
    fail<UsageError>("a Fortran module's name must have at most {} characters, but is '{}'", kMaxNameLength,
                     name);
  return fmt::format(
      R"(! The interface of a model exported by dgm. Its C header lists the columns, counting from 0.
module {0}
  use, intrinsic :: iso_c_binding, only: c_double
  implicit none
  private :: c_double

{1}
  interface
    ! Returns the log-density of the row x, in nats.
    pure function {0}_log_prob(x, context) result(log_prob) &
        bind(c, name="{0}_log_prob")
      import :: c_double
      real(c_double), intent(in) :: x(*)
      real(c_double), intent(in){2} :: context(*)
      real(c_double) :: log_prob
    end function

    ! Maps independent standard normal values to the sample x.
    pure subroutine {0}_from_noise(noise, context, x) &
        bind(c, name="{0}_from_noise")
      import :: c_double
      real(c_double), intent(in) :: noise(*)
      real(c_double), intent(in){2} :: context(*)
      real(c_double), intent(out) :: x(*)
    end subroutine
  end interface
end module
)",
      name, list_sizes(model, to_upper(name), "  integer, parameter :: {}_{}_COUNT = {}\n"),
      model.context() == 0 ? ", optional" : "");
}

}  // namespace dgm::c_export
