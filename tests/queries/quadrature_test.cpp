#include "queries/quadrature.h"

#include "support/support.h"

namespace dgm::test {
namespace {

/// Integrates exp(`log_density`) over `domain`, starting from nodes between -2 and 2.
queries::CellDistribution integrate(const std::function<double(double)>& log_density,
                                    const Interval& domain = {}) {
  queries::AdaptiveQuadrature quadrature;
  for (std::vector<double> nodes = {-2, -1.2, -0.6, 0, 0.6, 1.2, 2}; !nodes.empty();
       nodes = quadrature.select_nodes(domain)) {
    for (const double node : nodes) quadrature.add_node(node, log_density(node));
  }
  std::vector<queries::Segment> segments;
  quadrature.append_segments(quadrature.get_max_log_density(), segments);
  return queries::CellDistribution(segments, quadrature.get_max_log_density());
}

TEST(QuadratureTest, MatchesGaussiansOfAnyLocationAndScale) {
  for (const double mean : {-0.93, 0.0, 1.7, 6.0}) {
    for (const double stddev : {1e-4, 0.01, 0.3, 3.0}) {
      SCOPED_TRACE(fmt::format("mean {}, stddev {}", mean, stddev));
      const auto result = integrate([&](double x) { return -std::pow((x - mean) / stddev, 2) / 2; });
      EXPECT_NEAR(result.get_log_mass(), std::log(stddev * std::sqrt(2 * M_PI)), 0.03);
      EXPECT_NEAR(result.compute_mean(), mean, 0.03 * stddev);
      EXPECT_NEAR(result.compute_stddev(), stddev, 0.03 * stddev);
      EXPECT_NEAR(result.compute_quantile(0.95), mean + 1.6449 * stddev, 0.05 * stddev);
    }
  }
}

TEST(QuadratureTest, FindsBothModesAndEdges) {
  const auto bimodal = integrate([](double x) {
    return std::log(0.3 * std::exp(-std::pow((x + 1.4) / 0.1, 2) / 2) +
                    0.7 * std::exp(-std::pow((x - 0.9) / 0.1, 2) / 2));
  });
  EXPECT_NEAR(bimodal.compute_cdf(0), 0.3, 0.02);
  const auto exponential = integrate([](double x) { return -2 * x - (x < 0.25 ? 20 : 0); }, {-2, 10});
  EXPECT_NEAR(exponential.compute_quantile(0.5), 0.25 + std::log(2) / 2, 0.02);
}

TEST(CellDistributionTest, PointMassSplitsSegment) {
  const queries::CellDistribution distribution({{0, 4, 2}, {1, 1, 1}, {1, 1, 1}});
  EXPECT_DOUBLE_EQ(distribution.get_probability(1), 0.5);
  EXPECT_DOUBLE_EQ(distribution.compute_quantile(0.0625), 0.5);
  EXPECT_DOUBLE_EQ(distribution.compute_quantile(0.5), 1);
  EXPECT_DOUBLE_EQ(distribution.compute_quantile(0.75), 2);
  EXPECT_DOUBLE_EQ(distribution.compute_mean(), 1.5);
}

TEST(CellDistributionTest, PeriodicIntervalWrapsAround) {
  const Column angle{.name = "angle", .range = {0, 360, true}};
  const std::vector<double> summary = queries::summarize_numbers(
      angle, queries::CellDistribution({{0, 30, 3}, {350, 360, 1}}), {{0.125, 0.875}});
  EXPECT_NEAR(summary[0], 10, kTolerance64);
  EXPECT_NEAR(summary[1], 40 / std::sqrt(12), kTolerance64);
  EXPECT_NEAR(summary[2], 355, kTolerance64);
  EXPECT_NEAR(summary[3], 25, kTolerance64);
}

}  // namespace
}  // namespace dgm::test
