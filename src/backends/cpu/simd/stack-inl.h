// Forward and backward pass of a Stack of vector maps on one tile.

/// Calls `body(map, row)` for each vector of rows of `points`, with the map at parameter offset `first`.
template <class Formula, class Body>
HWY_INLINE void for_each_vector_map(const Formula stack, const MapInputs in, Tile points, int64_t first,
                                    const Body& body) {
  if (in.shared == nullptr) {
    for (int row = 0; row < points.rows; row += kLanes)
      body(VectorMap<Formula>{stack, points.slice(0, row), in.raw.slice(first, row), in.features}, row);
    return;
  }
  const auto inputs = VectorMap<Formula>{stack, points, {}, in.features, in.shared + first}.compute_inputs();
  for (int row = 0; row < points.rows; row += kLanes)
    body(VectorMap<Formula>{stack, points.slice(0, row), {}, in.features, in.shared + first, &inputs}, row);
}

template <Direction kDirection, class Formula>
[[gnu::flatten]] HWY_NOINLINE void apply_vector_map(const Formula& stack, int position, const MapInputs& in,
                                                    Real* log_det) {
  const int64_t first = get_parameter_offset<kDirection>(stack, position, in.features);
  for_each_vector_map(stack, in, in.x, first, [&](const VectorMap<Formula>& map, int row) HWY_ATTR {
    accumulate_lanes(map.template apply<kDirection>(), log_det + row);
  });
}

template <Direction kDirection, IsVectorMap Formula>
void forward_map(const Formula& stack, const MapInputs& in, Real* log_det) {
  for (int position = 0; position < stack.count; ++position)
    apply_vector_map<kDirection>(stack, position, in, log_det);
}

/// Recomputes the intermediate inputs, which is cheaper than storing them on the tape.
template <Direction kDirection, IsVectorMap Formula>
[[gnu::flatten]] HWY_NOINLINE void backward_map(const Formula& stack, const MapInputs& in,
                                                const MapGradients& d) {
  const Tile unused_log_det = d.scratch;
  const Tile points = d.scratch.slice(1);
  std::fill_n(unused_log_det.data, unused_log_det.rows, 0);
  copy_units(in.x, in.features, points);
  for (int position = 0; position + 1 < stack.count; ++position) {
    const Tile next = points.slice((position + 1) * in.features);
    copy_units(next.slice(-in.features), in.features, next);
    apply_vector_map<kDirection>(stack, position, {next, in.raw, in.features, in.shared},
                                 unused_log_det.data);
  }
  for (int position = stack.count - 1; position >= 0; --position) {
    const int64_t first = get_parameter_offset<kDirection>(stack, position, in.features);
    for_each_vector_map(stack, in, points.slice(position * in.features), first,
                        [&](const VectorMap<Formula>& map, int row) HWY_ATTR {
                          map.template backward<kDirection>(
                              load(d.log_det + row), d.x.slice(0, row),
                              d.raw.slice(in.shared != nullptr ? 0 : first, row));
                        });
    if (in.shared != nullptr && *d.shared.parameters != nullptr)
      sum_rows(d.raw, Formula::kSignature.parameters(in.features), *d.shared.parameters + first,
               d.shared.overwrite);
  }
}
