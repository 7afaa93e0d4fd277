#include "tensor_operator.h"

#include <c10/util/Synchronized.h>
#include <torch/library.h>

#include <random>

#include "dgm/core/error.h"

namespace dgm::python {
namespace {

using ModelMap = std::map<int64_t, std::weak_ptr<const Model>>;

c10::Synchronized<ModelMap>& get_models() {
  static c10::Synchronized<ModelMap> models;
  return models;
}

torch::Tensor compute_log_prob(int64_t key, const torch::Tensor& x,
                               const std::optional<torch::Tensor>& context) {
  const std::shared_ptr<const Model> model =
      get_models().withLock([&](ModelMap& models) { return models[key].lock(); });
  TORCH_CHECK(model, "log_prob was traced from a dgm model that no longer exists; use Model.export instead");
  try {
    return model->log_prob(x, context.value_or(torch::Tensor()));
  } catch (const UsageError& error) {
    TORCH_CHECK_VALUE(false, error.what());
  }
}

}  // namespace

// A trace records the key, which is random so that it matches no model of another process.
int64_t register_model(const std::shared_ptr<const Model>& model) {
  std::random_device device;
  const int64_t key = std::uniform_int_distribution<int64_t>()(device);
  get_models().withLock([&](ModelMap& models) {
    std::erase_if(models, [](const auto& entry) { return entry.second.expired(); });
    models[key] = model;
  });
  return key;
}

}  // namespace dgm::python

TORCH_LIBRARY(_dgm, library) { library.def("log_prob", &dgm::python::compute_log_prob); }
