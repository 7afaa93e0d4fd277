#include "dgm/latent/gaussian_mixture.h"

#include <torch/utils.h>

#include <cmath>
#include <numeric>

#include "core/checks.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "distributions/formulas.h"
#include "ir/lowering.h"
#include "latent/gmm/em.h"

namespace dgm {
namespace {

using torch::Tensor;

/// The shape of the whiteners that a covariance type stores.
struct WhitenerLayout {
  int64_t matrices, diagonal_size;
  bool is_dense;

  WhitenerLayout(Covariance type, int64_t components, int64_t width)
      : matrices(type == Covariance::kTied ? 1 : components),
        diagonal_size(type == Covariance::kSpherical ? std::min<int64_t>(1, width) : width),
        is_dense(!is_diagonal(type)) {}
};

}  // namespace

GaussianMixture::GaussianMixture(Variables variables, MixtureOptions options)
    : Model(std::move(variables)), options_(options) {
  std::vector<int64_t> reals;
  std::vector<int64_t> categoricals;
  for (int64_t i = 0; i < features(); ++i)
    (this->variables().get_category_count(i) > 0 ? categoricals : reals).push_back(i);
  for (const int64_t i : categoricals) category_counts_.push_back(this->variables().get_category_count(i));
  reals_ = register_derived("reals", torch::tensor(reals, torch::kLong));
  categoricals_ = register_derived("categoricals", torch::tensor(categoricals, torch::kLong));
  order_ = register_derived("order", at::cat({reals_, categoricals_}).argsort());

  check_between("components", options.components, 0, MixtureOptions::kMaxComponents);
  check_at_least("restarts", options.restarts, 0);
  if (options.use_gradients && options.components == 0)
    fail<UsageError>("components must be set when a mixture is fitted by gradients");
  const int64_t count = std::max<int64_t>(options.components, 1);
  const WhitenerLayout layout(options.covariance, count, width());
  logits_ = register_parameter("logits", torch::zeros({count}));
  means_ = register_parameter("means", InitScope::sample_weights({count * width()}));
  log_diagonals_ =
      register_parameter("log_diagonals", torch::zeros({layout.matrices * layout.diagonal_size}));
  if (layout.is_dense)
    lower_ =
        register_parameter("lower", InitScope::sample_weights({layout.matrices * width() * width()}).zero_());
  if (const int64_t total = std::reduce(category_counts_.begin(), category_counts_.end()); total > 0)
    category_logits_ =
        register_parameter("category_logits", InitScope::sample_weights({count * total}).zero_());
  is_initialized_ = register_exact("started", torch::zeros({}, torch::kBool));
  fit_statistics_ = register_exact("fit", torch::zeros({2}, torch::kDouble));
}

// Gated features prevent graph capture, since the host groups rows by missing-value pattern.
ModelTraits GaussianMixture::get_traits() const {
  return {.abilities = kAbilities,
          .needs_affine_columns = true,
          .graph_support =
              gated_mask().defined() ? GraphSupport::kNone : restrict_to_exact_type(GraphSupport::kPreview)};
}

Gaussians GaussianMixture::get_gaussians() const {
  const WhitenerLayout layout(options_.covariance, components(), width());
  const Tensor diagonals =
      log_diagonals_.exp().view({layout.matrices, layout.diagonal_size}).expand({components(), width()});
  return {logits_.log_softmax(0), means(),
          layout.is_dense ? lower_.view({layout.matrices, width(), width()}).tril(-1) + diagonals.diag_embed()
                          : diagonals,
          category_counts_.empty()
              ? Tensor()
              : Categories::normalize_logits(category_counts_, category_logits_.view({components(), -1}))};
}

void GaussianMixture::set_gaussians(const Gaussians& gaussians) {
  const WhitenerLayout layout(options_.covariance, gaussians.components(), gaussians.features());
  const Tensor whiteners = gaussians.whiteners.narrow(0, 0, layout.matrices);
  const auto set_parameter = [&](Tensor& parameter, const Tensor& values) {
    parameter.set_data(values.detach().to(tensor_options()).flatten().clone());
    parameter.mutable_grad().reset();
  };
  if (category_logits_.defined()) {
    set_parameter(category_logits_,
                  gaussians.tables.defined()
                      ? gaussians.tables
                      : torch::zeros({gaussians.components(), category_logits_.numel() / components()}));
  }
  set_parameter(logits_, gaussians.log_weights);
  set_parameter(means_, gaussians.means);
  set_parameter(log_diagonals_, (gaussians.is_diagonal() ? whiteners : whiteners.diagonal(0, 1, 2))
                                    .narrow(1, 0, layout.diagonal_size)
                                    .log());
  if (layout.is_dense) set_parameter(lower_, whiteners.tril(-1));
  is_initialized_.fill_(true);
  fit_statistics_.zero_();
  options_.components = components();
  set_recipe_option("components", std::to_string(components()));
}

Tensor GaussianMixture::covariances() const {
  return get_gaussians()
      .to(tensor_options().dtype(torch::kDouble))
      .to_dense()
      .covariances()
      .to(tensor_options());
}

std::vector<Tensor> GaussianMixture::get_category_probabilities() const {
  const Tensor tables = get_gaussians().tables;
  return Categories::split_tables(category_counts_, tables.defined() ? tables.exp() : tables);
}

void GaussianMixture::assign(const Tensor& weights, const Tensor& means, const Tensor& covariances) {
  const int64_t count = get_length("weights", weights);
  check_between("components", count, 1, MixtureOptions::kMaxComponents);
  check_shape("means", means, {count, width()});
  check_shape("covariances", covariances, {count, width(), width()});
  const Tensor matrices = covariances.to(torch::kDouble);
  check_all((weights >= 0).all() & (weights.sum() > 0), "weights must be non-negative, with a positive sum");
  check_all(std::get<1>(at::linalg_cholesky_ex(matrices)) == 0, "covariances must be positive definite");
  set_gaussians(Gaussians::from_covariances(formulas::clamp_logits(weights.to(torch::kDouble).log()), means,
                                            lower_.defined() ? matrices : matrices.diagonal(0, 1, 2)));
}

int64_t GaussianMixture::count_free_parameters() const {
  const WhitenerLayout layout(options_.covariance, components(), width());
  const int64_t categories =
      std::reduce(category_counts_.begin(), category_counts_.end()) - std::ssize(category_counts_);
  return components() * (1 + width() + categories) - 1 +
         layout.matrices * (layout.is_dense ? width() * (width() + 1) / 2 : layout.diagonal_size);
}

std::optional<double> GaussianMixture::bic() const {
  const auto rows = fit_statistics_[0].item<double>();
  if (rows <= 0) return std::nullopt;
  return static_cast<double>(count_free_parameters()) * std::log(rows) -
         2 * rows * fit_statistics_[1].item<double>();
}

MixtureRows GaussianMixture::to_mixture_rows(const Tensor& x, const Tensor& context) const {
  if (category_counts_.empty()) return {concat_columns(context, x)};
  return {concat_columns(context, mask_absent_features(x, x, std::nan("")).index_select(1, reals_)),
          {category_counts_, x.index_select(1, categoricals_)}};
}

Tensor GaussianMixture::log_joint(const Gaussians& gaussians, const MixtureRows& rows) {
  const Tensor real_terms = gaussians.log_joint(rows.v);
  return rows.categories.empty() ? real_terms : real_terms + rows.categories.log_prob(gaussians.tables);
}

Tensor GaussianMixture::merge_features(const Tensor& v, const Tensor& categorical) const {
  Tensor reals = v.slice(-1, context());
  if (category_counts_.empty()) return reals;
  const Tensor x = at::cat({reals, categorical.to(v.dtype())}, -1).index_select(-1, order_);
  return mask_absent_features(x, x);
}

Tensor GaussianMixture::draw_categories(const Tensor& tables, const Tensor& observed, const Tensor& choice,
                                        const Tensor& noise) const {
  if (category_counts_.empty()) return {};
  std::vector<Tensor> draws;
  for (const Tensor& table : tables.split_with_sizes(category_counts_, 1)) {
    const Tensor z = noise.select(-1, std::ssize(draws) - std::ssize(category_counts_));
    draws.push_back(formulas::sample_categorical(table.index_select(0, choice.flatten()).t(), z.flatten())
                        .view_as(choice));
  }
  Tensor samples = at::stack(draws, -1).to(noise.dtype());
  if (!observed.defined()) return samples;
  const Tensor codes = observed.index_select(-1, categoricals_);
  return at::where(codes.isnan(), samples, codes);
}

void GaussianMixture::initialize(const Tensor& x, const Tensor& context) {
  if (is_initialized() || options_.components == 0) return;
  const torch::NoGradGuard no_grad;
  const Rows checked("x", x, features(), context, this->context(), value_options());
  const MixtureRows rows = to_mixture_rows(checked.x, checked.context);
  set_gaussians(
      initialize_gaussians(rows, {}, options_, Resolution(rows.v, this->context()), make_generator(0)));
}

Tensor GaussianMixture::do_log_prob(const Tensor& x, const Tensor& context) const {
  const Gaussians mixture = get_gaussians();
  const MixtureRows rows = to_mixture_rows(x, context);
  const Tensor joint =
      rows.categories.empty() ? mixture.log_prob(rows.v) : log_joint(mixture, rows).logsumexp(1);
  return context.defined() ? joint - mixture.slice_leading_features(this->context()).log_prob(context)
                           : joint;
}

// Noise layout: the component, the real features, then the categorical features.
Tensor GaussianMixture::do_from_noise(const Tensor& noise, const Tensor& context) const {
  const Gaussians mixture = get_gaussians();
  const Tensor observed = context.defined() ? context : noise.narrow(1, 0, 0);
  const Tensor logits = context.defined()
                            ? mixture.slice_leading_features(this->context()).log_joint(context).t()
                            : mixture.log_weights.unsqueeze(1);
  const Tensor choice = formulas::sample_categorical(logits, noise.select(1, 0));
  return merge_features(
      concat_columns(context, mixture.sample_trailing_features(
                                  observed, choice, noise.narrow(1, 1, width() - this->context()))),
      draw_categories(mixture.tables, {}, choice, noise));
}

ir::Value GaussianMixture::lower_log_prob(const ir::Value& x, const ir::Value& context) const {
  const Gaussians mixture = get_gaussians().to(torch::kDouble);
  ir::Value terms = mixture.lower_log_joint(
      concat_columns(context, mask_absent_features(x, x, std::nan("")).index_select(1, reals_)));
  const ir::Value codes = x.index_select(1, categoricals_);
  for (int64_t i = 0; const Tensor& table : Categories::split_tables(category_counts_, mixture.tables)) {
    const ir::Value code = round(codes[i++]).clamp(0, static_cast<double>(table.size(1) - 1));
    terms = terms + take_row(table.t(), code).masked_fill(isnan(code), 0);
  }
  if (!context.defined()) return terms.logsumexp(1);
  return terms.logsumexp(1) -
         mixture.slice_leading_features(context.size()).lower_log_joint(context).logsumexp(1);
}

ir::Value GaussianMixture::lower_from_noise(const ir::Value& noise, const ir::Value& context) const {
  const Gaussians mixture = get_gaussians().to(torch::kDouble);
  const ir::Value choice = sample_categorical(
      context.defined() ? mixture.slice_leading_features(context.size()).lower_log_joint(context)
                        : mixture.log_weights,
      noise[0]);
  const int64_t real_count = reals_.size(0);
  std::vector<ir::Value> parts = {mixture.lower_draw(context, choice, noise.slice(1, 1, 1 + real_count))};
  for (const Tensor& table : Categories::split_tables(category_counts_, mixture.tables))
    parts.push_back(sample_categorical(take_row(table, choice), noise[real_count + std::ssize(parts)]));
  const ir::Value x = ir::concat(parts).index_select(1, order_);
  return mask_absent_features(x, x);
}

// Permutes v so that the context and the real evidence come first.
WeightedDraws GaussianMixture::do_weighted_from_noise(const Query& query, const Tensor& noise,
                                                      const Tensor& context) const {
  if (query.given.empty() || !query.intervened.empty()) return complete_query(query, noise, context);
  const torch::TensorOptions float64 = noise.options().dtype(torch::kDouble);
  const Tensor x = query.make_given_row(features()).to(float64);
  const MixtureRows evidence = to_mixture_rows(x, {});
  const Tensor is_missing = at::constant_pad_nd(evidence.v[0].isnan(), {this->context(), 0});
  const Tensor permutation = is_missing.argsort(/*stable=*/true, 0, false);

  const Gaussians mixture = get_gaussians().to(float64);
  const Gaussians permuted = mixture.get_marginal(permutation);

  const Tensor observed = concat_columns(context, drop_nans(evidence.v[0]).expand({noise.size(0), -1}));
  Tensor logits = permuted.slice_leading_features(observed.size(1))
                      .log_joint(context.defined() ? observed : observed.slice(0, 0, 1));
  if (!evidence.categories.empty()) logits = logits + evidence.categories.log_prob(mixture.tables);
  const Tensor z = noise.to(float64);
  const Tensor choice = formulas::sample_categorical(logits.t(), z.select(1, 0));
  const Tensor v = at::cat({observed, permuted.sample_trailing_features(
                                          observed, choice, z.narrow(1, 1, width() - observed.size(1)))},
                           1);
  return {
      merge_features(v.index_select(1, permutation.argsort()), draw_categories(mixture.tables, x, choice, z))
          .to(noise.dtype()),
      noise.new_zeros({noise.size(0)})};
}

WeightedDraws GaussianMixture::do_complete(const Tensor& x, const Tensor& noise,
                                           const Tensor& context) const {
  const Gaussians mixture = get_gaussians();
  const MixtureRows rows = to_mixture_rows(x, context);
  const Tensor choice =
      formulas::sample_categorical(log_joint(mixture, rows).unsqueeze(2), noise.select(2, 0));
  return {merge_features(mixture.fill_draws(rows.v, choice, noise.slice(2, 1)),
                         draw_categories(mixture.tables, x.unsqueeze(1), choice, noise)),
          at::zeros_like(choice, noise.dtype())};
}

Tensor GaussianMixture::do_encode(const Tensor& x, const Tensor& context) const {
  return log_joint(get_gaussians(), to_mixture_rows(x, context)).softmax(1);
}

Tensor GaussianMixture::do_decode(const Tensor& /*z*/, const Tensor& /*context*/) const {
  fail<UsageError>("a mixture does not support decode; use a flow or dlgm");
}

// Without `noise`, imputes real features by their means and categorical ones by their modes.
Tensor GaussianMixture::do_impute(const Tensor& x, const Tensor& context, const Tensor& noise) const {
  if (context.defined()) check_all(~context.isnan(), "context must not have missing values");
  if (noise.defined()) return do_complete(x, noise.unsqueeze(1), context).x.squeeze(1);
  const Gaussians mixture = get_gaussians();
  const MixtureRows rows = to_mixture_rows(x, context);
  const Tensor responsibilities = log_joint(mixture, rows).softmax(1);
  Tensor categorical = x.index_select(1, categoricals_);
  for (int64_t i = 0; const Tensor& table : get_category_probabilities()) {
    const Tensor codes = categorical.select(1, i++);
    codes.copy_(at::where(codes.isnan(), responsibilities.mm(table).argmax(1), codes));
  }
  return merge_features(mixture.fill_means(rows.v, responsibilities), categorical);
}

std::shared_ptr<Module> GaussianMixture::do_rebuild() const {
  return std::make_shared<GaussianMixture>(variables(), options_);
}

}  // namespace dgm
