# What scripts/gpu-check builds with. It has no LibTorch: pip adds the official wheel.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - gxx=16
  - cmake=4.4
  - ninja=1.13
  - gtest=1.18
  - libboost-devel=1.91
