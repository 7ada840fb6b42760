"""Detection of the rows that are not data, such as repeated headers, titles, units and footnotes."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whyfit.arrays import BoolArray, IndexArray
from whyfit.errors import UnreadableFileError
from whyfit.io import numbers, totals
from whyfit.io.layout import EDGE_ROWS, RawTable, count_nonblank_cells, normalize_name, take_rows
from whyfit.io.raw_column import MISSING_MARKERS, MISSING_VALUE_PATTERN

_SPACES = " \t\r\n\v\f\u00a0\u2002\u2003\u2009\u202f\u3000"
_RULE_CHARACTERS = "-=_+:|~`*─━═—"


def find_data_rows(table: RawTable, target_index: int, has_header: bool) -> tuple[IndexArray, dict[str, int]]:
    """Return the indices of the data rows of `table`, and the number of skipped rows by kind."""
    rows, skipped_counts = np.arange(len(table.line_numbers)), {}

    def skip_rows(kind: str, find_rows: Callable[[], IndexArray]) -> IndexArray:
        """Remove the rows that `find_rows` returns from `rows`, count them as `kind`, and return them."""
        nonlocal rows
        if len(skipped := find_rows() if len(rows) else rows):
            rows, skipped_counts[kind] = np.setdiff1d(rows, skipped, assume_unique=True), len(skipped)
        return skipped

    wordless_rows = _find_rows_of_characters(table, rows, _SPACES + _RULE_CHARACTERS)
    empty_rows = skip_rows("empty row", lambda: _find_rows_of_characters(table, wordless_rows, _SPACES))
    skip_rows("separator line", lambda: _find_rules(table, np.setdiff1d(wordless_rows, empty_rows)))
    if has_header:
        headers = skip_rows("repeated header", lambda: _find_repeated_headers(table, rows, target_index))
        skip_rows("section title", lambda: _find_section_titles(table, rows, headers, target_index))
        skip_rows("line of units", lambda: _find_unit_row(table, rows, target_index))
        skip_rows("later-table row", lambda: _find_later_table(table, rows, empty_rows, target_index))
    skip_rows("footnote", lambda: _find_footnotes(table, rows, target_index))
    skip_rows("total row", lambda: totals.find_total_rows(table, rows, target_index))
    return rows, skipped_counts


def is_blank(cells: pa.ChunkedArray) -> BoolArray:
    """Return a mask of the `cells` that are empty or hold only whitespace."""
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(cells), ""))


def _find_rows_of_characters(table: RawTable, rows: IndexArray, characters: str) -> IndexArray:
    """Return the `rows` whose cells hold nothing but `characters`."""
    for cells in table.columns:
        if not len(rows):
            break
        rows = rows[np.asarray(pc.equal(pc.utf8_ltrim(take_rows(cells, rows), characters), ""))]
    return rows


def _find_rules(table: RawTable, wordless_rows: IndexArray) -> IndexArray:
    """Return the `wordless_rows` that are horizontal rules or code fences. A single - is a missing value."""
    return np.array([row for row in wordless_rows if max(map(len, table.get_row(row))) > 1], int)


def _find_section_titles(
    table: RawTable, rows: IndexArray, headers: IndexArray, target_index: int
) -> IndexArray:
    """Return the `rows` directly above the repeated `headers` that hold only a title."""
    titles = []
    for position in np.unique(np.searchsorted(rows, headers)):
        for row in rows[:position][::-1][:EDGE_ROWS]:
            if not _is_title(table.get_row(row), target_index):
                break
            titles.append(row)
    return np.unique(np.array(titles, int))


def _is_title(cells: list[str], target_index: int) -> bool:
    """Return whether `cells` are a single phrase, or a name and a value, that can't be a data row."""
    filled = [cell for cell in cells if cell]
    if len(filled) >= len(cells) or numbers.is_number(filled[0]):
        return False
    if cells[target_index]:
        return len(filled) == 1 and len(cells) > 2
    return len(filled) <= 2


