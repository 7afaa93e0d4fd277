"""Converts between pandas and Arrow by columns, with far less overhead than pyarrow's own conversion."""

import functools
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

Dtype: TypeAlias = np.dtype[Any] | pd.api.extensions.ExtensionDtype


def convert_frame(frame: pd.DataFrame, names: Collection[str] | None) -> pa.Table:
    """Returns the columns of `frame` that have one of `names`, or all of them, without the index."""
    selected = [
        (str(label), _convert_series(series))
        for label, series in frame.items()
        if names is None or str(label) in names
    ]
    return pa.Table.from_arrays([array for _, array in selected], [name for name, _ in selected])


def convert_row(frame: pd.DataFrame) -> pa.RecordBatch | None:
    """Converts a `frame` of one row without its dtypes, several times faster than `convert_frame`.

    Returns None if that would lose a cell or a column.
    """
    cells = dict(zip(map(str, frame.columns.tolist()), frame.to_numpy(object)[0].tolist(), strict=True))
    if any(getattr(cell, "nanosecond", 0) or getattr(cell, "nanoseconds", 0) for cell in cells.values()):
        return None
    try:
        row = pa.RecordBatch.from_struct_array(pa.array([cells], from_pandas=True))
    except (pa.ArrowException, TypeError, OverflowError):
        return None
    return row if row.num_columns == frame.shape[1] else None


def _convert_series(series: pd.Series) -> pa.Array:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        values = series.values.astype(dtype.newbyteorder("="), copy=False)
        # pandas stores an empty column of any type as floats.
        is_empty = dtype.kind == "f" and np.isnan(values[:1]).all() and np.isnan(values).all()
        return pa.nulls(len(values)) if is_empty else pa.array(values)
    if isinstance(dtype, pd.SparseDtype):
        return _convert_series(series.sparse.to_dense())
    if isinstance(dtype, pd.CategoricalDtype):
        if dtype.categories.empty:
            return pa.nulls(len(series))
        if dtype.categories.inferred_type in ("interval", "period", "mixed", "mixed-integer"):
            return pa.array(series.cat.rename_categories(str))
    try:
        return pa.array(series)
    except (pa.ArrowException, TypeError, OverflowError):
        # Arrow has no type for a mix of values, such as numbers and "?".
        return pa.array(series.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)


def make_frame(table: pa.Table, index: pd.Index | None) -> pd.DataFrame:
    """Returns `table` with `index`, or with a range index."""
    if all(column_type == pa.float64() for column_type in table.schema.types):
        values = np.array([column.to_numpy() for column in table.columns]).T
        return pd.DataFrame(values, index=index, columns=_make_labels(*table.column_names).view(), copy=False)
    frame = table.to_pandas(ignore_metadata=True)
    return frame if index is None else frame.set_axis(index)


@functools.lru_cache(maxsize=16)
def _make_labels(*names: str) -> pd.Index:
    return pd.Index(names)


def make_series(values: pa.ChunkedArray, dtype: Dtype, index: pd.Index | None) -> pd.Series:
    """Returns `values` with `dtype`, unless that cannot hold them."""
    is_float = pa.types.is_floating(values.type)
    if isinstance(dtype, pd.CategoricalDtype):
        series = _restore_categories(values.to_pandas().astype("category"), dtype)
    elif (dtype.kind in "iu" and is_float) or (dtype.kind == "f" and not is_float):
        series = values.to_pandas()
    elif hasattr(dtype, "__from_arrow__"):
        series = pd.Series(dtype.__from_arrow__(values))
    else:
        series = values.to_pandas()
        if dtype.kind not in "biu" or values.null_count == 0:
            series = series.astype(dtype)
    return series if index is None else series.set_axis(index)


def _restore_categories(series: pd.Series, dtype: pd.CategoricalDtype) -> pd.Series:
    """Returns `series` with `dtype`, whose categories it may have as text, unless it has further ones."""
    for categories in [] if dtype.categories is None else [dtype.categories, dtype.categories.map(str)]:
        if set(series.cat.categories) <= set(categories):
            codes = series.cat.set_categories(categories).cat.codes
            return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype))
    return series


def update_frame(frame: pd.DataFrame, input_table: pa.Table, result_table: pa.Table) -> pd.DataFrame:
    """Returns a copy of `frame`, with the cells of `result_table` that differ from its `input_table`."""
    result = frame.copy()
    labels = list(map(str, frame.columns))
    for name, old, new in zip(
        input_table.column_names, input_table.columns, result_table.columns, strict=True
    ):
        if old.equals(new):
            continue
        position = labels.index(name)
        original = frame.iloc[:, position]
        series = make_series(new, original.dtype, frame.index)
        if original.dtype == object and old.type == new.type:
            if pa.types.is_string(new.type) and any(
                isinstance(cell, int | float) for cell in original.dropna()
            ):
                numbers = pd.to_numeric(series, errors="coerce")
                series = series.where(numbers.isna(), numbers)
            is_unchanged = pc.equal(old, new).fill_null(False).to_numpy()
            series = pd.Series(np.where(is_unchanged, original, series), frame.index, dtype=object)
        result.isetitem(position, series)
    return result


def restore_dtypes(table: pa.Table, dtypes: Sequence[str | None], index: pd.Index | None) -> pd.DataFrame:
    """Returns `table` as a frame in which each column has the dtype of that name, if there is one."""
    columns = {
        name: values.to_pandas()
        if dtype is None
        else make_series(values, pd.api.types.pandas_dtype(dtype), None)
        for name, values, dtype in zip(table.column_names, table.columns, dtypes, strict=True)
    }
    frame = pd.DataFrame(columns, copy=False)
    return frame if index is None else frame.set_axis(index)
