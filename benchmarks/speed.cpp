// Prints the median time in milliseconds of each job on each workload, as one JSON line per workload.
//
//   dgm_speed [--device cuda] [--threads N] [--dtype float64] [--portable] [--jobs A,B]
//             [--seconds S] [WORKLOAD...]
//
// workload.h describes the workloads. The extra workload `ceiling` measures the GFLOP/s of large products.
// If the environment has DGM_SPEED_AVX2, dgm's kernels do not use AVX-512.

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <hwy/targets.h>
#include <torch/cuda.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/tensors.h"
#include "core/text.h"
#include "workload.h"

namespace dgm::benchmarks {
namespace {

double compute_median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

struct Timer {
  torch::Device device = torch::kCPU;
  torch::Dtype dtype = torch::kFloat;
  std::vector<std::string> jobs = {"em", "step", "score", "row", "event", "draw", "sample"};
  double seconds = 1.5;

  double measure_milliseconds(const std::function<void()>& job) const {
    using Clock = std::chrono::steady_clock;
    constexpr int kWarmupRuns = 2;
    std::vector<double> times;
    for (const auto end = Clock::now() + std::chrono::duration<double>(seconds);
         Clock::now() < end || times.size() < kWarmupRuns + 3;) {
      const auto start = Clock::now();
      job();
      if (device.is_cuda()) torch::cuda::synchronize();
      times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    }
    return compute_median({times.begin() + kWarmupRuns, times.end()});
  }
};

/// Records the end time of each training step. Stops training after both `min_steps` and `min_seconds`.
struct StepTimer : Callback {
  StepTimer(size_t steps, double seconds) : min_steps(steps), min_seconds(seconds) {}

  void on_step(Progress& progress) override {
    if (torch::cuda::is_available()) torch::cuda::synchronize();
    times.push_back(progress.seconds);
    if (times.size() >= min_steps && times.back() - times.front() >= min_seconds)
      progress.stop_reason = "timed";
  }

