"""Benchmarks dgm and its Python peers one after the other, and prints Markdown tables."""

import argparse
import os
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

import end_to_end
import interfaces
from commands import time_commands
from compare_speed import AVX2_ENVIRONMENT, compare_speed, compare_wide
from density import compare_density
from imputation import compare_imputation
from posterior import compare_posteriors
from prediction import compare_prediction
from synthetic import compare_synthetic_data
from tools import BUILD


def main() -> None:
    def get_data_directory() -> Path:
        if args.data is None:
            parser.error(f"{args.benchmark} needs --data; docs/benchmarks.md lists the files")
        return Path(args.data)

    benchmarks: dict[str, Callable[[], None]] = {
        "speed": lambda: compare_speed(args.names, args.rounds),
        "wide": compare_wide,
        "commands": lambda: time_commands(args.names),
        "density": lambda: compare_density(
            get_data_directory(), args.names, args.peers, args.models.split(",")
        ),
        "synthetic": lambda: compare_synthetic_data(get_data_directory(), args.names),
        "imputation": lambda: compare_imputation(get_data_directory(), args.names, args.peers),
        "prediction": lambda: compare_prediction(get_data_directory(), args.names),
        "posterior": lambda: compare_posteriors(get_data_directory(), args.names),
        **interfaces.JOBS,
        **end_to_end.JOBS,
    }
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("benchmark", nargs="?", choices=benchmarks, default="speed")
    parser.add_argument("names", nargs="*", help="workloads, models, tables or tasks (default: all)")
    parser.add_argument("--data", type=os.path.abspath, help="the directory of the public data sets")
    parser.add_argument(
        "--runs", dest="rounds", type=int, default=5, help="for speed: how often the sides alternate"
    )
    parser.add_argument("--avx2", action="store_true", help="for speed and wide: limit both sides to AVX2")
    parser.add_argument("--models", default="auto", help="for density: dgm's models, separated by commas")
    parser.add_argument(
        "--no-peers", dest="peers", action="store_false", help="for density and imputation: run only dgm"
    )
    args = parser.parse_args()
    os.environ["CXX"] = str(BUILD / "torch-peers" / "bin" / "g++")  # for torch.compile
    if args.avx2:
        os.environ |= AVX2_ENVIRONMENT
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        benchmarks[args.benchmark]()


if __name__ == "__main__":
    main()
