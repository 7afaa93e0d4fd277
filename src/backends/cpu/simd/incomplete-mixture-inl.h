// A Gaussian mixture on rows with missing values. SIMD lanes run along the components, which share each row's
// pattern, so every array ends in a dimension of components.

class IncompleteRows {
 public:
  IncompleteRows(const IncompleteMixture<Real>& job, Real* scratch)
      : job_(job),
        width_(job.features),
        count_(job.missing_count),
        covariances_{scratch, job.components},
        deviations_(covariances_.slice(count_ * count_)),
        gradients_(deviations_.slice(width_)),
        log_factors_(gradients_[count_]),
        pattern_mass_(gradients_[count_ + 1]) {}

  /// Computes each component's conditional covariance of the features `missing`, by Gauss-Jordan inversion of
  /// their precision, and the marginal's log-factor.
  void begin_pattern(const int64_t* missing) {
    missing_ = missing;
    for (int k = 0; k < job_.components; k += kLanes) {
      const auto get_entry = [&](int64_t i, int64_t j) { return covariances_[i * count_ + j] + k; };
      for (int64_t i = 0; i < count_ * count_; ++i)
        store(load_entry(job_.precisions, missing[i / count_], missing[i % count_], k), covariances_[i] + k);
      Lanes log_factor = load(job_.log_factors + k);
      for (int64_t p = 0; p < count_; ++p) {
        const Lanes pivot = load(get_entry(p, p));
        const Lanes inverse = Lanes(1) / where(pivot > 0, pivot, std::numeric_limits<double>::quiet_NaN());
        log_factor = log_factor + log(inverse * (2 * std::numbers::pi)) * 0.5;
        store(1, get_entry(p, p));
        for (int64_t j = 0; j < count_; ++j) store(load(get_entry(p, j)) * inverse, get_entry(p, j));
        for (int64_t i = 0; i < count_; ++i) {
          if (i == p) continue;
          const Lanes factor = load(get_entry(i, p));
          store(0, get_entry(i, p));
          for (int64_t j = 0; j < count_; ++j)
            accumulate_lanes(-factor * load(get_entry(p, j)), get_entry(i, j));
        }
      }
      store(log_factor, log_factors_ + k);
      store(0, pattern_mass_ + k);
    }
  }

  /// Completes the row `x` under each component, and adds log p(observed values, component) to `terms`.
  void add_log_joint(const Real* x, Real* terms) const {
    for (int k = 0; k < job_.components; k += kLanes) {
      for (int64_t j = 0; j < width_; ++j)
        store(std::isnan(x[j]) ? Lanes(0) : Lanes(x[j]) - load(job_.means + j * job_.components + k),
              deviations_[j] + k);
      const auto multiply_row = [&](const Real* matrix, int64_t i, int64_t length) HWY_ATTR {
        Lanes sum = 0;
        for (int64_t j = 0; j < length; ++j)
          sum = sum + load_entry(matrix, i, j, k) * load(deviations_[j] + k);
        return sum;
      };
      for (int64_t i = 0; i < count_; ++i)
        store(multiply_row(job_.precisions, missing_[i], width_), gradients_[i] + k);
      for (int64_t i = 0; i < count_; ++i) {
        Lanes sum = 0;
        for (int64_t j = 0; j < count_; ++j)
          sum = sum - load(covariances_[i * count_ + j] + k) * load(gradients_[j] + k);
        store(sum, deviations_[missing_[i]] + k);
      }
      Lanes distance = 0;
      for (int64_t i = 0; i < width_; ++i) distance = distance + sqr(multiply_row(job_.whiteners, i, i + 1));
      accumulate_lanes(load(log_factors_ + k) - distance * 0.5, terms + k);
    }
  }

  /// Replaces the last row's `terms` by its responsibilities times `weight`, adds its statistics, and returns
  /// its log-density.
  Real add_statistics(Real weight, Real* terms) const {
    const Real max_term = *std::max_element(terms, terms + job_.components);
    Lanes totals = 0;
    for (int k = 0; k < job_.components; k += kLanes) {
      store(exp(load(terms + k) - max_term), terms + k);
      totals = totals + load(terms + k);
    }
    const Real total = hn::ReduceSum(kTag, totals.v);
    for (int k = 0; k < job_.components; k += kLanes) {
      const Lanes responsibility = load(terms + k) * (weight / total);
      store(responsibility, terms + k);
      accumulate_lanes(responsibility, pattern_mass_ + k);
      for (int64_t i = 0; i < width_; ++i) {
        const Lanes weighted = responsibility * load(deviations_[i] + k);
        accumulate_lanes(weighted, get_sum(i, -1, k));
        for (int64_t j = 0; j <= i; ++j)
          accumulate_lanes(weighted * load(deviations_[j] + k), get_sum(i, j, k));
      }
    }
    return max_term + std::log(total);
  }

  /// Adds the statistics that the rows of the pattern share.
  void end_pattern() const {
    for (int k = 0; k < job_.components; k += kLanes) {
      accumulate_lanes(load(pattern_mass_ + k), get_sum(-1, -1, k));
      for (int64_t i = 0; i < count_; ++i) {
        for (int64_t j = 0; j <= i; ++j)
          accumulate_lanes(load(pattern_mass_ + k) * load(covariances_[i * count_ + j] + k),
                           get_sum(missing_[i], missing_[j], k));
      }
    }
  }

 private:
  Lanes load_entry(const Real* matrix, int64_t i, int64_t j, int k) const {
    return load(matrix + (i * width_ + j) * job_.components + k);
  }
  /// Index -1 is the constant 1.
  Real* get_sum(int64_t i, int64_t j, int k) const {
    return job_.sums + ((i + 1) * (width_ + 1) + j + 1) * job_.components + k;
  }

  IncompleteMixture<Real> job_;
  int64_t width_, count_;
  Tile covariances_, deviations_, gradients_;
  Real *log_factors_, *pattern_mass_;
  const int64_t* missing_ = nullptr;
};

[[gnu::flatten]] void run_incomplete_mixture(const IncompleteMixture<Real>& job, Real* scratch) {
  IncompleteRows rows(job, scratch);
  for (int64_t row = 0; row < job.rows; ++row) {
    if (row == 0 || job.patterns[row] != job.patterns[row - 1])
      rows.begin_pattern(job.missing + job.patterns[row] * job.missing_count);
    Real* const terms = job.terms + row * job.components;
    rows.add_log_joint(job.x + row * job.features, terms);
    if (job.sums == nullptr) continue;
    job.log_prob[row] = rows.add_statistics(job.weights[row], terms);
    if (row + 1 == job.rows || job.patterns[row] != job.patterns[row + 1]) rows.end_pattern();
  }
}
