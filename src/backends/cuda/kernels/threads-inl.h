// Per-thread kernel code for the number type `Real`.

template <class Formula, Direction kDirection>
struct MapThread {
  Formula map;
  MapJob<Real> job;

  DGM_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t row = i % job.rows;
    // `job.raw` and `job.d_raw` are null if the map has no parameters.
    const int64_t first = map.parameters() > 0 ? (i - row) * map.parameters() + row : 0;
    const Tile raw{job.raw + first, job.rows};
    if (job.y != nullptr) {
      const BasicMapped<Lanes> y = map_lanes<kDirection>(map, raw, job.x[i]);
      store(y.value, job.y + i);
      store(y.log_det, job.log_slopes + i);
    } else {
      store(map_lanes_backward<kDirection>(map, raw, job.x[i], {job.d_y[i], job.d_log_det[row]},
                                           {job.d_raw + first, job.rows}),
            job.d_x + i);
    }
  }
};

/// Takes one row through every stage.
template <class Formula>
struct SweepThread {
  Formula map;
  SweepJob<Real> job;

  DGM_HOST_DEVICE int get_start(int level, int stage) const {
    return job.starts[level * (job.stages + 1) + stage];
  }

  /// Computes the `units` of `layer` in `stage`. Each load from `input` is reused for kBlockSize units.
  DGM_HOST_DEVICE void compute_units(int64_t layer, int stage, Tile input, Tile units) const {
    constexpr int kBlockSize = 4;
    const auto level = static_cast<int>(layer);
    const int64_t input_count = get_start(level, job.stages);
    const int fan_in = get_start(level, stage + 1);
    const int end = get_start(level + 1, stage + 1);
    for (int first = get_start(level + 1, stage); first < end; first += kBlockSize) {
      std::array<const Real*, kBlockSize> weights{};
      std::array<Real, kBlockSize> sums{};
      for (int i = 0; i < kBlockSize; ++i) {
        const int unit = first + i < end ? first + i : first;
        weights[i] = job.parameters[2 * layer] + unit * input_count;
        sums[i] = job.parameters[2 * layer + 1][unit];
      }
      for (int k = 0; k < fan_in; ++k) {
        for (int i = 0; i < kBlockSize; ++i) sums[i] += weights[i][k] * *input[k];
      }
      for (int i = 0; i < kBlockSize; ++i) {
        const Lanes sum = sums[i];
        if (first + i < end)
          store(layer + 1 < job.layers ? activate(job.activation, sum) : sum, units[first + i]);
      }
    }
  }

  DGM_HOST_DEVICE void operator()(int64_t row) const {
    const Tile state = Tile{job.units, job.rows}.slice(0, row);
    const int feature_level = job.layers + 1;
    Lanes log_det = 0;
    for (int stage = 0; stage < job.stages; ++stage) {
      Tile input = state;
      Tile units = state.slice(job.context + get_start(feature_level, job.stages));
      for (int layer = 0; layer < job.layers; ++layer) {
        compute_units(layer, stage, input, units);
        input = units;
        units = units.slice(get_start(layer + 1, job.stages));
      }
      Tile raw = input.slice(get_start(job.layers, stage));
      for (int feature = get_start(feature_level, stage); feature < get_start(feature_level, stage + 1);
           ++feature) {
        Real* point = state[job.context + feature];
        const BasicMapped<Lanes> x = map_lanes<Direction::kInverse>(map, raw, *point);
        store(x.value, point);
        log_det = log_det + x.log_det;
        raw = raw.slice(map.parameters());
      }
    }
    store(log_det, job.log_det + row);
  }
};

template <class Formula, class Launch>
void launch_threads(const Formula& map, const MapJob<Real>& job, const Launch& launch) {
  if (job.direction == Direction::kForward) {
    launch(job.features * job.rows, MapThread<Formula, Direction::kForward>{map, job});
  } else {
    launch(job.features * job.rows, MapThread<Formula, Direction::kInverse>{map, job});
  }
}

template <class Formula, class Launch>
void launch_threads(const Formula& map, const SweepJob<Real>& job, const Launch& launch) {
  launch(job.rows, SweepThread<Formula>{map, job});
}
