#include "cli/runtime.h"

#include <ATen/Parallel.h>

#include "api/resources.h"
#include "cli/cluster.h"
#include "cli/messages.h"
#include "dgm/io/model_file.h"
#include "dgm/latent/dlgm.h"

namespace dgm::cli {
namespace {

int64_t get_default_thread_count() {
  const char* variable = std::getenv("OMP_NUM_THREADS");
  if (const auto count = parse_number<int>(variable != nullptr ? variable : ""); count > 0) return *count;
  const double cpu_count = get_cluster().cpu_share.value_or(std::ranges::count(api::get_affinity_mask(), 1));
  const double quota = api::read_cgroup_limits().cpu_count / get_cluster().local_size;
  // The epsilon compensates for rounding error in the sum of fractional CPU shares.
  return std::max<int64_t>(1, static_cast<int64_t>(std::min(cpu_count, quota) + 1e-6));
}

}  // namespace

Flags make_runtime_flags() {
  return {{"device", "cpu|cuda[:N]", "the device that runs the model (default cpu)"},
          {"dtype", "TYPE", "float32 or float64, for the model's weights"},
          {"threads", "N", "CPU threads (default: the CPUs that this process may use)"},
          {"seed", "N", "the random seed"},
          {"quiet", "", "suppress progress and notes"}};
}

Flag make_samples_flag() {
  return {"samples", "K", "importance samples per row, for models with an estimated density"};
}

Runtime::Runtime(const Arguments& arguments)
    : device_(api::parse_device(arguments.get_string("device").value_or("cpu"), get_cluster().local_rank)),
      dtype_(parse_choice<torch::Dtype>(arguments, "dtype",
                                        {{"float32", torch::kFloat}, {"float64", torch::kDouble}})),
      is_quiet_(arguments.has("quiet")) {
  constexpr int64_t kMaxThreadCount = 1024;
  const int64_t thread_count =
      arguments.get_integer("threads").value_or(std::min(get_default_thread_count(), kMaxThreadCount));
  check_between("--threads", thread_count, 1, kMaxThreadCount);
  at::set_num_threads(static_cast<int>(thread_count));
}

std::shared_ptr<Model> Runtime::load_any_model(const Arguments& arguments) const {
  std::shared_ptr<Model> model = load(arguments.operands().front());
  if (dtype_) model->to(*dtype_);
  model->to(device_);
  if (const auto samples = arguments.get_integer("samples")) {
    check_between("--samples", *samples, 1, Dlgm::kMaxSamples);
    if (auto* latent = get_inner_model(*model).as<Dlgm>()) latent->set_eval_samples(*samples);
  }
  return model;
}

FittedModel Runtime::load_model(const Arguments& arguments) const {
  auto model = std::dynamic_pointer_cast<TableModel>(load_any_model(arguments));
  if (!model)
    fail("{} contains a model without column names; save a dgm::TableModel to use it from the command line",
         arguments.operands().front());
  return FittedModel(model, make_logger());
}

Logger Runtime::make_logger() const { return {.on_warning = warn, .on_note = is_quiet_ ? nullptr : warn}; }

void Runtime::print_note(const std::string& message) const {
  if (!is_quiet_) warn(message);
}

}  // namespace dgm::cli
