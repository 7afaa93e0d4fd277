# For the Python tests, tutorial.ipynb, load_export.py and the generated reference. scripts/test installs it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13 # the one that this PyTorch was built for
  - pytorch-cpu=2.14.1 # PyTorch and Arrow must have the versions in ../environment.yml
  - pyarrow-core=25.0.0
  - nanobind
  - pandas
  - polars
  - scikit-learn
  - tqdm
  - pytest
  - nbclient
  - ipykernel
  - doxygen=1.18
