"""Shared benchmark helpers: executable paths, subprocess calls, timers and Markdown table output."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
DGM = BUILD / "release" / "dgm"
DGM_SPEED = BUILD / "release" / "benchmarks" / "dgm_speed"

T = TypeVar("T")
Job = Callable[[], object]
# Takes the name of a job and a row count. The result runs that job, and returns when it has finished.
JobFactory = Callable[[str, int], Job]


def run_json_command(*command: object) -> list[dict[str, Any]]:
    result = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in result.stdout.splitlines() if line.startswith(b"{")]


def run_dgm(*arguments: object) -> list[dict[str, Any]]:
    return run_json_command(DGM, *arguments, "--quiet")


def get_python_path(environment: str) -> Path:
    return BUILD / environment / "bin" / "python"


def time_call(function: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """Returns the result of `function`, and its wall time in seconds."""
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def measure_milliseconds(job: Job, seconds: float) -> float:
    """Returns the median time of `job` over at least `seconds`, after a call that may compile it."""
    job()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        times.append(time_call(job)[1])
    return 1e3 * statistics.median(times)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
