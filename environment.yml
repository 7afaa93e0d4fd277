# What scripts/dgm and scripts/test build with. environment-cuda.yml serves machines with an NVIDIA GPU.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.14.1=cpu_mkl*
  - libarrow=25.0.0
  - libparquet=25.0.0
  - libiconv
  - libutf8proc=2.11
  - libpng=1.6
  - zlib
  - mpich=5.0
  - gxx=16
  - cmake=4.4
  - ninja=1.13
  - fmt=12.1 # the one that LibTorch was built with
  - cxxopts=3.2
  - muparser=2.3
  - gtest=1.18
  - libboost-devel=1.91
  - libhwy=1.4
  - nlohmann_json=3.12
