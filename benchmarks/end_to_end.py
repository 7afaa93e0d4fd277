"""End-to-end CLI benchmarks: large files, overhead over the C++ API, MPI scaling and crash recovery."""

import os
import random
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
from tools import BUILD, DGM, DGM_SPEED, print_heading, print_row, run_json_command

FLOWS = {  # workload: (feature count, train options, row count that takes a few seconds)
    "coupling8": (8, "nsf-coupling --set transforms=6 --set hidden=64,64 --set activation=relu", 8_000_000),
    "nsf21": (21, "nsf --set activation=relu", 2_000_000),
    "maf43": (43, "maf --set transforms=5 --set hidden=256,256 --set activation=relu", 2_000_000),
    "planar2": (2, "planar --set transforms=32 --set activation=leaky_relu", 30_000_000),
}
BASE_TRAIN_OPTIONS = "--set first=none --valid-fraction 0"


def measure_command(arguments: str) -> tuple[float, float]:
    """Runs dgm with `arguments`, and returns its wall time in seconds and peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen([DGM, *arguments.split(), "--quiet"], stdout=subprocess.DEVNULL)
    peak = 0.0
    while process.poll() is None:
        with suppress(OSError, IndexError):
            peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        time.sleep(0.005)
    if process.returncode != 0:
        raise RuntimeError(f"dgm {arguments} failed with exit status {process.returncode}")
    return time.perf_counter() - start, peak


def time_step(arguments: str, *launcher: object) -> float:
    (run,) = run_json_command(
        *launcher, DGM, "train", *arguments.split(), "--out", "m.dgm", "--quiet", "--json"
    )
    return float(1e3 * run["seconds"] / run["steps"])


def save_clusters(name: str, rows: int, features: int) -> None:
    """Saves [rows, features] samples of eight unit-variance clusters to `name`, sorted by cluster."""
    generator = np.random.default_rng(0)
    centres = 3 * generator.normal(size=(8, features))
    np.save(
        name, (generator.normal(size=(rows, features)) + centres[np.arange(rows) * 8 // rows]).astype("f4")
    )


def compare_sizes() -> None:
    save_clusters("small.npy", 100_000, 10)
    measure_command("train small.npy --model gmm --set components=8 --out gmm.dgm")
    measure_command("train small.npy --model nsf --epochs 1 --out nsf.dgm")
    commands = [
        "sample nsf.dgm -n {n} --out {n}.csv",
        "sample gmm.dgm -n {n} --out {n}.parquet",
        "score nsf.dgm {n}.csv --out out.csv",
        "eval gmm.dgm {n}.parquet",
        "encode gmm.dgm {n}.parquet --out out.npy",
        "impute gmm.dgm {n}.parquet --out out.parquet",
        "train {n}.parquet --model gmm --set components=8 --memory 600M --out m.dgm",
    ]
    sizes = (100, 1_000_000, 10_000_000)
    print_heading("command", *(f"{n:,} rows" for n in sizes))
    for command in commands:
        cells = ("{:.1f} s, {:.0f} MB".format(*measure_command(command.format(n=n))) for n in sizes)
        print_row(f"`{command.format(n='N')}`", *cells)


def compare_with_api() -> None:
    """Compares the CLI with the C++ API on the same model file, by the minimum of three alternating runs."""
    print_heading("workload", "step", "score", "sample", "score, with start-up", "sample, with start-up")
    for workload, (features, model, rows) in FLOWS.items():
        save_clusters("small.npy", 200_000, features)
        save_clusters("large.npy", rows, features)
        api: dict[str, list[float]] = defaultdict(list)
        binary: dict[str, list[float]] = defaultdict(list)
        for _ in range(3):
            binary["step"].append(
                time_step(f"small.npy --model {model} {BASE_TRAIN_OPTIONS} --epochs 5 --batch-size 256")
            )
            api["step"].append(run_json_command(DGM_SPEED, "--jobs", "step", workload)[0]["step"])
            binary["start"].append(measure_command("sample m.dgm -n 1")[0])
            for job, arguments in {"score": "large.npy", "sample": f"-n {rows}"}.items():
                (line,) = run_json_command(DGM_SPEED, "--jobs", job, f"m.dgm:{features}")
                api[job].append(1e-3 * line[job] * rows / line["rows"])
                binary[job].append(measure_command(f"{job} m.dgm {arguments} --out out.npy")[0])
                Path("out.npy").unlink()
        start = min(binary["start"])
        cells = (("step", 0), ("score", start), ("sample", start), ("score", 0), ("sample", 0))
        print_row(
            workload,
            *(f"{(min(binary[job]) - overhead) / min(api[job]) - 1:+.0%}" for job, overhead in cells),
        )


def compare_ranks() -> None:
    """Times single-threaded ranks. The batch doubles with two ranks, so the extra time is the all-reduce."""
    os.environ.update(UCX_NET_DEVICES="lo", FI_TCP_IFACE="lo")
    launcher = (BUILD / "env" / "bin" / "mpiexec", "-n", 2)
    print_heading("workload", "one rank, 512 rows", "two ranks, 1024 rows", "one rank, 1024 rows")
    for workload, (features, model, _) in list(FLOWS.items())[:3]:
        save_clusters("small.npy", 200_000, features)
        arguments = f"small.npy --model {model} {BASE_TRAIN_OPTIONS} --epochs 1 --threads 1 --batch-size "
        runs = ((arguments + "512",), (arguments + "1024", *launcher), (arguments + "1024",))
        print_row(workload, *(f"{min(time_step(*run) for _ in range(2)):.2f} ms" for run in runs))


def kill_and_resume() -> None:
    """Kills and resumes training at random times, and compares the result with an uninterrupted run."""
    save_clusters("small.npy", 20_000, 4)
    options = (
        "nsf --set hidden=32 --epochs 600 --patience 600",
        "dlgm --set hidden=64 --epochs 900 --patience 900",
        "gmm --set restarts=120",
        "auto --epochs 150 --patience 150",
    )
    print_heading("model", "seconds", "runs", "kills", "runs resumed from a checkpoint", "equal to the bit")
    for model in options:
        arguments = f"train small.npy --model {model} --resume --out"
        seconds, _ = measure_command(f"{arguments} expected.dgm")
        runs, kills, resumed, equal = 15, 0, 0, 0
        for _ in range(runs):
            Path("m.dgm").unlink(missing_ok=True)
            timeout, checkpointed = random.uniform(0.1, 0.8) * seconds, False
            while True:
                try:
                    subprocess.run([DGM, *arguments.split(), "m.dgm", "--quiet"], timeout=timeout, check=True)
                    break
                except subprocess.TimeoutExpired:
                    kills += 1
                    checkpointed |= Path("m.dgm.checkpoint").exists()
                    if Path("m.dgm").exists():
                        run_json_command(DGM, "info", "m.dgm")
                    timeout = random.uniform(0.1, 1.2) * seconds
            resumed += checkpointed
            equal += Path("m.dgm").read_bytes() == Path("expected.dgm").read_bytes()
        print_row(model, f"{seconds:.1f}", runs, kills, resumed, equal)


JOBS = {
    "size": compare_sizes,
    "binary": compare_with_api,
    "ranks": compare_ranks,
    "kills": kill_and_resume,
}
