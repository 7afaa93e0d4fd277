// Forward and backward pass of a Factors step on one tile, one network copy at a time.

/// Network copy `index` of a Factors step, with its activations in `scratch`.
struct NetworkCopy {
  const Factors& factors;
  const int64_t* input_indices;
  int64_t first_feature;  // index into the state
  Levels levels;

  NetworkCopy(const Job<Real>& job, const Step& step, int64_t index, Tile scratch)
      : factors(*step.factors),
        input_indices(step.indices + index * (input_count() + 1 + offset_count())),
        first_feature(job.context + input_indices[input_count()]),
        levels(make_levels(scratch)) {
    if (job.is_single_row) levels.row_units = levels.layer_outputs[count_network_units(factors.layout)];
  }

  int input_count() const { return factors.layout.width(0); }
  int offset_count() const { return factors.has_offsets ? factors.layout.width(factors.layout.layers()) : 0; }
  StageRange get_stages() const { return {0, factors.layout.stages()}; }
  Levels make_levels(Tile memory) const { return {factors.layout, memory, memory.slice(input_count())}; }

  void run_network(Tile state, const Real* const* parameters, bool record) const {
    for (int i = 0; i < input_count(); ++i)
      copy_units(state.slice(input_indices[i]), 1, levels.input.slice(i));
    forward_network(levels, parameters, get_stages(), record);
    for_each_offset([&](int64_t output, int64_t entry)
                        HWY_ATTR { add_units(state.slice(entry), 1, levels.output().slice(output)); });
  }

  /// Calls `body(output, entry)` for each context entry that is added to an output.
  template <class Body>
  void for_each_offset(const Body& body) const {
    const int64_t* const entries = input_indices + input_count() + 1;
    for (int output = 0; output < offset_count(); ++output) {
      if (entries[output] >= 0) body(output, entries[output]);
    }
  }

  /// Calls `body(score, feature, output, count)` for each run, with its first feature and output indices.
  template <class Body>
  void for_each_run(const Body& body) const {
    int64_t feature = first_feature;
    int64_t output = 0;
    for (const Factors::Run& run : factors.runs) {
      std::visit([&](const auto& score) HWY_ATTR { body(score, feature, output, run.features); }, run.score);
      feature += run.features;
      output += run.features * count_score_parameters(run.score);
    }
  }
};

/// Iterates over the weight and bias pointers of successive network copies. Null pointers remain null.
template <class Pointer>
struct CopyParameters {
  const NetworkLayout& layout;
  std::array<Pointer, 2 * NetworkLayout::kMaxLayers> current;

  CopyParameters(const Step& step, const Pointer* parameters) : layout(step.factors->layout) {
    std::copy_n(parameters + step.first_parameter, 2 * layout.layers(), current.begin());
  }

  void advance() {
    for (int i = 0; i < 2 * layout.layers(); ++i) {
      if (current[i] != nullptr)
        current[i] += int64_t{layout.width(i / 2 + 1)} * (i % 2 == 0 ? layout.width(i / 2) : 1);
    }
  }
};

void forward_factors(const Job<Real>& job, const Step& step, Tile state, Real* log_det, Tile network,
                     bool record) {
  CopyParameters parameters(step, job.parameters);
  for (int index = 0; index < step.factors->copies; ++index, parameters.advance()) {
    const NetworkCopy copy(job, step, index, network);
    copy.run_network(state, parameters.current.data(), record && step.factors->is_taped());
    copy.for_each_run([&](const auto& score, int64_t feature, int64_t output, int count) HWY_ATTR {
      forward_map<Direction::kForward>(
          score, {state.slice(feature), copy.levels.output().slice(output), count}, log_det);
    });
  }
}

void backward_factors(const Job<Real>& job, const Step& step, const TapeEntry& tape_entry, Tile d_state,
                      const Real* d_log_det, Gradients<Real> gradients, Tile scratch) {
  const Tile state = tape_entry.input_state;
  const bool taped = step.factors->is_taped();
  const int64_t units = step.factors->layout.width(0) + count_network_units(step.factors->layout);
  const Tile workspace = scratch.slice(2 * units);
  CopyParameters parameters(step, job.parameters);
  CopyParameters d_parameters(step, gradients.parameters);
  for (int index = 0; index < step.factors->copies; ++index, parameters.advance(), d_parameters.advance()) {
    const NetworkCopy copy(job, step, index, taped ? tape_entry.network : scratch);
    const Levels deltas = copy.make_levels(scratch.slice(units));
    if (!taped) copy.run_network(state, parameters.current.data(), true);
    if (tape_entry.needs_input_gradient) std::fill(deltas.input.data, deltas.layer_outputs.data, 0);
    copy.for_each_run([&](const auto& score, int64_t feature, int64_t output, int count) HWY_ATTR {
      backward_map<Direction::kForward>(
          score, {state.slice(feature), copy.levels.output().slice(output), count},
          {d_log_det, d_state.slice(feature), deltas.output().slice(output), workspace});
    });
    backward_network(copy.levels, deltas, parameters.current.data(), copy.get_stages(),
                     tape_entry.needs_input_gradient);
    for (int i = 0; tape_entry.needs_input_gradient && i < copy.input_count(); ++i)
      add_units(deltas.input.slice(i), 1, d_state.slice(copy.input_indices[i]));
    if (tape_entry.needs_input_gradient)
      copy.for_each_offset([&](int64_t output, int64_t entry) HWY_ATTR {
        add_units(deltas.output().slice(output), 1, d_state.slice(entry));
      });
    add_parameter_gradients(copy.levels, deltas,
                            {d_parameters.current.data(), gradients.overwrite, gradients.rows},
                            workspace.data);
  }
}
