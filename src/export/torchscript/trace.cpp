#include "export/torchscript/trace.h"

#include <torch/csrc/jit/frontend/tracer.h>
#include <torch/csrc/jit/ir/constants.h>

#include <torch/csrc/jit/passes/constant_pooling.h>
#include <torch/csrc/jit/passes/dead_code_elimination.h>

#include <map>

#include "core/checks.h"

namespace dgm::torchscript {
namespace {

namespace jit = torch::jit;

std::shared_ptr<jit::Graph> trace_function(jit::Module& module,
                                           const std::function<torch::Tensor(const Tensors&)>& function,
                                           const Tensors& inputs) {
  const auto body = [&](const jit::Stack& stack) {
    jit::tracer::getTracingState()->warn = false;  // verify_export checks the result instead
    Tensors tensors;
    for (const c10::IValue& value : stack) tensors.push_back(value.toTensor());
    return jit::Stack{function(tensors)};
  };
  const auto get_empty_name = [](const torch::Tensor& /*tensor*/) { return std::string(); };
  return jit::tracer::trace({inputs.begin(), inputs.end()}, body, get_empty_name, true, false, &module)
      .first->graph;
}

std::vector<jit::Node*> list_nodes(jit::Graph& graph) { return {graph.nodes().begin(), graph.nodes().end()}; }

/// Tracing records sizes as constants. Replaces each constant that differs between `graph` and `other` with a
/// multiple of the size of the most recent tensor that differs by the same ratio.
void make_sizes_dynamic(jit::Graph& graph, jit::Graph& other) {
  using Sizes = std::pair<int64_t, int64_t>;
  std::map<Sizes, std::pair<jit::Value*, int64_t>> sources;  // a tensor, and its dimension
  const auto record_sizes = [&](jit::Value* value, const jit::Value* other_value) {
    const auto get_sizes = [](const jit::Value* tensor) {
      const auto type = tensor->type()->cast<c10::TensorType>();
      return type ? type->sizes().concrete_sizes().value_or(std::vector<int64_t>()) : std::vector<int64_t>();
    };
    const std::vector<int64_t> value_sizes = get_sizes(value);
    const std::vector<int64_t> other_sizes = get_sizes(other_value);
    for (size_t i = 0; i < std::min(value_sizes.size(), other_sizes.size()); ++i) {
      if (value_sizes[i] != other_sizes[i]) sources[{value_sizes[i], other_sizes[i]}] = {value, i};
    }
  };
  for (size_t i = 0; i < graph.inputs().size(); ++i) record_sizes(graph.inputs()[i], other.inputs()[i]);

  const std::vector<jit::Node*> nodes = list_nodes(graph);
  const std::vector<jit::Node*> other_nodes = list_nodes(other);
  if (!std::ranges::equal(nodes, other_nodes, {}, &jit::Node::kind, &jit::Node::kind))
    fail("its control flow depends on the input rows");
  for (size_t n = 0; n < nodes.size(); ++n) {
    jit::Node* node = nodes[n];
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      if (node->input(i)->type()->kind() != c10::TypeKind::IntType) continue;
      const Sizes sizes = {jit::constant_as<int64_t>(node->input(i)).value_or(0),
                           jit::constant_as<int64_t>(other_nodes[n]->input(i)).value_or(0)};
      if (sizes.first == sizes.second) continue;
      const auto source = std::ranges::find_if(sources | std::views::reverse, [&](const auto& entry) {
        const auto [first, second] = entry.first;
        return first > 0 && sizes.first % first == 0 && sizes.first / first * second == sizes.second;
      });
      if (source.base() == sources.begin())
        fail("it computes a scalar from the input rows, which cannot be traced");
      const jit::WithInsertPoint insert_point(node);
      jit::Value* size = graph.insert(jit::aten::size, {source->second.first, source->second.second});
      const int64_t multiplier = sizes.first / source->first.first;
      node->replaceInput(i, multiplier == 1 ? size : graph.insert(jit::aten::mul, {size, multiplier}));
    }
    for (size_t i = 0; node->kind() != jit::prim::Constant && i < node->outputs().size(); ++i)
      record_sizes(node->output(i), other_nodes[n]->output(i));
  }
}

/// Replaces float32 and device constants in `graph` with the dtype and device of the reference buffer.
void make_dtype_and_device_dynamic(jit::Graph& graph) {
  const std::vector<jit::Node*> nodes = list_nodes(graph);
  const jit::WithInsertPoint start_insert_point(nodes.front());
  jit::Value* reference = graph.insertGetAttr(graph.inputs().front(), kReferenceBuffer);
  jit::Value* dtype = graph.insert(jit::prim::dtype, {reference});
  jit::Value* device = graph.insert(jit::prim::device, {reference});
  for (jit::Node* node : nodes) {
    const c10::FunctionSchema* schema = node->maybeSchema();
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const std::optional<c10::IValue> constant = node->input(i)->node()->kind() == jit::prim::Constant
                                                      ? jit::toIValue(node->input(i))
                                                      : std::nullopt;
      if (!constant) continue;
      if (constant->isDevice()) {
        node->replaceInput(i, device);
      } else if (constant->isTensor() && constant->toTensor().dim() > 0) {
        const jit::WithInsertPoint insert_point(node);
        node->replaceInput(i, graph.insert(jit::aten::to, {node->input(i), device}));
      } else if (schema != nullptr && i < schema->arguments().size() &&
                 schema->arguments()[i].name() == "dtype" && constant->isInt() &&
                 constant->toScalarType() == torch::kFloat) {
        node->replaceInput(i, dtype);
      }
    }
  }
}

void erase_shapes(jit::Graph& graph) {
  for (jit::Value* input : graph.inputs()) input->setType(c10::unshapedType(input->type()));
  for (jit::Node* node : graph.nodes()) {
    for (jit::Value* output : node->outputs()) output->setType(c10::unshapedType(output->type()));
    node->setSourceRange({});
  }
}

}  // namespace

void add_traced_method(jit::Module& module, const std::string& name,
                       const std::function<torch::Tensor(const Tensors&)>& function,
                       const std::array<Tensors, 2>& examples) {
  const std::shared_ptr<jit::Graph> graph = trace_function(module, function, examples[0]);
  make_sizes_dynamic(*graph, *trace_function(module, function, examples[1]));
  erase_shapes(*graph);
  make_dtype_and_device_dynamic(*graph);
  jit::EliminateDeadCode(graph);
  jit::ConstantPooling(graph);
  module.type()->addMethod(module._ivalue()->compilation_unit()->create_function(
      c10::QualifiedName(module.type()->name().value(), name), graph));
}

}  // namespace dgm::torchscript
