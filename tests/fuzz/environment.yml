# The compiler of scripts/sanitize, with its run-time libraries.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-22
  - compiler-rt=22
