#include "export/c/layer_writer.h"

#include "core/tensors.h"
#include "export/c/formula_programs.h"
#include "export/c/frame_layout.h"
#include "export/c/program_writer.h"

namespace dgm::c_export {
namespace {

std::string define_indices(SourceWriter& source, const std::vector<int>& indices) {
  return source.define_array(std::vector<int64_t>(std::from_range, indices));
}

/// Returns the call that runs `layer`, with its weights packed as run_float_layer expects. Masked weights are
/// omitted.
std::string write_layer_call(SourceWriter& source, const NetworkLayout& layout, int layer,
                             const torch::Tensor& weight, const torch::Tensor& bias) {
  const std::vector<int>& input_starts = layout.starts[layer];
  const std::vector<int>& output_starts = layout.starts[layer + 1];
  const int64_t inputs = layout.width(layer);
  const int64_t outputs = layout.width(layer + 1);
  std::vector<int64_t> table(std::from_range, input_starts);
  table.append_range(output_starts);
  table.push_back(outputs);
  for (int stage = 0; stage < layout.stages(); ++stage)
    table.push_back(table.back() +
                    (input_starts[stage + 1] - input_starts[stage]) * (outputs - output_starts[stage]));

  const std::vector<double> weights = to_vector(weight);
  const std::vector<double> biases = to_vector(bias);
  std::vector<double> packed;
  for (int64_t first = 0; first < std::ssize(biases); first += outputs) {
    packed.append_range(Values(biases).subspan(first, outputs));
    for (int stage = 0; stage < layout.stages(); ++stage) {
      for (int64_t i = input_starts[stage]; i < input_starts[stage + 1]; ++i) {
        for (int64_t j = output_starts[stage]; j < outputs; ++j)
          packed.push_back(weights[(first + j) * inputs + i]);
      }
    }
  }
  const bool is_float = weight.scalar_type() == torch::kFloat;
  const std::string array = is_float ? source.define_array(std::vector<float>(std::from_range, packed))
                                     : source.define_array(packed);
  return fmt::format("run_{}_layer({} + copy * {}, {}, {}, begin, end, units + {}, units + {});\n",
                     is_float ? "float" : "double", array, table.back(), source.define_array(table),
                     layout.stages(), count_units(layout, layer), count_units(layout, layer + 1));
}

/// Writes the statements of a LayerSequence. The array `state` holds the context and then the features, which
/// are `x`.
class SequenceWriter {
 public:
  SequenceWriter(SourceWriter& source, const Program::Sequence& sequence)
      : source_(&source), sequence_(&sequence) {}

  std::string define() {
    const auto& [layers, dtype, features, context] = *sequence_;
    std::string statements;
    for (const LayerOp& any_op : layers.ops)
      statements += std::visit([&](const auto& op) { return write_op(op); }, any_op);
    const std::string body = fmt::format(
        "double state[{0}], scratch[{1}] = {{0}}, log_det = 0;\ndouble* const x = state + "
        "{2};\n(void)scratch;\n"
        "copy_values(state, context, {2});\ncopy_values(x, input, {3});\n{4}copy_values(result, x, "
        "{3});\nresult[{3}] = log_det;\n",
        context + features, scratch_size_, context, features, statements);
    return source_->define_function({"run_layers", kRowParameters, body, context + features + scratch_size_});
  }

 private:
  /// Defines the network whose weights start at `first_parameter`. Its units start at `scratch`.
  std::string define_layer_network(const NetworkLayout& layout, int first_parameter) {
    scratch_size_ = std::max(scratch_size_, count_units(layout, layout.layers() + 1));
    return define_network(*source_, layout, std::span(sequence_->layers.parameters).subspan(first_parameter));
  }

  /// Returns the statements that apply the `map` of `spec` to the features of `count` stages from `stage`.
  /// They use `result` as a temporary.
  std::string write_map(const Map& map, const LayerSpec& spec, Direction direction, int count) {
    const std::string starts = define_indices(*source_, spec.feature_starts);
    const int parameters = std::visit([](const auto& formula) { return formula.parameters(); }, map);
    return fmt::format(
        "for (long i = {0}[stage]; i < {0}[stage + {1}]; ++i) {{\n{2}(x + i, outputs + (i - {3}) * {4}, "
        "result);\nx[i] = result[0];\nlog_det += result[1];\n}}\n",
        starts, count, define_program(*source_, "map_feature", record_map(map, direction)),
        spec.feature_starts.front(), parameters);
  }

