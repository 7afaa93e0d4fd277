"""Times nsf21, with its column transforms, through the exports and the Python package."""

import random
import time
from pathlib import Path

from compare_speed import start_peers
from shapes import WORKLOADS
from tools import BUILD, DGM, DGM_SPEED, ROOT, get_python_path, print_heading, print_row, run_json_command

SCRIPTS = ROOT / "benchmarks"
RUN_COUNT = 3  # the sides take turns, and each keeps its best run


def train_model() -> None:
    """Writes nsf21.dgm in the working directory."""
    Path("rows.csv").write_text(
        "".join(",".join(str(random.gauss()) for _ in range(21)) + "\n" for _ in range(3000))
    )
    options = "--model nsf --set activation=relu --set first=none --epochs 2 --out nsf21.dgm --quiet"
    run_json_command(DGM, "train", "rows.csv", *options.split())


def time_library(job: str) -> dict[str, float]:
    return run_json_command(DGM_SPEED, "--jobs", job, "nsf21.dgm:21")[0]


def compare_torchscript() -> None:
    """Compares a TorchScript export with eager zuko."""
    train_model()
    run_json_command(DGM, "export", "nsf21.dgm", "--out", "nsf21.pt", "--quiet")
    (dgm_times,) = run_json_command(get_python_path("torch-peers"), SCRIPTS / "export_speed.py", "nsf21.pt")
    with start_peers(WORKLOADS["nsf21"], ["torch"]) as time_peers:
        peer = {job: time_peers(job)["eager zuko"] for job in dgm_times}
    print_heading("job", "export, ms", "eager zuko, ms", "speed-up")
    for job, milliseconds in dgm_times.items():
        print_row(job, f"{milliseconds:.3g}", f"{peer[job]:.4g}", f"{peer[job] / milliseconds:.1f}x")


def compare_c() -> None:
    """Compares one event through a C export with an Evaluator and with FlowJAX."""
    train_model()
    run_json_command(DGM, "export", "nsf21.dgm", "--out", "nsf21.c", "--quiet")
    start = time.perf_counter()
    run_json_command("cc", "-O3", "-march=native", "-I.", "nsf21.c", SCRIPTS / "event_speed.c", "-lm")
    compile_seconds = time.perf_counter() - start
    with start_peers(WORKLOADS["nsf21"], ["jax"]) as time_peers:
        runs = [
            (
                run_json_command("./a.out")[0]["event"],
                time_library("event")["event"],
                time_peers("row")["FlowJAX"],
            )
            for _ in range(RUN_COUNT)
        ]
    print_heading("compilation, s", "C, ms", "Evaluator, ms", "FlowJAX, ms")
    print_row(f"{compile_seconds:.1f}", *(f"{min(times):.3g}" for times in zip(*runs, strict=True)))


def compare_python() -> None:
    """Compares scoring a data frame with Model::log_prob on tensors."""
    train_model()
    command = (
        "env",
        f"PYTHONPATH={BUILD / 'release' / 'python'}",
        get_python_path("python"),
        SCRIPTS / "python_speed.py",
    )
    runs = []
    for _ in range(RUN_COUNT):
        (package,), library = run_json_command(*command, "nsf21.dgm"), time_library("score")
        runs.append((package["million"], library["score"] * 1e6 / library["rows"], package["row"]))
    print_heading("a million rows from Python, ms", "from C++, ms", "one row from Python, ms")
    print_row(*(f"{min(times):.4g}" for times in zip(*runs, strict=True)))


JOBS = {"export": compare_torchscript, "c": compare_c, "python": compare_python}
