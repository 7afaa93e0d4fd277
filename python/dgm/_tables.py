"""Converts users' tables to Arrow, and results back to the same kind of table."""

import os
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from dgm import _pandas
from dgm._errors import UsageError

# A pandas, Polars or Arrow table, a NumPy array, or a path. Results of the same kind have this type too.
Table = Any
Kind = Literal["pandas", "polars", "arrow", "numpy"]


@dataclass(frozen=True)
class Input:
    """A user's table, and what the extension reads in its place: an Arrow table or a path."""

    kind: Kind
    original: Table
    source: pa.Table | str

    @property
    def index(self) -> pd.Index | None:
        return self.original.index if isinstance(self.original, pd.DataFrame) else None


def make_array_names(count: int) -> list[str]:
    return [f"x{index}" for index in range(count)]


def read_input(
    data: Table,
    required_names: Collection[str] | None = None,
    name_columns: Callable[[int], list[str]] = make_array_names,
) -> Input:
    """Converts `data`. Of a pandas frame that has all `required_names`, only those columns are converted.

    `name_columns` returns the names of an array's columns, given their count.
    """
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if isinstance(data, pd.DataFrame):
        has_names = required_names is not None and set(map(str, data.columns.tolist())).issuperset(
            required_names
        )
        return Input("pandas", data, _pandas.convert_frame(data, required_names if has_names else None))
    if isinstance(data, str | os.PathLike):
        return Input("pandas", data, os.fsdecode(data))
    if "polars" in sys.modules and isinstance(data, sys.modules["polars"].DataFrame):
        return Input("polars", data, data.to_arrow())
    if hasattr(data, "__arrow_c_stream__"):
        return Input("arrow", data, pa.table(data))
    if isinstance(data, np.ndarray | torch.Tensor):
        return Input("numpy", data, _convert_array(data, name_columns))
    raise UsageError(
        f"expected a pandas, Polars or Arrow table, a NumPy array or a path, but got {type(data).__name__}"
    )


def read_single_row(data: Table) -> Input | None:
    """Converts the values of a pandas frame of one row quickly. Returns None for any other table."""
    row = _pandas.convert_row(data) if isinstance(data, pd.DataFrame) and len(data) == 1 else None
    return None if row is None else Input("pandas", data, row)


def _convert_array(data: Table, name_columns: Callable[[int], list[str]]) -> pa.Table:
    array = data.numpy(force=True) if isinstance(data, torch.Tensor) else data
    if array.ndim == 0 or array.size == 0:
        raise UsageError(f"an array must have at least one row and one column, but has shape {array.shape}")
    if array.dtype.names is not None:
        return _pandas.convert_frame(pd.DataFrame(array), None)
    matrix = array.reshape(len(array), -1).astype(array.dtype.newbyteorder("="), copy=False)
    return _pandas.convert_frame(
        pd.DataFrame(matrix, columns=name_columns(matrix.shape[1]), copy=False), None
    )


def make_table(table: pa.Table, kind: Kind, index: pd.Index | None = None) -> Table:
    """Returns `table` as a table of `kind`. A pandas frame gets `index`."""
    match kind:
        case "pandas":
            return _pandas.make_frame(table, index)
        case "polars":
            import polars

            frame = polars.DataFrame(table)
            frame.columns = table.column_names  # the conversion replaces an empty name
            return frame
        case "arrow":
            return table
        case "numpy":
            return _pandas.make_frame(table, None).to_numpy(copy=True)
    raise UsageError(f"output must be 'pandas', 'polars', 'arrow' or 'numpy', but is {kind!r}")


def widen_integers(data: Input, names: Collection[str]) -> Input:
    """Returns `data` with its integer columns among `names` as floats, so that fills are not rounded."""
    if isinstance(data.source, str):
        return data
    fields = [
        field.with_type(pa.float64()) if field.name in names and pa.types.is_integer(field.type) else field
        for field in data.source.schema
    ]
    return replace(data, source=data.source.cast(pa.schema(fields, data.source.schema.metadata), safe=False))


def make_updated_table(data: Input, result: pa.Table) -> Table:
    """Returns `data` with the cells that `result`, its converted copy, has replaced."""
    if isinstance(data.original, pd.DataFrame):
        return _pandas.update_frame(data.original, data.source, result)
    names = result.column_names if isinstance(data.source, str) else data.source.column_names
    table = make_table(result.rename_columns(names), data.kind)
    return (
        table.reshape(data.original.shape)
        if data.kind == "numpy" and table.size == np.prod(data.original.shape)
        else table
    )
