#include <cmath>

#include "api/expression.h"
#include "api/query_cases.h"
#include "dgm/montecarlo/query.h"
#include "ensemble/posterior.h"

namespace dgm {
namespace {

void warn_if_unreliable(const montecarlo::Estimate& estimate, const montecarlo::Options& options,
                        const Logger& logger) {
  if (estimate.events == 0) {
    logger.warn(
        fmt::format("all draws with nonzero weight have the same value; other values have probability under "
                    "{:.2g}, at 95% confidence",
                    3 / estimate.effective_samples));
  } else if (estimate.events < montecarlo::Estimate::kMinEvents) {
    logger.warn(
        fmt::format("only {} of the draws differ from the most frequent value, so the standard error is "
                    "unreliable; increase -n",
                    estimate.events));
  } else if (!estimate.converged && options.tolerance) {
    const double required_draws =
        static_cast<double>(estimate.samples) * std::pow(estimate.std_error / *options.tolerance, 2);
    logger.warn(
        fmt::format("the tolerance was not reached: it requires about {:.2g} draws, but the limit (-n) is {}",
                    required_draws, options.max_samples));
  }
  api::warn_about_heavy_weights(estimate.pareto_k, estimate.effective_samples, estimate.samples, logger);
}

}  // namespace

Expectation FittedModel::expect(const std::string& expression, const QueryValues& query,
                                montecarlo::Options options) const {
  api::Expression evaluate_rows(expression, model_->schema().columns());
  const api::QueryCases cases({.query = query}, *model_, logger_);
  options.context = cases.contexts();
  const auto integrand = [&](const torch::Tensor& x) {
    return evaluate_rows(
        options.context.defined() ? at::cat({x.cpu(), options.context.expand({x.size(0), -1})}, 1) : x);
  };
  const std::shared_ptr<TableModel> view = cases.select_view(model_);
  // The particles of a posterior are dependent, so its standard error must come from blocks of draws.
  if (view->inner().as<Posterior>() != nullptr) options.draws = montecarlo::Draws::kSobol;
  const montecarlo::Estimate estimate =
      montecarlo::expectation(*view, cases.get_query(0), integrand, options);
  warn_if_unreliable(estimate, options, logger_);
  return {estimate, cases.has_evidence()};
}

}  // namespace dgm
