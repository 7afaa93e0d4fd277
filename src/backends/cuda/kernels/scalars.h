// The formulas for one GPU thread, in the namespaces f32 and f64.
#pragma once

#include <cmath>
#include <concepts>
#include <limits>
#include <numbers>

#include "backends/adam_coefficients.h"
#include "dgm/ir/layer_spec.h"

namespace dgm::device {

namespace f32 {
using Real = float;
#include "backends/cuda/kernels/scalar-inl.h"

#include "backends/lanes/adam-inl.h"
#include "backends/lanes/logits-inl.h"
}  // namespace f32

namespace f64 {
using Real = double;
#include "backends/cuda/kernels/scalar-inl.h"  // NOLINT(readability-duplicate-include)
}  // namespace f64

}  // namespace dgm::device
