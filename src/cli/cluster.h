// The processes of one `mpiexec -n N dgm ...`.
#pragma once

#include "dgm/train/process_group.h"

namespace dgm::cli {

struct Cluster {
  ProcessGroup process_group;
  int local_rank = 0, local_size = 1;  ///< The rank and rank count on this node.
  /// This rank's fractional share of the CPUs in its affinity mask. Unset without MPI.
  std::optional<double> cpu_share = {};
};

/// Returns the current cluster, which contains only this process until `join_cluster` initializes MPI.
const Cluster& get_cluster();

/// Initializes MPI under a PMI or PMIx launcher. Returns whether this process runs a distributed command.
bool join_cluster();

/// Returns whether this process runs a non-distributed command. If `writes_to_stdout` and the ranks share
/// standard output, only rank 0 does.
bool should_run_command(bool writes_to_stdout);

/// Waits for all ranks, and finalizes MPI.
void leave_cluster();

/// Prints `message`, and aborts any other ranks with exit code `status`. Returns `status`.
int report_failure(const char* message, int status);

}  // namespace dgm::cli
