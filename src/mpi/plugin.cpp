#include "mpi/plugin.h"

#include <mpi.h>

#include <algorithm>
#include <string>

namespace {

MPI_Comm node_communicator = MPI_COMM_NULL;

void all_reduce_sum(void* values, int64_t count, bool is_double) {
  constexpr int64_t kMaxElementsPerCall = 1 << 27;
  for (int64_t first = 0; first < count; first += kMaxElementsPerCall) {
    MPI_Allreduce(MPI_IN_PLACE, static_cast<char*>(values) + first * (is_double ? 8 : 4),
                  static_cast<int>(std::min(kMaxElementsPerCall, count - first)),
                  is_double ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
}

}  // namespace

bool dgm_mpi_supports_pmix() {
  std::string version(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  // MPICH's version string lists its configure options.
  return !version.starts_with("MPICH") || version.contains("-with-pmix") ||
         version.contains("-with-pmi=pmix");
}

void dgm_join_mpi(dgm::MpiWorld* world) {
  int provided_level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided_level);
  MPI_Comm_rank(MPI_COMM_WORLD, &world->rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world->size);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node_communicator);
  MPI_Comm_rank(node_communicator, &world->local_rank);
  MPI_Comm_size(node_communicator, &world->local_size);
  world->all_reduce_sum = all_reduce_sum;
  world->all_reduce_sum_on_node = [](int* values, int count) {
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, node_communicator);
  };
  world->abort = [](int status) { MPI_Abort(MPI_COMM_WORLD, status); };
  world->finalize = [] {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&node_communicator);
    MPI_Finalize();
  };
}
