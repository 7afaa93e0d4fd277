"""Generative models of tables: synthetic rows, imputation, prediction intervals, outliers and posteriors.

model = dgm.fit(frame)
synthetic = model.sample(1000)
"""

# The extension uses the LibTorch and Arrow libraries that these two load.
import pyarrow  # noqa: F401
import torch

try:
    from dgm import _native
except ImportError as error:
    raise ImportError(
        f"dgm needs the releases of torch and pyarrow that it was built with, but found torch "
        f"{torch.__version__} and pyarrow {pyarrow.__version__}; run 'pip check' ({error})"
    ) from error

from dgm._errors import DataWarning, Error, UsageError
from dgm._fit import fit, load
from dgm._model import Model
from dgm._results import Evaluation, Expectation, Report

if torch.__version__.split(".")[:2] != _native.TORCH_VERSION.split(".")[:2]:
    raise ImportError(f"dgm was built with torch {_native.TORCH_VERSION}, but found {torch.__version__}")

__version__ = _native.VERSION
__all__ = [
    "DataWarning",
    "Error",
    "Evaluation",
    "Expectation",
    "Model",
    "Report",
    "UsageError",
    "fit",
    "load",
]
