#include "api/resources.h"

#include <sched.h>
#include <sys/resource.h>
#include <torch/cuda.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>

#include "core/checks.h"
#include "core/text.h"

namespace dgm::api {
namespace {

/// Returns field `index` of the whitespace-separated file `path`, or NaN if it is absent or not positive.
double read_number(const std::filesystem::path& path, int index = 0) {
  std::ifstream file(path);
  double value = 0;
  for (int i = 0; i <= index; ++i) file >> value;
  return file && value > 0 ? value : std::nan("");  // "max" and -1 mean no limit
}

}  // namespace

std::vector<int> get_affinity_mask() {
  std::array<cpu_set_t, 8> sets{};
  ::sched_getaffinity(0, sizeof(sets), sets.data());
  std::vector<int> mask(sets.size() * CPU_SETSIZE);
  for (size_t cpu = 0; cpu < mask.size(); ++cpu)
    mask[cpu] = CPU_ISSET_S(cpu, sizeof(sets), sets.data()) ? 1 : 0;
  return mask;
}

CgroupLimits read_cgroup_limits(const std::filesystem::path& membership_file,
                                const std::filesystem::path& mount_point) {
  CgroupLimits limits{INFINITY, INFINITY};
  std::ifstream lines(membership_file);
  // Each line is "id:controllers:path". v2 lists no controller.
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      const std::filesystem::path directory = mount_point / controllers / group;
      for (const double cpu_count :
           {read_number(directory / "cpu.max") / read_number(directory / "cpu.max", 1),
            read_number(directory / "cpu.cfs_quota_us") / read_number(directory / "cpu.cfs_period_us")})
        limits.cpu_count = std::fmin(limits.cpu_count, cpu_count);
      for (const char* name : {"memory.max", "memory.limit_in_bytes"})
        limits.memory_bytes = std::fmin(limits.memory_bytes, read_number(directory / name));
      if (group.empty()) break;
    }
  }
  return limits;
}

double get_default_memory_budget(int process_count) {
  constexpr double kMappedCodeBytes = 0x1p31;  // address space used by libraries and thread stacks
  const double physical_bytes =
      static_cast<double>(::sysconf(_SC_PHYS_PAGES)) * static_cast<double>(::sysconf(_SC_PAGESIZE));
  rlimit data{};
  rlimit address_space{};
  ::getrlimit(RLIMIT_DATA, &data);
  ::getrlimit(RLIMIT_AS, &address_space);
  return 0.8 * std::min({std::min(physical_bytes, read_cgroup_limits().memory_bytes) / process_count,
                         static_cast<double>(data.rlim_cur),
                         static_cast<double>(address_space.rlim_cur) - kMappedCodeBytes});
}

double parse_memory_size(const std::string& argument) {
  const std::string text = to_lower(trim(argument));
  const size_t unit_index = std::min(text.find_first_of("mgt"), text.size());
  const std::optional<double> number = parse_number<double>(trim(text.substr(0, unit_index)));
  const std::string unit_suffix = text.substr(std::min(unit_index + 1, text.size()));
  if (!number || unit_index == text.size() ||
      !(unit_suffix.empty() || unit_suffix == "b" || unit_suffix == "ib") || !(*number > 0))
    fail<UsageError>("--memory: expected a size such as 600M or 16G, got '{}'", argument);
  return *number * std::pow(1024, 2 + std::string_view("mgt").find(text[unit_index]));
}

torch::Device parse_device(const std::string& name, int64_t local_rank) {
  if (name == "cpu") return torch::kCPU;
  const auto index = name == "cuda"              ? 0
                     : name.starts_with("cuda:") ? parse_number<int>(name.substr(5))
                                                 : std::nullopt;
  if (!index || *index < 0) fail<UsageError>("--device must be cpu, cuda or cuda:N, got '{}'", name);
  if (!torch::cuda::is_available())
    fail("--device {}: no GPU is available, or this LibTorch was built without CUDA", name);
  const auto count = static_cast<int>(torch::cuda::device_count());
  if (name == "cuda") return {torch::kCUDA, static_cast<c10::DeviceIndex>(local_rank % count)};
  if (*index >= count) fail("--device {}: this machine has {}", name, format_count(count, "GPU"));
  return {torch::kCUDA, static_cast<c10::DeviceIndex>(*index)};
}

}  // namespace dgm::api
