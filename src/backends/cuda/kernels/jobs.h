// Argument structs of the kernels in threads.h. Arrays are contiguous [units, rows].
#pragma once

#include <array>
#include <variant>

#include "dgm/ir/layer_spec.h"

namespace dgm::device {

/// Applies an elementwise map with one thread for each element of `x` and of `log_slopes`.
template <class T>
struct MapJob {
  Direction direction;
  int64_t features, rows;
  T *x, *raw;
  T *y = nullptr, *log_slopes = nullptr;
  /// Gradients for the backward pass, which a null `y` selects. `d_log_det` is [rows].
  T *d_y = nullptr, *d_log_det = nullptr, *d_x = nullptr, *d_raw = nullptr;
};

/// Inverts a multi-stage layer. One thread per row evaluates the network and the map at every stage.
template <class T>
struct SweepJob {
  static constexpr int kMaxLayers = 8;

  Activation activation;
  int layers, stages, context;
  int64_t rows;
  const int* starts;  ///< [layers + 2, stages + 1]: NetworkLayout::starts, LayerSpec::feature_starts.
  std::array<const T*, 2 * size_t{kMaxLayers}> parameters;
  T* units;  ///< The context, the features (mapped in place), then each layer's activations.
  T* log_det;
};

constexpr int kWarpSize = 32;

using Job = std::variant<MapJob<float>, MapJob<double>, SweepJob<float>, SweepJob<double>>;

/// Launches `job` on the cudaStream_t `stream`. Returns the CUDA error string, or null on success.
const char* launch_on_stream(const Map& map, const Job& job, void* stream);

}  // namespace dgm::device
