#include "export/c/program_writer.h"

#include "backends/cpu/row_interpreter.h"
#include "core/checks.h"
#include "export/c/frame_layout.h"
#include "export/c/layer_writer.h"

namespace dgm::c_export {
namespace {

using ops::Slot;

/// The longest copy that is written as assignments, which let the compiler keep a formula's values in
/// registers.
constexpr int64_t kMaxAssignments = 32;

/// Returns the C expression of `function`, in the operands a, b and c.
std::string_view get_expression(ops::Function function) {
#define DGM_EXPRESSION(enumerator, name, expression) #expression,
  constexpr std::array kExpressions = {DGM_UNARY_FUNCTIONS(DGM_EXPRESSION)
                                           DGM_BINARY_FUNCTIONS(DGM_EXPRESSION) "a != 0 ? b : c"};
#undef DGM_EXPRESSION
  return kExpressions[static_cast<size_t>(function)];
}

/// Returns the memory of `program` after its setup block has run.
std::vector<double> evaluate_constants(const Program& program) {
  Program setup;
  setup.memory = program.memory;
  setup.blocks = {program.blocks[Program::kSetupBlock], {}};
  setup.main = {1, {0, std::ssize(program.memory)}};
  return {std::from_range, compile_for_row(std::move(setup))({}, {})};
}

/// Writes the statements of a Program, which keep its variables in the array `v`.
class ProgramWriter {
 public:
  ProgramWriter(SourceWriter& source, const Program& program)
      : source_(&source), program_(&program), layout_(program), constants_(evaluate_constants(program)) {}

  std::string define(const std::string& prefix) {
    std::string body = fmt::format("double v[{}] = {{0}};\n", layout_.size());
    for (const auto& [slot, name] :
         {std::pair(program_->input, "input"), std::pair(program_->context, "context")})
      body += slot.size > 0 ? write_copy(format_pointer(slot), name, slot.size)
                            : fmt::format("(void){};\n", name);
    body += write_block(program_->main);
    body += write_copy("result", format_pointer(program_->main.result), program_->main.result.size);
    return source_->define_function({prefix, kRowParameters, body, layout_.size(), /*may_inline=*/true});
  }

 private:
  std::string format_pointer(Slot slot) {
    if (slot.size == 0) return "v";
    const std::optional<int64_t> offset = layout_.find_offset(slot.offset);
    return offset ? fmt::format("v + {}", *offset)
                  : source_->define_array(Values(constants_).subspan(slot.offset, slot.size));
  }

  std::string format_value(int64_t address) const {
    const std::optional<int64_t> offset = layout_.find_offset(address);
    return offset ? fmt::format("v[{}]", *offset) : format_literal(constants_[address]);
  }

  static std::string write_copy(const std::string& to, const std::string& from, int64_t count) {
    if (count > kMaxAssignments) return fmt::format("copy_values({}, {}, {});\n", to, from, count);
    const auto format_element = [](const std::string& pointer, int64_t index) {
      return pointer.starts_with("v + ") ? fmt::format("v[{}]", std::stoll(pointer.substr(4)) + index)
                                         : fmt::format("{}[{}]", pointer, index);
    };
    std::string text;
    for (int64_t i = 0; i < count; ++i)
      text += fmt::format("{} = {};\n", format_element(to, i), format_element(from, i));
    return text;
  }

  /// Splits a long block into functions, since the compiler's time is superlinear in a function's length.
  std::string write_block(const ops::Body& body) {
    constexpr int64_t kMaxInstructions = 500;
    const std::vector<Program::Instruction>& block = program_->blocks[body.block];
    std::string text;
    for (const auto& instructions : std::views::chunk(block, kMaxInstructions)) {
      std::string statements;
      for (const Program::Instruction& instruction : instructions)
        statements +=
            std::visit([&](const auto& op) { return write_op(op, instruction.result); }, instruction.op);
      text += std::ssize(block) <= kMaxInstructions
                  ? statements
                  : source_->define_function({"run_block", "double* v", statements}) + "(v);\n";
    }
    return text;
  }

  /// Formats a call of `function`, with a pointer for each Slot among the `arguments`.
  template <class... Arguments>
  std::string format_call(std::string_view function, const Arguments&... arguments) {
    const auto format_argument = [this]<class T>(const T& argument) {
      if constexpr (std::same_as<T, Slot>) {
        return format_pointer(argument);
      } else {
        return fmt::format("{}", argument);
      }
    };
    return fmt::format("{}({});\n", function, fmt::join(std::array{format_argument(arguments)...}, ", "));
  }

  std::string write_op(const ops::Elementwise& op, Slot result) {
    std::map<std::string, std::string, std::less<>> operands;
    std::string parameters = "double* restrict result, long count";
    std::string arguments = fmt::format("{}, {}", format_pointer(result), result.size);
    for (const auto& [slot, name] : {std::pair(op.a, "a"), std::pair(op.b, "b"), std::pair(op.c, "c")}) {
      if (replace_identifiers(get_expression(op.function), {{name, ""}}) == get_expression(op.function))
        continue;
      operands[name] = result.size == 1 ? format_value(slot.offset)
                       : slot.size == 1 ? name
                                        : fmt::format("{}[i]", name);
      parameters += fmt::format(", {} {}", slot.size == 1 ? "double" : "const double*", name);
      arguments += ", " + (slot.size == 1 ? format_value(slot.offset) : format_pointer(slot));
    }
    const std::string expression = replace_identifiers(get_expression(op.function), operands);
    if (result.size == 1) return fmt::format("{} = {};\n", format_value(result.offset), expression);
    return format_call(source_->define_function(
                           {"map_elements", parameters,
                            fmt::format("for (long i = 0; i < count; ++i) result[i] = {};\n", expression)}),
                       arguments);
  }

