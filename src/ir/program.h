#pragma once

// A whole model's `log_prob` or `from_noise` on one row, as plain data.

#include <functional>

#include "dgm/core/row_kernel.h"
#include "dgm/ir/layer_sequence.h"

// X(enumerator, name in formulas, C expression of the operands a and b). A condition is 1 or 0.
// clang-format off
#define DGM_UNARY_FUNCTIONS(X)                                                                     \
  X(kNegate, operator-, -a) X(kNot, operator~, a == 0) X(kAbs, abs, fabs(a))                       \
  X(kFloor, floor, floor(a)) X(kRound, round, nearbyint(a)) X(kExp, exp, exp(a))                   \
  X(kExpm1, expm1, expm1(a)) X(kLog, log, log(a)) X(kLog1p, log1p, log1p(a))                       \
  X(kSinh, sinh, sinh(a)) X(kCosh, cosh, cosh(a)) X(kTanh, tanh, tanh(a))                          \
  X(kAsinh, asinh, asinh(a)) X(kErfc, erfc, erfc(a)) X(kSigmoid, sigmoid, 1 / (1 + exp(-a)))       \
  X(kIsNan, isnan, isnan(a) != 0) X(kIsFinite, isfinite, isfinite(a) != 0)                         \
  X(kFrac, frac, a - trunc(a)) X(kSqrt, sqrt, sqrt(a))
#define DGM_BINARY_FUNCTIONS(X)                                                                    \
  X(kAdd, operator+, a + b) X(kSubtract, operator-, a - b) X(kMultiply, operator*, (a) * b)        \
  X(kDivide, operator/, a / b) X(kFmod, fmod, fmod(a, b)) X(kHypot, hypot, hypot(a, b))            \
  X(kLess, operator<, a < b) X(kLessEqual, operator<=, a <= b) X(kGreater, operator>, a > b)       \
  X(kGreaterEqual, operator>=, a >= b) X(kEqual, operator==, a == b)                               \
  X(kAnd, operator&, a != 0 && b != 0) X(kOr, operator|, a != 0 || b != 0)
// clang-format on

namespace dgm::ops {

/// A range of a program's memory. An operand lies within one input, constant or result.
struct Slot {
  int64_t offset = 0, size = 0;
};

#define DGM_ENUMERATOR(enumerator, name, expression) enumerator,
enum class Function : std::uint8_t {
  DGM_UNARY_FUNCTIONS(DGM_ENUMERATOR) DGM_BINARY_FUNCTIONS(DGM_ENUMERATOR) kWhere
};
#undef DGM_ENUMERATOR

/// result[i] = function(a[i], b[i], c[i]). An operand of size 1 is broadcast.
struct Elementwise {
  Function function;
  Slot a, b, c;
};

/// result[i] = memory[addresses[i]].
struct Gather {
  std::vector<int64_t> addresses;
};

/// result[i] = table[indices[i]]. An index is rounded and clamped to the table, and NaN counts as 0.
struct Take {
  Slot table, indices;
};

/// result[i] = the number of entries below x[i] in the sorted range [offsets[i], offsets[i + 1]) of `table`.
struct SearchSorted {
  Slot table, x;
  std::vector<int64_t> offsets;
};

/// result[0] = the sum of x, or the logarithm of the sum of its exponentials.
struct Reduce {
  bool is_log_sum_exp;
  Slot x;
};

/// result = a bᵀ, for row-major matrices with `depth` columns.
struct MatMul {
  Slot a, b;
  int64_t depth;
};

/// result = (xᵀ matrix⁻¹ x, log det(matrix) / 2), for a positive definite matrix.
struct Mahalanobis {
  Slot matrix, x;
};

/// result[i] = the first category at which the softmax of row i of `logits` accumulates to Φ(noise[i]).
struct SampleCategorical {
  Slot logits, noise;
};

/// result[k] = log p(x, k) under a Gaussian mixture, with the NaNs of x marginalized. The parameters are
/// those of dgm::Gaussians.
struct GaussianLogJoint {
  Slot log_weights, log_factors, means, whiteners, covariances, x;
  bool is_diagonal;

  /// Returns the size of the diagonal blocks of a covariance.
  int64_t get_block_size() const { return is_diagonal ? 1 : x.size; }
};

/// result = x mapped by Program::sequences[sequence], followed by the log-determinant.
struct RunLayers {
  size_t sequence;
  Slot x, context;
};

/// result = the outputs of the stages [begin, end) of Program::networks[network], given their `inputs`. The
/// hidden units of earlier stages are reused. `copy` selects among stacked copies of the weights.
struct RunNetwork {
  size_t network;
  int begin, end;
  Slot copy, inputs;
};

/// A block of instructions, by its index in Program::blocks, and the slot that holds its result.
struct Body {
  size_t block;
  Slot result;
};

/// result = the result of cases[index[0]].
struct Switch {
  Slot index;
  std::vector<Body> cases;
};

/// result[0] = log Σ exp(body), over counter[0] = 0, ..., count[0] - 1.
struct LogSumLoop {
  Slot count, counter;
  Body body;
};

/// Calls Program::callbacks[callback], a user-defined model or bijection. The result is as for RunLayers.
struct Call {
  size_t callback;
  Slot x, context;
};

}  // namespace dgm::ops

namespace dgm {

using Op = std::variant<ops::Elementwise, ops::Gather, ops::Take, ops::SearchSorted, ops::Reduce, ops::MatMul,
                        ops::Mahalanobis, ops::SampleCategorical, ops::GaussianLogJoint, ops::RunLayers,
                        ops::RunNetwork, ops::Switch, ops::LogSumLoop, ops::Call>;

/// Returns the number of temporary values that the function of `op` in row_ops-inl.h needs.
inline int64_t get_scratch_size(const Op& op) {
  if (const auto* draw = std::get_if<ops::SampleCategorical>(&op))
    return draw->logits.size / draw->noise.size;
  if (const auto* solve = std::get_if<ops::Mahalanobis>(&op)) return solve->matrix.size + solve->x.size;
  const auto* joint = std::get_if<ops::GaussianLogJoint>(&op);
  return joint != nullptr ? joint->get_block_size() * (joint->get_block_size() + 1) : 0;
}

/// A function of one row, in static single assignment form over a flat array of float64 values.
struct Program {
  struct Instruction {
    Op op;
    ops::Slot result;
  };
  struct Sequence {
    LayerSequence layers;
    torch::Dtype dtype;
    int64_t features, context;
  };
  struct Network {
    NetworkLayout layout;
    std::vector<torch::Tensor> weights;
  };
  /// Writes `y`, and returns a log-determinant or a log-density.
  using Callback = std::function<double(Values x, Values context, std::span<double> y)>;

  /// The block that depends only on constants, and runs once before the first row.
  static constexpr size_t kSetupBlock = 0;

  std::vector<double> memory;  ///< The initial values, which include the constants.
  std::vector<std::vector<Instruction>> blocks = {{}};
  ops::Slot input, context;
  ops::Body main = {};
  std::vector<Sequence> sequences;
  std::vector<Network> networks;
  std::vector<Callback> callbacks;
};

}  // namespace dgm
