"""Compares the default model's predictions with XGBoost's, and measures its detection of outliers."""

from pathlib import Path

import numpy as np
import pandas as pd
from datasets import Split, load_continuous_table, load_mixed_table
from tools import print_heading, print_row, run_dgm, time_call
from xgboost import XGBClassifier, XGBRegressor

TARGETS = {
    "adult": ["income", "occupation", "age", "hours.per.week", "fnlwgt"],
    "magic": ["class", "Length", "Size", "Alpha", "Dist"],
    "parkinsons": ["total_UPDRS", "motor_UPDRS", "HNR", "PPE"],
}
LEVELS = np.array([0.05, 0.5, 0.95])
MAX_TEST_ROWS = 3000


def run_on_table(command: str, table: pd.DataFrame, *flags: str) -> tuple[pd.DataFrame, float]:
    """Returns the output of `command` on `table`, and its seconds."""
    table.to_csv("input.csv", index=False)
    _, seconds = time_call(run_dgm, command, "m.dgm", "input.csv", *flags, "--out", "output.csv")
    return pd.read_csv("output.csv"), seconds


def predict_with_xgboost(split: Split, target: str) -> pd.DataFrame:
    """Returns the columns that `dgm predict` would: quantiles, or class probabilities."""
    inputs = pd.concat(split).drop(columns=target)
    inputs = inputs.astype(dict.fromkeys(inputs.select_dtypes(exclude="number"), "category"))
    is_observed = split[0][target].notna().to_numpy()
    train, test = inputs[: len(split[0])][is_observed], inputs[len(split[0]) :]
    values = split[0][target][is_observed]
    if pd.api.types.is_numeric_dtype(values):
        regressor = XGBRegressor(
            objective="reg:quantileerror", quantile_alpha=LEVELS, enable_categorical=True
        )
        return pd.DataFrame(regressor.fit(train, values).predict(test), columns=LEVELS).add_prefix("q")
    codes, labels = pd.factorize(values)
    classifier = XGBClassifier(enable_categorical=True).fit(train, codes)
    return pd.DataFrame(classifier.predict_proba(test), columns=labels).add_prefix("p_")


def format_loss_and_coverage(expected: pd.Series, predicted: pd.DataFrame) -> tuple[str, str]:
    """The loss is the mean pinball loss of a number, and the log loss of a category."""
    if not pd.api.types.is_numeric_dtype(expected):
        probabilities = [predicted.at[row, f"p_{label}"] for row, label in expected.dropna().items()]
        return f"{-np.log(probabilities).mean():.3g}", ""
    errors = expected.to_numpy()[:, None] - predicted[[f"q{level}" for level in LEVELS]].to_numpy()
    coverage = np.mean((errors[:, 0] >= 0) & (errors[:, -1] <= 0))
    return f"{np.mean(errors * (LEVELS - (errors < 0))):.4g}", f"{coverage:.1%}"


def measure_outliers(test: pd.DataFrame) -> list[str]:
    """Returns two false-alarm rates, and how often --explain names a cell moved by five deviations."""
    p_values = run_on_table("score", test, "--p-value")[0]["p_value"]
    generator = np.random.default_rng(0)
    rows = test.head(1000).copy()
    numbers = test.select_dtypes("number")
    moved = generator.choice(numbers.columns, len(rows))
    for name, values in numbers.items():
        shift = 5 * values.std() * generator.choice([-1, 1], len(rows)) * (moved == name)
        rows[name] += shift.round() if values.dtype.kind == "i" else shift
    suspects = run_on_table("score", rows, "--explain")[0]["suspect_column"]
    return [f"{flags.mean():.1%}" for flags in (p_values < 0.01, p_values < 0.1, suspects == moved)]


def compare_prediction(data_directory: Path, tables: list[str]) -> None:
    outlier_rows = []
    print_heading("table", "target", "loss", "coverage of 90%", "XGBoost's loss", "XGBoost's coverage")
    for name in tables or TARGETS:
        train, test = (load_continuous_table if name == "parkinsons" else load_mixed_table)(
            data_directory, name
        )
        train.to_csv("train.csv", index=False)
        run_dgm("train", "train.csv", "--out", "m.dgm")
        rows = test.head(MAX_TEST_ROWS).reset_index(drop=True)
        for target in TARGETS[name]:
            results = (
                run_on_table("predict", rows, "--target", target)[0],
                predict_with_xgboost((train, rows), target),
            )
            cells = [cell for result in results for cell in format_loss_and_coverage(rows[target], result)]
            print_row(name, target, *cells)
        many_rows = test.sample(100_000, replace=True, random_state=0)
        _, seconds = run_on_table("predict", many_rows, "--target", TARGETS[name][2])
        outlier_rows.append([name, *measure_outliers(test), f"{seconds:.1f}"])
    print()
    print_heading("table", "p < 0.01", "p < 0.1", "moved cells named", "seconds to predict 100,000 numbers")
    for row in outlier_rows:
        print_row(*row)
