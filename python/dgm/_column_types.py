"""The column types of a training table, which a model file keeps so that samples have them too."""

import base64
import json
from dataclasses import dataclass
from typing import Self

import pandas as pd
import pyarrow as pa

from dgm import _native, _pandas
from dgm._tables import Input, Kind, Table, make_table

_STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())


@dataclass(frozen=True)
class ColumnTypes:
    """Describes the modelled columns of a training table, in its order."""

    kind: Kind
    example: pa.Table  # starts with a row of nulls, and has the categories and the spellings of padded labels
    dtypes: dict[str, str]  # for pandas, by column name
    integer_labels: list[str]  # for pandas, the names that were integers

    @classmethod
    def from_input(cls, data: Input, columns: list[_native.Column]) -> Self:
        assert not isinstance(data.source, str)
        names = {column.name for column in columns}
        table = data.source.select([name for name in data.source.column_names if name in names])
        # Samples of a column of numbers are numbers, even if a marker of missing values made it text.
        texts = {field.name for field in table.schema if field.type in _STRING_TYPES}
        text_numbers = [column.name for column in columns if column.is_number and column.name in texts]
        for name in text_numbers:
            table = table.set_column(table.column_names.index(name), name, pa.nulls(len(table), pa.float64()))
        labels = {column.name: column.labels for column in columns}
        cells = [
            _make_example_cells(column, labels[name])
            for name, column in zip(table.column_names, table.unify_dictionaries().columns, strict=True)
        ]
        row_count = max(map(len, cells), default=1)
        example = pa.Table.from_arrays(
            [_pad_with_nulls(column, row_count) for column in cells], schema=table.schema.remove_metadata()
        )
        dtypes = data.original.dtypes.items() if isinstance(data.original, pd.DataFrame) else []
        modelled = {label: dtype for label, dtype in dtypes if str(label) in names}
        return cls(
            data.kind,
            example,
            {
                str(label): str(dtype)
                for label, dtype in modelled.items()
                if _has_dtype_name(dtype) and str(label) not in text_numbers
            },
            [str(label) for label in modelled if type(label) is int],
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        example = pa.ipc.open_stream(base64.b64decode(fields["example"])).read_all()
        example.validate(full=True)
        return cls(fields["kind"], example, fields["dtypes"], fields["integer_labels"])

    def to_json(self) -> str:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.example.schema) as writer:
            writer.write_table(self.example)
        return json.dumps(vars(self) | {"example": base64.b64encode(sink.getvalue()).decode()})

    def convert_result(
        self,
        model: _native.Model,
        result: _native.Table,
        sources: dict[str, str],
        kind: Kind,
        index: pd.Index | None = None,
    ) -> Table:
        """Returns `result` as a table of `kind`. `sources` maps its columns to those whose types they get."""
        sources = {name: source for name, source in sources.items() if source in self.example.column_names}
        table = pa.table(model.restore_types(result, self.example, sources))
        positions = {name: position for position, name in enumerate(self.example.column_names)}
        reordered = iter(
            sorted(
                (name for name in table.column_names if sources.get(name) == name), key=positions.__getitem__
            )
        )
        table = table.select(
            [next(reordered) if sources.get(name) == name else name for name in table.column_names]
        )
        if kind != "pandas":
            return make_table(table, kind)
        frame = _pandas.restore_dtypes(
            table, [self.dtypes.get(sources.get(name, "")) for name in table.column_names], index
        )
        return frame.rename(columns={name: int(name) for name in self.integer_labels})


def _pad_with_nulls(cells: pa.Array, row_count: int) -> pa.Array:
    return (
        cells
        if len(cells) == row_count
        else pa.concat_arrays([cells] + [cells[:1]] * (row_count - len(cells)))
    )


def _make_example_cells(column: pa.ChunkedArray, labels: list[str]) -> pa.Array:
    """Returns a null with the type and categories of `column`, and its padded `labels`."""
    if column.type in _STRING_TYPES and labels:
        cells = column.cast(pa.large_string()).unique().drop_null().to_pylist()
        absent_labels = set(labels) - set(cells)
        return pa.array([None, *(cell for cell in cells if cell.strip() in absent_labels)], column.type)
    if not pa.types.is_dictionary(column.type):
        return pa.nulls(1, column.type)
    # A copy, since the dictionary may be a slice of a larger buffer.
    categories = pa.concat_arrays([column.chunk(0).dictionary])
    return pa.DictionaryArray.from_arrays(
        pa.nulls(1, column.type.index_type), categories, ordered=column.type.ordered
    )


def _has_dtype_name(dtype: object) -> bool:
    try:
        pd.api.types.pandas_dtype(str(dtype))
    except (TypeError, NotImplementedError):
        return False
    return not isinstance(dtype, pd.SparseDtype)
