#include "core/cancellation.h"

#include <utility>

namespace dgm {
namespace {

thread_local const std::atomic<bool>* cancellation_flag = nullptr;

}  // namespace

CancellationScope::CancellationScope(const std::atomic<bool>* flag)
    : outer_flag_(std::exchange(cancellation_flag, flag)) {}
CancellationScope::~CancellationScope() { cancellation_flag = outer_flag_; }
const std::atomic<bool>* CancellationScope::get_flag() { return cancellation_flag; }

void throw_if_cancelled() {
  if (cancellation_flag != nullptr && *cancellation_flag) throw Cancelled();
}

}  // namespace dgm
