// Forward and backward pass of a masked network on one tile. Only unmasked weights are read.

struct StageRange {
  int begin, end;
};

/// A network's activations or their gradients, in the layout that `count_network_units` describes.
struct Levels {
  const NetworkLayout& layout;
  Tile input;
  Tile layer_outputs;
  Real* row_units = nullptr;  ///< The `units` buffer of `forward_row`, in single-row mode.

  Tile operator[](int level) const {
    if (level == 0) return input;
    int64_t offset = 0;
    for (int previous = 1; previous < level; ++previous)
      offset += 2 * static_cast<int64_t>(layout.width(previous));
    return layer_outputs.slice(offset);
  }

  Tile output() const { return (*this)[layout.layers()]; }

  /// Returns the activation function's derivative at each unit of the hidden `level`.
  Tile get_derivatives(int level) const { return (*this)[level].slice(layout.width(level)); }
};

/// The tape entries of one step.
struct TapeEntry {
  Tile input_state, network, output_state;
  bool needs_input_gradient;
};

template <Activation kActivation>
[[gnu::flatten]] void activate_units(Real* values, int64_t count, Real* derivatives) {
  if (derivatives == nullptr) {
    for (int64_t i = 0; i < count; i += kLanes) store(activate(kActivation, load(values + i)), values + i);
    return;
  }
  for (int64_t i = 0; i < count; i += kLanes) {
    const Dual<1> y = activate(kActivation, Dual<1>(load(values + i), 0));
    store(y.value, values + i);
    store(y.d[0], derivatives + i);
  }
}

constexpr std::array kActivations = {activate_units<Activation::kRelu>, activate_units<Activation::kSilu>,
                                     activate_units<Activation::kElu>, activate_units<Activation::kTanh>};

[[gnu::flatten]] void run_affine(const Strided<const Real>& weight, const Real* bias,
                                 const Strided<const Real>& x, int outputs, int inputs, int rows,
                                 std::optional<Activation> activation, Real* y) {
  for (int first = 0; first < rows; first += kTileRows) {
    run_gemm({.a = weight.data,
              .a_row_stride = weight.row_stride,
              .a_column_stride = weight.column_stride,
              .b = x.data + first,
              .b_stride = x.row_stride,
              .c = y + first,
              .c_stride = rows,
              .m = outputs,
              .n = std::min(kTileRows, rows - first),
              .k = inputs,
              .bias = bias});
  }
  if (!activation) return;
  for_each_vector(int64_t{outputs} * rows, [&](const auto& read, const auto& write)
                                               HWY_ATTR { write(activate(*activation, read(y)), y); });
}

void run_forward_row(const NetworkLayout& layout, const Real* const* parameters, int begin, int end,
                     Real* units) {
  for (int layer = 0; layer < layout.layers(); ++layer, parameters += 2) {
    const int64_t inputs = layout.width(layer);
    const std::vector<int>& starts = layout.starts[layer + 1];
    Real* out = units + inputs + kMaxLanes;
    for (int s = begin; s < end; ++s) {
      run_gemv(parameters[0] + starts[s] * inputs, inputs, starts[s + 1] - starts[s],
               layout.starts[layer][s + 1], units, parameters[1] + starts[s], out + starts[s]);
    }
    if (layer + 1 < layout.layers())
      kActivations[static_cast<size_t>(layout.activation)](out + starts[begin], starts[end] - starts[begin],
                                                           nullptr);
    units = out;
  }
}

/// Computes the activations of `stages` in single-row mode, and returns the outputs of those stages.
const Real* forward_single_row(const Levels& levels, const Real* const* parameters, StageRange stages) {
  const NetworkLayout& layout = levels.layout;
  for (int i = layout.starts.front()[stages.begin]; i < layout.starts.front()[stages.end]; ++i)
    levels.row_units[i] = *levels.input[i];
  run_forward_row(layout, parameters, stages.begin, stages.end, levels.row_units);
  return levels.row_units + compute_level_offset(layout, layout.layers()) +
         layout.starts.back()[stages.begin];
}

