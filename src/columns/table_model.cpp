#include "dgm/columns/table_model.h"

#include <algorithm>
#include <limits>

#include "core/checks.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "distributions/formulas.h"
#include "ir/lowering.h"

namespace dgm {
namespace {

using torch::Tensor;

constexpr double kLogZero = -std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

std::vector<TableModel::Node> make_inner_nodes(const Schema& schema) {
  std::vector<TableModel::Node> nodes;
  for (const int64_t i : ColumnMap::compute_feature_columns(schema.get_base_features())) nodes.push_back({i});
  for (const int64_t i : ColumnMap::compute_feature_columns(schema.context)) {
    const int64_t column = std::ssize(schema.features) + i;
    if (schema.context[i].values.empty()) nodes.push_back({column});
    for (int64_t category = 1; category < std::ssize(schema.context[i].values); ++category)
      nodes.push_back({column, category});
  }
  return nodes;
}

Variables make_inner_variables(const Schema& schema, const Abilities& abilities) {
  const std::vector<Column> columns = schema.columns();
  for (const Column& column : columns) column.check();
  Variables{
      .features = std::ssize(schema.features), .context = std::ssize(schema.context), .graph = schema.graph}
      .check();
  if (schema.image) schema.image->check(std::ssize(schema.features));
  compute_depths(schema.graph, get_column_names(columns));  // reports a cycle with the column names

  const std::vector<TableModel::Node> nodes = make_inner_nodes(schema);
  for (const Column& column : schema.context) {
    if (column.has_point_masses())
      fail<UsageError>("context column '{}' cannot have point masses", column.name);
  }
  Variables inner = ColumnMap::make_variables(schema.get_base_features());
  inner.context = std::ssize(nodes) - inner.features;
  if (inner.features == 0) fail("all feature columns are constant, so there is no density to fit");
  const auto find_nodes = [&](int64_t column) {
    return std::ranges::equal_range(nodes, column, {}, &TableModel::Node::column);
  };
  for (const Edge& edge : schema.graph) {
    for (const TableModel::Node& parent : find_nodes(edge.parent)) {
      for (const TableModel::Node& child : find_nodes(edge.child))
        inner.graph.push_back({&parent - nodes.data(), &child - nodes.data()});
    }
  }
  for (const int64_t feature : abilities.graph ? inner.gated : std::vector<int64_t>())
    inner.graph.push_back({feature - 1, feature});
  return inner;
}

}  // namespace

TableModel::TableModel(Schema schema, const Recipe& recipe)
    : ModelWrapper(std::ssize(schema.features), std::ssize(schema.context)),
      schema_(std::move(schema)),
      context_categories_(ColumnMap::make_variables(schema_.context).categories),
      inner_(add_child("model", recipe.build(make_inner_variables(schema_, recipe.abilities)))) {
  if (inner_->variables().categories != ColumnMap::make_variables(schema_.get_base_features()).categories &&
      !inner_->variables().categories.empty())
    fail<UsageError>("with these options, model '{}' supports only level or binary columns", recipe.model);
  if (schema_.features.front().type == ColumnType::kLevel && !recipe.abilities.levels)
    fail<UsageError>("model '{}' does not support level columns; use dlgm", recipe.model);
  const bool is_affine = inner_->get_traits().needs_affine_columns;
  const double knee = is_affine ? Standardize::kNoKnee : Standardize::kKnee;
  const bool is_adaptive = !is_affine && !schema_.image;
  columns_ = register_module("columns", std::make_shared<ColumnMap>(schema_, knee, is_adaptive));
  if (context() > 0)
    context_columns_ = register_module("context_columns", std::make_shared<ColumnMap>(schema_.context, knee));
  add_missingness_model();
}

ModelTraits TableModel::get_traits() const {
  ModelTraits traits = inner_->get_traits();
  traits.abilities = inner_->abilities();
  return traits;
}

template <class N>
TableModel::BasicContext<N> TableModel::encode_context(const N& context) const {
  using formulas::one_hot_encode;
  if (!context_columns_) return {};
  const auto [codes, terms] = context_columns_->encode(context);
  if (std::ranges::count(context_categories_, 0) == this->context())
    return {codes,
            std::ranges::any_of(schema_.context, &Column::is_bounded) ? terms.sum(1) == kLogZero : N()};
  return {context_categories_.empty() ? N() : one_hot_encode(codes, context_categories_),
          ~isfinite(terms.sum(1))};
}

template TableModel::Context TableModel::encode_context(const Tensor&) const;

Tensor TableModel::find_impossible_cells(const Tensor& x, const Tensor& context) const {
  std::vector<Tensor> terms = {columns_->encode(x.to(value_options())).log_det};
  if (context_columns_) terms.push_back(context_columns_->encode(context.to(value_options())).log_det);
  return at::cat(terms, 1) == kLogZero;
}

Tensor TableModel::sample_contexts(int64_t rows, const at::Generator& generator) const {
  const Tensor counts = torch::tensor(context_categories_, torch::kLong).to(value_options());
  const Tensor z = sample_noise({rows, counts.size(0)}, value_options(), generator);
  return context_columns_->decode(
      at::where(counts > 0, at::minimum((formulas::normal_cdf(z) * counts).floor(), counts - 1), z));
}

void TableModel::initialize_columns(const Tensor& x, const Tensor& context) {
  columns_->initialize(x.to(value_options()));
  if (context_columns_) context_columns_->initialize(context.to(value_options()));
}

void TableModel::initialize(const Tensor& x, const Tensor& context) {
  initialize_columns(x, context);
  const InnerRows sample_rows = encode_inner_rows(subsample_rows(x), subsample_rows(context));
  inner_->initialize(inner_->abilities().missing ? sample_rows.x : sample_rows.x.nan_to_num(),
                     sample_rows.context);
}

TableModel::InnerRows TableModel::encode_inner_rows(const Tensor& x, const Tensor& context,
                                                    const Mapped& jitter) const {
  const Context encoded = encode_context(context.defined() ? context.to(value_options()) : context);
  const auto [inner_x, terms] = columns_->encode(x.to(value_options()), jitter.value);
  const Tensor log_det = terms.nansum(1);
  return {inner_x, encoded.inner,
          encoded.mask_rows(jitter.log_det.defined() ? log_det + jitter.log_det : log_det, kLogZero)};
}

ir::Value TableModel::lower_log_prob(const ir::Value& x, const ir::Value& context) const {
  const auto encoded = encode_context(context);
  const auto score_image = [&](const ir::Value& shift) {
    const auto [inner_x, terms] = columns_->encode(x, shift);
    return terms.nansum(1) + ir::lower_log_prob(*inner_, inner_x, encoded.inner);
  };
  return encoded.mask_rows(columns_->lower_image_sum(x, score_image), kLogZero);
}

ir::Value TableModel::lower_from_noise(const ir::Value& noise, const ir::Value& context) const {
  const auto encoded = encode_context(context);
  return encoded.mask_rows(columns_->decode(ir::lower_from_noise(*inner_, noise, encoded.inner)), kNaN);
}

Tensor TableModel::compute_score(const Tensor& x, const Tensor& context, Scorer score) const {
  const auto score_rows = [&](const InnerRows& rows) { return rows.log_det + score(rows.x, rows.context); };
  const auto [rows, shifts] = columns_->enumerate_images(x);
  if (!rows.defined()) return score_rows(encode_inner_rows(x, context));

  const Tensor scores =
      score_rows(encode_inner_rows(x.index_select(0, rows), gather_rows(context, rows), {shifts, {}}));
  const Tensor zeros = at::zeros_like(x.select(1, 0));
  const Tensor max_scores =
      zeros.scatter_reduce(0, rows, scores.detach(), "amax", /*include_self=*/false).nan_to_num(0, 0, 0);
  return max_scores + zeros.index_add(0, rows, (scores - max_scores.index_select(0, rows)).exp()).log();
}

/// Marks the cells with a parent in `mask` [rows, features]. Without a graph, all earlier columns are
/// parents.
Tensor TableModel::find_children(const Tensor& mask) const {
  const Tensor marked = mask.index_select(1, columns_->feature_columns()).to(torch::kLong);
  Tensor counts = marked.cumsum(1) - marked;
  if (inner_->abilities().graph) {
    counts.zero_();
    for (const auto& [parent, child] : inner_->variables().graph) {
      if (parent < inner_->features()) counts.select(1, child) += marked.select(1, parent);
    }
  }
  return at::zeros_like(mask, torch::kLong).index_add(1, columns_->feature_columns(), counts) > 0;
}

Tensor TableModel::do_log_prob_by_feature(const Tensor& x, const Tensor& context) const {
  const Context encoded = encode_context(context);
  const auto [inner_x, terms] = columns_->encode(x);
  const Tensor inner_terms = inner_->log_prob_by_feature(inner_x, encoded.inner).to(torch::kDouble);
  const Tensor impossible = terms == kLogZero;
  Tensor result = terms.index_add(1, columns_->feature_columns(), inner_terms);
  if (const auto is_periodic = [](const Column& column) { return column.range.periodic; };
      std::ranges::any_of(schema_.features, is_periodic)) {
    // The contribution of the additional images is assigned to the first periodic column.
    const int64_t first = std::ranges::find_if(schema_.features, is_periodic) - schema_.features.begin();
    result.select(1, first) += (do_log_prob(x, context) - result.sum(1)).nan_to_num(0, 0, 0);
  }
  if (impossible.any().item<bool>())
    result = result.masked_fill(find_children(impossible) & ~impossible, kNaN);
  return encoded.mask_rows(result, kLogZero);
}

Tensor TableModel::do_from_noise(const Tensor& noise, const Tensor& context) const {
  const Context encoded = encode_context(context);
  return encoded.mask_rows(columns_->decode(inner_->from_noise(noise, encoded.inner).to(torch::kDouble)),
                           kNaN);
}

Tensor TableModel::do_encode(const Tensor& x, const Tensor& context) const {
  const Context encoded = encode_context(context);
  const auto [inner_x, terms] = columns_->encode(x);
  // `encode` maps a value outside the support to the nearest category, so such rows are masked.
  const Tensor impossible = (terms == kLogZero).index_select(1, columns_->feature_columns()).any(1, true);
  return encoded.mask_rows(inner_->encode(inner_x, encoded.inner).masked_fill(impossible, kNaN), kNaN);
}

Tensor TableModel::do_decode(const Tensor& z, const Tensor& context) const {
  const Context encoded = encode_context(context);
  return encoded.mask_rows(columns_->decode(inner_->decode(z, encoded.inner).to(torch::kDouble)), kNaN);
}

std::shared_ptr<Module> TableModel::do_rebuild() const {
  if (!inner_->recipe()) return Model::do_rebuild();
  auto copy = std::make_shared<TableModel>(schema_, *inner_->recipe());
  copy->history = history;
  copy->attributes = attributes;
  copy->calibration = calibration;
  return copy;
}

std::vector<TableModel::Node> TableModel::get_nodes() const {
  const std::vector<Column> columns = schema_.columns();
  std::vector<Node> result = make_inner_nodes(schema_);
  std::array<int64_t, 2> real_counts{};  // the real columns seen among the features and in the context
  for (Node& node : result) {
    const bool is_gate = &node != &result.back() && (&node + 1)->column == node.column;
    node.is_real = columns[node.column].type == ColumnType::kReal && !is_gate;
    if (!node.is_real) continue;
    const bool is_context = node.column >= features();
    const Standardize& scaler = *(is_context ? context_columns_ : columns_)->scaler();
    const int64_t real_index = real_counts[is_context ? 1 : 0]++;
    node.center = scaler.center()[real_index].item<double>();
    node.scale = scaler.scale()[real_index].item<double>();
  }
  return result;
}

std::vector<BayesNet::Equation> TableModel::get_equations() const {
  const auto* network = inner_->as<BayesNet>();
  if (network == nullptr) return {};
  const std::vector<Node> all_nodes = get_nodes();
  std::vector<BayesNet::Equation> equations = network->get_equations();
  for (BayesNet::Equation& equation : equations) {
    const Node& node = all_nodes[equation.node];
    equation.node = node.column;
    equation.intercept = node.center + node.scale * equation.intercept;
    equation.stddev *= node.scale;
    for (BayesNet::Equation::Term& term : equation.terms) {
      const Node& parent = all_nodes[term.parent];
      term = {parent.column, term.category + parent.category, term.coefficient * node.scale / parent.scale};
      equation.intercept -= term.coefficient * parent.center;
    }
  }
  return equations;
}

}  // namespace dgm
