#pragma once

namespace dgm {

class Backend;

/// Within its scope, this thread uses `backend` for every tensor that `backend` supports.
class BackendScope {
 public:
  explicit BackendScope(const Backend& backend);
  ~BackendScope();
  BackendScope(const BackendScope&) = delete;
  BackendScope& operator=(const BackendScope&) = delete;

 private:
  const Backend* outer_;
};

/// Within its scope, this thread uses the ATen back end, without custom kernels or CUDA graphs.
class PortableScope : BackendScope {
 public:
  PortableScope();
};

}  // namespace dgm
