// The CPUs, GPUs and memory that the operating system allows this process.
#pragma once

#include <torch/types.h>

#include <filesystem>
#include <vector>

namespace dgm::api {

/// Returns 1 for each CPU that this process may run on and 0 for the others. The length is fixed.
std::vector<int> get_affinity_mask();

/// The minimum limits over this process's cgroup (v1 or v2) and its ancestors. Infinite if unlimited.
struct CgroupLimits {
  double cpu_count, memory_bytes;
};

CgroupLimits read_cgroup_limits(const std::filesystem::path& membership_file = "/proc/self/cgroup",
                                const std::filesystem::path& mount_point = "/sys/fs/cgroup");

/// Returns 80% of the bytes that the machine, cgroup and `ulimit` allow each of `process_count` processes.
double get_default_memory_budget(int process_count = 1);

/// Parses `argument`, a size such as 600M or 1.5GiB, and returns it in bytes.
double parse_memory_size(const std::string& argument);

/// Parses `name` as cpu, cuda or cuda:N, and checks that the device exists. For cuda, `local_rank` selects
/// the GPU.
torch::Device parse_device(const std::string& name, int64_t local_rank = 0);

}  // namespace dgm::api
