"""Logs in CSV and other delimited formats, as Keras, Lightning, Ultralytics and many scripts write them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whyfit.errors import UnreadableFileError
from whyfit.io import layout, type_inference
from whyfit.io.ambiguities import ColumnRole
from whyfit.io.logs.columns import LogColumn, build_log
from whyfit.io.logs.series_names import is_counter_name, parse_series_name
from whyfit.io.logs.training_log import TRUNCATED_LINE_NOTE, TrainingLog
from whyfit.io.raw_column import ReadOptions, SourceFile

_NULL_MARKERS = pa.array(["", "NA", "N/A", "None", "null", "No log"])
_NUMBER = re.compile(r"[-+]?[.,]?\d[-+\d.,eE]*|-?(?i:nan|inf)")
_MARKDOWN_RULE = re.compile(rb"^[|: ]{0,9}---[-|: ]*\r?\n", re.MULTILINE)  # below a Markdown table's header
SAMPLE_BYTES, SAMPLE_LINES = 50_000, 200  # enough to distinguish a table from console output


def is_table(text: bytes, sep: str | None) -> bool:
    """Return whether most of the last lines of `text` have a numeric cell and no `name: number` field."""
    separators = re.compile(rf"[,;\t|{re.escape(sep or '')}]")
    tail = text.rstrip(b",;\t\r\n")[-SAMPLE_BYTES:].decode("latin-1")
    lines = [line for line in tail.splitlines() if line.strip(",;\t| ")][-SAMPLE_LINES:]
    row_count = sum(
        any(_NUMBER.fullmatch(cell.strip(' "')) for cell in separators.split(line))
        and not re.search(r"(^|[\s,;|])[A-Za-z][\w/-]{0,40}: ?\s[-\d]|(loss|epoch) ?[ =]\d", line)
        for line in lines
    )
    return row_count > 0 and 2 * row_count >= len(lines) - 2


def parse_delimited_log(text: bytes, path: Path, options: ReadOptions) -> TrainingLog:
    """Return the log in the delimited table `text`, ignoring a truncated last line."""
    truncated_bytes = _measure_truncated_line(
        text[-SAMPLE_BYTES:].decode("latin-1")
    )  # one character per byte
    text = text[: len(text) - truncated_bytes]
    if rule := _MARKDOWN_RULE.search(text[:SAMPLE_BYTES]):
        text = text[: rule.start()] + text[rule.end() :]
    table = layout.parse_delimited_text(text, options.sep, _is_header)
    names = [name for name in table.names if name]
    if not _is_header(names):
        raise UnreadableFileError("it has no header that names its columns")
    if len(set(names)) < len(names):
        raise UnreadableFileError(f"two of its columns are called {max(names, key=names.count)!r}")
    # An appended run may repeat the header.
    first_column = pc.utf8_trim_whitespace(table.columns[table.names.index(names[0])])
    rows = np.flatnonzero(pc.not_equal(first_column, names[0]).to_numpy())
    cells_by_name = {
        name: cells if len(rows) == len(cells) else cells.take(rows)
        for name, cells in zip(table.names, table.columns, strict=True)
        if name
    }
    columns = {name: column for name, cells in cells_by_name.items() if (column := _cast_to_floats(cells))}
    unparsed = {
        name: pc.replace_substring_regex(cells, r"^(?:tensor\(|np\.float\d+\(|\[)([^,)\]]+).*", r"\1")
        for name, cells in cells_by_name.items()
        if name not in columns
    }
    source = SourceFile(path, options, table.first_data_row + 1 + rows)
    typed = pd.DataFrame(
        type_inference.infer_column_types({source: unparsed}, _get_column_role)[source],
        index=pd.RangeIndex(len(rows)),
    )
    numeric = typed.select_dtypes("number")
    for name, values in typed.items():
        if name in numeric:
            is_nan = pc.match_substring_regex(unparsed[name], r"(?i)^\s*-?nan\s*$").to_numpy()
            columns[name] = LogColumn.from_mask(values.to_numpy(float), values.notna().to_numpy() | is_nan)
        elif parse_series_name(name).kind == "loss" and values.nunique() > 2:
            raise UnreadableFileError(f"the column {name!r} holds text among its numbers")
    columns = {name: columns[name] for name in names if name in columns}
    if not any(map(is_counter_name, columns)):
        columns |= _make_counter_for_blank_rows(columns, text)
    log = build_log(columns, typed.drop(columns=list(numeric)), nan_is_blank=True)
    return replace(
        log, notes=(*[TRUNCATED_LINE_NOTE] * bool(truncated_bytes), *source.format_notes(), *log.notes)
    )


def _get_column_role(name: str) -> ColumnRole | None:
    """Return "value" if `name` is that of a counter or of a series that can be diagnosed, else None."""
    return "value" if parse_series_name(name).kind in ("counter", "loss", "error", "score") else None


def _make_counter_for_blank_rows(columns: dict[str, LogColumn], text: bytes) -> dict[str, LogColumn]:
    """Return a `step` column that covers the blank rows at the end of `text`, or {} if there are none.

    pandas writes a row of NaNs as such a row.
    """
    rows = max((column.rows for column in columns.values()), key=len, default=np.empty(0, int))
    blank_count = len(re.findall(rb'[\r\n](?:\d*[,;\t]+|"")(?=[\r\n])', text[max(text.rfind(b"."), 0) :]))
    if not blank_count or not len(rows):
        return {}
    return {"step": LogColumn.from_row_indices(np.r_[rows, rows[-1] + 1 + np.arange(blank_count)])}


def _is_header(row: Sequence[str]) -> bool:
    return layout.count_nonblank_cells(row) > 0 and not any(_NUMBER.fullmatch(cell.strip()) for cell in row)


def _measure_truncated_line(text: str) -> int:
    """Return the length of the last line of `text` if it has no newline and ends early, and otherwise 0."""
    *lines, last_line = re.split(r"\r\n|\r|\n", text)
    rows = [re.split(r"[,;\t|]", line) for line in lines[1:][-20:] if line]
    if not last_line or not rows:
        return 0
    *leading_cells, last_cell = re.split(r"[,;\t|]", last_line)
    similar_rows = [row for row in rows if _mask_numbers(row[:-1]) == _mask_numbers(leading_cells)] or rows
    min_length = min(len(row[-1]) for row in similar_rows)
    is_truncated = (
        len(leading_cells) + 1 < min(map(len, rows))
        or (
            len(last_cell) < min(min_length - 1, min_length * 0.8) and last_cell.lower() not in ("nan", "inf")
        )
        or last_cell.endswith(tuple("eE-+."))
    )
    return len(last_line) if is_truncated else 0


def _mask_numbers(cells: list[str]) -> list[str]:
    """Return `cells` with every number replaced by 0, so that rows of the same structure compare equal."""
    return [_NUMBER.sub("0", cell.strip()) for cell in cells]


def _cast_to_floats(cells: pa.ChunkedArray) -> LogColumn | None:
    """Return the string `cells` as a column if each is an unformatted number or a null marker, else None."""
    cells = pc.utf8_trim_whitespace(cells)
    try:
        values = pc.cast(pc.if_else(pc.is_in(cells, _NULL_MARKERS), None, cells), pa.float64())
    except pa.ArrowInvalid:
        return None
    is_logged = values.is_valid().to_numpy() if values.null_count else np.ones(len(values), bool)
    return LogColumn.from_mask(values.to_numpy(), is_logged)
