#pragma once

// Helpers for the ModelSpecs. Flow layers are listed in the data-to-noise direction.

#include "dgm/bijections/conditioned.h"
#include "dgm/bijections/inverted.h"
#include "dgm/bijections/linear.h"
#include "dgm/bijections/permutation.h"
#include "dgm/bijections/stacked.h"
#include "dgm/core/registry.h"
#include "dgm/factorized/split.h"
#include "dgm/flows/flow.h"

namespace dgm::models {

inline Option make_transforms_option(int64_t value) {
  return Option::integer("transforms", value, 1, 1000, "the number of flow layers");
}

inline Option make_hidden_option(std::vector<int64_t> value) {
  return Option::integers("hidden", std::move(value), 1, 16384, "widths of each network's hidden layers");
}

inline Option make_activation_option(std::string value) {
  return Option::choice("activation", std::move(value), get_activation_names(),
                        "the hidden units' activation");
}

inline Option make_bins_option() {
  return Option::integer("bins", 8, 2, maps::Spline::kMaxBins, "bins of each spline");
}

inline Option make_first_option(std::string value) {
  return Option::choice("first", std::move(value), {"whiten", "scale", "none"},
                        "the first linear layer applied to the data");
}

inline Option make_components_option(int64_t value) {
  return Option::integer("components", value, 1, scores::Mixture::kMaxComponents,
                         "Gaussians in each real column's mixture");
}

inline NetworkOptions get_network_options(const Options& options) {
  return {options.integers("hidden"), parse_activation(options.choice("activation"))};
}

inline maps::Spline make_spline(const Options& options) {
  return {.bins = static_cast<int>(options.integer("bins"))};
}

/// Extends `spec`, a model of real features, to categorical features through Split.
inline ModelSpec add_categorical_support(ModelSpec spec) {
  spec.builder = [build_real = spec.builder](const Variables& variables, const Options& options) {
    return Split::of(variables,
                     [build_real, options](const Variables& reals) { return build_real(reals, options); });
  };
  spec.abilities.categories = true;
  return spec;
}

/// Returns a flow of `layers`, preceded by the linear layer that the option `first` selects.
inline std::shared_ptr<Model> make_flow(const Options& options, std::vector<BijectionPtr> layers) {
  const int64_t features = layers.front()->features();
  if (const std::string& first = options.choice("first"); first != "none") {
    layers.insert(layers.begin(), first == "whiten" ? triangular(features) : actnorm(features));
  }
  return std::make_shared<Flow>(inverted(chain(std::move(layers))));
}

/// Returns the spec of a flow of `transforms` layers from `make_layer`, with the features reversed between
/// them. With `shuffle`, every second reversal is a random permutation, which varies the coupling partitions.
inline ModelSpec make_flow_spec(std::string name, std::string summary, std::vector<Option> spec_options,
                                BijectionPtr (*make_layer)(const LayerOptions&, const Options&),
                                bool shuffle = false) {
  const auto build = [=](const Variables& variables, const Options& options) {
    const LayerOptions layer{variables.features, variables.context, get_network_options(options)};
    std::vector<BijectionPtr> layers = {make_layer(layer, options)};
    const int64_t features = layers.front()->features();
    for (int64_t i = 1; i < options.integer("transforms"); ++i) {
      layers.push_back(shuffle && i % 2 == 0 && features > 2 ? random_permutation(features)
                                                             : reversal(features));
      layers.push_back(make_layer(layer, options));
    }
    return make_flow(options, std::move(layers));
  };
  spec_options.push_back(make_first_option("scale"));
  return add_categorical_support({std::move(name), std::move(summary), std::move(spec_options), build});
}

/// Returns a flow of `stack`. A context also gets an affine layer, since a stack needs many maps to shift or
/// scale the density.
inline std::shared_ptr<Model> make_flow(const Stack& stack, const Variables& variables,
                                        const Options& options) {
  const LayerOptions layer{
      variables.features, variables.context, {options.integers("hidden"), Activation::kSilu}};
  if (variables.context == 0) return make_flow(options, {stacked(stack, layer)});
  return make_flow(options, {elementwise(maps::Affine{}, layer), stacked(stack, layer)});
}

/// Returns the spec of the EmbeddedModel `M`, whose hidden layers have the default `width`.
template <class M>
ModelSpec make_embedded_spec(std::string name, std::string summary, int64_t width) {
  Option hidden = make_hidden_option({width, width, width});
  hidden.help = "widths of the embedding and of the hidden layers after it";
  return {std::move(name),
          std::move(summary),
          {hidden, make_components_option(12)},
          [](const Variables& variables, const Options& options) {
            return std::make_shared<M>(variables, options.integer("components"),
                                       NetworkOptions{options.integers("hidden"), Activation::kSilu});
          },
          M::kAbilities};
}

inline Option make_context_hidden_option() {
  Option option = make_hidden_option({64});
  option.help = "hidden layer widths of the context network, if there is a context";
  return option;
}

}  // namespace dgm::models
