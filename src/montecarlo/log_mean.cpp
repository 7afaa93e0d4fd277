#include "dgm/montecarlo/log_mean.h"

#include <cmath>

#include "core/checks.h"

namespace dgm::montecarlo {

torch::Tensor log_mean_weight(int64_t draws, int64_t chunk,
                              const std::function<torch::Tensor(int64_t count)>& log_weights) {
  check_positive("draws", draws);
  check_positive("chunk", chunk);
  torch::Tensor log_sum;
  for (int64_t offset = 0; offset < draws; offset += chunk) {
    const torch::Tensor chunk_log_sum = log_weights(std::min(chunk, draws - offset)).logsumexp(1);
    log_sum = offset == 0 ? chunk_log_sum : at::logaddexp(log_sum, chunk_log_sum);
  }
  return log_sum - std::log(draws);
}

}  // namespace dgm::montecarlo