/// Computes the activations of `stages`, given those of earlier stages. `record` also stores derivatives.
void forward_network(const Levels& levels, const Real* const* parameters, StageRange stages, bool record) {
  const NetworkLayout& layout = levels.layout;
  if (levels.row_units != nullptr && layout.layers() > 0) {
    const Real* outputs = forward_single_row(levels, parameters, stages);
    const Tile output = levels.output();
    for (int i = layout.starts.back()[stages.begin]; i < layout.starts.back()[stages.end]; ++i)
      store(*outputs++, output[i]);
    return;
  }
  for (int layer = 0; layer < layout.layers(); ++layer, parameters += 2) {
    const Tile in = levels[layer];
    const Tile out = levels[layer + 1];
    const int64_t inputs = layout.width(layer);
    const int first = layout.starts[layer + 1][stages.begin];
    const int units = layout.starts[layer + 1][stages.end] - first;
    if (units == 0) continue;
    run_gemm({.a = parameters[0] + first * inputs,
              .a_row_stride = inputs,
              .a_column_stride = 1,
              .b = in.data,
              .b_stride = in.rows,
              .c = out[first],
              .c_stride = out.rows,
              .m = units,
              .n = static_cast<int>(in.rows),
              .k = 0,
              .bias = parameters[1] + first,
              .row_k = &layout.fan_in[layer][first]});
    if (layer + 1 < layout.layers())
      kActivations[static_cast<size_t>(layout.activation)](
          out[first], units * out.rows, record ? levels.get_derivatives(layer + 1)[first] : nullptr);
  }
}

/// Backpropagates `deltas` through the units of `stages`, and if `to_inputs` accumulates into deltas[0].
/// Requires the gradients of the outputs and of all later stages.
void backward_network(const Levels& levels, const Levels& deltas, const Real* const* parameters,
                      StageRange stages, bool to_inputs) {
  const NetworkLayout& layout = levels.layout;
  for (int level = layout.layers() - 1; level >= (to_inputs ? 0 : 1); --level) {
    const Tile d_in = deltas[level];
    const Tile d_out = deltas[level + 1];
    const int64_t inputs = layout.width(level);
    const int64_t last_output = layout.width(level + 1) - 1;
    const int first = layout.starts[level][stages.begin];
    const int units = layout.starts[level][stages.end] - first;
    if (units == 0) continue;
    // Each input feeds a suffix of the outputs, so the sum iterates from the last output backwards.
    run_gemm({.a = parameters[2 * int64_t{level}] + last_output * inputs + first,
              .a_row_stride = 1,
              .a_column_stride = -inputs,
              .b = d_out[last_output],
              .b_stride = -d_out.rows,
              .c = d_in[first],
              .c_stride = d_in.rows,
              .m = units,
              .n = static_cast<int>(d_in.rows),
              .k = 0,
              .accumulate = level == 0,
              .row_k = &layout.fan_out[level][first]});
    if (level == 0) break;
    const Real* derivatives = levels.get_derivatives(level).data;
    for (int64_t i = first * d_in.rows; i < (first + units) * d_in.rows; i += kLanes)
      store(load(d_in.data + i) * load(derivatives + i), d_in.data + i);
  }
}

/// Adds each unit's sum over the rows of `values` to `sums`, or assigns it if `overwrite`.
void sum_rows(Tile values, int units, Real* sums, bool overwrite) {
  for (int unit = 0; unit < units; ++unit) {
    Lanes sum = 0;
    for (int row = 0; row < values.rows; row += kLanes) sum = sum + load(values[unit] + row);
    sums[unit] = (overwrite ? 0 : sums[unit]) + hn::ReduceSum(kTag, sum.v);
  }
}

/// Accumulates this tile's weight and bias gradients into `gradients`.
void add_parameter_gradients(const Levels& levels, const Levels& deltas, Gradients<Real> gradients,
                             Real* scratch) {
  const NetworkLayout& layout = levels.layout;
  for (int layer = 0; layer < layout.layers(); ++layer, gradients.parameters += 2) {
    const Tile d_out = deltas[layer + 1];
    const int inputs = layout.width(layer);
    const int outputs = layout.width(layer + 1);
    if (Real* d_weight = gradients.parameters[0]; d_weight != nullptr && inputs > 0) {
      const std::vector<int>& fan_in = layout.fan_in[layer];
      transpose(levels[layer], inputs, scratch);
      run_gemm({.a = d_out.data,
                .a_row_stride = d_out.rows,
                .a_column_stride = 1,
                .b = scratch,
                .b_stride = round_up_to_lanes(inputs),
                .c = d_weight,
                .c_stride = inputs,
                .m = outputs,
                .n = 0,
                .k = gradients.rows,
                .accumulate = !gradients.overwrite,
                .row_n = fan_in.data()});
      for (int64_t unit = 0; gradients.overwrite && unit < outputs; ++unit)
        std::fill(d_weight + unit * inputs + fan_in[unit], d_weight + (unit + 1) * inputs, 0);
    }
    if (Real* d_bias = gradients.parameters[1]) sum_rows(d_out, outputs, d_bias, gradients.overwrite);
  }
}
