#include "ir/builder.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "core/tensors.h"

namespace dgm::ir {
namespace {

thread_local Program* current_program = nullptr;
thread_local size_t current_block = 0;

ops::Slot allocate_slot(int64_t size) {
  std::vector<double>& memory = current_program->memory;
  memory.resize(memory.size() + size);
  return {std::ssize(memory) - size, size};
}

ops::Slot allocate_constant(const std::vector<double>& values) {
  const ops::Slot slot = allocate_slot(std::ssize(values));
  std::ranges::copy(values, current_program->memory.begin() + slot.offset);
  return slot;
}

ops::Body record_block(const std::function<Value()>& body) {
  const size_t outer_block = std::exchange(current_block, current_program->blocks.size());
  const auto scope_guard = c10::make_scope_exit([&] { current_block = outer_block; });
  current_program->blocks.emplace_back();
  return {current_block, body().slot()};
}

Value gather(std::vector<int64_t> addresses, bool is_constant) {
  const int64_t size = std::ssize(addresses);
  return emit(ops::Gather{std::move(addresses)}, size, is_constant);
}

std::vector<int64_t> get_addresses(const Value& x) {
  return {std::from_range, std::views::iota(x.slot().offset, x.slot().offset + x.size())};
}

BasicMapped<Value> split_log_det(const Value& result) {
  return {result.slice(1, 0, result.size() - 1), result[result.size() - 1]};
}

}  // namespace

Value::Value(double constant) : slot_(allocate_constant({constant})) {}
Value::Value(const torch::Tensor& constant) : slot_(allocate_constant(to_vector(constant))) {}

Value Value::slice(int /*dim*/, int64_t begin, int64_t end) const {
  return {{slot_.offset + begin, std::max<int64_t>(std::min(end, size()) - begin, 0)}, is_constant_};
}

Value Value::index_select(int /*dim*/, const torch::Tensor& indices) const {
  std::vector<int64_t> addresses = to_indices(indices + slot_.offset);
  if (!addresses.empty() &&
      std::ranges::equal(addresses,
                         std::views::iota(addresses.front(), addresses.front() + std::ssize(addresses))))
    return {{addresses.front(), std::ssize(addresses)}, is_constant_};
  return gather(std::move(addresses), is_constant_);
}

Value Value::index_copy(int /*dim*/, const torch::Tensor& indices, const Value& source) const {
  std::vector<int64_t> addresses = get_addresses(*this);
  for (int64_t address = source.slot_.offset; const int64_t index : to_indices(indices))
    addresses[index] = address++;
  return gather(std::move(addresses), is_constant_ && source.is_constant_);
}

Value Value::roll(int64_t shift, int dim) const {
  return index_select(dim, torch::arange(size()).roll(shift));
}
Value Value::masked_fill(const Value& mask, double fill) const { return where(mask, fill, *this); }

Value Value::clamp(const Value& min_value, const Value& max_value) const {
  return where(*this < min_value, min_value, clamp_max(max_value));
}

Value Value::clamp_max(const Value& max_value) const { return where(*this > max_value, max_value, *this); }
Value Value::sum(int /*dim*/, bool /*keepdim*/) const {
  return emit(ops::Reduce{false, slot_}, 1, is_constant_);
}
Value Value::nansum(int dim, bool /*keepdim*/) const { return masked_fill(isnan(*this), 0).sum(dim); }
Value Value::logsumexp(int /*dim*/) const { return emit(ops::Reduce{true, slot_}, 1, is_constant_); }

Program build_program(int64_t input_size, int64_t context_size,
                      const std::function<Value(const Value&, const Value&)>& function) {
  const torch::NoGradGuard no_grad;
  Program program;
  Program* const outer_program = std::exchange(current_program, &program);
  const auto scope_guard = c10::make_scope_exit([&] { current_program = outer_program; });
  program.input = allocate_slot(input_size);
  program.context = allocate_slot(context_size);
  program.main = record_block([&] { return function({program.input, false}, {program.context, false}); });
  return program;
}

Value emit(Op op, int64_t result_size, bool is_constant) {
  if (result_size == 0) return {};
  const ops::Slot result = allocate_slot(result_size);
  current_program->blocks[is_constant ? Program::kSetupBlock : current_block].push_back(
      {std::move(op), result});
  return {result, is_constant};
}

Value apply_function(ops::Function function, const Value& a, const Value& b, const Value& c) {
  int64_t size = 1;
  for (const int64_t operand_size : {a.size(), b.size(), c.size()}) {
    TORCH_INTERNAL_ASSERT(size == 1 || operand_size == 1 || operand_size == size);
    if (operand_size != 1) size = operand_size;
  }
  return emit(ops::Elementwise{function, a.slot(), b.slot(), c.slot()}, size,
              a.is_constant() && b.is_constant() && c.is_constant());
}

Value concat(std::span<const Value> parts) {
  if (std::ranges::count_if(parts, &Value::defined) == 1)
    return *std::ranges::find_if(parts, &Value::defined);
  std::vector<int64_t> addresses;
  for (const Value& part : parts) addresses.append_range(get_addresses(part));
  return gather(std::move(addresses), std::ranges::all_of(parts, &Value::is_constant));
}

Value take(const Value& table, const Value& indices) {
  return emit(ops::Take{table.slot(), indices.slot()}, indices.size());
}

Value take_row(const torch::Tensor& matrix, const Value& index) {
  return take(matrix, index * static_cast<double>(matrix.size(1)) + torch::arange(matrix.size(1)));
}

Value matmul(const Value& a, const Value& b, int64_t depth) {
  return emit(ops::MatMul{a.slot(), b.slot(), depth}, a.size() / depth * (b.size() / depth));
}

BasicMapped<Value> run_layers(LayerSequence layers, const Value& x, const Value& context,
                              torch::Dtype dtype) {
  auto& sequences = current_program->sequences;
  sequences.push_back({std::move(layers), dtype, x.size(), context.size()});
  return split_log_det(emit(ops::RunLayers{sequences.size() - 1, x.slot(), context.slot()}, x.size() + 1));
}

BasicMapped<Value> call_callback(Program::Callback callback, const Value& x, const Value& context,
                                 int64_t output_size) {
  auto& callbacks = current_program->callbacks;
  callbacks.push_back(std::move(callback));
  return split_log_det(emit(ops::Call{callbacks.size() - 1, x.slot(), context.slot()}, output_size + 1));
}

Value emit_switch(const Value& index, size_t case_count, const std::function<Value(size_t)>& make_case) {
  std::vector<ops::Body> cases;
  cases.reserve(case_count);
  for (size_t i = 0; i < case_count; ++i) cases.push_back(record_block([&] { return make_case(i); }));
  return emit(ops::Switch{index.slot(), cases}, cases.front().result.size);
}

Value emit_log_sum_loop(const Value& count, const std::function<Value(const Value&)>& body) {
  const ops::Slot counter = allocate_slot(1);
  return emit(ops::LogSumLoop{count.slot(), counter, record_block([&] { return body({counter, false}); })},
              1);
}

Network::Network(const NetworkLayout& layout, std::vector<torch::Tensor> weights)
    : index_(current_program->networks.size()) {
  current_program->networks.push_back({layout, std::move(weights)});
}

Value Network::run(const Value& inputs, const Value& copy) const {
  const NetworkLayout& layout = current_program->networks[index_].layout;
  return emit(ops::RunNetwork{index_, 0, layout.stages(), copy.slot(), inputs.slot()},
              layout.width(layout.layers()));
}

Value Network::run_stage(const Value& inputs, int stage) const {
  const std::vector<int>& starts = current_program->networks[index_].layout.starts.back();
  return emit(ops::RunNetwork{index_, stage, stage + 1, Value(0.0).slot(), inputs.slot()},
              starts[stage + 1] - starts[stage]);
}

}  // namespace dgm::ir
