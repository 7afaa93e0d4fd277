#include "backends/cuda/device_backend.h"

#include <torch/csrc/autograd/custom_function.h>

#include "backends/aten/differentiable_backward.h"

namespace dgm {
namespace {

using torch::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

template <class T>
T* get_data(const Tensor& tensor) {
  return tensor.defined() ? static_cast<T*>(tensor.data_ptr()) : nullptr;
}

/// A map as saved in its autograd node.
struct DeviceMap : torch::CustomClassHolder {
  const DeviceBackend* backend = nullptr;
  Map map;
  Direction direction = Direction::kForward;

  /// Launches a MapJob on `arrays`, which are in the order of its fields.
  void launch(const std::array<Tensor, 8>& arrays) const {
    const Tensor& x = arrays[0];
    const auto make_job = [&]<class T>(T /*zero*/) -> device::Job {
      return std::apply(
          [&](const auto&... array) {
            return device::MapJob<T>{direction, x.size(0), x.size(1), get_data<T>(array)...};
          },
          arrays);
    };
    backend->launch_threads(map, x.dtype() == torch::kDouble ? make_job(0.0) : make_job(0.0F), x.device());
  }
};

struct FusedMap : torch::autograd::Function<FusedMap> {
  static variable_list forward(AutogradContext* node, const Tensor& x, const Tensor& raw,
                               const c10::intrusive_ptr<DeviceMap>& map) {
    const Tensor y = at::empty_like(x);
    const Tensor log_slopes = at::empty_like(x);
    map->launch({x, raw, y, log_slopes});
    node->save_for_backward({x, raw});
    node->saved_data["map"] = c10::IValue::make_capsule(map);
    return {y, log_slopes.sum(0)};
  }

  static variable_list backward(AutogradContext* node, const variable_list& d_outputs) {
    const auto map = c10::static_intrusive_pointer_cast<DeviceMap>(node->saved_data["map"].toCapsule());
    const variable_list inputs = node->get_saved_variables();
    variable_list gradients;
    if (torch::GradMode::is_enabled()) {
      const auto run_aten = [&](const variable_list& in) {
        return get_aten_backend().apply_map(map->map, map->direction, in[0], in[1]);
      };
      gradients = run_differentiable_backward(run_aten, inputs, d_outputs,
                                              {node->needs_input_grad(0), node->needs_input_grad(1)});
    } else {
      gradients = {at::empty_like(inputs[0]), at::empty_like(inputs[1])};
      map->launch({inputs[0],
                   inputs[1],
                   {},
                   {},
                   d_outputs[0].contiguous(),
                   d_outputs[1].contiguous(),
                   gradients[0],
                   gradients[1]});
    }
    gradients.emplace_back();  // none for `map`
    return gradients;
  }
};

}  // namespace

Mapped DeviceBackend::apply_map(const AnyMap& map, Direction direction, const Tensor& x,
                                const Tensor& raw) const {
  if (!supports(x) || std::holds_alternative<Stack>(map)) return Backend::apply_map(map, direction, x, raw);
  const auto device_map = c10::make_intrusive<DeviceMap>();
  device_map->backend = this;
  device_map->map = std::get<Map>(map);
  device_map->direction = direction;
  const variable_list y = FusedMap::apply(x.contiguous(), raw.to(x.dtype()).contiguous(), device_map);
  return {y[0], y[1]};
}

std::optional<Mapped> DeviceBackend::invert_layer(const LayerSpec& spec, std::span<const Tensor> weights,
                                                  const Tensor& x, const Tensor& context) const {
  const NetworkLayout& layout = spec.layout;
  if (layout.stages() == 1 || layout.layers() > device::SweepJob<float>::kMaxLayers) return std::nullopt;
  const Tensor state = context.defined() ? at::cat({context, x}) : x;
  weights = weights.first(2 * static_cast<size_t>(layout.layers()));
  if (!std::ranges::all_of(weights, [&](const Tensor& weight) {
        return weight.is_contiguous() && weight.dtype() == state.dtype() && weight.device() == state.device();
      }))
    return std::nullopt;

  std::vector<int> starts;
  for (const std::vector<int>& level : layout.starts) starts.append_range(level);
  starts.append_range(spec.feature_starts);
  const Tensor device_starts =
      torch::tensor(starts, torch::kInt).to(state.device(), torch::kInt, /*non_blocking=*/true);
  int64_t unit_count = state.size(0);
  for (int level = 1; level <= layout.layers(); ++level) unit_count += layout.width(level);
  const Tensor units = state.new_empty({unit_count, state.size(1)});
  units.narrow(0, 0, state.size(0)).copy_(state);
  const Tensor log_det = state.new_empty({state.size(1)});

  const auto make_job = [&]<class T>(T /*zero*/) -> device::Job {
    device::SweepJob<T> job{layout.activation,
                            layout.layers(),
                            layout.stages(),
                            spec.context,
                            state.size(1),
                            get_data<int>(device_starts),
                            {},
                            get_data<T>(units),
                            get_data<T>(log_det)};
    std::ranges::transform(weights, job.parameters.begin(), get_data<T>);
    return job;
  };
  launch_threads(std::get<Map>(spec.map), state.dtype() == torch::kDouble ? make_job(0.0) : make_job(0.0F),
                 state.device());
  return Mapped{units.slice(0, spec.context, state.size(0)).clone(), log_det};
}

}  // namespace dgm
