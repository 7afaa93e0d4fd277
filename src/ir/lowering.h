#pragma once

// Helpers for lowering models to a Program.

#include "dgm/core/model_interfaces.h"
#include "ir/builder.h"

namespace dgm::ir {

/// Records `model.log_prob` or `model.from_noise`, using the first available of `row_kernel`, Lowerable and
/// the tensor method. An unconditional `model` ignores `context`.
Value lower_log_prob(const Model& model, const Value& x, const Value& context);
Value lower_from_noise(const Model& model, const Value& noise, const Value& context);

// Value overloads of the functions in backends/aten/tensor_formulas.h and distributions/formulas.h.
Value to_log_scale(const Value& raw);
BasicMapped<Value> map_elements(maps::Sigmoid map, Direction direction, const Value& x);
BasicMapped<Value> map_elements(maps::Softplus map, Direction direction, const Value& x);
Value normal_cdf(const Value& z);
Value sample_categorical(const Value& logits, const Value& noise);
Value one_hot_encode(const Value& x, const std::vector<int64_t>& categories);

}  // namespace dgm::ir
