#pragma once

#include <optional>
#include <string>

namespace dgm::cli {

/// This process's rank and the rank counts, read from an MPI launcher's environment variables.
struct LaunchInfo {
  std::string rank_variable;
  int rank;
  std::optional<int> size;  ///< Unset under PMIx and `mpiexec -pmi-port`.
  int local_size = 1;       ///< The rank count on this node, if the launcher provides it.

  bool uses_pmix() const { return rank_variable == "PMIX_RANK"; }

  /// Returns whether the launcher started a script or another program, which in turn started this process.
  bool is_nested() const;
};

/// Returns the launch parameters, or nullopt if this process is not part of a multi-rank launch.
std::optional<LaunchInfo> detect_launch();

}  // namespace dgm::cli
