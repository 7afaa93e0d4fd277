channels:
  - conda-forge
  - nodefaults
dependencies:
  - flowjax=19
