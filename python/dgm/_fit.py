"""Creates models, by training and from files."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import torch

from dgm import _native
from dgm._calls import run_call
from dgm._column_types import ColumnTypes
from dgm._errors import UsageError
from dgm._keywords import Names, Path, format_dtype, format_list, format_pairs, format_read_options
from dgm._model import COLUMN_TYPES_KEY, Model
from dgm._tables import Input, Table, read_input


def fit(
    data: Table,
    model: str | None = None,
    *,
    set: Mapping[str, object] | None = None,
    columns: Names | None = None,
    drop: Names | None = None,
    context: Names | None = None,
    weight: str | None = None,
    group: str | None = None,
    type: Mapping[Any, str] | None = None,
    image_shape: Sequence[int] | None = None,
    graph: Path | Iterable[tuple[str, str]] | None = None,
    valid: Table | None = None,
    valid_fraction: float | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    weight_decay: float | None = None,
    patience: int | None = None,
    max_seconds: float | None = None,
    memory: str | None = None,
    device: str | torch.device = "cpu",
    dtype: str | torch.dtype | None = None,
    threads: int | None = None,
    seed: int = 0,
    quiet: bool = False,
    **read_options: object,
) -> Model:
    """Infers the column types of `data` and trains a model, as `dgm train` does with flags of the same names.

    Args:
        data: A pandas, Polars or Arrow table, a NumPy array, or a path. An array's columns are x0, x1, ...
        model: A name from `dgm models`. The default, "auto", chooses among them by validation.
        set: The model's options, such as {"components": 8}.
        columns: The columns to model. By default, all but identifiers and free text.
        drop: Columns to exclude.
        context: Columns that are given, so that the model is conditional on them.
        weight: A column of row weights.
        group: A column that identifies each row's subject, whose rows are not split for validation.
        type: By column: "real", "integer", "categorical", "date", "positive", "bounded:LO:HI" or
            "periodic:LO:HI".
        image_shape: (height, width) or (height, width, channels), if the columns are pixels.
        graph: For "bayes-net": (parent, child) pairs or a graph file. By default it is learned.
        valid: A table of validation rows.
        valid_fraction: The fraction of rows held out for validation, by default about 0.1.
        epochs: The maximum number of epochs.
        batch_size: The rows in each step.
        lr: The peak learning rate.
        weight_decay: AdamW's weight decay.
        patience: The epochs without improvement before training stops.
        max_seconds: A time limit, after which the best model so far is kept.
        memory: A limit such as "16G", beyond which the rows of a file spill to disk.
        device: The device that trains and runs the model.
        dtype: "float32" or "float64", for the weights.
        threads: The CPU threads for this call, by default `torch.get_num_threads()`.
        seed: With the thread count, it determines the model.
        quiet: Whether to hide the progress bar.
        **read_options: `missing_values`, and for a path `delimiter`, `decimal`, `header`, `header_rows`,
            `quoting`, `dates`, `skip_lines` and `encoding`.

    Raises:
        UsageError: If an argument is invalid. It is also a ValueError.
        Error: If `data` cannot be modelled.
    """
    table = read_input(data)
    if image_shape is None and table.kind == "numpy" and data.ndim > 2:
        image_shape = data.shape[1:]
    if table.kind == "numpy":
        columns, drop, context = map(_name_array_indices, [columns, drop, context])
    types = format_pairs(type or {})
    keywords = format_read_options(read_options) | {
        "data": table.source,
        "model": model,
        "set": format_pairs(set),
        "columns": format_list(columns),
        "drop": format_list(drop),
        "context": format_list(context),
        "weight": None if weight is None else str(weight),
        "group": None if group is None else str(group),
        "type": _find_numeric_categories(table) | types if isinstance(types, dict) else types,
        "image_shape": image_shape,
        "graph": _format_graph(graph),
        "valid": None if valid is None else read_input(valid).source,
        "valid_fraction": valid_fraction,
        "epochs": epochs,
        "batch_size": batch_size,
        "lr": lr,
        "weight_decay": weight_decay,
        "patience": patience,
        "max_seconds": max_seconds,
        "memory": memory,
        "device": str(device),
        "dtype": format_dtype(dtype),
        "seed": seed,
    }
    if keywords["columns"] == []:
        raise UsageError("columns must name at least one column")
    with _use_threads(threads):
        native = run_call(_native.fit, keywords, show_progress=not quiet)
    if not isinstance(table.source, str):
        column_types = ColumnTypes.from_input(table, native.columns)
        native.attributes = {COLUMN_TYPES_KEY: column_types.to_json()}
    return Model(native)


def load(path: Path, *, device: str | torch.device = "cpu", samples: int | None = None) -> Model:
    """Reads a model file, from `Model.save` or `dgm train`. It runs no code from the file.

    Args:
        path: The file.
        device: The device that runs the model.
        samples: For "dlgm", the importance samples behind each row's score.
    """
    return Model(
        run_call(_native.load, {"path": os.fsdecode(path), "device": str(device), "samples": samples})
    )


def _name_array_indices(names: Names | None) -> list[str] | None:
    texts = format_list(names)
    return None if texts is None else [f"x{text}" if text.isdigit() else text for text in texts]


def _find_numeric_categories(table: Input) -> dict[str, str]:
    """Declares the dictionary columns of numbers as categorical, which their values alone would not show."""
    fields = [] if isinstance(table.source, str) else table.source.schema
    return {
        field.name: "categorical"
        for field in fields
        if pa.types.is_dictionary(field.type)
        and (pa.types.is_integer(field.type.value_type) or pa.types.is_floating(field.type.value_type))
    }


@contextlib.contextmanager
def _use_threads(count: int | None) -> Iterator[None]:
    if count is None:
        yield
        return
    if not (isinstance(count, int) and 1 <= count <= 1024):
        raise UsageError(f"threads must be between 1 and 1024, but is {count!r}")
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def _format_graph(graph: Path | Iterable[tuple[str, str]] | None) -> object:
    if isinstance(graph, str | os.PathLike):
        return os.fsdecode(graph)
    return None if graph is None else [format_list(edge) for edge in graph]
