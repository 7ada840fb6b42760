"""Detection of the rows that hold totals, subtotals or averages of other rows."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whyfit.arrays import BoolArray, FloatArray, IndexArray
from whyfit.errors import UnreadableFileError
from whyfit.io import numbers
from whyfit.io.layout import EDGE_ROWS, RawTable, count_nonblank_cells, take_rows

TOTAL_LABEL_COLUMNS = 2  # a subtotal's label is in one of the first columns
TOTAL_RTOL = 0.01  # between a rounded total and the sum of rounded cells
MIN_SUBTOTALS = 3  # this many that add up in a single column are not a coincidence
MIN_ROWS_FOR_UNLABELED_TOTAL = 7  # with fewer rows, the last may equal their sum by chance
_TOTAL_WORDS = r"(?:\S+ ){0,3}(?:sub-?)?totals?|totals? .{1,30}|totale|totaal|sum|suma|summe|gesamt\w*"
_TOTAL_LABEL = rf"(?i)^\W*(?:{_TOTAL_WORDS})\W*$"
# The additional words are ordinary labels too, so they count only in the last rows.
_SUMMARY_LABEL = rf"(?i)^\W*(?:{_TOTAL_WORDS}|all|overall|average|avg|mean)\W*$"


def find_total_rows(table: RawTable, rows: IndexArray, target_index: int) -> IndexArray:
    """Return the `rows` that aggregate other rows. A label alone is not enough: Total is also a company."""
    is_summary = np.isin(rows, find_trailing_summaries(table, rows))
    is_labeled = is_summary.copy()
    for cells in (take_rows(cells, rows) for cells in table.columns[:TOTAL_LABEL_COLUMNS]):
        if pc.max(cells).as_py() >= "A":  # otherwise it holds only numbers, which sort before letters
            is_labeled |= np.asarray(pc.match_substring_regex(cells, _TOTAL_LABEL))
    if is_labeled.all():
        return rows[:0]
    if (is_labeled != is_summary).any():
        matches = _match_column_sums(table, rows, is_labeled)
        if _is_mostly_true(matches) or (any(matches) and is_labeled.sum() >= MIN_SUBTOTALS):
            return np.asarray(rows[is_labeled])
    if is_summary.any():
        has_averages = any(
            re.match(_SUMMARY_LABEL, cell[:80]) and not re.match(_TOTAL_LABEL, cell)
            for row in rows[is_summary]
            for cell in table.get_row(row)
        )
        if not _is_mostly_true(_match_column_sums(table, rows, is_summary, has_averages)):
            if _resemble_data(table, rows, is_summary, target_index):
                return rows[:0]
            raise UnreadableFileError(
                f"line {table.line_numbers[rows[is_summary][0]]:,} is named like a total, but its numbers "
                "don't add up; delete it, or rename it if it is data"
            )
        return np.asarray(rows[is_summary])
    return rows[-1:] if _has_unlabeled_total(table, rows, target_index) else rows[:0]


def find_trailing_summaries(table: RawTable, rows: IndexArray) -> list[int]:
    """Return the trailing `rows` that have a summary label, such as Total or Mean, which no other row has."""
    summaries = []
    for row in rows[:0:-1][:EDGE_ROWS]:
        labeled = (cells for cells in table.columns if re.match(_SUMMARY_LABEL, cells[row].as_py()[:80]))
        if not any(pc.sum(pc.equal(cells, cells[row])).as_py() == 1 for cells in labeled):
            break
        summaries.append(row)
    return summaries


def _resemble_data(table: RawTable, rows: IndexArray, is_summary: BoolArray, target_index: int) -> bool:
    """Return whether the `is_summary` rows are as complete as the row above, with an ordinary target."""
    filled_count = count_nonblank_cells(table.get_row(rows[~is_summary][-1]))
    if any(count_nonblank_cells(table.get_row(row)) < filled_count for row in rows[is_summary]):
        return False
    cells = take_rows(table.columns[target_index], rows)
    labels = pd.Series(cells, dtype="string[pyarrow]").str.strip()
    values = pd.Series(_coerce_to_floats(cells))
    is_in_range = values[is_summary].between(values[~is_summary].min(), values[~is_summary].max())
    return bool((is_in_range | labels[is_summary].isin(labels[~is_summary].unique())).all())


def _is_mostly_true(flags: list[bool]) -> bool:
    """Return whether `flags` is not empty and at least half of them are true."""
    return any(flags) and 2 * sum(flags) >= len(flags)


def _match_column_sums(
    table: RawTable, rows: IndexArray, is_total: BoolArray, allow_mean: bool = False
) -> list[bool]:
    """Return, for each column in which the `is_total` rows have a nonzero number, whether they add up.

    A total may be the sum of all other rows, or of the section before or after it.
    """
    matches = []
    for cells in table.columns:
        if not np.nan_to_num(
            _coerce_to_floats(take_rows(cells, rows[is_total][: numbers.SAMPLE_CELLS]))
        ).any():
            continue
        values = _coerce_to_floats(take_rows(cells, rows))
        totals, addends = values[is_total], np.where(is_total, 0, np.nan_to_num(values))
        section_sums = np.bincount(np.cumsum(is_total), addends, minlength=len(totals) + 1)
        aggregates = [addends.sum(), section_sums[:-1], section_sums[1:]]
        if allow_mean:
            aggregates.append(addends.sum() / max(np.isfinite(values[~is_total]).sum(), 1))
        is_close = np.any([np.isclose(totals, expected, TOTAL_RTOL, 0) for expected in aggregates], axis=0)
        matches.append(bool((is_close | np.isnan(totals)).all()))
    return matches


def _has_unlabeled_total(table: RawTable, rows: IndexArray, target_index: int) -> bool:
    """Return whether the last row is a total without a label.

    It must hold only numbers, and its target must be the largest in magnitude and the sum of the others.
    """
    last_row = table.get_row(rows[-1])
    is_numeric = all(map(numbers.is_number, filter(None, last_row)))
    if len(rows) < MIN_ROWS_FOR_UNLABELED_TOTAL or not last_row[target_index] or not is_numeric:
        return False
    targets = table.columns[target_index]
    sample = [*take_rows(targets, rows[:-1][: numbers.SAMPLE_CELLS]).to_pylist(), last_row[target_index]]
    # The sample usually decides, which avoids parsing the whole column.
    for cells in (pa.chunked_array([sample]), take_rows(targets, rows)):
        values = np.nan_to_num(_coerce_to_floats(cells))
        if abs(values[-1]) <= np.abs(values[:-1]).max():
            return False
    if not np.isclose(values[-1], values[:-1].sum(), TOTAL_RTOL**2, 0):
        return False
    matches = _match_column_sums(table, rows, rows == rows[-1])
    return all(matches) or ("" in last_row and _is_mostly_true(matches))


def _coerce_to_floats(cells: pa.ChunkedArray) -> FloatArray:
    """Return `cells` as finite floats or NaN, using the decimal mark that parses more of them."""
    if parsed := numbers.parse_machine_format(cells):
        values = parsed[0].astype(float)
    else:
        text = numbers.strip_units(pd.Series(cells, dtype="string[pyarrow]").str.strip())
        parses = (numbers.parse_numbers(text, mark) for mark in numbers.DECIMAL_MARKS)
        values = max(parses, key=pd.Series.count).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)
