"""The results that are not tables."""

import html
import json
import os
from dataclasses import dataclass
from typing import Any

from dgm import _native
from dgm._keywords import Path


@dataclass(frozen=True)
class Evaluation:
    """The mean log-density of a table's rows, in nats, and its standard error."""

    log_prob: float
    std_error: float
    row_count: int
    skipped_row_count: int


@dataclass(frozen=True)
class Expectation:
    """A Monte Carlo estimate from `samples` draws. `converged` is false if a tolerance was not reached."""

    estimate: float
    std_error: float
    samples: int
    effective_samples: float
    converged: bool

    def __float__(self) -> float:
        return self.estimate


class Report:
    """A page of charts that compare a model with a table. A notebook renders it.

    Attributes:
        html: The self-contained page.
        measures: What `dgm report --json` prints, including the next three.
        detection: 1 if a classifier cannot tell samples from real rows, and 0 if it always can.
        closer_to_train: The fraction of samples that are nearer to a training row than to a test row.
        copies: The fraction of samples that equal a training row, less that fraction of the test rows.
    """

    def __init__(self, page: str, measures_json: str) -> None:
        self.html = page
        self.measures: dict[str, Any] = json.loads(measures_json)
        self.detection: float | None = self.measures["detection"]
        self.closer_to_train: float | None = self.measures["closer_to_train"]
        self.copies: float | None = self.measures["copies"]

    def save(self, path: Path) -> None:
        """Writes the page to `path`, which is unchanged on failure."""
        _native.write_file(os.fsdecode(path), self.html)

    def _repr_html_(self) -> str:
        # An iframe isolates the page's CSS from the notebook's.
        style = "width: 100%; height: 800px; border: 0"
        return f'<iframe srcdoc="{html.escape(self.html)}" style="{style}"></iframe>'

    def __repr__(self) -> str:
        names = ["detection", "closer_to_train", "copies"]
        return f"Report({', '.join(f'{name}={self.measures[name]}' for name in names)})"
