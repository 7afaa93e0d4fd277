#include "dgm/train/process_group.h"

namespace dgm {

torch::Tensor ProcessGroup::sum(const torch::Tensor& local) const {
  if (size == 1) return local;
  const torch::Tensor host_copy = torch::empty(local.sizes(), local.dtype()).copy_(local.detach());
  add_up(host_copy);
  return host_copy.to(local.device());
}

double ProcessGroup::sum(double local) const {
  return size == 1 ? local : sum(torch::scalar_tensor(local, torch::kDouble)).item<double>();
}

torch::Tensor ProcessGroup::broadcast(const torch::Tensor& local) const {
  return sum(rank == 0 ? local : at::zeros_like(local));
}

}  // namespace dgm
