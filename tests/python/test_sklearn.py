import numpy as np
import pytest
from dgm.sklearn import DensityEstimator, Imputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks


@pytest.mark.filterwarnings("ignore::dgm.DataWarning")
@parametrize_with_checks([DensityEstimator(), Imputer("gmm")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_prefers_full_covariance(gaussian_frame):
    grid = [{"set": {"components": 1, "covariance": covariance}} for covariance in ["diagonal", "full"]]
    search = GridSearchCV(DensityEstimator("gmm"), {"options": grid}, cv=2).fit(gaussian_frame)
    assert search.best_index_ == 1


def test_imputer_in_pipeline(gaussian_frame):
    frame = gaussian_frame.copy()
    frame.iloc[::3, 1] = np.nan
    imputer = Imputer("gmm", options={"set": {"components": 1}}).set_output(transform="pandas")
    pipeline = make_pipeline(imputer, LinearRegression()).fit(frame, gaussian_frame["b"])
    np.testing.assert_allclose(pipeline[-1].coef_, [0, 1], atol=0.05)
    assert imputer.transform(frame).index.equals(frame.index)
