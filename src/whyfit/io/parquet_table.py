"""Parquet data that is too large for memory: a few columns are read in full, the others for selected rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import dataset, parquet

from whyfit.arrays import IndexArray
from whyfit.errors import InputError, describe_exception
from whyfit.io.composite_cells import format_cell
from whyfit.stats.estimate import format_count

BATCH_ROWS = 100_000
_INDEX_PREFIX = "__index_level_"  # of the columns in which pandas stores an unnamed index


class LazyParquetTable:
    """A Parquet file, or a Hive-partitioned directory of them, that is read on demand.

    A column that some files lack is null in their rows. `notes` says so.
    """

    def __init__(self, path: Path) -> None:
        try:
            self._dataset = dataset.dataset(path, format="parquet", partitioning="hive")
            self._schema, self.notes = _unify_schemas(self._dataset)
            self.row_count = int(self._dataset.count_rows())
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Can't read {path} as Parquet ({describe_exception(error)}).") from error
        if not self.row_count:
            raise InputError(f"{path} holds no Parquet rows.")
        self.column_names = [name for name in self._schema.names if not name.startswith(_INDEX_PREFIX)]

    def read_column(self, name: str) -> pd.Series:
        """Return the column `name` in full. Strings become a categorical, which takes a few bytes a row."""
        is_text = self._schema.field(name).type in (pa.string(), pa.large_string())
        chunks = (
            batch[0].dictionary_encode() if is_text else batch[0] for batch in self._iter_batches([name])
        )
        values = pa.chunked_array(list(chunks)).to_pandas().rename(name)
        pa.default_memory_pool().release_unused()
        return values

    def read_rows(self, rows: IndexArray, names: Sequence[str]) -> pd.DataFrame:
        """Return the columns `names` at the ascending indices `rows`, in one pass over the files."""
        selected, offset = [], 0
        for batch in self._iter_batches(names):
            start, stop = np.searchsorted(rows, [offset, offset + batch.num_rows])
            selected.append(batch.take(rows[start:stop] - offset))
            offset += batch.num_rows
        return pa.Table.from_batches(selected).to_pandas(ignore_metadata=True)

    def _iter_batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yield the columns `names` in batches, file by file: the dataset's scanner prefetches too much."""
        for fragment in self._dataset.get_fragments():
            partition_values = dataset.get_partition_keys(fragment.partition_expression)
            file = parquet.ParquetFile(fragment.path, pre_buffer=False)
            stored_names = set(file.schema_arrow.names) - partition_values.keys()
            for batch in file.iter_batches(
                BATCH_ROWS, columns=[name for name in names if name in stored_names], use_threads=False
            ):
                columns = [
                    _cast_column(
                        batch[name]
                        if name in stored_names
                        else pa.repeat(partition_values.get(name), batch.num_rows),
                        self._schema.field(name).type,
                    )
                    for name in names
                ]
                yield pa.RecordBatch.from_arrays(columns, list(names))


def _unify_schemas(files: dataset.Dataset) -> tuple[pa.Schema, list[str]]:
    """Return a schema that fits every file of `files`, and a note on each column in which they differ."""
    fragments = list(files.get_fragments())
    partition_names = {
        name for fragment in fragments for name in dataset.get_partition_keys(fragment.partition_expression)
    }
    types_by_name: dict[str, list[pa.DataType]] = {name: [] for name in files.schema.names}
    row_counts: Counter[str] = Counter()
    for fragment in fragments:
        for field in fragment.physical_schema:
            types_by_name.setdefault(field.name, []).append(field.type)
            row_counts[field.name] += fragment.metadata.num_rows
    total_row_count = sum(fragment.metadata.num_rows for fragment in fragments)
    fields, notes = [], []
    for name, types in types_by_name.items():
        if name in partition_names:
            fields.append(files.schema.field(name))
            continue
        try:
            schemas = [pa.schema({name: dtype}) for dtype in dict.fromkeys(types)]
            fields.append(pa.unify_schemas(schemas, promote_options="permissive").field(0))
        except pa.ArrowException:
            fields.append(pa.field(name, pa.string()))
            notes.append(
                f"`{name}` has {len(schemas)} incompatible types across the files, so it is read as text."
            )
        if _is_binary(fields[-1].type):
            fields[-1] = pa.field(name, pa.string())
        if len(types) < len(fragments) and not name.startswith(_INDEX_PREFIX):
            notes.append(
                f"`{name}` is absent from {format_count(len(fragments) - len(types), 'file')}, so it is "
                f"missing in {format_count(total_row_count - row_counts[name], 'row')}."
            )
    return pa.schema(fields), notes


def _is_binary(dtype: pa.DataType) -> bool:
    return dtype in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(dtype)


def _cast_column(column: pa.Array, dtype: pa.DataType) -> pa.Array:
    """Return `column` as `dtype`. Arrow has no cast from lists, structs or arbitrary bytes to strings."""
    if (pa.types.is_nested(column.type) or _is_binary(column.type)) and dtype == pa.string():
        return pa.array([None if cell is None else format_cell(cell) for cell in column.to_pylist()], dtype)
    return column.cast(dtype, safe=False)
