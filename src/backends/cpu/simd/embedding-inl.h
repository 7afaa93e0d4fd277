// Weighted sums of the rows of an embedding table, and their gradient. SIMD lanes run along a table row.

/// Adds `scale` × `source` to `target`, which have `count` elements.
HWY_INLINE void add_scaled(Real scale, const Real* source, int64_t count, Real* target) {
  for_each_vector(count, [&](const auto& read, const auto& write)
                             HWY_ATTR { write(read(target) + read(source) * scale, target); });
}

[[gnu::flatten]] void run_embedding_bags(const EmbeddingBags<Real>& bags, Direction direction,
                                         const Real* source, Real* target) {
  for (int64_t row = 0; row < bags.rows; ++row) {
    for (int64_t entry = row * bags.entries; entry < (row + 1) * bags.entries; ++entry) {
      if (bags.weights[entry] == 0) continue;
      const int64_t table_offset = bags.indices[entry] * bags.width;
      const int64_t row_offset = row * bags.width;
      const bool is_forward = direction == Direction::kForward;
      add_scaled(bags.weights[entry], source + (is_forward ? table_offset : row_offset), bags.width,
                 target + (is_forward ? row_offset : table_offset));
    }
  }
}
