"""Compares the default model's imputations with those of MissForest and of XGBoost."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import MIXED_TABLES, load_mixed_table, read_table
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from tools import print_heading, print_row, run_dgm, time_call
from xgboost import XGBClassifier, XGBRegressor

MAX_ROWS = 10_000
MISSING_RATE = 0.3
FOREST_OPTIONS = {"n_estimators": 50, "max_features": "sqrt", "n_jobs": -1, "random_state": 0}
BOOSTER_OPTIONS = {
    "n_estimators": 150,
    "max_depth": 5,
    "learning_rate": 0.05,
    "subsample": 0.8,
    "min_child_weight": 5,
}


class CodedTable:
    """An incomplete table as a matrix, with each label replaced by its index."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.names = list(table)
        self.labels = {name: table[name].dropna().unique() for name in table.select_dtypes(exclude="number")}
        indices = {name: {label: i for i, label in enumerate(labels)} for name, labels in self.labels.items()}
        self.values = table.assign(**{name: table[name].map(indices[name]) for name in indices}).to_numpy(
            float
        )
        self.is_missing = np.isnan(self.values)
        self.filled = self.values.copy()
        for column, name in enumerate(self.names):
            mode_or_mean = indices[name][table[name].mode()[0]] if name in indices else table[name].mean()
            self.filled[self.is_missing[:, column], column] = mode_or_mean

    def update_columns(
        self, inputs: np.ndarray, estimators: tuple[type, type], options: dict[str, Any]
    ) -> None:
        """Predicts each column's missing cells from the other `inputs`, with a regressor or a classifier."""
        for column, name in enumerate(self.names):
            others, is_missing = np.delete(inputs, column, axis=1), self.is_missing[:, column]
            estimator = estimators[name in self.labels](**options)
            estimator.fit(others[~is_missing], self.values[~is_missing, column])
            self.filled[is_missing, column] = estimator.predict(others[is_missing])

    def decode_table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.filled, columns=self.names)
        return table.assign(
            **{name: labels[table[name].to_numpy(int)] for name, labels in self.labels.items()}
        )


def impute_with_missforest(table: pd.DataFrame) -> pd.DataFrame:
    """Four rounds of random forests, each on the latest imputations (Stekhoven and Bühlmann 2012)."""
    coded = CodedTable(table)
    for _ in range(4):
        coded.update_columns(coded.filled, (RandomForestRegressor, RandomForestClassifier), FOREST_OPTIONS)
    return coded.decode_table()


def impute_with_xgboost(table: pd.DataFrame) -> pd.DataFrame:
    """One booster for each column, which takes missing inputs as they are."""
    coded = CodedTable(table)
    coded.update_columns(coded.values, (XGBRegressor, XGBClassifier), BOOSTER_OPTIONS)
    return coded.decode_table()


def impute_with_dgm(table: pd.DataFrame) -> pd.DataFrame:
    table.to_csv("incomplete.csv", index=False)
    run_dgm("train", "incomplete.csv", "--out", "m.dgm")
    run_dgm("impute", "m.dgm", "incomplete.csv", "--seed", 1, "--out", "filled.csv")
    return read_table("filled.csv")


def compare_imputation(data_directory: Path, tables: list[str], with_peers: bool) -> None:
    peers = {"MissForest": impute_with_missforest, "XGBoost": impute_with_xgboost} if with_peers else {}
    print_heading("table", "method", "mean R² of numbers", "mean accuracy of text", "seconds")
    for name in tables or MIXED_TABLES:
        expected = load_mixed_table(data_directory, name)[0].dropna().head(MAX_ROWS).reset_index(drop=True)
        is_removed = np.random.default_rng(0).random(expected.shape) < MISSING_RATE
        incomplete, removed = expected.mask(is_removed), expected.where(is_removed)
        numbers, text = removed.select_dtypes("number"), removed.select_dtypes(exclude="number")
        baseline_error = (numbers - incomplete[numbers.columns].mean()).pow(2).mean()
        for method, impute in ({"dgm": impute_with_dgm} | peers).items():
            filled, seconds = time_call(impute, incomplete)
            r_squared = 1 - (numbers - filled[numbers.columns]).pow(2).mean() / baseline_error
            accuracy = (text == filled[text.columns]).sum() / text.count()
            print_row(name, method, f"{r_squared.mean():.3f}", f"{accuracy.mean():.3f}", f"{seconds:.1f}")
