// The sinh-arcsinh transform of a real column; see Standardize.

template <class N>
struct StandardizeFormula {
  StandardizeFormula(N center_value, const N& scale, N knee_value, N skew_value)
      : center(std::move(center_value)),
        knee(std::move(knee_value)),
        skew(std::move(skew_value)),
        width(scale / cosh(skew)),
        offset(sinh(skew)) {}

  N unstandardize(const N& z) const { return center + (sinh(z / knee + skew) - offset) * (knee * width); }
  N compute_log_derivative(const N& z) const { return log(cosh(z / knee + skew)) + log(width); }
  BasicMapped<N> standardize(const N& x) const {
    const N u = (x - center) / (knee * width) + offset;
    return {knee * (asinh(u) - skew), -(log(hypot(u, ones_like(width))) + log(width))};
  }

  N center, knee, skew, width, offset;
};
