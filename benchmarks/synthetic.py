"""Measures how detectable the default model's samples are, and how close they come to training rows."""

from pathlib import Path

import numpy as np
import pandas as pd
from datasets import MIXED_TABLES, load_mixed_table, read_table
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder
from tools import print_heading, print_row, run_dgm, time_call
from xgboost import XGBClassifier

PUBLISHED_DETECTION = {"adult": 0.855, "default": 0.591, "magic": 0.860}  # best of TabSyn, TabDiff and TabPC


def encode_rows(train: pd.DataFrame, *others: pd.DataFrame) -> list[np.ndarray]:
    """Encodes text as one-hot vectors, and numbers as fractions of their range in `train`."""
    numbers = make_pipeline(
        MinMaxScaler(),
        FunctionTransformer(lambda x: x.clip(-1, 2)),
        SimpleImputer(strategy="constant", fill_value=-2),
    )
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    ).fit(train)
    return [encoder.transform(table) for table in (train, *others)]


def compute_detection(train: np.ndarray, samples: np.ndarray) -> float:
    """Returns 2 (1 - AUC) of XGBoost, which is 1 if it cannot tell `samples` from `train`."""
    is_sample = np.repeat([0, 1], [len(train), len(samples)])
    folds = StratifiedKFold(n_splits=3, shuffle=True, random_state=0)
    scores = cross_validate(
        XGBClassifier(), np.vstack([train, samples]), is_sample, scoring="roc_auc", cv=folds
    )
    return float(min(1, 2 - 2 * scores["test_score"].mean()))


def compute_closer_to_train(train: np.ndarray, test: np.ndarray, samples: np.ndarray) -> float:
    """Compares each sample's distance to `test` and to equally many rows of `train`. A tie counts as half."""
    subset = np.random.default_rng(0).choice(train, len(test), replace=False)
    train_distance, test_distance = (
        NearestNeighbors(n_neighbors=1).fit(rows).kneighbors(samples[:5000])[0] for rows in (subset, test)
    )
    return float(np.mean(np.heaviside(test_distance - train_distance, 0.5)))


def compute_copy_rate(train: np.ndarray, rows: np.ndarray) -> float:
    train_rows = set(map(tuple, train))
    return sum(tuple(row) in train_rows for row in rows) / len(rows)


def generate_samples(row_count: int) -> None:
    run_dgm("train", "train.csv", "--out", "m.dgm")
    run_dgm("sample", "m.dgm", "-n", row_count, "--seed", 1, "--out", "samples.csv")


def compare_synthetic_data(data_directory: Path, tables: list[str]) -> None:
    print_heading(
        "table", "detection", "best published", "closer to training rows", "excess copies", "seconds"
    )
    for name in tables or MIXED_TABLES:
        split = load_mixed_table(data_directory, name)
        split[0].to_csv("train.csv", index=False)
        _, seconds = time_call(generate_samples, len(split[0]))
        train, test, samples = encode_rows(*split, read_table("samples.csv"))
        print_row(
            name,
            f"{compute_detection(train, samples):.3f}",
            f"{PUBLISHED_DETECTION[name]:.3f}",
            f"{compute_closer_to_train(train, test, samples):.3f}",
            f"{compute_copy_rate(train, samples) - compute_copy_rate(train, test):.4f}",
            f"{seconds:.0f}",
        )
