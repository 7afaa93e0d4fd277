"""A trained model, with a method for each command of the binary."""

import os
import pathlib
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
import torch

from dgm import _native
from dgm._calls import NativeFunction, Result, run_call
from dgm._column_types import ColumnTypes
from dgm._errors import UsageError
from dgm._keywords import Names, Path, format_dtype, format_list, format_pairs, format_read_options
from dgm._results import Evaluation, Expectation, Report
from dgm._tables import (
    Input,
    Kind,
    Table,
    make_array_names,
    make_table,
    make_updated_table,
    read_input,
    read_single_row,
    widen_integers,
)

COLUMN_TYPES_KEY = "python.column_types"

# {column: value}, or conditions such as "mass > 4000".
Evidence = Mapping[Any, object] | str | list[str]


class Model:
    """A probability distribution over the rows of a table. `dgm.fit` and `dgm.load` create one.

    A method that takes a table returns the same kind of table, with the same index; a path gives a pandas
    frame. Columns are matched by name, or for an array by position. `read_options` are those of `dgm.fit`.
    Methods release the GIL, and may be called from several threads at once.

    Attributes:
        name: The registered model, such as "auto".
        columns: The modelled columns, in the order of `log_prob`.
        context_columns: The columns that the model is conditional on.
        labels: The categories of each text column. In a tensor, a cell is the index of its label.
        graph: The (parent, child) edges of a Bayesian network.
    """

    __module__ = "dgm"

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        self._names = [column.name for column in native.columns]
        stored_types = native.attributes.get(COLUMN_TYPES_KEY)
        self._types = ColumnTypes.from_json(stored_types) if stored_types else None
        self.name = native.name
        self.columns = self._names[: native.feature_count]
        self.context_columns = self._names[native.feature_count :]
        self.labels = {column.name: column.labels for column in native.columns if column.labels}
        self.graph = [(self._names[parent], self._names[child]) for parent, child in native.graph]

    def score(
        self,
        data: Table,
        *,
        p_value: bool = False,
        explain: bool = False,
        by_column: bool = False,
        **read_options: object,
    ) -> Table:
        """Returns `log_prob`, the log-density of the observed cells of each row, in nats.

        Args:
            data: The rows to score.
            p_value: Adds `p_value`, the probability that an ordinary row is at least as unusual.
            explain: Adds `suspect_column`, the least expected cell of each row, and its `expected_value`.
            by_column: Adds each column's term, for an autoregressive model or a Bayesian network.
        """
        row = None if p_value or explain else read_single_row(data)
        table = row or self._read_table(data, self._names)
        keywords = {"p_value": p_value, "explain": explain, "by_column": by_column, "data": table.source}
        keywords |= format_read_options(read_options) | {"is_single_row": row is not None}
        result = run_call(self._native.score, keywords, is_short=row is not None)
        return make_table(pa.table(result), table.kind, table.index)

    def evaluate(self, data: Table, *, weight: str | None = None, **read_options: object) -> Evaluation:
        """Returns the mean log-density of `data`.

        `weight` names the column of row weights. It defaults to that of training, and "" is none.
        """
        return Evaluation(
            *_run_table_call(self._native.evaluate, self._read_table(data), read_options, weight=weight)
        )

    def sample(
        self,
        n: int = 1,
        *,
        given: Evidence | Table | None = None,
        do: Mapping[Any, object] | None = None,
        keep: Names | None = None,
        complete: bool = False,
        with_log_prob: bool = False,
        seed: int | None = None,
        output: Kind | None = None,
    ) -> Table:
        """Returns `n` synthetic rows, with the column types of the training table.

        Args:
            n: The number of rows, or the number for each row of a `given` table.
            given: Values by column, conditions such as "mass > 4000", or a table with one case in each row.
            do: For "bayes-net", interventions by column.
            keep: Columns of a `given` table to copy to its samples.
            complete: Fills every cell, instead of reproducing the patterns of missing values.
            with_log_prob: Adds each row's log-density.
            seed: Makes the result reproducible.
            output: "pandas", "polars", "arrow" or "numpy". The default is the kind of the training table.
        """
        keywords = {
            "n": n,
            "keep": format_list(keep),
            "complete": complete,
            "with_log_prob": with_log_prob,
            "seed": seed,
        }
        is_condition = isinstance(given, str) and any(operator in given for operator in "<=>")
        cases = None
        if given is None or is_condition or isinstance(given, Mapping | list):
            keywords |= _format_query(given, do)
        else:
            cases = read_input(given, name_columns=self._name_context_columns)
            keywords |= _format_query(None, do) | {"given_file": cases.source}
        result = run_call(self._native.sample, keywords)
        kind = output or (self._types.kind if self._types else "pandas")
        samples = self._restore_types(result, {name: name for name in self._names}, kind)
        if kind == "pandas" and cases and isinstance(cases.original, pd.DataFrame):
            for label, values in cases.original.items():
                if str(label) in (format_list(keep) or []) and str(label) not in self._names:
                    samples[str(label)] = values.repeat(n).array
        return samples

    def impute(
        self, data: Table, *, draw: bool = False, seed: int | None = None, **read_options: object
    ) -> Table:
        """Returns a copy of `data` with the missing cells of its modelled columns filled.

        Args:
            data: The incomplete rows.
            draw: Fills in random draws instead of means and modes. Repeat it for multiple imputation.
            seed: Makes the draws reproducible.
        """
        table = self._read_table_to_fill(data)
        return make_updated_table(
            table, pa.table(_run_table_call(self._native.impute, table, read_options, draw=draw, seed=seed))
        )

    def predict(
        self,
        data: Table,
        target: str | int,
        *,
        quantiles: Iterable[float] = (0.05, 0.5, 0.95),
        **read_options: object,
    ) -> Table:
        """Returns the distribution of the column `target`, given the other observed cells of each row.

        A number has `mean`, `std` and one column such as `q0.05` for each of `quantiles`. A category has
        `prediction`, and the probability `p_LABEL` of each label. `data` need not have the target.
        """
        target = str(target)
        inputs = [name for name in self._names if name != target]
        table = read_input(data, inputs or None, lambda count: self._name_array_columns(count, target))
        levels = list(quantiles) if isinstance(quantiles, Iterable) else [quantiles]
        result = _run_table_call(self._native.predict, table, read_options, target=target, quantiles=levels)
        if "prediction" not in result.names:
            return make_table(pa.table(result), table.kind, table.index)
        return self._restore_types(result, {"prediction": target}, table.kind, table.index)

    def counterfactual(
        self, data: Table, do: Mapping[Any, object], *, seed: int | None = None, **read_options: object
    ) -> Table:
        """Returns the rows of `data` as they would have been under `do`. Needs a "bayes-net"."""
        table = self._read_table_to_fill(data)
        result = _run_table_call(
            self._native.counterfactual, table, read_options, do=format_pairs(do), seed=seed
        )
        return make_updated_table(table, pa.table(result))

    def encode(self, data: Table, **read_options: object) -> Table:
        """Returns the latent coordinates z0, z1, ... of `data`, or a mixture's component probabilities."""
        table = self._read_table(data, self._names)
        return make_table(
            pa.table(_run_table_call(self._native.encode, table, read_options)), table.kind, table.index
        )

    def decode(self, latents: Table, **read_options: object) -> Table:
        """Returns the rows at the coordinates z0, z1, ... of `latents`, which also has any context."""

        def name_columns(count: int) -> list[str]:
            return [f"z{index}" for index in range(count - len(self.context_columns))] + self.context_columns

        table = read_input(latents, name_columns=name_columns)
        result = _run_table_call(self._native.decode, table, read_options)
        return self._restore_types(result, {name: name for name in self._names}, table.kind, table.index)

    def expect(
        self,
        expression: str,
        *,
        given: Evidence | None = None,
        do: Mapping[Any, object] | None = None,
        n: int | None = None,
        tolerance: float | None = None,
        draws: str | None = None,
        seed: int | None = None,
    ) -> Expectation:
        """Estimates the mean of `expression`, such as "mass / length" or the probability "mass > 4000".

        Args:
            expression: Arithmetic and comparisons over the columns.
            given: Values by column, or conditions such as "mass > 4000".
            do: For "bayes-net", interventions by column.
            n: The number of draws, by default 100,000. With `tolerance`, it is the maximum.
            tolerance: Draws until the standard error is at most this.
            draws: "independent", "antithetic" or "sobol".
            seed: Makes the result reproducible.
        """
        keywords = {"expression": expression, "n": n, "tolerance": tolerance, "draws": draws, "seed": seed}
        return Expectation(*run_call(self._native.expect, keywords | _format_query(given, do)))

    def report(
        self,
        data: Table,
        *,
        test: Table | None = None,
        synthetic: Table | None = None,
        map: Names | None = None,
        weight: str | None = None,
        seed: int = 0,
        **read_options: object,
    ) -> Report:
        """Returns charts and measures that compare the model with its training rows `data`.

        Args:
            data: The training rows.
            test: Real rows that were not trained on, to measure disclosure against.
            synthetic: The rows to assess, instead of new samples.
            map: The two columns of the density map.
            weight: A column of row weights.
            seed: The seed of the samples.
        """
        others = {
            name: self._read_table(rows).source
            for name, rows in [("test", test), ("synthetic", synthetic)]
            if rows is not None
        }
        keywords = {"map": format_list(map), "weight": weight, "seed": seed}
        return Report(
            *_run_table_call(self._native.report, self._read_table(data), read_options, **others, **keywords)
        )

    def log_prob(self, x: torch.Tensor, context: torch.Tensor | None = None) -> torch.Tensor:
        """Returns the log-density [...] of `x` [..., columns], given `context` [..., context_columns].

        It is float64, and differentiable in both. Cells are in the table's units, or index `labels`.
        A NaN cell gives NaN, except for "gmm" and "any-order"; `score` takes incomplete rows for any model.
        """
        if not isinstance(x, torch.Tensor) or not isinstance(context, torch.Tensor | None):
            raise UsageError("log_prob takes torch tensors; use score for a table")
        return torch.ops._dgm.log_prob(self._native.operator_key, x, context)

    def to(
        self, device: str | torch.device | None = None, *, dtype: str | torch.dtype | None = None
    ) -> "Model":
        """Returns a copy of this model on `device`, with weights of `dtype`. None keeps either."""
        keywords = {"device": device and str(device), "dtype": format_dtype(dtype)}
        return Model(run_call(self._native.to, keywords))

    def save(self, path: Path) -> None:
        """Writes the model file, which the binary and C++ read too. `path` is unchanged on failure."""
        run_call(self._native.save, {"path": os.fsdecode(path)})

    def export(self, path: Path, *, fortran: bool = False) -> None:
        """Writes NAME.c with NAME.h, and with `fortran` also NAME.f90; or NAME.pt, as TorchScript."""
        run_call(self._native.export, {"path": os.fsdecode(path), "fortran": fortran})

    def __reduce__(self) -> tuple[Callable[[bytes], "Model"], tuple[bytes]]:
        with tempfile.TemporaryDirectory() as directory:
            path = pathlib.Path(directory, "model.dgm")
            self.save(path)
            return _load_bytes, (path.read_bytes(),)

    def __repr__(self) -> str:
        max_listed = 40
        lines = [
            f"  {column.name:<24} {'given, ' * (column.name in self.context_columns)}{column.description}"
            for column in self._native.columns[:max_listed]
        ]
        remainder = ["  ..."] if len(self._names) > max_listed else []
        return "\n".join([f"dgm.Model {self.name!r} of {len(self.columns)} columns", *lines, *remainder])

    def _read_table(self, data: Table, required_names: Collection[str] | None = None) -> Input:
        return read_input(data, required_names, self._name_array_columns)

    def _read_table_to_fill(self, data: Table) -> Input:
        fractional_names = [column.name for column in self._native.columns if column.is_fractional]
        return widen_integers(self._read_table(data, self._names), fractional_names)

    def _name_array_columns(self, count: int, optional_name: str | None = None) -> list[str]:
        """Returns the names of an array's `count` columns: those of the training table, in its order."""
        names = self._types.example.column_names if self._types else self._names
        if set(names) <= set(make_array_names(count)):
            return make_array_names(count)
        if all(re.fullmatch(r"x\d+", name) for name in names):
            names = sorted(names, key=lambda name: int(name[1:]))
            if optional_name is not None and names != make_array_names(len(names)):
                raise UsageError(
                    "the model excludes columns of its array, so pass all of them, with the target"
                )
        if count == len(names) - 1 and optional_name in names:
            return [name for name in names if name != optional_name]
        if count == len(names):
            return names
        raise UsageError(f"expected an array with {len(names)} columns, but it has {count}")

    def _name_context_columns(self, count: int) -> list[str]:
        if count != len(self.context_columns):
            raise UsageError(
                f"given: expected an array of the context {self.context_columns}, but it has {count} columns"
            )
        return self.context_columns

    def _restore_types(
        self, result: _native.Table, sources: dict[str, str], kind: Kind, index: pd.Index | None = None
    ) -> Table:
        if self._types is None:
            return make_table(pa.table(result), kind, index)
        return self._types.convert_result(self._native, result, sources, kind, index)


def _run_table_call(
    function: NativeFunction[Result], table: Input, read_options: dict[str, Any], **keywords: object
) -> Result:
    return run_call(function, format_read_options(read_options) | keywords | {"data": table.source})


def _format_query(given: Evidence | None, do: Mapping[Any, object] | None) -> dict[str, Any]:
    evidence = (
        {"conditions": format_list(given)}
        if isinstance(given, str | list)
        else {"given": format_pairs(given)}
    )
    return evidence | {"do": format_pairs(do)}


def _load_bytes(contents: bytes) -> Model:
    with tempfile.TemporaryDirectory() as directory:
        path = pathlib.Path(directory, "model.dgm")
        path.write_bytes(contents)
        return Model(run_call(_native.load, {"path": str(path)}))
