"""Times every command of the binary, on tables of several shapes and for each kind of model."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from tools import print_heading, print_row, run_dgm, time_call

QUERY_ROWS = 2000
COMMANDS = {
    "score": "score m.dgm rows.csv",
    "--p-value": "score m.dgm rows.csv --p-value",
    "--explain": "score m.dgm rows.csv --explain",
    "sample": f"sample m.dgm -n {QUERY_ROWS}",
    "--given": f"sample m.dgm -n {QUERY_ROWS} --given x0=0.1",
    "impute": "impute m.dgm incomplete.csv",
    "--draw": "impute m.dgm incomplete.csv --draw",
    "predict": "predict m.dgm rows.csv --target x0",
    "expect": "expect m.dgm x1>0 --given x0=0.1",
    "report": "report m.dgm rows.csv --out m.html",
    "export C": "export m.dgm --out m.c",
    "export .pt": "export m.dgm --out m.pt",
}


class Case(NamedTuple):
    model: str
    row_count: int
    column_count: int
    missing_rate: float = 0


CASES = [
    Case("auto", 500, 6),
    Case("auto", 500, 60, 0.1),
    Case("auto", 50_000, 8, 0.1),
    Case("auto", 20_000, 60),
    *(Case(model, 5000, 12) for model in ("nsf", "planar", "made", "any-order", "bayes-net", "gmm", "dlgm")),
]


def write_tables(case: Case) -> None:
    """The columns are nonlinear functions of four latent factors, and every fourth one is categorical."""
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(case.row_count + QUERY_ROWS, 4))
    x = generator.normal(np.tanh(factors @ generator.normal(size=(4, case.column_count))), 0.2)
    table = pd.DataFrame(x.round(4)).add_prefix("x")
    for name in table.columns[3::4]:
        table[name] = pd.qcut(table[name], 4, labels=list("abcd"))
    uniform = generator.random(table.shape)
    table.mask(uniform < case.missing_rate)[QUERY_ROWS:].to_csv("train.csv", index=False)
    table.mask(uniform < case.missing_rate)[:QUERY_ROWS].to_csv("rows.csv", index=False)
    table.mask(uniform < 0.1)[:QUERY_ROWS].to_csv("incomplete.csv", index=False)


def time_commands(models: list[str]) -> None:
    print_heading("model", "rows", "columns", "missing", "train", *COMMANDS)
    for case in CASES:
        if models and case.model not in models:
            continue
        write_tables(case)
        commands = [f"train train.csv --model {case.model} --out m.dgm", *COMMANDS.values()]
        seconds = [f"{time_call(run_dgm, *command.split())[1]:.1f}" for command in commands]
        print_row(f"`{case.model}`", case.row_count, case.column_count, f"{case.missing_rate:.0%}", *seconds)
