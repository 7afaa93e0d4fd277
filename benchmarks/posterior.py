"""Measures the default model's posteriors on three tasks of sbibm (Lueckmann et al. 2021)."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from datasets import find_file
from numpy.random import Generator
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.neural_network import MLPClassifier
from tools import print_heading, print_row, run_dgm, time_call

SIMULATION_COUNT = 10_000
OBSERVATION_COUNT = 5


def simulate_two_moons(parameters: np.ndarray, generator: Generator) -> np.ndarray:
    count = len(parameters)
    arc = generator.normal(0.1, 0.01, count) * np.exp(1j * np.pi * (generator.random(count) - 0.5)) + 0.25
    rotated = (parameters @ [1, 1j]) * np.exp(-0.25j * np.pi)
    return np.column_stack([arc.real - abs(rotated.real), arc.imag + rotated.imag])


def simulate_slcp(parameters: np.ndarray, generator: Generator) -> np.ndarray:
    """Draws four points from a bivariate normal, whose covariance has 1e-6 added to its diagonal."""
    mean_x, mean_y, root_x, root_y, raw_correlation = parameters.T[:, :, None]
    first, second, *jitter = generator.normal(size=(4, len(parameters), 4))
    correlated = np.tanh(raw_correlation) * first + second / np.cosh(raw_correlation)
    points = np.stack([mean_x + root_x**2 * first, mean_y + root_y**2 * correlated]) + 1e-3 * np.stack(jitter)
    return points.transpose(1, 2, 0).reshape(len(parameters), -1)


def simulate_gaussian_linear(parameters: np.ndarray, generator: Generator) -> np.ndarray:
    return parameters + generator.normal(scale=0.1**0.5, size=parameters.shape)


class Task(NamedTuple):
    simulate: Callable[[np.ndarray, Generator], np.ndarray]
    parameter_count: int
    bound: float  # of a uniform prior; if it is infinite, the prior is N(0, 0.1)
    published_c2st: float  # the best of any method in sbibm, on the same observations


TASKS = {
    "two_moons": Task(simulate_two_moons, 2, 1, 0.553),
    "slcp": Task(simulate_slcp, 5, 3, 0.715),
    "gaussian_linear": Task(simulate_gaussian_linear, 10, np.inf, 0.534),
}


def make_simulations(task: Task) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns draws from the prior and their simulated data, with the column names of sbibm's files."""
    generator = np.random.default_rng(0)
    size = (SIMULATION_COUNT, task.parameter_count)
    is_uniform = np.isfinite(task.bound)
    parameters = (
        task.bound * generator.uniform(-1, 1, size) if is_uniform else generator.normal(0, 0.1**0.5, size)
    )
    data = task.simulate(parameters, generator)
    return (
        pd.DataFrame(parameters).rename(columns=lambda index: f"parameter_{index + 1}"),
        pd.DataFrame(data).rename(columns=lambda index: f"data_{index + 1}"),
    )


def compute_c2st(reference: pd.DataFrame, samples: pd.DataFrame) -> float:
    """Returns the accuracy of sbibm's classifier on a held-out fifth of the rows; 0.5 is ideal."""
    rows = (pd.concat([reference, samples]) - reference.mean()) / reference.std()
    is_sample = np.arange(len(rows)) >= len(reference)
    width = 10 * rows.shape[1]
    classifier = MLPClassifier(hidden_layer_sizes=(width, width), max_iter=10_000, random_state=1)
    split = ShuffleSplit(n_splits=1, test_size=0.2, random_state=1)
    return float(cross_val_score(classifier, rows.to_numpy("float32"), is_sample, cv=split)[0])


def compare_posteriors(data_directory: Path, tasks: list[str]) -> None:
    print_heading(
        "task", "C2ST", "best in sbibm", "outside the prior", "seconds to train", "seconds to sample"
    )
    for name in tasks or TASKS:
        task = TASKS[name]
        parameters, data = make_simulations(task)
        parameters.join(data).to_csv("simulations.csv", index=False)
        _, seconds = time_call(
            run_dgm, "train", "simulations.csv", "--context", ",".join(data), "--out", "m.dgm"
        )
        results = []
        for index in range(OBSERVATION_COUNT):
            prefix = f"posteriors/{name}/num_observation_{index + 1}"
            reference = pd.read_csv(find_file(data_directory, f"{prefix}/reference_posterior_samples.csv"))
            flags = (
                "--given-file",
                find_file(data_directory, f"{prefix}/observation.csv"),
                "-n",
                len(reference),
            )
            _, sample_seconds = time_call(
                run_dgm, "sample", "m.dgm", *flags, "--seed", 1, "--out", "samples.csv"
            )
            samples = pd.read_csv("samples.csv")[reference.columns]
            outside_rate = (samples.abs().max(axis=1) > task.bound).mean()
            results.append((compute_c2st(reference, samples), outside_rate, sample_seconds))
        c2st, outside_rate, sample_seconds = np.mean(results, axis=0)
        cells = (
            f"{c2st:.3f}",
            task.published_c2st,
            f"{outside_rate:.2%}",
            f"{seconds:.0f}",
            f"{sample_seconds:.1f}",
        )
        print_row(name, *cells)
