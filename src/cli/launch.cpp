#include "cli/launch.h"

#include <unistd.h>

#include <fstream>

#include "core/text.h"

namespace dgm::cli {
namespace {

std::optional<int> read_integer_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? parse_number<int>(value) : std::nullopt;
}

}  // namespace

bool LaunchInfo::is_nested() const {
  std::ifstream parent_environment(fmt::format("/proc/{}/environ", ::getppid()));
  for (std::string entry; std::getline(parent_environment, entry, '\0');) {
    if (entry == fmt::format("{}={}", rank_variable, rank)) return true;
  }
  return false;
}

std::optional<LaunchInfo> detect_launch() {
  // mpiexec sets both variables, so if one is missing, the user unset it to request independent runs.
  if (read_integer_variable("PMI_RANK").has_value() != read_integer_variable("PMI_SIZE").has_value())
    return std::nullopt;
  std::optional<int> size;
  for (const char* name : {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (!size) size = read_integer_variable(name);
  }
  const std::optional<int> local_size = read_integer_variable("MPI_LOCALNRANKS").or_else([] {
    return read_integer_variable("OMPI_COMM_WORLD_LOCAL_SIZE");
  });
  for (const char* name : {"PMI_RANK", "PMI_ID", "PMIX_RANK"}) {
    if (const std::optional<int> rank = read_integer_variable(name); rank && size != 1)
      return LaunchInfo{name, *rank, size, std::max(1, local_size.value_or(1))};
  }
  return std::nullopt;
}

}  // namespace dgm::cli
