# The linters, and compilers for the tests of the C export. clang-tidy needs Clang's headers, and nvcc takes no GCC
# newer than 15.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22
  - clang=22
  - gfortran=15
  - gxx=15
  - shellcheck=0.11
  - ruff=0.16
  - mypy=2.3