  std::string write_map(const Stack& stack, const LayerSpec& spec, Direction direction, int /*count*/) {
    const int features = spec.feature_starts.back() - spec.feature_starts.front();
    const Program program = record_vector_map(stack, direction, features);
    const int count = std::visit([](const auto& formula) { return formula.count; }, stack);
    return fmt::format(
        "for (long i = 0; i < {0}; ++i) {{\n{1}(x + {2}, outputs + {3} * {4}, result);\ncopy_values(x + {2}, "
        "result, {5});\nlog_det += result[{5}];\n}}\n",
        count, define_program(*source_, "map_point", program), spec.feature_starts.front(),
        direction == Direction::kForward ? "i" : fmt::format("({} - i)", count - 1), program.context.size,
        features);
  }

  // In the inverse, the inputs of a stage are the results of the previous one.
  std::string write_op(const ops::ApplyLayer& op) {
    const LayerSpec& spec = *op.spec;
    const NetworkLayout& layout = spec.layout;
    const int count = op.direction == Direction::kForward ? layout.stages() : 1;
    const std::string network = define_layer_network(layout, op.first_parameter);
    const std::string input_starts = define_indices(*source_, layout.starts.front());
    return fmt::format(
        "for (long stage = 0; stage < {0}; stage += {1}) {{\nconst double* const outputs = scratch + {2};\n"
        "{3}(stage, stage + {1}, 0, x - {4} + {5}[stage], scratch);\n{6}}}\n",
        layout.stages(), count, count_units(layout, layout.layers()), network, spec.context, input_starts,
        std::visit([&](const auto& map) { return write_map(map, spec, op.direction, count); }, spec.map));
  }

  std::string write_op(const ops::ScoreFactors& op) {
    const auto& [layout, copies, runs, has_offsets] = *op.spec;
    const torch::Tensor& indices = sequence_->layers.constants[op.indices];
    const std::string network = define_layer_network(layout, op.first_parameter);
    std::string text = fmt::format(
        "for (long copy = 0; copy < {0}; ++copy) {{\nconst long* const indices = {1} + copy * {2};\n"
        "double* cell = x + indices[{3}];\ndouble* outputs = scratch + {4};\n"
        "gather_values(scratch, {3}, indices, state, state);\n{5}(0, {6}, copy, scratch, scratch);\n",
        copies, source_->define_array(to_indices(indices)), indices.size(1), layout.width(0),
        count_units(layout, layout.layers()), network, layout.stages());
    if (has_offsets)
      text += fmt::format(
          "for (long i = 0; i < {0}; ++i) outputs[i] += indices[{1} + i] < 0 ? 0 : state[indices[{1} + "
          "i]];\n",
          layout.width(layout.layers()), layout.width(0) + 1);
    for (const auto& [score, features] : runs)
      text += fmt::format(
          "for (long i = 0; i < {}; ++i, outputs += {}) {{\n{}(cell, outputs, cell);\nlog_det += "
          "*cell++;\n}}\n",
          features, count_score_parameters(score),
          define_program(*source_, "score_feature", record_score(score)));
    return text + "}\n";
  }

  std::string write_op(const ops::Permute& op) {
    const torch::Tensor& order = sequence_->layers.constants[op.order];
    return fmt::format(
        "gather_values(result, {0}, {1}, x, x);\ncopy_values(x, result, {0});\n", order.size(0),
        source_->define_array(to_indices(op.direction == Direction::kForward ? order : order.argsort())));
  }

  SourceWriter* source_;
  const Program::Sequence* sequence_;
  int64_t scratch_size_ = 1;
};

}  // namespace

std::string define_network(SourceWriter& source, const NetworkLayout& layout,
                           std::span<const torch::Tensor> weights) {
  std::string body = fmt::format("copy_values(units + {0}[begin], inputs, {0}[end] - {0}[begin]);\n",
                                 define_indices(source, layout.starts.front()));
  if (layout.layers() == 0) body += "(void)copy;\n";
  for (int layer = 0; layer < layout.layers(); ++layer) {
    body += write_layer_call(source, layout, layer, weights[2 * layer], weights[2 * layer + 1]);
    if (layer + 1 == layout.layers()) break;
    const std::string activation = define_program(source, "activate", record_activation(layout.activation));
    body += fmt::format(
        "for (long i = {0} + {1}[begin]; i < {0} + {1}[end]; ++i) {2}(units + i, 0, units + i);\n",
        count_units(layout, layer + 1), define_indices(source, layout.starts[layer + 1]), activation);
  }
  return source.define_function(
      {"run_network", "long begin, long end, long copy, const double* inputs, double* units", body});
}

std::string define_sequence(SourceWriter& source, const Program::Sequence& sequence) {
  return SequenceWriter(source, sequence).define();
}

}  // namespace dgm::c_export
