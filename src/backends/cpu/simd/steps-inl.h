// Runs all steps of a job on one tile. The state is the context followed by the features, which is the
// networks' input order. Steps update it in place.

/// Returns the number of stages to evaluate at once: all in the forward direction, and one in the inverse,
/// where each stage's inputs depend on the previous stage's result.
int count_parallel_stages(const Step& step) {
  return step.direction == Direction::kForward ? step.spec->layout.stages() : 1;
}

/// Calls `body(direction, formula)` with the direction and map type of `step` as compile-time values.
template <class Body>
void dispatch_formula(const Step& step, const Body& body) {
  visit_map(step.spec->map, [&](const auto& map) HWY_ATTR {
    if (step.direction == Direction::kForward) {
      body(std::integral_constant<Direction, Direction::kForward>(), map);
    } else {
      body(std::integral_constant<Direction, Direction::kInverse>(), map);
    }
  });
}

Levels make_levels(const Job<Real>& job, const Step& step, Tile state, Tile network) {
  return {step.spec->layout, state.slice(job.context - step.spec->context), network,
          job.is_single_row ? network[count_network_units(step)] : nullptr};
}

/// Returns the features that `stages` transform, and their parameters.
MapInputs get_map_inputs(const Job<Real>& job, const Step& step, Tile state, const Levels& levels,
                         StageRange stages) {
  const LayerSpec& spec = *step.spec;
  return {.x = state.slice(job.context + spec.feature_starts[stages.begin]),
          .raw = levels.output().slice(spec.layout.starts.back()[stages.begin]),
          .features = spec.feature_starts[stages.end] - spec.feature_starts[stages.begin],
          .shared = has_shared_parameters(step) ? job.parameters[step.first_parameter + 1] : nullptr};
}

void permute_features(const int64_t* order, Direction direction, int features, Tile x, Tile scratch) {
  copy_units(x, features, scratch);
  for (int i = 0; i < features; ++i) {
    const bool gather = direction == Direction::kForward;
    copy_units(scratch.slice(gather ? order[i] : i), 1, x.slice(gather ? i : order[i]));
  }
}

void apply_map(const Step& step, const MapInputs& in, Real* log_det) {
  dispatch_formula(
      step, [&](auto direction, const auto& map) HWY_ATTR { forward_map<direction()>(map, in, log_det); });
}

/// Applies an elementwise map to a single row, with the lanes along its features. `outputs` has the
/// `parameter_count` parameters of each feature in turn, and `in.raw` is scratch memory.
void apply_map_along_features(const Step& step, const MapInputs& in, const Real* outputs, int parameter_count,
                              Real* log_det) {
  for (int first = 0; first < in.features; first += kLanes) {
    const RowRange features{first, std::min(kLanes, in.features - first)};
    std::array<Real, kLanes> points;
    std::array<Real, kLanes> log_slopes{};
    read_tile({in.x.data, in.x.rows, 0}, features, 1, false, {points.data(), kLanes});
    read_tile({outputs, parameter_count, 1}, features, parameter_count, false, in.raw);
    apply_map(step, {{points.data(), kLanes}, in.raw, 1}, log_slopes.data());
    for (int i = 0; i < features.count; ++i) store(points[i], in.x[first + i]);
    accumulate_lanes(hn::SumOfLanes(kTag, hn::LoadN(kTag, log_slopes.data(), features.count)), log_det);
  }
}

void forward_layer(const Job<Real>& job, const Step& step, Tile state, Tile network, Real* log_det,
                   bool record) {
  const Levels levels = make_levels(job, step, state, network);
  for (int s = 0, count = count_parallel_stages(step); s < levels.layout.stages(); s += count) {
    const StageRange stages{s, s + count};
    const MapInputs in = get_map_inputs(job, step, state, levels, stages);
    const Real* const* parameters = job.parameters + step.first_parameter;
    const std::vector<int>& output_starts = levels.layout.starts.back();
    if (job.is_single_row && in.features > 1 && levels.layout.layers() > 0 &&
        !std::holds_alternative<Stack>(step.spec->map)) {
      apply_map_along_features(step, in, forward_single_row(levels, parameters, stages),
                               (output_starts[stages.end] - output_starts[stages.begin]) / in.features,
                               log_det);
      continue;
    }
    if (!has_shared_parameters(step)) forward_network(levels, parameters, stages, record);
    apply_map(step, in, log_det);
  }
}

