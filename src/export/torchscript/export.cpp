#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/utils.h>

#include <sstream>

#include "core/autocast.h"
#include "core/checks.h"
#include "dgm/export/torchscript.h"
#include "export/torchscript/script.h"
#include "io/output_file.h"

namespace dgm {
namespace {

/// Throws if the serialized module `bytes` and `model` disagree. Compares in float64 to exclude rounding
/// error, on batch sizes that were not traced.
void verify_export(const std::string& bytes, Model& model) {
  constexpr double kTolerance = 1e-6;
  const torch::jit::GraphOptimizerEnabledGuard no_optimization(false);
  std::istringstream stream(bytes);
  torch::jit::Module module = torch::jit::load(stream);
  module.to(torch::kDouble);
  model.to(torch::kDouble);

  const at::Generator generator = make_generator(1);
  for (const torchscript::Method& method : torchscript::list_methods(model)) {
    for (const auto& [row_count, noise_scale] : {std::pair(1, 1.0), std::pair(2, 1.0), std::pair(97, 2.0)}) {
      const std::vector<torch::Tensor> inputs =
          torchscript::make_example_inputs(model, method, row_count, noise_scale, generator);
      const torch::Tensor expected =
          method.call(model, inputs[0], inputs.size() > 1 ? inputs[1] : torch::Tensor());
      const torch::Tensor actual = module.get_method(method.name)({inputs.begin(), inputs.end()}).toTensor();
      if (actual.sizes() != expected.sizes() ||
          !actual.to(expected.dtype()).allclose(expected, kTolerance, kTolerance, /*equal_nan=*/true))
        fail("the traced {} differs from the model's on {} test rows; the model may branch on tensor values",
             method.name, row_count);
    }
  }
}

}  // namespace

void export_torchscript(const Model& model, const std::filesystem::path& path) {
  const c10::InferenceMode no_inference_mode(false);
  const torch::NoGradGuard no_grad;
  const NoAutocastGuard no_autocast;
  const auto clone_model = [&] {
    const std::shared_ptr<Model> clone = std::static_pointer_cast<Model>(model.clone(torch::kCPU));
    clone->eval();
    return clone;
  };
  std::ostringstream bytes;
  try {
    torchscript::build_script_module(*clone_model()).save(bytes);
    verify_export(bytes.str(), *clone_model());
  } catch (const c10::Error& error) {
    fail("cannot export the model: {}", error.what_without_backtrace());
  } catch (const std::exception& error) {
    fail("cannot export the model: {}", error.what());
  }
  OutputFile file(path);
  file.write(bytes.view());
  file.commit();
}

}  // namespace dgm
