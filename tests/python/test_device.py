"""Runs the binary and the package end to end on DGM_TEST_DEVICE, which scripts/gpu-check sets to cuda."""

import os
import shlex
import subprocess

import dgm
import numpy as np
import pandas as pd
import pytest
import torch

DEVICE = os.environ.get("DGM_TEST_DEVICE", "cpu")
COMMAND = shlex.split(os.environ.get("DGM_BINARY", "dgm"))


def run_binary(command, *arguments):
    flags = ["--out", "out.csv", "--device", DEVICE]
    subprocess.run([*COMMAND, command, "m.dgm", *arguments, *flags], check=True)
    return pd.read_csv("out.csv")


def check_results(frame, scores, samples, predictions, imputed):
    """Compares with the true distribution: a ~ N(0, 1) and b | a ~ N(2a, 0.25)."""
    a, b = frame["a"].to_numpy(), frame["b"].to_numpy()
    expected_scores = -np.log(np.pi) - a**2 / 2 - 2 * (b - 2 * a) ** 2
    assert np.abs(scores["log_prob"] - expected_scores).mean() < 0.15
    np.testing.assert_allclose(samples.cov(), [[1, 2], [2, 4.25]], rtol=0.15)
    assert np.abs(predictions["mean"] - 2 * a).mean() < 0.1
    assert np.abs(imputed["b"] - 2 * a).mean() < 0.1
    np.testing.assert_allclose(scores["log_prob"], dgm.load("m.dgm").score(frame)["log_prob"], atol=1e-3)


@pytest.mark.parametrize("model", ["nsf", "gmm"])
def test_binary_recovers_gaussian(gaussian_frame, model):
    rows = gaussian_frame[:200]
    gaussian_frame.to_csv("train.csv", index=False)
    rows.to_csv("rows.csv", index=False)
    rows.assign(b=np.nan).to_csv("incomplete.csv", index=False)
    flags = ["--model", model, "--epochs", "15", "--device", DEVICE, "--out", "m.dgm"]
    subprocess.run([*COMMAND, "train", "train.csv", *flags], check=True)
    check_results(
        rows,
        run_binary("score", "rows.csv"),
        run_binary("sample", "-n", "5000", "--seed", "1"),
        run_binary("predict", "rows.csv", "--target", "b"),
        run_binary("impute", "incomplete.csv", "--seed", "1"),
    )


def test_package_recovers_gaussian(gaussian_frame):
    rows = gaussian_frame[:200]
    model = dgm.fit(gaussian_frame, device=DEVICE, quiet=True)
    model.save("m.dgm")
    imputed = model.impute(rows.assign(b=np.nan), seed=1)
    check_results(rows, model.score(rows), model.sample(5000, seed=1), model.predict(rows, "b"), imputed)

    x = torch.tensor(rows.to_numpy(), device=DEVICE, requires_grad=True)
    model.log_prob(x).sum().backward()
    assert x.grad.device.type == DEVICE
    step = 1e-3
    upper, lower = (model.score(rows.assign(a=rows["a"] + shift))["log_prob"] for shift in (step, -step))
    assert np.abs(x.grad.cpu().numpy()[:, 0] - (upper - lower) / (2 * step)).mean() < 0.02
