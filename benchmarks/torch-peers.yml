channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13 # the one that this PyTorch was built for
  - pytorch-cpu=2.14
  - zuko=1.6
  - scikit-learn=1.9
  - pandas=3.0
  - py-xgboost=3.4=cpu*
  - gxx=16
