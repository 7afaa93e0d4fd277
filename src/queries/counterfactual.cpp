#include "queries/counterfactual.h"

#include "columns/relation_map.h"
#include "core/tensors.h"

namespace dgm::queries {

torch::Tensor compute_counterfactuals(const TableModel& model, const torch::Tensor& x,
                                      const torch::Tensor& context,
                                      const std::map<int64_t, double>& interventions,
                                      const at::Generator& generator) {
  const torch::Tensor observed = concat_columns(x, context).to(model.value_options());
  const torch::Tensor filled =
      contains_nan(x)
          ? model.impute(x, context,
                         sample_noise({x.size(0), model.noise_features()}, model.tensor_options(), generator))
          : observed.slice(1, 0, model.features());
  const TableModel::InnerRows factual = model.encode_inner_rows(filled, context);

  const torch::Tensor set_cells = at::full_like(observed, std::nan(""));
  for (const auto& [column, value] : interventions) set_cells.select(1, column).fill_(value);
  const torch::Tensor new_context =
      at::where(set_cells.isnan(), observed, set_cells).slice(1, model.features());
  // A derived column has no children, and setting it must not change its sources.
  std::map values(interventions.begin(), interventions.lower_bound(model.features()));
  for (const Relation& relation : model.schema().relations) {
    if (relation.derives_target()) values.erase(relation.target);
  }
  BayesNet::Intervention intervention{model.encode_values(values),
                                      model.encode_inner_rows(filled, new_context).context};
  for (int64_t feature = 0; const int64_t column : to_indices(model.columns().feature_columns())) {
    if (model.schema().features[column].is_ordinal()) intervention.ordered_features.push_back(feature);
    ++feature;
  }
  const auto decode = [&](const torch::Tensor& features) {
    return model.columns().decode_base(features.to(model.inner().value_options()).to(torch::kDouble));
  };
  const torch::Tensor decoded = decode(model.inner().as<BayesNet>()->compute_counterfactuals(
      factual.x, factual.context, intervention, generator));
  // Decoding would round a cell that does not change, and would move a set value into its column's support.
  const auto apply_set_cells = [&](const torch::Tensor& cells) {
    const torch::Tensor set_values = set_cells.slice(1, 0, cells.size(1));
    return at::where(set_values.isnan(), cells, set_values);
  };
  torch::Tensor cells = apply_set_cells(at::where(decoded == decode(factual.x), filled, decoded));
  if (const RelationMap* relations = model.columns().relations()) {
    const torch::Tensor derived = relations->enforce(cells);
    cells = at::where(derived == relations->enforce(filled), filled, derived);
  }
  return apply_set_cells(concat_columns(cells, new_context).masked_fill(observed.isnan(), std::nan("")));
}

}  // namespace dgm::queries
