"""Estimators for scikit-learn's pipelines and model selection."""

from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, DensityMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import dgm
from dgm._tables import Table, make_array_names, read_input

__all__ = ["DensityEstimator", "Imputer"]

RandomState: TypeAlias = int | np.random.RandomState | None


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The parameters, validation and training that both estimators share."""

    def __init__(
        self, model: str = "auto", *, options: dict[str, Any] | None = None, random_state: RandomState = 0
    ) -> None:
        self.model = model
        self.options = options
        self.random_state = random_state

    def fit(self, X: Table, y: object = None) -> Self:
        """Trains `model_` on `X`, which may have missing values, and text columns if it is a data frame."""
        keywords = {"quiet": True, "seed": _draw_seed(self.random_state)} | (self.options or {})
        model = dgm.fit(self._validate(X, is_training=True), self.model, **keywords)
        # In float32, the rounding of a row's result would depend on the other rows of its batch.
        self.model_ = model.to(dtype="float64")
        return self

    def _validate(self, X: Table, is_training: bool = False) -> pd.DataFrame:
        """Returns `X` as a frame with the column names of training."""
        if not is_training:
            check_is_fitted(self)
        if isinstance(X, pd.DataFrame) or hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
            validate_data(self, X, reset=is_training, skip_check_array=True)
            frame = X if isinstance(X, pd.DataFrame) else read_input(X).source.to_pandas()  # type: ignore[union-attr]
        else:
            minimum = 2 if is_training else 1
            frame = pd.DataFrame(
                validate_data(
                    self,
                    X,
                    reset=is_training,
                    dtype=np.float64,
                    ensure_all_finite="allow-nan",
                    ensure_min_samples=minimum,
                )
            )
        return frame.set_axis(getattr(self, "feature_names_in_", make_array_names(frame.shape[1])), axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class DensityEstimator(DensityMixin, _Estimator):  # type: ignore[misc]
    """Estimates the joint density of a table's columns.

    Args:
        model: A name from `dgm models`.
        options: Further keyword arguments of `dgm.fit`, such as {"max_seconds": 10}.
        random_state: The seed of training.

    Attributes:
        model_: The trained `dgm.Model`.
    """

    def score_samples(self, X: Table) -> NDArray[np.float64]:
        """Returns the log-density of the observed cells of each row."""
        frame = self._validate(X)
        return np.array(self.model_.score(frame)["log_prob"], dtype=np.float64)

    def score(self, X: Table, y: object = None) -> float:
        """Returns the mean log-density of the rows that have an observed cell."""
        return float(np.nanmean(self.score_samples(X)))

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> Table:
        """Returns synthetic rows: a frame if the training columns had names, and otherwise an array."""
        check_is_fitted(self)
        output = "pandas" if hasattr(self, "feature_names_in_") else "numpy"
        return self.model_.sample(n_samples, seed=_draw_seed(random_state), output=output)  # type: ignore[arg-type]


class Imputer(OneToOneFeatureMixin, TransformerMixin, _Estimator):  # type: ignore[misc]
    """Fills missing cells with their conditional means or modes. See DensityEstimator for the parameters."""

    def transform(self, X: Table) -> Table:
        """Returns `X` with its missing cells filled, as an array if all columns are numbers."""
        frame = self._validate(X)
        filled = self.model_.impute(frame)
        return (
            filled.to_numpy(copy=True) if all(map(pd.api.types.is_numeric_dtype, filled.dtypes)) else filled
        )


def _draw_seed(random_state: RandomState) -> int:
    if isinstance(random_state, int):
        return random_state
    return int(check_random_state(random_state).randint(2**31))
