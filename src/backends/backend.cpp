#include "backends/backend.h"

#include "backends/tracing.h"
#include "dgm/backends/portable_scope.h"

namespace dgm {
namespace {

thread_local const Backend* scoped_backend = nullptr;

}  // namespace

BackendScope::BackendScope(const Backend& backend) : outer_(std::exchange(scoped_backend, &backend)) {}
BackendScope::~BackendScope() { scoped_backend = outer_; }
PortableScope::PortableScope() : BackendScope(get_aten_backend()) {}

// The memory of a lazily negated view or of a forward-mode dual tensor does not hold its full value.
bool has_readable_memory(const torch::Tensor& x) {
  return !is_tracing() && !x.is_neg() && !x._fw_grad(/*level=*/0).defined() &&
         (x.dtype() == torch::kFloat || x.dtype() == torch::kDouble);
}

const Backend& select_backend(const torch::Tensor& x) {
  if (scoped_backend != nullptr && scoped_backend->supports(x)) return *scoped_backend;
#ifdef DGM_CUDA
  if (get_cuda_backend().supports(x)) return get_cuda_backend();
#endif
  return get_cpu_backend().supports(x) ? get_cpu_backend() : get_aten_backend();
}

}  // namespace dgm
