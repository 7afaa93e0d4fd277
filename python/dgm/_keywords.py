"""Converts Python values to the text and lists that the library's options take."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

Path = str | os.PathLike[str]
Names = str | int | Iterable[str | int]


def format_value(value: object) -> str:
    """Returns `value` as a data file or a flag would spell it."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return ",".join(map(format_value, value))
    if np.ndim(value) > 0:
        raise TypeError(f"expected a single value, but got a {type(value).__name__}")
    return str(value)


def format_pairs(pairs: Mapping[Any, object] | None) -> object:
    """Returns `pairs` as text. The extension rejects a value that is not a Mapping."""
    if not isinstance(pairs, Mapping):
        return pairs
    return {str(key): format_value(value) for key, value in pairs.items()}


def format_list(values: object) -> list[str] | None:
    """Returns `values`, or the single value, as a list of text."""
    if values is None:
        return None
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [format_value(values)]
    return [str(value) for value in values]


def format_dtype(dtype: object) -> str | None:
    return None if dtype is None else str(dtype).removeprefix("torch.")


def format_read_options(options: dict[str, Any]) -> dict[str, Any]:
    return options | {"missing_values": format_list(options.get("missing_values"))}
