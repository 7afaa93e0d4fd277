#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>

namespace dgm {

/// Disables autocast on this thread within its scope. 16-bit floats are too imprecise for log-densities.
class NoAutocastGuard {
  c10::impl::ExcludeDispatchKeyGuard guard_{c10::autocast_dispatch_keyset};
};

}  // namespace dgm
