"""The methods of a model, against closed forms and the binary."""

import os
import pickle
import subprocess
import sys
import threading
from _thread import interrupt_main
from pathlib import Path

import dgm
import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

BINARY = os.environ.get("DGM_BINARY", "dgm")


@pytest.mark.parametrize("model", ["auto", "nsf"])
def test_same_seed_gives_model_of_binary(gaussian_frame, model):
    frame = gaussian_frame[:300].assign(kind=np.where(gaussian_frame["a"][:300] > 0.3, "high", "low"))
    frame.to_csv("rows.csv", index=False)
    flags = ["--model", model, "--seed", "3", "--threads", "2", "--epochs", "4", "--quiet"]
    subprocess.run([BINARY, "train", "rows.csv", "--out", "binary.dgm", *flags], check=True)
    options = {"seed": 3, "threads": 2, "epochs": 4, "quiet": True}
    dgm.fit("rows.csv", model, **options).save("python.dgm")
    assert Path("python.dgm").read_bytes() == Path("binary.dgm").read_bytes()
    assert_frame_equal(
        dgm.fit(frame, model, **options).score(frame), dgm.load("binary.dgm").score(frame), check_exact=True
    )


def test_queries_match_closed_forms(gaussian_model):
    prediction = gaussian_model.predict(pd.DataFrame({"a": [1.0]}), "b", quantiles=[0.8413])
    np.testing.assert_allclose(prediction.iloc[0], [2, 0.5, 2.5], atol=0.04)
    assert gaussian_model.expect("b > 2", given="a == 1", seed=0).estimate == pytest.approx(0.5, abs=0.03)
    samples = gaussian_model.sample(2000, given="a > 0", seed=0)
    assert samples["a"].min() > 0 and samples["a"].mean() == pytest.approx(np.sqrt(2 / np.pi), abs=0.06)
    cases = gaussian_model.sample(
        500, given=pd.DataFrame({"a": [-1.0, 1.0], "id": [7, 8]}), keep="id", seed=0
    )
    np.testing.assert_allclose(cases.groupby("id")["b"].mean(), [-2, 2], atol=0.1)


def test_evaluate_gives_entropy(gaussian_frame, gaussian_model):
    result = gaussian_model.evaluate(gaussian_frame)
    assert result.log_prob == pytest.approx(-np.log(np.pi * np.e), abs=3 * result.std_error)


def test_counterfactual_keeps_noise(gaussian_frame):
    frame = gaussian_frame.rename(columns={"a": 'the "cause"'})
    edges = [('the "cause"', "b")]
    model = dgm.fit(frame, graph=edges, set={"conditional": "linear"}, quiet=True)
    assert model.graph == edges
    result = model.counterfactual(frame[:50], {'the "cause"': 0})
    np.testing.assert_allclose(result["b"], frame["b"][:50] - 2 * frame.iloc[:50, 0], atol=0.06)


def test_decode_inverts_encode(gaussian_frame):
    model = dgm.fit(gaussian_frame, "maf", epochs=1, quiet=True)
    assert_frame_equal(model.decode(model.encode(gaussian_frame)), gaussian_frame, atol=1e-4)


def test_log_prob_has_gradient_of_gaussian(gaussian_frame, gaussian_model):
    x = torch.tensor([[0.5, 2.0]], requires_grad=True)
    gaussian_model.log_prob(x).sum().backward()
    expected = -np.linalg.solve(gaussian_frame.cov(), np.array([0.5, 2.0]) - gaussian_frame.mean())
    np.testing.assert_allclose(x.grad[0], expected, rtol=0.01)
    assert not gaussian_model.log_prob(x.detach()).requires_grad
    with pytest.raises(ValueError, match="shape"):
        gaussian_model.log_prob(torch.zeros(3))


def test_pickle_restores_model(typed_model):
    assert_frame_equal(
        pickle.loads(pickle.dumps(typed_model)).sample(9, seed=0), typed_model.sample(9, seed=0)
    )


def test_report_and_export_write_files(gaussian_frame, gaussian_model):
    report = gaussian_model.report(gaussian_frame[:500])
    report.save("report.html")
    assert report.detection > 0.8 and Path("report.html").read_text() == report.html
    assert report._repr_html_().count("<") == 2
    gaussian_model.export("m.c")
    assert "M_FEATURE_COUNT 2" in Path("m.h").read_text()


def test_errors_name_keywords(gaussian_frame, gaussian_model):
    with pytest.raises(ValueError, match="^context: .*'c'"):
        dgm.fit(gaussian_frame, context="c")
    with pytest.raises(ValueError, match="did you mean 'epochs'"):
        dgm.fit(gaussian_frame, epoch=3)
    with pytest.raises(ValueError, match="seed .* 'one'"):
        gaussian_model.sample(seed="one")
    with pytest.raises(dgm.Error, match="no column 'b'"):
        gaussian_model.score(gaussian_frame[["a"]])
    with pytest.raises(dgm.Error, match="absent.dgm"):
        dgm.load("absent.dgm")


@pytest.mark.parametrize("job", ["fit", "expect"])
def test_interrupt_stops_call(gaussian_frame, gaussian_model, job, capsys):
    # The timer thread needs the GIL, and neither job would end within the test's lifetime.
    threading.Timer(0.7, interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        if job == "fit":
            dgm.fit(gaussian_frame, "nsf", epochs=10**8, valid_fraction=0)
        else:
            gaussian_model.expect("a", n=10**12)
    assert ("training" in capsys.readouterr().err) == (job == "fit")
    assert "dgm" not in [thread.name for thread in threading.enumerate()]


def test_host_torch_state_is_unchanged(gaussian_frame):
    state, thread_count = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        dgm.fit(gaussian_frame, "maf", epochs=1, threads=1, quiet=True).sample(5)
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == thread_count


def test_import_before_torch():
    program = "import dgm, torch; print(dgm.fit('demo:moons', 'maf', epochs=1).log_prob(torch.ones(2)).dim())"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "0\n"


def test_tutorial_runs():
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "tutorial.ipynb", as_version=4)
    nbclient.NotebookClient(notebook).execute()
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")


def test_default_imputer_learns_slope_of_each_category():
    generator = np.random.default_rng(5)
    x, is_steep = generator.lognormal(0, 0.35, 2000), generator.random(2000) < 0.25
    expected = x * np.where(is_steep, 5, 3)
    is_missing = generator.random(2000) < np.where(x > 1.1, 0.5, 0.1)
    y = np.where(is_missing, np.nan, expected * generator.lognormal(0, 0.1, 2000))
    frame = pd.DataFrame({"x": x, "kind": np.where(is_steep, "steep", "flat"), "y": y})
    errors = dgm.fit(frame, quiet=True).impute(frame)["y"] / expected - 1
    assert errors[is_missing & is_steep].abs().mean() < 0.05


def test_graph_without_edges_for_column_warns(gaussian_frame):
    frame = gaussian_frame.assign(c=np.random.default_rng(1).normal(size=len(gaussian_frame)))
    with pytest.warns(dgm.DataWarning, match="no edges for c;"):
        model = dgm.fit(frame, graph=[("a", "b")], set={"conditional": "linear"}, quiet=True)
    with pytest.raises(TypeError, match="single value, but got a Series"):
        model.counterfactual(frame, {"a": frame["a"] + 1})
