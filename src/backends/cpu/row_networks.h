#pragma once

// The SIMD networks and layers on one row of float64 values. T is the dtype of the weights.

#include "backends/cpu/bound_sequence.h"
#include "ir/program.h"

namespace dgm::tiled {

/// Returns aliases of `tensors`, which keep their memory even if the module is cast or moved.
inline std::vector<Tensor> detach_all(std::vector<Tensor> tensors, std::optional<torch::Dtype> dtype = {}) {
  for (Tensor& tensor : tensors) {
    if (tensor.defined()) tensor = tensor.detach().to(dtype.value_or(tensor.scalar_type())).contiguous();
  }
  return tensors;
}

template <class T>
class RowSequence {
 public:
  /// Grows the shared `scratch` to the size that this sequence needs.
  RowSequence(const Program::Sequence& sequence, const Tensor& scratch)
      : layers_{sequence.layers.ops, detach_all(sequence.layers.parameters, sequence.dtype),
                detach_all(sequence.layers.constants)},
        bound_(layers_, sequence.features, sequence.context),
        state_(sequence.features + 1),
        context_(sequence.context),
        scratch_(scratch.storage()) {
    bound_.job.is_single_row = true;
    if (const int64_t size = bound_.units.scratch * simd::kMaxLanes; size > scratch.numel())
      scratch.resize_(size).zero_();
  }

  void run(Values x, Values context, std::span<double> result) {
    std::ranges::copy(x, state_.begin());
    std::ranges::copy(context, context_.begin());
    simd::forward<T>(bound_.job, {0, 1}, {{state_.data(), 0, 1}, {context_.data(), 0, 1}, {}},
                     {{state_.data(), 0, 1}, {}, {&state_.back()}}, nullptr,
                     static_cast<T*>(scratch_.mutable_data()));
    std::ranges::copy(state_, result.begin());
  }

 private:
  LayerSequence layers_;
  BoundSequence<T> bound_;
  std::vector<T> state_, context_;  // `state_` holds the features, then the log-determinant
  c10::Storage scratch_;
};

template <class T>
class RowNetwork {
 public:
  explicit RowNetwork(const Program::Network& network)
      : layout_(network.layout),
        weights_(detach_all(network.weights, c10::CppTypeToScalarType<T>::value)),
        parameters_(weights_.size()),
        units_(simd::compute_level_offset(layout_, layout_.layers() + 1)) {}

  void run(int begin, int end, int64_t copy, Values inputs, std::span<double> outputs) {
    for (int i = 0; i < 2 * layout_.layers(); ++i)
      parameters_[i] = static_cast<const T*>(weights_[i].const_data_ptr()) +
                       copy * layout_.width(i / 2 + 1) * (i % 2 == 0 ? layout_.width(i / 2) : 1);
    std::ranges::copy(inputs, units_.begin() + layout_.starts.front()[begin]);
    simd::forward_row(layout_, parameters_.data(), begin, end, units_.data());
    const int64_t first_output =
        simd::compute_level_offset(layout_, layout_.layers()) + layout_.starts.back()[begin];
    std::copy_n(units_.begin() + first_output, outputs.size(), outputs.begin());
  }

 private:
  NetworkLayout layout_;
  std::vector<Tensor> weights_;
  std::vector<const T*> parameters_;
  std::vector<T> units_;
};

}  // namespace dgm::tiled
