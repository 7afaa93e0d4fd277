"""The models and sizes that the speed benchmarks time."""

from functools import partial
from typing import NamedTuple


class Shape(NamedTuple):
    """A workload. `model` is dgm's name, and `block_count` counts transforms, components or latents."""

    model: str
    features: int
    block_count: int
    width: int = 0
    batch: int = 256
    rows: int = 4096
    bins: int = 8
    context: int = 0
    dtype: str = "float32"
    threads: int = 2

    def to_workload(self) -> str:
        """Returns the WORKLOAD argument for dgm_speed."""
        flow = f"transforms={self.block_count}:first=none"
        hidden = f"hidden={self.width},{self.width}"
        spline = f"{flow}:{hidden}:activation=relu:bins={self.bins}"
        options = {
            "nsf-coupling": spline,
            "nsf": spline,
            "maf": f"{flow}:{hidden}:activation=relu",
            "planar": f"{flow}:activation=leaky_relu",
            "gmm": f"components={self.block_count}:init=random:restarts=1:em={self.rows}",
            "dlgm": f"latent={self.block_count}:{hidden}:activation=tanh:likelihood=bernoulli",
        }[self.model]
        return f"{self.model}:{self.features}:{self.context}:batch={self.batch}:rows={self.rows}:{options}"

    def get_jobs(self) -> list[str]:
        """Returns the jobs that a peer can run."""
        return {"gmm": ["em"], "dlgm": ["step"]}.get(self.model, ["step", "score", "row", "sample"])

    def get_row_count(self, job: str) -> int:
        return {"step": self.batch, "row": 1}.get(job, self.rows)

    def format_overrides(self) -> str:
        """Lists the fields that differ from the defaults of `make_variant`."""
        return ", ".join(
            f"{name} {value}"
            for name, default in (self._field_defaults | make_variant.keywords).items()
            if (value := getattr(self, name)) != default
        )


WORKLOADS = {
    "coupling8": Shape("nsf-coupling", 8, 6, 64),
    "nsf21": Shape("nsf", 21, 5, 128),
    "maf43": Shape("maf", 43, 5, 256),
    "planar2": Shape("planar", 2, 32),
    "gmm16": Shape("gmm", 16, 32, rows=200_000),
    "gmm3": Shape("gmm", 3, 8, rows=1_000_000),
    "dlgm784": Shape("dlgm", 784, 50, 200, batch=100),
}

# Sizes that the kernels were not tuned for.
make_variant = partial(Shape, rows=1024)
SHAPE_VARIANTS = [
    make_variant("nsf", 1, 3, 20, batch=37),
    make_variant("nsf", 3, 3, 512, batch=1),
    make_variant("nsf", 50, 3, 100, batch=8192, rows=128),
    make_variant("nsf", 10, 3, 100, bins=5),
    make_variant("nsf", 10, 3, 100, bins=32),
    make_variant("nsf", 10, 3, 100, context=7),
    make_variant("nsf", 10, 3, 100, dtype="float64"),
    make_variant("nsf-coupling", 10, 4, 100, bins=16, context=7),
    make_variant("nsf-coupling", 10, 4, 100, threads=1),
    make_variant("nsf-coupling", 3, 4, 20, batch=8192),
    make_variant("nsf-coupling", 50, 4, 512, batch=37),
    make_variant("nsf-coupling", 300, 4, 100),
    make_variant("maf", 3, 3, 100, batch=37),
    make_variant("maf", 50, 3, 512, batch=1, rows=128),
    make_variant("maf", 300, 3, 512, rows=64),
    make_variant("maf", 50, 3, 100, dtype="float64", threads=1),
    make_variant("planar", 50, 32, batch=8192),
    make_variant("planar", 300, 32, batch=37),
    make_variant("gmm", 1, 8, rows=100_000),
    make_variant("gmm", 50, 8, rows=20_000),
    make_variant("gmm", 300, 4, rows=10_000),
    make_variant("gmm", 10, 8, rows=20_000, dtype="float64", threads=1),
]
