"""Conversion to text of the lists, records and bytes that Parquet cells can hold."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from whyfit.data.containers import find_nested_columns
from whyfit.stats.estimate import format_count


def format_cell(cell: object) -> str:
    """Return a list, a record or bytes as text. Bytes that are not UTF-8 are escaped."""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(cell.tolist() if isinstance(cell, np.ndarray) else cell)


def convert_cells_to_text(frame: pd.DataFrame, names: Sequence[str]) -> tuple[str, ...]:
    """Replace the lists, records and bytes in the columns `names` of `frame` by text, and return notes."""
    objects = frame.filter(names).loc[:, lambda columns: columns.dtypes == np.dtype(object)]
    binary_names = [name for name in objects if pd.api.types.infer_dtype(objects[name]) == "bytes"]
    notes = []
    for contents, found in (("lists or records", find_nested_columns(objects)), ("bytes", binary_names)):
        for name in found:
            frame[name] = frame[name].map(format_cell, na_action="ignore")
            count = format_count(frame[name].count(), "cell")
            notes.append(f"`{name}` has {contents} in {count}, so it is read as text; --drop leaves it out.")
    return tuple(notes)
