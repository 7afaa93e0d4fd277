#include "backends/cpu/adamw.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/simd/simd.h"

namespace dgm::tiled {
namespace {

/// Consecutive entries of one tensor.
struct Chunk {
  size_t tensor;
  int64_t first, count;
  int64_t offset;  // the entry count of all earlier chunks

  template <class T>
  T* get_data(at::TensorList tensors) const {
    return static_cast<T*>(tensors[tensor].data_ptr()) + first;
  }
};

std::vector<Chunk> split_into_chunks(at::TensorList tensors) {
  constexpr int64_t kMaxChunkSize = 8192;
  std::vector<Chunk> chunks;
  int64_t offset = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    for (int64_t first = 0; first < tensors[i].numel(); first += kMaxChunkSize) {
      chunks.push_back({i, first, std::min(kMaxChunkSize, tensors[i].numel() - first), offset});
      offset += chunks.back().count;
    }
  }
  return chunks;
}

/// Calls body(chunk, zero) in parallel, where `zero` has the number type of the chunk's tensor.
template <class Body>
void for_each_chunk(const std::vector<Chunk>& chunks, at::TensorList tensors, const Body& body) {
  constexpr int64_t kGrainSize = 8192;
  at::parallel_for(
      0, chunks.back().offset + chunks.back().count, kGrainSize, [&](int64_t begin, int64_t end) {
        for (auto chunk = std::ranges::lower_bound(chunks, begin, {}, &Chunk::offset);
             chunk != chunks.end() && chunk->offset < end; ++chunk)
          tensors[chunk->tensor].dtype() == torch::kDouble ? body(*chunk, 0.0) : body(*chunk, 0.0F);
      });
}

}  // namespace

void update_adamw(AdamwState& state, at::TensorList gradients, double loss) {
  const std::vector<Chunk> chunks = split_into_chunks(gradients);
  std::vector<double> sums(chunks.size());
  for_each_chunk(chunks, gradients, [&]<class T>(const Chunk& chunk, T /*zero*/) {
    sums[&chunk - chunks.data()] = simd::sum_of_squares(chunk.get_data<T>(gradients), chunk.count);
  });
  const double norm = std::sqrt(std::accumulate(sums.begin(), sums.end(), 0.0));
  const bool is_skipped = !std::isfinite(static_cast<float>(norm + loss));
  auto* const statistics = state.statistics.data_ptr<double>();
  statistics[0] += 1;
  statistics[is_skipped ? 1 : 2] += is_skipped ? 1 : loss;
  if (is_skipped) return;

  const double step = ++*state.step_count.data_ptr<float>();
  const double learning_rate = *state.learning_rate.const_data_ptr<double>();
  for_each_chunk(chunks, gradients, [&]<class T>(const Chunk& chunk, T /*zero*/) {
    const double decay = chunk.tensor < state.decayed_count ? state.weight_decay : 0;
    simd::apply_adam_step<T>({step, learning_rate, decay, norm / state.clip_norm}, chunk.count,
                             chunk.get_data<T>(gradients), chunk.get_data<T>(state.parameters),
                             chunk.get_data<T>(state.first_moments), chunk.get_data<T>(state.second_moments));
  });
}

}  // namespace dgm::tiled