void backward_layer(const Job<Real>& job, const Step& step, const TapeEntry& tape_entry, Tile d_state,
                    const Real* d_log_det, Gradients<Real> d_parameters, Tile scratch) {
  const Tile network_input =
      step.direction == Direction::kForward ? tape_entry.input_state : tape_entry.output_state;
  const Levels levels = make_levels(job, step, network_input, tape_entry.network);
  // With no layers the context supplies the map's parameters, so its gradient is accumulated, not assigned.
  const Tile d_input = d_state.slice(job.context - step.spec->context);
  const int direct_units = levels.layout.layers() == 0 ? step.spec->context : 0;
  const Levels deltas{levels.layout, direct_units > 0 ? scratch : d_input, scratch};
  const Tile workspace = scratch.slice(direct_units + count_network_units(levels.layout));
  for (int s = levels.layout.stages(), count = count_parallel_stages(step); s > 0; s -= count) {
    const StageRange stages{s - count, s};
    const MapInputs in = get_map_inputs(job, step, tape_entry.input_state, levels, stages);
    const MapInputs d = get_map_inputs(job, step, d_state, deltas, stages);
    dispatch_formula(step, [&](auto direction, const auto& map) HWY_ATTR {
      backward_map<direction()>(map, in,
                                {d_log_det, d.x, d.raw, workspace,
                                 d_parameters.slice(in.shared != nullptr ? step.first_parameter + 1 : 0)});
    });
    if (in.shared != nullptr) return;
    backward_network(levels, deltas, job.parameters + step.first_parameter, stages,
                     tape_entry.needs_input_gradient || count < levels.layout.stages());
  }
  add_units(scratch, direct_units, d_input);
  add_parameter_gradients(levels, deltas, d_parameters.slice(step.first_parameter), workspace.data);
}

/// `tape` stores the initial state and then, per step, the network's activations and the output state.
void run_forward(const Job<Real>& job, RowRange rows, const StepArrays<const Real>& in,
                 const StepArrays<Real>& out, Real* tape, Real* scratch) {
  const int state_units = job.context + job.features;
  const bool record = tape != nullptr;
  const Tile log_det{scratch, round_up_to_lanes(rows.count)};
  const Tile workspace = log_det.slice(1 + state_units);
  Tile state = record ? Tile{tape, log_det.rows} : log_det.slice(1);
  read_tile(in.context, rows, job.context, false, state);
  read_tile(in.x, rows, job.features, false, state.slice(job.context));
  read_tile(in.log_det, rows, 1, false, log_det);
  for (const Step& step : job.steps) {
    const Tile network = record ? state.slice(state_units) : workspace;
    if (record) {
      const Tile next = network.slice(count_network_units(step));
      copy_units(state, state_units, next);
      state = next;
    }
    if (step.spec != nullptr) {
      forward_layer(job, step, state, network, log_det.data, record);
    } else if (step.factors != nullptr) {
      forward_factors(job, step, state, log_det.data,
                      record && step.factors->is_taped() ? network : workspace, record);
    } else {
      permute_features(step.indices, step.direction, job.features, state.slice(job.context), workspace);
    }
  }
  write_tile(state.slice(job.context), rows, job.features, out.x);
  write_tile(log_det, rows, 1, out.log_det);
}

void run_backward(const Job<Real>& job, RowRange rows, const StepArrays<const Real>& d_out,
                  const StepArrays<Real>& d_in, Gradients<Real> d_parameters, Real* tape, Real* scratch) {
  const int state_units = job.context + job.features;
  const Tile d_log_det{scratch, round_up_to_lanes(rows.count)};
  const Tile d_state = d_log_det.slice(1);
  const Tile workspace = d_state.slice(state_units);
  read_tile(d_out.context, rows, job.context, true, d_state);
  read_tile(d_out.x, rows, job.features, true, d_state.slice(job.context));
  read_tile(d_out.log_det, rows, 1, true, d_log_det);
  Tile output_state = Tile{tape, d_state.rows}.slice(compute_workspace_size(job).tape - state_units);
  for (auto step = job.steps.rbegin(); step != job.steps.rend(); ++step) {
    const Tile network = output_state.slice(-count_network_units(*step));
    const Tile input_state = network.slice(-state_units);
    // Factors networks depend only on the context.
    const bool needs_input_gradient = step + 1 != job.steps.rend() || d_in.context.data != nullptr ||
                                      (d_in.x.data != nullptr && step->spec != nullptr);
    const TapeEntry tape_entry{input_state, network, output_state, needs_input_gradient};
    if (step->spec != nullptr) {
      backward_layer(job, *step, tape_entry, d_state, d_log_det.data, d_parameters, workspace);
    } else if (step->factors != nullptr) {
      backward_factors(job, *step, tape_entry, d_state, d_log_det.data, d_parameters, workspace);
    } else {
      permute_features(step->indices, reverse_direction(step->direction), job.features,
                       d_state.slice(job.context), workspace);
    }
    output_state = input_state;
  }
  write_tile(d_state, rows, job.context, d_in.context);
  write_tile(d_state.slice(job.context), rows, job.features, d_in.x);
}
