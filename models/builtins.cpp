#include "dgm/models/builtins.h"

namespace dgm {

// Listed explicitly, because a static link would drop self-registering object files.
// clang-format off
#define DGM_BUILTIN_MODELS(X)                                                   \
  X(auto) X(nsf) X(nsf_coupling) X(maf) X(iaf) X(realnvp) X(planar) X(radial)   \
  X(made) X(embedded_made) X(any_order) X(bayes_net) X(gmm) X(dlgm)
// clang-format on

namespace models {
#define DGM_DECLARE(name) ModelSpec make_##name##_spec();
DGM_BUILTIN_MODELS(DGM_DECLARE)
}  // namespace models

Registry& registry() {
  static Registry instance = [] {
    Registry builtins;
#define DGM_ADD(name) builtins.add(models::make_##name##_spec());
    DGM_BUILTIN_MODELS(DGM_ADD)
    return builtins;
  }();
  return instance;
}

std::shared_ptr<Model> make_model(std::string_view name, int64_t features, int64_t context,
                                  const Settings& settings) {
  return registry().recipe(name, settings).build({features, context});
}

}  // namespace dgm
