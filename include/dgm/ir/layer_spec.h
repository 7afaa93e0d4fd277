#pragma once

#include <cstdint>
#include <vector>

#include "dgm/ir/maps.h"
#include "dgm/ir/scores.h"

namespace dgm {

enum class Activation : std::uint8_t { kRelu, kSilu, kElu, kTanh };

/// The connectivity of a masked network whose inputs are grouped into stages.
///
/// Level 0 is the input and the last level is the output. Each level is sorted by stage: units
/// [starts[level][s], starts[level][s + 1]) belong to stage s, and depend on the previous level's units of
/// stages <= s. Each weight matrix is therefore block lower triangular. With one stage the network is dense.
struct NetworkLayout {
  static constexpr int kMaxLayers = 256;

  std::vector<std::vector<int>> starts = {{0, 0}};
  Activation activation = Activation::kRelu;
  /// Indexed by [layer][unit]. Output i of a layer depends on its first `fan_in[layer][i]` inputs, and input
  /// j feeds its last `fan_out[layer][j]` outputs.
  std::vector<std::vector<int>> fan_in = {}, fan_out = {};

  int layers() const { return static_cast<int>(starts.size()) - 1; }
  int stages() const { return static_cast<int>(starts.front().size()) - 1; }
  int width(int level) const { return starts[level].back(); }
};

/// A flow layer without its weights: a network whose inputs are the context and then the features, and a
/// `map` whose parameters are the network's outputs in feature order. A Stack has one stage and depends only
/// on the context. A network with no layers is the identity, so the context supplies the parameters directly.
struct LayerSpec {
  int context = 0;
  NetworkLayout layout;
  AnyMap map;

  /// Stage s maps features [feature_starts[s], feature_starts[s + 1]). Earlier features are unchanged.
  std::vector<int> feature_starts;
};

/// Conditional densities without their weights: `copies` networks with the same `layout`. Each takes a subset
/// of the context, replaces a range of features by their log-densities, and adds these to the
/// log-determinant.
struct Factors {
  /// A range of `features` consecutive features with the same `score`.
  struct Run {
    Score score;
    int features;
  };

  NetworkLayout layout;
  int copies = 1;
  std::vector<Run> runs;
  /// Whether a context entry may be added to each network output. See LayerSequence::add_factors.
  bool has_offsets = false;

  /// Returns whether the forward pass records the network on the tape. With several `copies` the backward
  /// pass recomputes each network instead, which keeps it in cache.
  bool is_taped() const { return copies == 1; }
};

}  // namespace dgm
