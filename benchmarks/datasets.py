"""Loads the public data sets from a directory. docs/benchmarks.md lists their files and sources."""

from pathlib import Path

import numpy as np
import pandas as pd

Split = tuple[pd.DataFrame, pd.DataFrame]  # training rows and test rows

MIXED_TABLES = ["adult", "default", "magic"]
CONTINUOUS_TABLES = ["magic", "wine", "parkinsons", "zmumu", "quakes"]


def find_file(data_directory: Path, name: str) -> Path:
    """Returns the path of `name`, which may be compressed."""
    matches = sorted(data_directory.glob(f"{name}*"))
    if not matches:
        raise SystemExit(f"{data_directory / name} does not exist; docs/benchmarks.md gives its source")
    return matches[0]


def read_table(path: Path | str) -> pd.DataFrame:
    """Reads a CSV file in which `?` is a missing value. Every column that is not numeric has dtype str."""
    table = pd.read_csv(path, na_values="?")
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "str"))


def load_mixed_table(data_directory: Path, name: str) -> Split:
    train, test = (find_file(data_directory, f"tabular/{name}/{part}.csv") for part in ("train", "test"))
    return read_table(train), read_table(test)


def read_continuous_table(data_directory: Path, name: str) -> pd.DataFrame:
    def read_file(file_name: str, **options: object) -> pd.DataFrame:
        return pd.read_csv(find_file(data_directory, file_name), **options)

    match name:
        case "magic":
            return read_file("magic04.data", header=None).drop(columns=10).add_prefix("x")
        case "wine":
            return read_file("winequality-white.csv", sep=";").drop(columns="quality")
        case "parkinsons":  # without the subject's columns, and four that nearly duplicate others
            excluded = ["subject#", "age", "sex", "Jitter(%)", "Jitter:RAP", "Shimmer", "Shimmer:APQ3"]
            return read_file("parkinsons_updrs.data").drop(columns=excluded)
        case "zmumu":
            return read_file("Zmumu_Run2011A.csv")[["pt1", "eta1", "phi1", "pt2", "eta2", "phi2"]]
        case "quakes":
            return read_file("quakes_all.csv", comment="#")
    raise SystemExit(f"unknown table '{name}'; expected one of {CONTINUOUS_TABLES}")


def find_grid_step(values: pd.Series) -> float:
    """Returns the largest power of ten within the range of `values` that divides 90% of them, or 0."""
    steps = np.logspace(2, -7, 10)
    multiples = values.to_numpy()[:, None] / steps
    divides = (abs(multiples - multiples.round()) < 1e-6).mean(axis=0) >= 0.9
    return float(steps[divides & (np.ptp(multiples, axis=0) >= 1)].max(initial=0))


def load_continuous_table(data_directory: Path, name: str) -> Split:
    """Holds out a fifth of the distinct rows. Noise undoes rounding, which a density could exploit."""
    generator = np.random.default_rng(0)
    table = read_continuous_table(data_directory, name).dropna().drop_duplicates().astype(float)
    table += generator.uniform(-0.5, 0.5, table.shape) * table.apply(find_grid_step).to_numpy()
    order = generator.permutation(len(table))
    train_count = int(0.8 * len(table))
    return table.iloc[order[:train_count]], table.iloc[order[train_count:]]
