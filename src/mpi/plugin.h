// The binary's MPI interface. Linking MPI slows startup, so this plugin is loaded only under a launcher.
#pragma once

#include <cstdint>

namespace dgm {

struct MpiWorld {
  int rank, size;
  int local_rank, local_size;  ///< The rank and rank count on this node.
  /// Sums `values`, an array of `count` floats or doubles, in place over all ranks.
  void (*all_reduce_sum)(void* values, int64_t count, bool is_double);
  /// Sums `values` in place over the ranks on this node.
  void (*all_reduce_sum_on_node)(int* values, int count);
  void (*abort)(int status);
  void (*finalize)();
};

}  // namespace dgm

/// Returns whether this MPI supports PMIx-only launchers. May be called before `dgm_join_mpi`.
extern "C" bool dgm_mpi_supports_pmix();

/// Initializes MPI and fills `world`. MPI errors abort all ranks.
extern "C" void dgm_join_mpi(dgm::MpiWorld* world);
