# environment.yml with the newest CUDA build of LibTorch, which decides the versions of Arrow and GoogleTest.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.10.0=cuda130_mkl*
  - cuda-version=13.0
  - libarrow
  - libparquet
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
  - gtest
  - libhwy=1.4
  - nlohmann_json=3.12
