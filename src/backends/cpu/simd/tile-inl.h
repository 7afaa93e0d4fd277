// Copies between a tile and the caller's [rows, columns] arrays.

constexpr int round_up_to_lanes(int count) { return (count + kLanes - 1) / kLanes * kLanes; }

void copy_units(Tile from, int64_t units, Tile to) { std::copy_n(from.data, units * from.rows, to.data); }

void add_units(Tile from, int64_t units, Tile to) {
  for (int64_t i = 0; i < units * from.rows; i += kLanes) accumulate_lanes(load(from.data + i), to.data + i);
}

/// Transposes a square block: loads row i from `read(i)` and stores column i to `write(i)`.
template <class Read, class Write>
HWY_INLINE void transpose_block(const Read& read, const Write& write) {
  std::array<Vector, kLanes> block;
  for (int i = 0; i < kLanes; ++i) block[i] = load(read(i)).v;
#pragma GCC unroll 4
  for (int round = 1; round < kLanes; round *= 2) {
    const auto previous = block;
    for (int i = 0; i < kLanes / 2; ++i) {
      block[2 * i] = hn::InterleaveWholeLower(kTag, previous[i], previous[i + kLanes / 2]);
      block[2 * i + 1] = hn::InterleaveWholeUpper(kTag, previous[i], previous[i + kLanes / 2]);
    }
  }
  for (int i = 0; i < kLanes; ++i) store(block[i], write(i));
}

/// Returns the number of leading `columns` to copy by block transposition. The rest are copied elementwise.
template <class T>
int count_blocked_columns(const Strided<T>& array, RowRange rows, int columns) {
  return array.column_stride == 1 && rows.count > 1 ? columns / kLanes * kLanes : 0;
}

/// Copies `rows` of `from` to `to`. Padding rows are zero if `pad_with_zeros`, and otherwise repeat the last
/// row, which keeps them inside every map's domain.
void read_tile(const Strided<const Real>& from, RowRange rows, int columns, bool pad_with_zeros, Tile to) {
  if (from.data == nullptr) {
    std::fill_n(to.data, columns * to.rows, 0);
    return;
  }
  const auto get_source = [&](int row, int column) {
    return from.data + (rows.first + row) * from.row_stride + column * from.column_stride;
  };
  const int blocked_columns = count_blocked_columns(from, rows, columns);
  for (int column = 0; column < blocked_columns; column += kLanes) {
    for (int row = 0; row < to.rows; row += kLanes)
      transpose_block([&](int i) { return get_source(std::min(row + i, rows.count - 1), column); },
                      [&](int i) { return to[column + i] + row; });
  }
  for (int column = pad_with_zeros ? 0 : blocked_columns; column < columns; ++column) {
    Real* unit = to[column];
    for (int row = column < blocked_columns ? rows.count : 0; row < rows.count; ++row)
      unit[row] = *get_source(row, column);
    std::fill(unit + rows.count, unit + to.rows, pad_with_zeros ? 0 : unit[rows.count - 1]);
  }
}

void write_tile(Tile from, RowRange rows, int columns, const Strided<Real>& to) {
  if (to.data == nullptr) return;
  const auto get_target = [&](int row, int column) {
    return to.data + (rows.first + row) * to.row_stride + column * to.column_stride;
  };
  const int blocked_columns = count_blocked_columns(to, rows, columns);
  std::array<Real, kLanes> padding;
  for (int column = 0; column < blocked_columns; column += kLanes) {
    for (int row = 0; row < from.rows; row += kLanes)
      transpose_block(
          [&](int i) { return from[column + i] + row; },
          [&](int i) { return row + i < rows.count ? get_target(row + i, column) : padding.data(); });
  }
  for (int column = blocked_columns; column < columns; ++column) {
    for (int row = 0; row < rows.count; ++row) *get_target(row, column) = from[column][row];
  }
}

/// Sets to[row * round_up_to_lanes(units) + unit] = from[unit][row].
void transpose(Tile from, int units, Real* to) {
  const int64_t stride = round_up_to_lanes(units);
  for (int unit = 0; unit < stride; unit += kLanes) {
    for (int row = 0; row < from.rows; row += kLanes)
      transpose_block([&](int i) { return from[std::min(unit + i, units - 1)] + row; },
                      [&](int i) { return to + (row + i) * stride + unit; });
  }
}
