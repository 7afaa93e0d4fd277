// Maximum-likelihood fitting and equations of a linear BayesNet.

#include <torch/optim/lbfgs.h>
#include <torch/utils.h>

#include <algorithm>

#include "backends/backend.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "dgm/factorized/bayes_net.h"
#include "distributions/resolution.h"

namespace dgm {
namespace {

using torch::Tensor;

/// Views of a single-layer network's weights. Its outputs are each node's log-scale and mean.
struct LinearWeights {
  Tensor coefficients, intercept, log_scale;

  explicit LinearWeights(const MaskedNetwork& networks)
      : coefficients(networks.weights()[0].slice(0, 1, std::nullopt, 2)),
        intercept(networks.weights()[1].slice(0, 1, std::nullopt, 2)),
        log_scale(networks.weights()[1].slice(0, 0, std::nullopt, 2)) {}
};

struct Regression {
  Tensor coefficients;  // [nodes, 1, inputs]
  Tensor intercept;     // [nodes, 1, 1]
  Tensor variance;      // [nodes, 1, 1]
};

/// Regresses the last variable on the others, given `mean` [nodes, n, 1] and `covariance` [nodes, n, n]. The
/// pseudo-inverse splits the effect among collinear parents, and gives padding a zero coefficient.
Regression fit_regression(const Tensor& mean, const Tensor& covariance) {
  constexpr double kMinVariance = 1e-10;  // relative to the node's variance; for deterministic nodes
  const Tensor variances = covariance.diagonal(0, 1, 2).unsqueeze(1);
  const Tensor inverse_scale = at::where(variances > 0, variances.rsqrt(), 0).slice(2, 0, -1);
  const Tensor cross_cov = covariance.slice(1, -1).slice(2, 0, -1);
  const Tensor correlation = covariance.slice(1, 0, -1).slice(2, 0, -1) * inverse_scale * inverse_scale.mT();
  const Tensor coefficients =
      (cross_cov * inverse_scale).bmm(at::linalg_pinv(correlation, 1e-12, /*hermitian=*/true)) *
      inverse_scale;
  const Tensor total_variance = variances.slice(2, -1);
  return {coefficients, mean.slice(1, -1) - coefficients.bmm(mean.slice(1, 0, -1)),
          at::maximum(total_variance - coefficients.bmm(cross_cov.mT()),
                      kMinVariance * at::where(total_variance > 0, total_variance, 1))};
}

}  // namespace

void BayesNet::fit_linear(const Tensor& x, const Tensor& context, const Tensor& weight) {
  if (!is_linear()) fail<UsageError>("fit_linear requires a BayesNet with linear conditionals");
  const torch::NoGradGuard no_grad;
  const torch::TensorOptions float64 = tensor_options().dtype(torch::kDouble);
  const Tensor row_weights = normalize_weights(x, weight);
  const int64_t block_size =
      std::max<int64_t>(64, (1 << 20) / (get_input_offset(features()) + std::ssize(variables().graph)));
  const BlockVisitor for_each_block = [&](const auto& visit) {
    for (int64_t first = 0; first < x.size(0); first += block_size) {
      const auto slice_rows = [&](const Tensor& tensor) {
        return tensor.defined() ? tensor.detach().slice(0, first, first + block_size).to(float64) : tensor;
      };
      const Tensor rows = slice_rows(x);
      visit(rows, encode_inputs(rows, slice_rows(context)), slice_rows(row_weights));
    }
  };
  fit_real_nodes(for_each_block, Resolution(x, 0).rounding_variance);
  fit_categorical_nodes(for_each_block);
}

void BayesNet::fit_real_nodes(const BlockVisitor& for_each_block, const Tensor& min_variance) {
  Tensor mean = torch::zeros({get_input_offset(features()) + 1}, tensor_options().dtype(torch::kDouble));
  for_each_block([&](const Tensor& /*x*/, const Tensor& inputs, const Tensor& row_weights) {
    mean += inputs.mv(row_weights);
  });
  for (size_t g = 0; g < subnets_.size(); ++g) {
    const Subnetwork& subnet = subnets_[g];
    if (groups()[g].conditional.is_discrete()) continue;
    const Tensor rows = at::cat({subnet.get_parents(), groups()[g].input_rows}, 1);
    const Tensor covariance = mean.new_zeros({rows.size(0), rows.size(1), rows.size(1)});
    for_each_block([&](const Tensor& /*x*/, const Tensor& inputs, const Tensor& row_weights) {
      const Tensor centered = ((inputs - mean.unsqueeze(1)) * row_weights.sqrt())
                                  .index_select(0, rows.flatten())
                                  .unflatten(0, rows.sizes());
      covariance.baddbmm_(centered, centered.mT());
    });
    const Regression fit = fit_regression(mean.take(rows).unsqueeze(2), covariance);
    const LinearWeights weights(*subnet.networks);
    weights.coefficients.copy_(fit.coefficients.squeeze(1));
    weights.intercept.copy_(fit.intercept.flatten());
    weights.log_scale.copy_(
        at::maximum(fit.variance.flatten(), min_variance.take(groups()[g].indices)).log() / 2);
  }
}

void BayesNet::fit_categorical_nodes(const BlockVisitor& for_each_block) {
  constexpr double kRidge = 1e-8;  // keeps the weights finite where the parents determine a node
  constexpr int64_t kMaxIterations = 500;
  LayerSequence sequence;  // on float64 copies of the weights
  std::vector<Tensor> originals;
  for (size_t g = 0; g < subnets_.size(); ++g) {
    if (!groups()[g].conditional.is_discrete()) continue;
    std::vector<Tensor> copies;
    for (const Tensor& original : subnets_[g].networks->weights()) {
      originals.push_back(original);
      copies.push_back(original.detach().to(torch::kDouble).clone().requires_grad_());
    }
    sequence.add_factors(subnets_[g].factors, subnets_[g].indices, copies, subnets_[g].networks->masks());
  }
  if (originals.empty()) return;
  torch::optim::LBFGS optimizer(sequence.parameters, torch::optim::LBFGSOptions()
                                                         .max_iter(kMaxIterations)
                                                         .history_size(20)
                                                         .tolerance_change(1e-12)
                                                         .line_search_fn("strong_wolfe"));
  optimizer.step([&] {
    optimizer.zero_grad();
    Tensor total_loss = sequence.parameters.front().new_zeros({});
    const auto add_loss = [&](const Tensor& loss) {
      loss.backward();
      total_loss += loss.detach();
    };
    for (const Tensor& weights : sequence.parameters) add_loss(kRidge * weights.square().sum());
    for_each_block([&](const Tensor& x, const Tensor& inputs, const Tensor& row_weights) {
      add_loss(-compute_log_det(sequence, x, inputs.t()).dot(row_weights));
    });
    return total_loss;
  });
  for (size_t i = 0; i < originals.size(); ++i) originals[i].copy_(sequence.parameters[i]);
}

std::vector<BayesNet::Equation> BayesNet::get_equations() const {
  if (!is_linear()) return {};
  std::vector<Equation::Term> input_terms;  // the parent and category of each input row
  for (int64_t entry = 0; entry < context(); ++entry) input_terms.push_back({features() + entry, 0, 0});
  for (int64_t feature = 0; feature < features(); ++feature) {
    const Conditional conditional = get_conditional(feature);
    for (int64_t i = 0; i < conditional.input_count(); ++i)
      input_terms.push_back({feature, conditional.is_discrete() ? i + 1 : 0, 0});
  }
  const std::vector<std::vector<int64_t>> rows = get_parent_rows();
  std::vector<Equation> result;
  for (size_t g = 0; g < subnets_.size(); ++g) {
    const Group& group = groups()[g];
    const std::vector<Tensor>& layer = subnets_[g].networks->weights();
    // [nodes, outputs, 1 + inputs]: the intercept, then the coefficients.
    Tensor table = at::cat({layer[1].unsqueeze(1), layer[0]}, 1)
                       .detach()
                       .to(torch::kCPU, torch::kDouble)
                       .unflatten(0, {std::ssize(group.features), -1});
    if (group.conditional.kind == Conditional::Kind::kCategorical) table = table - table.slice(1, 0, 1);
    const auto entries = table.accessor<double, 3>();
    const bool is_real = !group.conditional.is_discrete();
    const int64_t count = group.conditional.input_count();  // trailing outputs: the mean or log-odds
    for (int64_t i = 0; i < entries.size(0); ++i) {
      for (int64_t k = 0; k < count; ++k) {
        const auto output = entries[i][entries.size(1) - count + k];
        Equation& equation = result.emplace_back(group.features[i], is_real ? 0 : k + 1, output[0],
                                                 is_real ? std::exp(entries[i][0][0]) : 0);
        for (const int64_t row : rows[equation.node]) {
          const double coefficient = output[1 + std::ssize(equation.terms)];
          equation.terms.emplace_back(input_terms[row]).coefficient = coefficient;
        }
      }
    }
  }
  std::ranges::stable_sort(result, {}, &Equation::node);
  return result;
}

}  // namespace dgm
