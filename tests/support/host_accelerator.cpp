#include "support/host_accelerator.h"

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "backends/cuda/kernels/blocks.h"
#include "backends/cuda/kernels/threads.h"
#include "support/block_emulator.h"

namespace dgm::test {
namespace {

thread_local std::vector<std::string> recorded_operators;

std::unique_ptr<at::ObserverContext> record_operator(const at::RecordFunction& call) {
  std::string& text = recorded_operators.emplace_back(call.name());
  for (const c10::IValue& input : call.inputs()) {
    if (input.isTensor() && input.toTensor().defined()) text += fmt::format(" {}", input.toTensor().sizes());
  }
  return nullptr;
}

/// Runs `work`, and returns the name and input shapes of each operator that it called.
std::vector<std::string> trace_operators(const std::function<void()>& work) {
  const at::CallbackHandle handle = at::addThreadLocalCallback(
      at::RecordFunctionCallback(record_operator).needsInputs(true).scopes({at::RecordScope::FUNCTION}));
  const auto remove = c10::make_scope_exit([&] { at::removeCallback(handle); });
  recorded_operators.clear();
  work();
  return recorded_operators;
}

}  // namespace

void HostAccelerator::launch_threads(const Map& map, const device::Job& job, torch::Device /*device*/) const {
  ++(job.index() < 2 ? maps : sweeps);
  device::run_threads(map, job, [](int64_t count, const auto& thread) {
    for (int64_t i = count - 1; i >= 0; --i) thread(i);
  });
}

void HostAccelerator::launch_blocks(const device::BlockLaunch& launch, torch::Device /*device*/) const {
  ++block_kernels;
  device::run_blocks(launch, [&](auto kernel, const auto& job) {
    emulate_blocks(launch, [&] { decltype(kernel)::type::run(job); });
  });
}

std::function<void()> HostAccelerator::capture_graph(std::function<void()> work,
                                                     const at::Generator& /*generator*/) const {
  ++graphs;
  return [work = std::move(work), previous = std::vector<std::string>(), call_count = 0]() mutable {
    std::vector<std::string> operators = trace_operators(work);
    EXPECT_FALSE(operators.empty());
    // The first call is a warm-up, which may allocate.
    if (++call_count > 2) {
      EXPECT_TRUE(operators == previous) << "call " << call_count << " differs from the captured one";
    }
    previous = std::move(operators);
  };
}

}  // namespace dgm::test
