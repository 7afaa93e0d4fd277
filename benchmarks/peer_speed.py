"""Times the peers of one framework on request, so that they compile once and can alternate with dgm.

python peer_speed.py torch|jax SHAPE SECONDS, where SHAPE is a shapes.Shape as a JSON list. For each job that
a line of standard input names, it prints a JSON line with the milliseconds of each peer that has the model.
"""

import json
import sys
import warnings
from functools import cache

import numpy as np
from shapes import Shape
from tools import JobFactory, measure_milliseconds, time_call


def time_em_iteration(shape: Shape) -> float:
    """Subtracts a short fit from a longer one, which leaves out scikit-learn's initialization."""
    from sklearn.mixture import GaussianMixture

    generator = np.random.default_rng(0)
    centers = generator.normal(scale=3, size=(shape.block_count, shape.features))
    x = generator.normal(generator.choice(centers, shape.rows)).astype(shape.dtype)
    mixture = GaussianMixture(
        shape.block_count, tol=0, reg_covar=1e-3, init_params="random_from_data", random_state=0
    )
    with warnings.catch_warnings(action="ignore"):  # a fit with tol=0 does not converge
        short, long = (time_call(mixture.set_params(max_iter=count).fit, x)[1] for count in (1, 4))
    return 1e3 * (long - short) / 3


def make_peers(framework: str, shape: Shape) -> dict[str, JobFactory]:
    if framework == "jax" and shape.model not in ("gmm", "dlgm"):
        from jax_peers import make_flowjax_jobs

        return {"FlowJAX": make_flowjax_jobs(shape)}
    if framework == "jax" or shape.model in ("gmm", "planar"):
        return {}
    from torch_peers import make_autoencoder_jobs, make_zuko_jobs

    if shape.model == "dlgm":
        return {"compiled PyTorch": make_autoencoder_jobs(shape)}
    return {"eager zuko": make_zuko_jobs(shape, is_compiled=False), "compiled zuko": make_zuko_jobs(shape)}


def main() -> None:
    framework, shape, seconds = sys.argv[1], Shape(*json.loads(sys.argv[2])), float(sys.argv[3])
    peers = {name: cache(make_job) for name, make_job in make_peers(framework, shape).items()}
    for job in map(str.strip, sys.stdin):
        row_count = shape.get_row_count(job)
        times = {name: measure_milliseconds(make(job, row_count), seconds) for name, make in peers.items()}
        if (framework, job) == ("torch", "em"):
            times["scikit-learn"] = time_em_iteration(shape)
        print(json.dumps(times), flush=True)


if __name__ == "__main__":
    main()
