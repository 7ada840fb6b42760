"""Locating the table in delimited text: its separator, its header row and its columns of strings."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from whyfit.arrays import IndexArray
from whyfit.errors import UnreadableFileError
from whyfit.io.numbers import is_number
from whyfit.stats.estimate import format_count

SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes"}
MAX_COLUMNS = 20_000
HEAD_ROWS, HEAD_BYTES = 200, 2**20  # the start of the file, in which the header is searched for
EDGE_ROWS = 20  # at the top and the bottom, in which units, footnotes and totals are searched for
MAX_COINCIDENTAL_ROWS = 4  # this many lines of free text may have a row's number of separators by chance
MAX_NUL_FRACTION = 0.02  # a database export may leave a few NUL characters in its text cells
_LINE_END = re.compile(r"\r\n|\r|\n")
TextRows = list[list[str]]
HeaderPredicate = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class RawTable:
    """A header and the columns of strings below it, before any row is filtered or any type inferred."""

    names: list[str]
    columns: list[pa.ChunkedArray]
    first_data_row: int  # the number of title and header rows
    line_numbers: IndexArray  # where each row starts in the file
    description: str  # for the report, such as "separated by commas"
    sep: str | None = None
    notes: tuple[str, ...] = ()

    def get_row(self, row: int) -> list[str]:
        """Return the cells at index `row`, without padding."""
        return [cells[row].as_py().strip() for cells in self.columns]


def take_rows(cells: pa.ChunkedArray, rows: IndexArray) -> pa.ChunkedArray:
    """Return the `cells` at the ascending indices `rows`, without a copy if those are contiguous."""
    window = cells.slice(rows[0], rows[-1] - rows[0] + 1) if len(rows) else cells.slice(0, 0)
    return window if len(window) == len(rows) else window.take(rows - rows[0])


def normalize_name(name: str) -> str:
    """Return `name` composed and case-folded, without quotes or a BOM, and with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFC", name).strip().strip("\"'\ufeff").casefold().split())


