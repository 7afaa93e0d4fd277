// When preloaded into a program with a CPU build of LibTorch, this library registers a "cuda" device whose
// operators run on the CPU. As on a real GPU, an operator rejects tensors or generators from different
// devices, and reading device memory from the host crashes. It does not test real kernels or performance.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <torch/library.h>

#include <atomic>
#include <set>

namespace {

c10::Device get_gpu_device() { return {c10::kCUDA, 0}; }
std::atomic<int64_t> sync_count = 0;

struct DeviceGuardImpl : c10::impl::NoOpDeviceGuardImpl<c10::kCUDA> {
  c10::Device exchangeDevice(c10::Device /*device*/) const override { return get_gpu_device(); }
  c10::Device getDevice() const override { return get_gpu_device(); }
  c10::Stream getStream(c10::Device /*device*/) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, get_gpu_device());
  }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
  void record(void** /*event*/, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
};

struct GpuGenerator : c10::GeneratorImpl {
  at::Generator host = at::detail::createCPUGenerator();

  GpuGenerator() : GeneratorImpl(get_gpu_device(), c10::DispatchKeySet(c10::DispatchKey::CUDA)) {}
  void set_current_seed(uint64_t seed) override { host.set_current_seed(~seed); }
  uint64_t current_seed() const override { return ~host.current_seed(); }
  void set_offset(uint64_t /*offset*/) override {}
  uint64_t get_offset() const override { return 0; }
  uint64_t seed() override { return host.seed(); }
  void set_state(const c10::TensorImpl& state) override { host.unsafeGetGeneratorImpl()->set_state(state); }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    return host.getIntrusivePtr()->get_state();
  }
  GeneratorImpl* clone_impl() const override { return new GpuGenerator; }
};

/// Returns a DataPtr that owns the `host` storage and has an invalid address, so that dereferencing it
/// faults.
c10::DataPtr make_inaccessible_pointer(const c10::Storage& host) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(host.data()) | (uintptr_t{1} << 62U);
  return {reinterpret_cast<void*>(address),  // NOLINT(performance-no-int-to-ptr)
          new c10::Storage(host), [](void* storage) { delete static_cast<c10::Storage*>(storage); },
          get_gpu_device()};
}

const c10::Storage& get_host_storage(const at::Tensor& gpu) {
  return *static_cast<c10::Storage*>(gpu.storage().data_ptr().get_context());
}

at::Tensor make_tensor_like(const at::Tensor& prototype, c10::Storage storage, c10::DispatchKey key) {
  const c10::InferenceMode with_version_counter(false);
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key),
                                                               prototype.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(prototype.sizes(), prototype.strides(),
                                                      prototype.storage_offset());
  return tensor;
}

/// One operator call, in which each device tensor is replaced with a host tensor that shares its memory.
class OperatorCall {
 public:
  c10::IValue to_host(const c10::IValue& value) {
    if (value.isDevice()) return c10::Device(c10::kCPU);
    if (value.isGenerator()) {
      TORCH_CHECK(value.toGenerator().device().is_cuda(), "expected a CUDA generator, got a CPU generator");
      return value.toGenerator().get<GpuGenerator>()->host;
    }
    return map_tensors(value, [this](const at::Tensor& tensor) {
      has_host_tensor = has_host_tensor || (!tensor.is_cuda() && tensor.dim() > 0);
      has_bool_tensor = has_bool_tensor || tensor.dtype() == at::kBool;
      const at::Tensor host = tensor.is_cuda()
                                  ? make_tensor_like(tensor, get_host_storage(tensor), c10::DispatchKey::CPU)
                                  : tensor;
      return tensor_pairs_.emplace_back(tensor, host).second;
    });
  }

  /// Copies the storage size, shape and strides of each resized host argument to its device tensor.
  void propagate_resizes() const {
    for (const auto& [gpu, host] : tensor_pairs_) {
      if (!gpu.is_cuda()) continue;
      if (gpu.storage().nbytes() != host.storage().nbytes()) {
        gpu.storage().set_data_ptr_noswap(make_inaccessible_pointer(host.storage()));
        gpu.storage().set_nbytes(host.storage().nbytes());
      }
      if (gpu.sizes() != host.sizes() || gpu.strides() != host.strides())
        gpu.unsafeGetTensorImpl()->set_sizes_and_strides(host.sizes(), host.strides(), host.storage_offset());
    }
  }

