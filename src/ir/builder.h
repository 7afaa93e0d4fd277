#pragma once

// Builds a Program by recording arithmetic on symbolic values.

#include "ir/program.h"

namespace dgm::ir {

/// A symbolic vector in this thread's current Program. It represents one row of a matrix [rows, size] and
/// mirrors the row-wise tensor methods, so templates accept both. `dim` is always 1.
class Value {
 public:
  /// Constructs an empty value, or a constant. A tensor is flattened.
  Value() = default;
  Value(double constant);
  Value(const torch::Tensor& constant);
  Value(ops::Slot memory, bool is_constant) : slot_(memory), is_constant_(is_constant) {}

  ops::Slot slot() const { return slot_; }
  int64_t size() const { return slot_.size; }
  bool defined() const { return size() > 0; }
  bool is_constant() const { return is_constant_; }

  Value operator[](int64_t index) const { return slice(1, index, index + 1); }
  Value slice(int dim, int64_t begin, int64_t end = INT64_MAX) const;
  Value index_select(int dim, const torch::Tensor& indices) const;
  Value index_copy(int dim, const torch::Tensor& indices, const Value& source) const;
  Value roll(int64_t shift, int dim) const;
  Value masked_fill(const Value& mask, double fill) const;
  Value clamp(const Value& min_value, const Value& max_value) const;
  Value clamp_max(const Value& max_value) const;
  Value sum(int dim, bool keepdim = false) const;
  Value nansum(int dim, bool keepdim = false) const;
  Value logsumexp(int dim) const;
  Value detach() const { return *this; }
  static bool requires_grad() { return false; }

 private:
  ops::Slot slot_;
  bool is_constant_ = true;
};

/// Records `function` as a Program with inputs of `input_size` and `context_size`.
Program build_program(int64_t input_size, int64_t context_size,
                      const std::function<Value(const Value& input, const Value& context)>& function);

/// Appends `op`, and returns its result. An op that `is_constant` goes to the setup block.
Value emit(Op op, int64_t result_size, bool is_constant = false);

Value apply_function(ops::Function function, const Value& a, const Value& b, const Value& c);

#define DGM_UNARY_OP(enumerator, name, expression) \
  inline Value name(const Value& a) { return apply_function(ops::Function::enumerator, a, a, a); }
#define DGM_BINARY_OP(enumerator, name, expression)            \
  inline Value name(const Value& a, const Value& b) {          \
    return apply_function(ops::Function::enumerator, a, b, b); \
  }
DGM_UNARY_FUNCTIONS(DGM_UNARY_OP)
DGM_BINARY_FUNCTIONS(DGM_BINARY_OP)
#undef DGM_UNARY_OP
#undef DGM_BINARY_OP

inline Value where(const Value& condition, const Value& a, const Value& b) {
  return apply_function(ops::Function::kWhere, condition, a, b);
}
inline Value zeros_like(const Value& x) { return torch::zeros({x.size()}); }
inline Value ones_like(const Value& x) { return torch::ones({x.size()}); }

/// Returns row `index` of the constant `matrix`.
Value take_row(const torch::Tensor& matrix, const Value& index);

Value concat(std::span<const Value> parts);
inline Value concat_columns(const Value& left, const Value& right) { return concat({{left, right}}); }

// These functions emit the corresponding op of program.h.
Value take(const Value& table, const Value& indices);
Value matmul(const Value& a, const Value& b, int64_t depth);
BasicMapped<Value> run_layers(LayerSequence layers, const Value& x, const Value& context, torch::Dtype dtype);
BasicMapped<Value> call_callback(Program::Callback callback, const Value& x, const Value& context,
                                 int64_t output_size);
Value emit_switch(const Value& index, size_t case_count, const std::function<Value(size_t)>& make_case);
Value emit_log_sum_loop(const Value& count, const std::function<Value(const Value& counter)>& body);

/// A network in this thread's current Program.
class Network {
 public:
  /// `weights` holds a weight and a bias for each layer.
  Network(const NetworkLayout& layout, std::vector<torch::Tensor> weights);

  /// Returns all outputs of one `copy` of the weights.
  Value run(const Value& inputs, const Value& copy = 0.0) const;
  /// Returns the outputs of `stage`, given its own `inputs`. Call it for each stage in order.
  Value run_stage(const Value& inputs, int stage) const;

 private:
  size_t index_;
};

}  // namespace dgm::ir
