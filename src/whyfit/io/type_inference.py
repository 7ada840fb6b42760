"""Conversion of string columns to numbers, dates and labels."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whyfit.io import dates, labels, mixed_columns, numbers, numeric_columns
from whyfit.io.ambiguities import RoleLookup
from whyfit.io.raw_column import RawColumn, SourceFile


def infer_column_types(
    cells_by_file: Mapping[SourceFile, Mapping[str, pa.ChunkedArray]], get_role: RoleLookup
) -> dict[SourceFile, dict[str, pd.Series]]:
    """Return each file's string columns converted to typed Series.

    Columns of the same name get the same type in all files, though each file may have its own decimal mark.
    An ambiguous cell raises if `get_role` gives its column a role, and is recorded in its file otherwise.
    """
    columns = [
        RawColumn(
            name,
            [(source, cells[name]) for source, cells in cells_by_file.items() if name in cells],
            get_role(name),
        )
        for name in dict.fromkeys(name for cells in cells_by_file.values() for name in cells)
    ]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:  # pyarrow releases the GIL
        values = dict(zip(columns, pool.map(_parse_machine_column, columns), strict=True))
    # A column may need the decimal mark or date order that a later one proves, so parsers are selected first.
    parsers = {column: _select_parser(column) for column in columns if values[column] is None}
    for column, parse in parsers.items():
        parsed = parse()
        parsed = labels.parse_label_column(column) if parsed is None else parsed
        values[column] = parsed.reindex(column.cells.index).array.take(column.codes)
    typed: dict[tuple[SourceFile, str], pd.Series] = {}
    for column in columns:
        start = 0
        for source, segment in column.segments:
            typed[source, column.name] = pd.Series(values[column][start : start + len(segment)], copy=False)
            start += len(segment)
    return {source: {name: typed[source, name] for name in cells} for source, cells in cells_by_file.items()}


def _parse_machine_column(column: RawColumn) -> Any:
    """Return the values of `column` if it holds unformatted numbers in every file, and otherwise None."""
    if column.is_forced_text or column.options.missing or column.options.decimal == ",":
        return None
    arrays = []
    for source, cells in column.segments:
        if not (parsed := numbers.parse_machine_format(cells)):
            return None
        values, has_point = parsed
        if has_point and mixed_columns.has_code_name(column):
            return None
        arrays.append(values)
        if has_point:
            source.decimal_marks.add(".")
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _select_parser(column: RawColumn) -> Callable[[], pd.Series | None]:
    """Return a function that gives the distinct cells of `column` as dates or numbers, or None for text."""
    if not column.is_forced_text and column.non_missing.empty:
        return lambda: pd.Series(dtype=float)
    if not column.is_forced_text and column.sample.str.contains("[0-9]").any():
        if (parsed_by_order := dates.parse_date_candidates(column)) is not None:
            return lambda: dates.select_dates(column, parsed_by_order)
        if (cells := mixed_columns.select_numeric_cells(column)) is not None:
            marks_by_file = numeric_columns.find_decimal_marks(column, cells)
            return lambda: numeric_columns.parse_numeric_column(column, cells, marks_by_file)
    return lambda: None
