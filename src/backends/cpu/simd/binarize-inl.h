// Bernoulli sampling of grey levels. LibTorch's generator would cost as much per training step as a layer, so
// each element's uniform variate is a hash of its index.

/// MurmurHash3's finalizer: a bijection in which every output bit depends on every bit of `word`.
HWY_INLINE uint32_t mix_bits(uint32_t word) {
  word = (word ^ (word >> 16U)) * 0x85EBCA6BU;
  word = (word ^ (word >> 13U)) * 0xC2B2AE35U;
  return word ^ (word >> 16U);
}

void run_binarize(uint64_t seed, int64_t first, int64_t count, const Real* probabilities, Real* bits) {
  const auto start = static_cast<uint32_t>(seed + first);
  const auto key = static_cast<uint32_t>(seed >> 32U);
  for (int64_t i = 0; i < count; ++i) {
    const auto random_bits =
        static_cast<int32_t>(mix_bits(mix_bits(start + static_cast<uint32_t>(i)) ^ key) >> 16U);
    bits[i] = probabilities[i] + static_cast<Real>(random_bits) * Real{0x1p-16};
  }
  for_each_vector(count,
                  [&](const auto& read, const auto& write) HWY_ATTR { write(floor(read(bits)), bits); });
}
