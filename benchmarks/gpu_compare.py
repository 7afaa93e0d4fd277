"""Times dgm and its peers on one GPU, and prints a Markdown table. scripts/gpu-check calls it.

python gpu_compare.py DGM_SPEED cuda|cpu [WORKLOAD ...]

On a GPU, zuko is compiled and replayed as a CUDA graph. FlowJAX is timed too, if it is installed.
"""

import importlib.util
import os
import sys

from shapes import WORKLOADS
from tools import measure_milliseconds, print_heading, print_row, run_json_command
from torch_peers import make_zuko_jobs

SIZES = {"cuda": [(256, 4096), (8192, 262_144)], "cpu": [(256, 4096)]}  # rows of a step, and of a query
JOBS = ("step", "score", "sample")
SECONDS = 0.3  # for each job


def main() -> None:
    dgm_speed, device, *workloads = sys.argv[1:]
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    print_heading("workload", "job", "rows", "dgm, ms", "fastest peer, ms", "speed-up")
    for workload in workloads or ("coupling8", "nsf21", "maf43"):
        peers = {"zuko": make_zuko_jobs(WORKLOADS[workload], device)}
        if all(map(importlib.util.find_spec, ["flowjax", "equinox", "jax", "optax"])):
            from jax_peers import make_flowjax_jobs

            peers["FlowJAX"] = make_flowjax_jobs(WORKLOADS[workload])
        for batch_size, query_size in SIZES[device]:
            shape = WORKLOADS[workload]._replace(batch=batch_size, rows=query_size)
            flags = ("--device", device, "--seconds", SECONDS, "--jobs", ",".join(JOBS))
            (dgm_times,) = run_json_command(dgm_speed, *flags, shape.to_workload())
            for job in JOBS:
                row_count = shape.get_row_count(job)
                peer_time, peer = min(
                    (measure_milliseconds(make(job, row_count), SECONDS), peer)
                    for peer, make in peers.items()
                )
                cells = [workload, job, row_count, f"{dgm_times[job]:.3g}", f"{peer_time:.4g} ({peer})"]
                print_row(*cells, f"{peer_time / dgm_times[job]:.1f}x")


if __name__ == "__main__":
    main()
