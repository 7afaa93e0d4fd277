#pragma once

#include <atomic>
#include <exception>

namespace dgm {

/// Thrown by `throw_if_cancelled`. It does not derive from Error, so handlers of that do not catch it.
struct Cancelled : std::exception {
  const char* what() const noexcept override { return "the call was cancelled"; }
};

/// Lets another thread cancel this thread's calls, by setting `flag`, while the scope exists. `flag` may be
/// null.
class CancellationScope {
 public:
  explicit CancellationScope(const std::atomic<bool>* flag);
  ~CancellationScope();
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;

  /// Returns this thread's flag, to pass to worker threads.
  static const std::atomic<bool>* get_flag();

 private:
  const std::atomic<bool>* outer_flag_;
};

/// Throws Cancelled if this thread's flag is set. Each public method of a model calls it, through Rows.
void throw_if_cancelled();

}  // namespace dgm