  std::string write_op(const ops::Gather& op, Slot result) {
    if (result.size <= 2) {
      std::string text;
      for (const auto& [i, address] : std::views::enumerate(op.addresses))
        text += fmt::format("{} = {};\n", format_value(result.offset + i), format_value(address));
      return text;
    }
    std::vector<int64_t> indices;
    std::vector<double> constants;
    for (const int64_t address : op.addresses) {
      const std::optional<int64_t> offset = layout_.find_offset(address);
      if (!offset && (constants.empty() || constants.back() != constants_[address]))
        constants.push_back(constants_[address]);
      indices.push_back(offset.value_or(-std::ssize(constants)));
    }
    const std::string index_array = source_->define_array(indices);
    return format_call("gather_values", result, result.size, index_array, "v",
                       source_->define_array(constants));
  }

  std::string write_op(const ops::Take& op, Slot result) {
    return format_call("take_values", result, result.size, op.table, op.table.size, op.indices);
  }

  std::string write_op(const ops::SearchSorted& op, Slot result) {
    return format_call("search_sorted", result, result.size, op.table, source_->define_array(op.offsets),
                       op.x);
  }

  std::string write_op(const ops::Reduce& op, Slot result) {
    return format_value(result.offset) + " = " +
           format_call(op.is_log_sum_exp ? "compute_log_sum_exp" : "compute_sum", op.x, op.x.size);
  }

  std::string write_op(const ops::MatMul& op, Slot result) {
    return format_call("multiply_matrices", result, op.a, op.a.size / op.depth, op.b, op.b.size / op.depth,
                       op.depth);
  }

  std::string write_op(const ops::Mahalanobis& op, Slot result) {
    return format_call("compute_mahalanobis", result, op.matrix, op.x, op.x.size, "v");
  }

  std::string write_op(const ops::SampleCategorical& op, Slot result) {
    return format_call("sample_categories", result, result.size, op.logits, op.logits.size / result.size,
                       op.noise, "v");
  }

  std::string write_op(const ops::GaussianLogJoint& op, Slot result) {
    const std::string complete = format_call("compute_log_joints", result, result.size, op.log_factors,
                                             op.means, op.whiteners, op.x, op.x.size, op.get_block_size());
    const std::string incomplete =
        format_call("compute_marginal_log_joints", result, result.size, op.log_weights, op.means,
                    op.covariances, op.x, op.x.size, op.get_block_size(), "v");
    return fmt::format("if (count_observed({0}, {1}) == {1}) {{\n{2}}} else {{\n{3}}}\n",
                       format_pointer(op.x), op.x.size, complete, incomplete);
  }

  std::string write_op(const ops::RunLayers& op, Slot result) {
    return format_call(define_sequence(*source_, program_->sequences[op.sequence]), op.x, op.context, result);
  }

  std::string write_op(const ops::RunNetwork& op, Slot result) {
    const auto& [layout, weights] = program_->networks[op.network];
    std::string& name = network_names_[op.network];
    if (name.empty()) name = define_network(*source_, layout, weights);
    const int64_t units = layout_.get_units_offset(op.network);
    const int64_t outputs = units + count_units(layout, layout.layers()) + layout.starts.back()[op.begin];
    const std::string call = format_call(name, op.begin, op.end, "(long)" + format_value(op.copy.offset),
                                         op.inputs, fmt::format("v + {}", units));
    return call + format_call("copy_values", result, fmt::format("v + {}", outputs), result.size);
  }

  std::string write_op(const ops::Switch& op, Slot result) {
    std::string text = fmt::format("switch ((long){}) {{\n", format_value(op.index.offset));
    for (const auto& [index, body] : std::views::enumerate(op.cases)) {
      text += fmt::format("case {}: {{\n{}", index, write_block(body));
      text += format_call("copy_values", result, body.result, result.size) + "break;\n}\n";
    }
    return text + "}\n";
  }

  std::string write_op(const ops::LogSumLoop& op, Slot result) {
    return fmt::format(
        "for ({0} = 0; {0} < {1}; ++{0}) {{\n{2}{3} = {0} == 0 ? {4} : compute_log_add_exp({3}, {4});\n}}\n",
        format_value(op.counter.offset), format_value(op.count.offset), write_block(op.body),
        format_value(result.offset), format_value(op.body.result.offset));
  }

  static std::string write_op(const ops::Call& /*op*/, Slot /*result*/) {
    fail<UsageError>(
        "cannot export the model as C: it has a part that runs only on tensors, such as a user-defined "
        "layer; export it as TorchScript");
  }

  SourceWriter* source_;
  const Program* program_;
  FrameLayout layout_;
  std::vector<double> constants_;
  std::map<size_t, std::string> network_names_;
};

}  // namespace

std::string define_program(SourceWriter& source, const std::string& prefix, const Program& program) {
  return ProgramWriter(source, program).define(prefix);
}

}  // namespace dgm::c_export
