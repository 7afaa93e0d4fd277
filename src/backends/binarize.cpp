#include "backends/binarize.h"

#include "backends/cpu/passes.h"
#include "backends/tracing.h"

namespace dgm {

// Not a Backend method, because every back end must draw the same bits on the CPU.
torch::Tensor binarize_randomly(const torch::Tensor& probs, const TrainingStep& step) {
  const torch::Device device = step.generator ? step.generator->device() : probs.device();
  if (probs.is_cpu() && device.is_cpu() && !is_tracing())
    return tiled::binarize(probs, draw_seed(step.generator), step.rows_before * probs.size(1));
  const torch::Tensor grid_indices = step.draw_noise(probs.size(0), [&](int64_t batch_size) {
    return torch::randint(std::lround(1 / kUniformSpacing), {batch_size, probs.size(1)}, step.generator,
                          probs.options().device(device));
  });
  return probs.add(grid_indices.to(probs.device()), kUniformSpacing).floor_();
}

}  // namespace dgm