  size_t min_steps;
  double min_seconds;
  std::vector<double> times;
};

/// Returns the mean milliseconds of 20 EM iterations on unit-variance clusters with centres from N(0, 3²).
double time_em(const Workload& workload) {
  Model& mixture = *workload.model;
  const int64_t rows = workload.em_rows;
  constexpr int64_t kIterations = 20;
  const torch::Tensor centres = 3 * torch::randn({mixture.latent_features(), mixture.features()});
  const Dataset data = workload.generate_rows(rows);
  const torch::Tensor shifts = centres.index_select(0, torch::randint(centres.size(0), {rows}, torch::kLong));
  if (!mixture.variables().has_categories()) data.x.add_(shifts.to(data.x.options()));
  const auto step_timer = std::make_shared<StepTimer>(kIterations + 1, 0);
  train(mixture, data, {.epochs = kIterations + 1, .valid_fraction = 0, .callbacks = {step_timer}});
  return 1e3 * (step_timer->times.back() - step_timer->times.front()) / kIterations;
}

/// Returns the median milliseconds of a `train` step, with batching, gradient clipping and weight averaging.
std::optional<double> time_step(const Workload& workload, const Timer& timer) {
  constexpr int64_t kBatches = 64;
  const auto step_timer = std::make_shared<StepTimer>(/*steps=*/12, timer.seconds);
  train(*workload.model, workload.generate_rows(kBatches * workload.batch),
        {.epochs = 1'000'000, .batch_size = workload.batch, .valid_fraction = 0, .callbacks = {step_timer}});
  std::vector<double>& times = step_timer->times;
  if (times.empty()) return std::nullopt;  // the model was fitted in closed form
  std::adjacent_difference(times.begin(), times.end(), times.begin());
  return 1e3 * compute_median({times.begin() + 1, times.end()});
}

double time_evaluator(const Workload& workload, const Timer& timer, bool is_sampling) {
  constexpr int kCalls = 100;  // amortises the clock's overhead
  const Dataset row = workload.generate_rows(1);
  Evaluator evaluator(workload.model);
  std::vector<double> x = to_vector(row.x);
  const std::vector<double> context = to_vector(row.context);
  std::mt19937_64 engine(std::random_device{}());
  const auto run_calls = [&] {
    for (int i = 0; i < kCalls; ++i)
      is_sampling ? evaluator.sample(engine, x, context) : void(evaluator.log_prob(x, context));
  };
  return timer.measure_milliseconds(run_calls) / kCalls;
}

/// Returns the milliseconds of `job`, or nullopt if `workload` or the device does not support it.
std::optional<double> time_job(const std::string& job, const Workload& workload, const Timer& timer) {
  const Model& model = *workload.model;
  if (job == "em") return workload.em_rows > 0 ? std::optional(time_em(workload)) : std::nullopt;
  if (job == "step") return workload.em_rows == 0 ? time_step(workload, timer) : std::nullopt;
  const torch::NoGradGuard no_grad;
  if (job == "event" || job == "draw")
    return timer.device.is_cpu() ? std::optional(time_evaluator(workload, timer, job == "draw"))
                                 : std::nullopt;
  const Dataset rows = workload.generate_rows(job == "row" ? 1 : workload.rows);
  if (job == "sample") return timer.measure_milliseconds([&] { model.sample(rows.rows(), rows.context); });
  if (job == "score" || job == "row")
    return timer.measure_milliseconds([&] { model.log_prob(rows.x, rows.context); });
  throw UsageError("unknown job " + job);
}

nlohmann::ordered_json time_jobs(const std::string& name, const Timer& timer) {
  torch::manual_seed(0);
  const Workload workload(name);
  workload.model->to(timer.device, timer.dtype);
  nlohmann::ordered_json result = {{"workload", name},
                                   {"batch", workload.batch},
                                   {"rows", workload.rows},
                                   {"em_rows", workload.em_rows},
                                   {"multiply_adds", workload.count_multiply_adds()}};
  for (const std::string& job : timer.jobs) {
    if (const std::optional<double> time = time_job(job, workload, timer)) result[job] = *time;
  }
  return result;
}

/// Measures the peak GFLOP/s of LibTorch's BLAS, and of dgm's GEMM on a dense network.
nlohmann::ordered_json measure_peak_gflops(const Timer& timer) {
  constexpr int64_t kRows = 4096;
  constexpr int64_t kWidth = 192;
  constexpr int64_t kDepth = 8;
  const torch::NoGradGuard no_grad;
  const torch::Tensor square = torch::randn({1024, 1024}, torch::dtype(timer.dtype).device(timer.device));
  DenseNetwork network(1, 1, {std::vector(kDepth + 1, kWidth)});
  network.to(timer.device, timer.dtype);
  const torch::Tensor x = square.flatten().slice(0, 0, kRows).unsqueeze(1);
  return {
      {"workload", "ceiling"},
      {"blas", 2e-6 * std::pow(square.size(0), 3) / timer.measure_milliseconds([&] { square.mm(square); })},
      {"dgm",
       2e-6 * kRows * kDepth * kWidth * kWidth / timer.measure_milliseconds([&] { network.forward(x); })}};
}

void run_benchmarks(const std::vector<std::string>& arguments) {
  if (std::getenv("DGM_SPEED_AVX2") != nullptr) hwy::DisableTargets(HWY_AVX3);
  Timer timer;
  std::optional<PortableScope> portable;
  std::vector<std::string> workloads;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == "--device") {
      timer.device = torch::Device(arguments.at(++i));
    } else if (arguments[i] == "--threads") {
      at::set_num_threads(std::stoi(arguments.at(++i)));
    } else if (arguments[i] == "--dtype") {
      timer.dtype = arguments.at(++i) == "float64" ? torch::kDouble : torch::kFloat;
    } else if (arguments[i] == "--jobs") {
      timer.jobs = split_list(arguments.at(++i));
    } else if (arguments[i] == "--seconds") {
      timer.seconds = std::stod(arguments.at(++i));
    } else if (arguments[i] == "--portable") {
      portable.emplace();
    } else {
      workloads.push_back(arguments[i]);
    }
  }
  for (const std::string& name : workloads.empty() ? get_workload_names() : workloads) {
    fmt::print("{}\n", (name == "ceiling" ? measure_peak_gflops(timer) : time_jobs(name, timer)).dump());
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace dgm::benchmarks

int main(int argc, char** argv) try {
  dgm::benchmarks::run_benchmarks({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "dgm_speed: %s\n", error.what());
  return 1;
}
