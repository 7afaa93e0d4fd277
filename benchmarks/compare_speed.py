"""Compares dgm's job times with the fastest peer's, on the standard workloads and at other sizes."""

import json
import os
import statistics
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from subprocess import PIPE, Popen
from typing import NamedTuple

from shapes import SHAPE_VARIANTS, WORKLOADS, Shape
from tools import DGM_SPEED, ROOT, get_python_path, print_heading, print_row, run_json_command

TARGETS: dict[str, dict[str, float]] = {
    "coupling8": {"step": 5, "score": 4, "row": 8, "sample": 4},
    "nsf21": {"step": 5, "score": 6, "row": 5, "sample": 100},
    "maf43": {"step": 3.5, "score": 2.5, "row": 5, "sample": 75},
    "planar2": {"step": 5, "score": 4, "row": 5, "sample": 4},
    "gmm16": {"em": 20},
    "gmm3": {"em": 30},
    "dlgm784": {"step": 2},
}
# The environment variables that limit each library to AVX2.
AVX2_ENVIRONMENT = {
    "DGM_SPEED_AVX2": "1",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
PeerTimer = Callable[[str], dict[str, float]]  # from a job to the milliseconds of each peer
SLICE_SECONDS = 0.15  # short, so that both sides meet the same load on a shared machine


def pin_command(thread_count: int, *command: object) -> list[str]:
    cores = sorted(os.sched_getaffinity(0))[:thread_count]
    return ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]


@contextmanager
def start_peers(shape: Shape, frameworks: Iterable[str] = ("jax", "torch")) -> Iterator[PeerTimer]:
    """Starts a peer_speed.py process for each of `frameworks`."""

    def time_job(job: str) -> dict[str, float]:
        times = {}
        for process in processes:
            assert process.stdin and process.stdout
            print(job, file=process.stdin, flush=True)
            times.update(json.loads(process.stdout.readline()))
        return times

    with ExitStack() as stack:
        processes = []
        for framework in frameworks:
            script = (get_python_path(f"{framework}-peers"), ROOT / "benchmarks" / "peer_speed.py")
            command = pin_command(shape.threads, *script, framework, json.dumps(shape), SLICE_SECONDS)
            processes.append(stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, text=True)))
        yield time_job


def run_dgm_speed(shape: Shape, *arguments: str) -> dict[str, float]:
    flags = ("--threads", shape.threads, "--dtype", shape.dtype, "--seconds", SLICE_SECONDS)
    return run_json_command(*pin_command(shape.threads, DGM_SPEED, *flags, *arguments))[0]


class Comparison(NamedTuple):
    """The medians over the rounds. `speedup` and `ceiling_share` are medians of each round's ratio."""

    milliseconds: float
    peer_milliseconds: float
    speedup: float
    ceiling_share: float
    peer: str


def compare_job(shape: Shape, job: str, time_peers: PeerTimer, round_count: int) -> Comparison:
    """Alternates dgm, the peers and a dense matrix product `round_count` times."""
    rounds, fastest_peers = [], []
    time_peers(job)  # compiles
    for _ in range(round_count):
        peaks = run_dgm_speed(shape, "ceiling")
        result = run_dgm_speed(shape, "--jobs", job, shape.to_workload())
        peer, peer_time = min(time_peers(job).items(), key=lambda item: item[1])
        gflops = compute_gflops(shape, result["multiply_adds"], job, result[job])
        rounds.append(
            (result[job], peer_time, peer_time / result[job], gflops / max(peaks["blas"], peaks["dgm"]))
        )
        fastest_peers.append(peer)
    time, peer_time, speedup, share = map(statistics.median, zip(*rounds, strict=True))
    return Comparison(time, peer_time, speedup, share, statistics.mode(fastest_peers))


def compute_gflops(shape: Shape, multiply_adds: float, job: str, milliseconds: float) -> float:
    """Counts three matrix products per layer for a step, and twice the whitening cost for EM."""
    passes = {"step": 3, "em": 2}.get(job, 1) * shape.get_row_count(job)
    return 2e-6 * multiply_adds * passes / milliseconds


def compare_speed(workloads: list[str], round_count: int) -> None:
    print_heading("workload", "job", "dgm, ms", "fastest peer, ms", "speed-up", "target", "share of ceiling")
    for workload in workloads or WORKLOADS:
        shape = WORKLOADS[workload]
        with start_peers(shape) as time_peers:
            for job, target in TARGETS[workload].items():
                result = compare_job(shape, job, time_peers, round_count)
                print_row(
                    workload,
                    job,
                    f"{result.milliseconds:.3g}",
                    f"{result.peer_milliseconds:.4g} ({result.peer})",
                    f"{result.speedup:.1f}x",
                    f"{target:g}x, {'met' if result.speedup >= target else 'missed'}",
                    f"{result.ceiling_share:.0%}" if shape.model != "planar" and job != "row" else "",
                )


def compare_wide() -> None:
    """Compares each shape in SHAPE_VARIANTS, in one round."""
    jobs = ("step", "score", "row", "sample", "em")
    print_heading("model", "features", "layers or components", "other sizes", *jobs)
    for shape in SHAPE_VARIANTS:
        with start_peers(shape) as time_peers:
            ratios = {
                job: f"{compare_job(shape, job, time_peers, 1).speedup:.1f}x" for job in shape.get_jobs()
            }
        sizes = (shape.features, shape.block_count, shape.format_overrides())
        print_row(f"`{shape.model}`", *sizes, *(ratios.get(job, "") for job in jobs))