  c10::IValue to_gpu(const c10::IValue& value) const {
    return map_tensors(value, [this](const at::Tensor& result) {
      c10::Storage storage(c10::Storage::use_byte_size_t(), result.storage().nbytes(),
                           make_inaccessible_pointer(result.storage()));
      for (const auto& [gpu, host] : tensor_pairs_) {
        if (result.is_same(host)) return gpu;
        if (gpu.is_cuda() && result.is_alias_of(host)) storage = gpu.storage();
      }
      return make_tensor_like(result, storage, c10::DispatchKey::CUDA);
    });
  }

  bool has_host_tensor = false, has_bool_tensor = false;

 private:
  static c10::IValue map_tensors(const c10::IValue& value,
                                 const std::function<at::Tensor(const at::Tensor&)>& transform) {
    if (value.isTensor()) return value.toTensor().defined() ? transform(value.toTensor()) : value;
    if (!value.isList()) return value;
    c10::impl::GenericList list(value.toList().elementType());
    for (const c10::IValue& entry : value.toListRef()) list.push_back(map_tensors(entry, transform));
    return list;
  }

  std::vector<std::pair<at::Tensor, at::Tensor>> tensor_pairs_;
};

void run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  static const std::set<std::string> kMixedDeviceOps = {"aten::copy_", "aten::index",
                                                        "aten::_index_put_impl_"};
  static const std::set<std::string> kSynchronizingOps = {"aten::_local_scalar_dense",
                                                          "aten::nonzero",
                                                          "aten::masked_select",
                                                          "aten::equal",
                                                          "aten::_unique2",
                                                          "aten::bincount"};
  const std::string& name = op.schema().name();
  const auto get_stack_top = [&](size_t count) { return std::span(*stack).last(count); };
  OperatorCall call;
  const std::span arguments = get_stack_top(op.schema().arguments().size());
  const bool is_cross_device_copy =
      name == "aten::copy_" && arguments[0].toTensor().device() != arguments[1].toTensor().device();
  for (c10::IValue& argument : arguments) argument = call.to_host(argument);
  TORCH_CHECK(!call.has_host_tensor || kMixedDeviceOps.contains(name), name,
              ": expected all tensors to be on the same device");
  if (call.has_host_tensor || is_cross_device_copy || kSynchronizingOps.contains(name) ||
      (name == "aten::index" && call.has_bool_tensor))
    ++sync_count;
  {
    const c10::impl::ExcludeDispatchKeyGuard below_autograd(
        c10::autograd_dispatch_keyset_with_ADInplaceOrView);
    op.callBoxed(stack);
  }
  call.propagate_resizes();
  for (c10::IValue& result : get_stack_top(op.schema().returns().size())) result = call.to_gpu(result);
}

C10_REGISTER_GUARD_IMPL(CUDA, DeviceGuardImpl);

}  // namespace

namespace at {

struct CUDAHooks : CUDAHooksInterface {
  explicit CUDAHooks(CUDAHooksArgs /*arguments*/) {}
  void init() const override {}
  bool hasCUDA() const override { return true; }
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(DeviceIndex /*index*/) const override { return true; }
  int getNumGPUs() const override { return 1; }
  DeviceIndex deviceCount() const override { return 1; }
  DeviceIndex getCurrentDevice() const override { return 0; }
  void deviceSynchronize(DeviceIndex /*index*/) const override {}
  Generator getNewGenerator(DeviceIndex /*index*/) const override { return make_generator<GpuGenerator>(); }
  const Generator& getDefaultGenerator(DeviceIndex /*index*/) const override {
    static const Generator generator = make_generator<GpuGenerator>();
    return generator;
  }
};

REGISTER_CUDA_HOOKS(CUDAHooks);

}  // namespace at

TORCH_LIBRARY_IMPL(_, CUDA, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
}

// LibTorch implements these operators for every device, so they would bypass the fallback and look up a real
// CUDA kernel.
TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  for (const char* name : {"copy_"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
}

/// Returns the number of host-device synchronizations so far.
extern "C" int64_t dgm_fake_gpu_get_sync_count() { return sync_count; }
