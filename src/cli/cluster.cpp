#include "cli/cluster.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "api/resources.h"
#include "cli/launch.h"
#include "core/checks.h"
#include "core/text.h"
#include "mpi/plugin.h"

namespace dgm::cli {
namespace {

MpiWorld mpi_world{};
Cluster current_cluster;

/// Loads and initializes MPI. Returns false if this build has no MPI compatible with `launch`.
bool initialize_mpi(const LaunchInfo& launch) {
  void* library = ::dlopen("libdgm_mpi.so", RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) return false;
  if (launch.uses_pmix() &&
      !reinterpret_cast<decltype(&dgm_mpi_supports_pmix)>(::dlsym(library, "dgm_mpi_supports_pmix"))())
    return false;
  reinterpret_cast<decltype(&dgm_join_mpi)>(::dlsym(library, "dgm_join_mpi"))(&mpi_world);
  if (mpi_world.size != launch.size.value_or(mpi_world.size) || launch.rank >= mpi_world.size)
    fail(
        "this process was started by the launcher of a different MPI implementation; use the mpiexec of the "
        "MPI that dgm was built with");
  return true;
}

/// Collective. Returns the sum over the CPUs in the affinity mask of 1 / (ranks that may run on that CPU).
double compute_cpu_share() {
  const std::vector<int> mask = api::get_affinity_mask();
  std::vector<int> rank_counts = mask;
  mpi_world.all_reduce_sum_on_node(rank_counts.data(), static_cast<int>(rank_counts.size()));
  double share = 0;
  for (size_t cpu = 0; cpu < mask.size(); ++cpu)
    share += static_cast<double>(mask[cpu]) / std::max(rank_counts[cpu], 1);
  return share;
}

/// Returns whether this is rank 0. Other ranks print `reason` for skipping the command.
bool defer_to_rank_zero(const LaunchInfo& launch, std::string_view reason) {
  if (launch.rank > 0)
    fmt::print(stderr, "dgm, rank {}: {}, so rank 0 runs the command alone; unset {} for separate runs\n",
               launch.rank, reason, launch.rank_variable);
  return launch.rank == 0;
}

}  // namespace

const Cluster& get_cluster() { return current_cluster; }

bool join_cluster() {
  const std::optional<LaunchInfo> launch = detect_launch();
  if (!launch) return true;
  if (!initialize_mpi(*launch))
    return defer_to_rank_zero(*launch, "this dgm was not built against the launcher's MPI");
  const auto all_reduce_sum = [](const torch::Tensor& values) {
    mpi_world.all_reduce_sum(values.data_ptr(), values.numel(), values.dtype() == torch::kDouble);
  };
  current_cluster = {{mpi_world.rank, mpi_world.size, all_reduce_sum},
                     mpi_world.local_rank,
                     mpi_world.local_size,
                     compute_cpu_share()};
  return true;
}

// Does not initialize MPI, which a rank can do only once and which blocks if a rank runs another program.
bool should_run_command(bool writes_to_stdout) {
  const std::optional<LaunchInfo> launch = detect_launch();
  if (!launch) return true;
  if (writes_to_stdout && !launch->is_nested() && !std::filesystem::is_regular_file("/dev/stdout"))
    return defer_to_rank_zero(*launch, "the ranks share standard output");
  current_cluster.local_size = launch->local_size;
  // Ranks that the launcher has not bound to CPUs divide all CPUs equally.
  if (const auto cpu_count = std::ranges::count(api::get_affinity_mask(), 1);
      cpu_count == ::sysconf(_SC_NPROCESSORS_ONLN))
    current_cluster.cpu_share = static_cast<double>(cpu_count) / launch->local_size;
  return true;
}

void leave_cluster() {
  if (mpi_world.size > 0) std::exchange(mpi_world, {}).finalize();
}

int report_failure(const char* message, int status) {
  // Delay, so that if every rank fails, rank 0 aborts the others before they print the same message.
  if (mpi_world.rank > 0) {
    std::this_thread::sleep_for(std::chrono::seconds(2));
    std::fprintf(stderr, "dgm, rank %d: %s\n", mpi_world.rank, message);
  } else {
    std::fprintf(stderr, "dgm: %s\n", message);
  }
  if (mpi_world.size <= 1) return status;
  // mpiexec discards output that it has not forwarded before the abort.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  mpi_world.abort(status);
  return status;
}

}  // namespace dgm::cli