def _find_later_table(
    table: RawTable, rows: IndexArray, empty_rows: IndexArray, target_index: int
) -> IndexArray:
    """Return the `rows` from a table with another header on, which follows an empty row and any titles.

    Raises if that header has the target too, because its rows may then be meant as data.
    """
    starts = [start for start in np.unique(np.searchsorted(rows, empty_rows)) if 1 < start < len(rows)]
    numeric_columns = _find_numeric_columns(table, rows[: starts[0]]) if starts else []
    for start in starts[:EDGE_ROWS]:
        below = (row for row in rows[start:][:EDGE_ROWS] if not _is_title(table.get_row(row), target_index))
        if (row := next(below, None)) is None:
            continue
        cells = table.get_row(row)
        words = [cells[index] for index in numeric_columns if _is_word(cells[index])]
        is_header = len(set(words)) == len(words) > 1 and not any(map(numbers.is_number, cells))
        if is_header and normalize_name(table.names[target_index]) in map(normalize_name, cells):
            raise UnreadableFileError(f"line {table.line_numbers[row]:,} is a header with other columns")
        if is_header:
            return rows[start:]
    return rows[:0]


def _find_numeric_columns(table: RawTable, rows: IndexArray) -> list[int]:
    """Return the indices of the columns that hold several numbers and no text in the first of `rows`."""
    indices = []
    for index, cells in enumerate(table.columns):
        stripped = (cell.strip() for cell in take_rows(cells, rows[:EDGE_ROWS]).to_pylist())
        values = [cell for cell in stripped if cell not in MISSING_MARKERS]
        if len(values) > 1 and all(map(numbers.is_number, values)):
            indices.append(index)
    return indices


def _is_word(cell: str) -> bool:
    """Return whether `cell` is neither a missing value nor starts with a digit."""
    return not (cell in MISSING_MARKERS or re.fullmatch(MISSING_VALUE_PATTERN, cell) or cell[0].isdigit())


def _find_repeated_headers(table: RawTable, rows: IndexArray, target_index: int) -> IndexArray:
    """Return the `rows` that repeat the header, as concatenating files leaves them.

    Raises if one has the columns in another order, because the rows below it would be misread.
    """
    named_columns = [index for index, name in enumerate(table.names) if name]
    names = [normalize_name(table.names[index]) for index in named_columns]
    if len(names) < 2 or all(map(numbers.is_number, names)):
        return rows[:0]
    header_cells = pa.array([table.names[index] for index in named_columns])
    for index in (target_index, *named_columns):
        cells = pc.utf8_trim(take_rows(table.columns[index], rows), ' \t"\ufeff')
        if not len(rows := rows[np.asarray(pc.is_in(cells, header_cells))]):
            break
    headers = []
    for row in rows:
        row_names = [normalize_name(table.columns[index][row].as_py()) for index in named_columns]
        if row_names == names:
            headers.append(row)
        elif sorted(row_names) == sorted(names):
            raise UnreadableFileError(
                f"line {table.line_numbers[row]:,} is a header with the columns in another order"
            )
    return np.array(headers, int)


def _find_unit_row(table: RawTable, rows: IndexArray, target_index: int) -> IndexArray:
    """Return the first of `rows` if, in the numeric columns, it has several distinct words and no number.

    One word is enough if the row has no target.
    """
    first_row = table.get_row(rows[0])
    cells = [first_row[index] for index in _find_numeric_columns(table, rows[1:])]
    is_units = len(set(filter(_is_word, cells))) > bool(first_row[target_index]) and not any(
        map(numbers.is_number, cells)
    )
    return rows[:1] if is_units else rows[:0]


def _find_footnotes(table: RawTable, rows: IndexArray, target_index: int) -> IndexArray:
    """Return the trailing `rows` that hold nothing but a phrase or a comment in the first column."""
    if target_index == 0 and not numbers.is_number(table.columns[0][rows[0]].as_py()):
        return rows[:0]  # the phrase may be a class label
    footnotes = []
    for row in rows[:0:-1][:EDGE_ROWS]:
        first, *rest = table.get_row(row)
        if (
            not re.search(r"^#|[^\W\d][:.]? \w|^\(\d+ rows?\b", first)
            or not rest
            or count_nonblank_cells(rest)
        ):
            break
        footnotes.append(row)
    return np.array(footnotes, int)