def count_nonblank_cells(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def validate_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise UnreadableFileError(f"it has more than the limit of {MAX_COLUMNS:,} columns")


def find_header_index(head: TextRows, is_header: HeaderPredicate) -> int:
    """Return the index of the first row in `head` that satisfies `is_header` and is as wide as the data."""
    widths = {index: width for index, row in enumerate(head) if (width := _measure_used_width(row))}
    data_width = median_low(list(widths.values())[len(widths) // 2 :])  # titles are in the first half
    full_rows = [index for index in widths if widths[index] >= data_width]
    matches = [index for index in widths if widths[index] > data_width / 2 and is_header(head[index])]
    candidates = [index for index in matches if not any(map(is_number, head[index]))] or matches
    if len({tuple(head[index]) for index in candidates if index in full_rows}) > 2:
        # So many match only if a label equals its column's name. No data row precedes the header.
        candidates = [index for index in candidates if index <= full_rows[0]]
    if not candidates:
        max_cells = max(map(count_nonblank_cells, head))
        return next(index for index in widths if count_nonblank_cells(head[index]) > max_cells / 2)
    return next((index for index in candidates if index in full_rows), candidates[0])


def _measure_used_width(row: Sequence[str]) -> int:
    """Return the number of cells in `row` up to and including its last non-blank one."""
    return next((width for width in range(len(row), 0, -1) if row[width - 1].strip()), 0)


def parse_delimited_text(
    text: bytes,
    sep: str | None,
    is_header: HeaderPredicate,
    has_header: bool = True,
    text_columns: Collection[str] = (),
) -> RawTable:
    """Split UTF-8 `text` into columns of strings, inferring the separator if `sep` is None.

    The quoted cells of `text_columns` may hold anything, even lines that look like rows.
    """
    head_text = text[:HEAD_BYTES].decode(errors="ignore")  # the slice may end inside a character
    is_binary = "\0" in head_text.partition("\n")[0] or head_text.count("\0") > MAX_NUL_FRACTION * len(
        head_text
    )
    if not head_text.strip() or is_binary:
        raise UnreadableFileError("it is empty" if not head_text.strip() else "it is not a text table")
    heads = {
        candidate: _parse_head(head_text, candidate) for candidate in ([sep] if sep else SEPARATOR_NAMES)
    }
    sep = max(heads, key=lambda candidate: _score_separator(heads[candidate][0], is_header))
    head, row_ends = heads[sep]
    if not any(map(count_nonblank_cells, head)):
        raise UnreadableFileError("it has no rows of cells")
    header_index = find_header_index(head, is_header)
    first_data_row = header_index + has_header
    width_counts = Counter(len(row) for row in head[first_data_row:] if count_nonblank_cells(row))
    width = len(head[header_index])
    if width_counts and not width_counts[width]:
        width = width_counts.most_common(1)[0][0]
    validate_column_count(width)
    names = [cell.strip() for cell in head[header_index]] if has_header else list(map(str, range(width)))
    notes: tuple[str, ...] = ()
    if has_header and width == len(names) + 1 and _has_row_names(head_text, head, row_ends, first_data_row):
        names, notes = ["", *names], ("The header is one cell short, so `column 1` holds the row names.",)
    if any(names[width:]) or any(
        count_nonblank_cells(row[len(names) :]) for row in head[header_index + 1 :] if len(row) == width
    ):
        raise UnreadableFileError(
            f"the header has {len(names)} cells, but the rows have {width}; if "
            f"{SEPARATOR_NAMES.get(sep, sep)} don't separate them, give --sep"
        )
    names = [*names, *[""] * width][:width]
    preamble = head_text[: row_ends[first_data_row - 1] if first_data_row else 0]
    line_offset = len(_LINE_END.findall(preamble))
    has_quotes = b'"' in text
    table, short_row_count = _parse_body(
        memoryview(text)[len(preamble.encode()) :], sep, width, line_offset, has_quotes
    )
    line_numbers = line_offset + 1 + np.arange(table.num_rows)
    if has_quotes and _count_lines(text) > line_numbers[-1]:
        exempt_names = set(map(normalize_name, text_columns))
        is_exempt = [normalize_name(name) in exempt_names for name in names]
        line_numbers = _resolve_multiline_cells(table, line_numbers, sep, is_exempt)
    description = f"separated by {SEPARATOR_NAMES.get(sep, repr(sep))}"
    if short_row_count:
        description += f", with {format_count(short_row_count, 'short row')} taken to end in empty cells"
    return RawTable(names, list(table.columns), first_data_row, line_numbers, description, sep, notes)


def _count_lines(text: bytes) -> int:
    """Return the number of lines in `text`, whose last may lack a line end."""
    return max(text.count(b"\n"), text.count(b"\r")) + (not text.endswith((b"\n", b"\r")))


def _has_row_names(head_text: str, head: TextRows, row_ends: list[int], first_data_row: int) -> bool:
    """Return whether each row starts with a distinct quoted cell, as R writes row names."""
    indices = [index for index in range(first_data_row, len(head)) if head[index]]
    return (
        all(head_text[row_ends[index - 1]] == '"' for index in indices)
        and len({head[index][0] for index in indices}) == len(indices)
        and any(head[index][-1].strip() for index in indices)
    )


def _parse_head(head_text: str, sep: str) -> tuple[TextRows, list[int]]:
    """Return the first `HEAD_ROWS` rows of `head_text`, split at `sep`, and the offset at which each ends."""
    stream, rows, row_ends = io.StringIO(head_text, newline=""), [], []
    with suppress(csv.Error):  # a wrong separator can open a quote that never closes
        for row in islice(
            csv.reader(iter(stream.readline, ""), delimiter=sep, skipinitialspace=True), HEAD_ROWS
        ):
            rows.append(row)
            row_ends.append(stream.tell())
    return rows, row_ends


def _score_separator(head: TextRows, is_header: HeaderPredicate) -> tuple[bool, float, int]:
    """Return a sort key for the separator that gave `head`: a header, uniform width, more columns."""
    width_counts = Counter(len(row) for row in head if count_nonblank_cells(row))
    width, row_count = width_counts.most_common(1)[0] if width_counts else (0, 0)
    has_header = any(count_nonblank_cells(row) > 1 and is_header(row) for row in head)
    return has_header, (width > 1) * row_count / max(width_counts.total(), 1), width


def _parse_body(
    body: memoryview, sep: str, width: int, line_offset: int, has_quotes: bool
) -> tuple[pa.Table, int]:
    """Return the rows of `body` as a table of strings, and the number of short rows that were padded.

    Spreadsheets omit a row's trailing empty cells. Any other malformed row raises.
    """
    padded_rows: dict[int, str] = {}
    errors: list[str] = []

    def handle_invalid_row(row: arrow_csv.InvalidRow) -> str:
        text = row.text.rstrip(f"{sep} \t\x1a")
        cell_count = re.sub('"[^"]*"', "", text).count(sep) + 1
        is_balanced = text.count('"') % 2 == 0
        if cell_count <= width and is_balanced:
            padded_rows[row.number - 1] = text + sep * (width - cell_count)
            return "skip"
        reason = f"has {cell_count} cells instead of {width}" if is_balanced else "has a stray quotation mark"
        errors.append(f"line {line_offset + row.number:,} {reason}: {row.text[:60]!r}")
        return "error"

    def read_csv(data: bytes | memoryview, pad_short_rows: bool = False) -> pa.Table:
        """Parse `data` with pyarrow. Padding is slower, because row numbers need a single thread."""
        names = list(map(str, range(width)))
        return arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                column_names=names, use_threads=not pad_short_rows, block_size=max(HEAD_BYTES, 400 * width)
            ),
            arrow_csv.ParseOptions(
                delimiter=sep,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row if pad_short_rows else None,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    if not bytes(body[:HEAD_BYTES]).strip():
        raise UnreadableFileError("it has a header but no rows")
    with suppress(pa.ArrowInvalid):
        return read_csv(body), 0
    try:
        table = read_csv(body, pad_short_rows=True)
        padded = read_csv("".join(f"{text}\n" for text in padded_rows.values()).encode())
    except pa.ArrowInvalid as error:
        raise UnreadableFileError(
            errors[0] if errors else "a quotation mark opens a cell without end"
        ) from error
    if padded.num_rows != len(padded_rows):
        raise UnreadableFileError(
            f"line {line_offset + min(padded_rows) + 1:,} or a later one has a stray quotation mark"
        )
    all_indices = np.arange(table.num_rows + len(padded_rows))
    order = np.argsort(np.r_[np.delete(all_indices, list(padded_rows)), list(padded_rows)])
    # A lone title, footnote or rule is counted where it is skipped.
    short_rows = [text.strip(sep) for text in padded_rows.values()]
    short_row_count = sum(sep in text or bool(re.fullmatch(r"[-+]?[\w.]+", text)) for text in short_rows)
    return pa.concat_tables([table, padded]).take(order), short_row_count


def _resolve_multiline_cells(
    table: pa.Table, line_numbers: IndexArray, sep: str, is_exempt: list[bool]
) -> IndexArray:
    """Return `line_numbers` corrected for the line breaks inside quoted cells.

    Raises if a stray quote made one cell of several rows, unless `is_exempt` is true for its column.
    """
    break_counts = [pc.count_substring_regex(cells, _LINE_END.pattern).to_numpy() for cells in table.columns]
    extra_lines = np.sum(break_counts, axis=0)
    line_numbers = line_numbers + np.cumsum(extra_lines) - extra_lines
    for column_index, cells in enumerate(table.columns):
        multiline_rows = np.flatnonzero(break_counts[column_index])
        if is_exempt[column_index] or not len(multiline_rows):
            continue
        embedded_counts = {
            row: count
            for row, cell in zip(multiline_rows, cells.take(multiline_rows).to_pylist(), strict=True)
            if (count := _count_embedded_rows(cell, sep, column_index, table.num_columns))
        }
        for row, count in embedded_counts.items():
            # Among many cells of free text, a few short ones have the right number of commas by chance.
            if count > MAX_COINCIDENTAL_ROWS or len(embedded_counts) > len(multiline_rows) / 2:
                raise UnreadableFileError(
                    f"line {line_numbers[row]:,} opens a quotation that takes in the "
                    f"{format_count(count, 'row')} below; remove the mark, or if they really are one "
                    "cell, name the column with --text"
                )
    return np.asarray(line_numbers)


def _count_embedded_rows(cell: str, sep: str, column_index: int, width: int) -> int:
    """Return the number of continuation lines in `cell` if they are delimited like rows, else 0."""
    first, *rest = [line.count(sep) for line in _LINE_END.split(cell.rstrip("\r\n"))]
    if not rest or first < width - 1 - column_index or rest[-1] < column_index:
        return 0
    is_like_rows = median_low(rest[:-1]) == width - 1 if rest[:-1] else first + rest[-1] >= width - 1 > 0
    return len(rest) if is_like_rows else 0
