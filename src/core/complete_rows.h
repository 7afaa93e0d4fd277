#pragma once

#include <utility>

namespace dgm {

/// If `is_complete`, declares that this thread's rows contain no NaN within the scope. Models then skip the
/// NaN check, which would synchronize with a GPU.
class CompleteRowsScope {
 public:
  explicit CompleteRowsScope(bool is_complete) : outer_(std::exchange(active_, is_complete)) {}
  ~CompleteRowsScope() { active_ = outer_; }
  CompleteRowsScope(const CompleteRowsScope&) = delete;
  CompleteRowsScope& operator=(const CompleteRowsScope&) = delete;

  static bool is_active() { return active_; }

 private:
  static inline thread_local bool active_ = false;
  bool outer_;
};

}  // namespace dgm
