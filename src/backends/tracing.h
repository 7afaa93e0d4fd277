#pragma once

// A trace records tensor operations, and freezes every host branch and loop.

#include <ATen/TracerMode.h>
#include <torch/types.h>

namespace dgm {

inline bool is_tracing() { return at::tracer::impl::is_dispatch_enabled(); }

/// Returns `compute()`, which a trace records as a constant.
template <class Compute>
torch::Tensor compute_constant(const Compute& compute) {
  const at::tracer::impl::NoTracerDispatchMode no_tracing;
  return compute();
}

/// Returns `with_host_control_flow()`, or in a trace the equivalent `with_operators_only()`.
template <class Dynamic, class Static>
auto run_traceably(const Dynamic& with_host_control_flow, const Static& with_operators_only) {
  if (is_tracing()) return with_operators_only();
  return with_host_control_flow();
}

}  // namespace dgm
