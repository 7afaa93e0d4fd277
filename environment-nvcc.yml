# The CUDA toolkit, which a CUDA LibTorch's CMake package asks for. It stands apart from environment-cuda.yml because
# nvcc 13.0 takes no GCC newer than 15.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  - libcublas-dev
  - libcufft-dev
  - libcurand-dev
  - gxx=15
