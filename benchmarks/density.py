"""Compares the held-out log-density of dgm's models with scikit-learn's mixtures and zuko's flows."""

import math
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import torch
import zuko
from datasets import CONTINUOUS_TABLES, load_continuous_table
from sklearn.mixture import GaussianMixture
from tools import print_heading, print_row, run_dgm, time_call


def evaluate_mixtures(train: np.ndarray, valid: np.ndarray, test: np.ndarray) -> float:
    """Selects the component count on `valid`, and returns the mean log-density of `test`."""
    best_score, test_score = -math.inf, math.nan
    for component_count in (1, 2, 3, 5, 8, 12, 20, 32, 48, 64):
        mixture = GaussianMixture(component_count, max_iter=300, random_state=0).fit(train)
        if (score := mixture.score(valid)) > best_score:
            best_score, test_score = score, mixture.score(test)
    return test_score


def evaluate_flow(flow_class: type, train: np.ndarray, valid: np.ndarray, test: np.ndarray) -> float:
    """Trains with Adam and early stopping on `valid`, and returns the mean log-density of `test`."""
    max_epochs, max_stale_epochs, batch_size = 300, 20, 256
    torch.manual_seed(0)
    flow = flow_class(train.shape[1], transforms=5, hidden_features=(128, 128))
    adam = torch.optim.Adam(flow.parameters(), fused=True)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(adam, factor=0.5, patience=5)

    def compute_loss(rows: np.ndarray) -> torch.Tensor:
        return -flow().log_prob(torch.from_numpy(rows).float()).mean()

    losses: list[float] = []
    best_state = None
    while len(losses) < max_epochs and (not losses or min(losses) in losses[-max_stale_epochs:]):
        for indices in torch.randperm(len(train)).split(batch_size):
            adam.zero_grad()
            compute_loss(train[indices.numpy()]).backward()
            torch.nn.utils.clip_grad_norm_(flow.parameters(), max_norm=5)
            adam.step()
        with torch.no_grad():
            losses.append(float(compute_loss(valid)))
        scheduler.step(losses[-1])
        if losses[-1] == min(losses):
            best_state = deepcopy(flow.state_dict())
    flow.load_state_dict(best_state)
    with torch.no_grad():
        return -float(compute_loss(test))


PEERS: dict[str, Callable[..., float]] = {
    "scikit-learn GMM": evaluate_mixtures,
    "zuko MAF": partial(evaluate_flow, zuko.flows.MAF),
    "zuko NSF": partial(evaluate_flow, zuko.flows.NSF),
}


def compare_density(data_directory: Path, tables: list[str], with_peers: bool, models: list[str]) -> None:
    print_heading("table", "model", "test nats", "seconds")
    for name in tables or CONTINUOUS_TABLES:
        train, test = load_continuous_table(data_directory, name)
        train.to_csv("train.csv", index=False)
        test.to_csv("test.csv", index=False)
        for model in models:
            _, seconds = time_call(run_dgm, "train", "train.csv", "--model", model, "--out", "m.dgm")
            (result,) = run_dgm("eval", "m.dgm", "test.csv", "--json")
            print_row(name, f"dgm {model}", f"{result['log_prob']:.2f}", f"{seconds:.1f}")
        # The peers see standardized columns, and validate on the last tenth of the training rows.
        train_rows, test_rows = (((rows - train.mean()) / train.std()).to_numpy() for rows in (train, test))
        parts = (*np.split(train_rows, [int(0.9 * len(train))]), test_rows)
        for peer, evaluate in PEERS.items() if with_peers else ():
            log_prob, seconds = time_call(evaluate, *parts)
            print_row(name, peer, f"{log_prob - np.log(train.std()).sum():.2f}", f"{seconds:.1f}")
