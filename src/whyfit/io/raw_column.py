"""A column of strings before type inference, which may span several files, and its error reporting."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from whyfit.arrays import IndexArray
from whyfit.io.ambiguities import Ambiguity, ColumnRole, format_ambiguity_notes
from whyfit.io.numbers import NATIVE_NUMBER_PREFIX, SAMPLE_CELLS
from whyfit.io.patterns import match_pattern
from whyfit.stats.estimate import format_count

MISSING_MARKERS = {
    *("", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", "NaT"),
    *("#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"),  # spreadsheet errors
}
# In a column of numbers or dates, these can only be missing values, in any letter case.
MISSING_VALUE_PATTERN = (
    r"(?i:na|n/a|n\.a\.?|-?nan|null|none|nil|missing|[-–—.?]+|#[\w/]+[!?]|#+|#n/?[av]|err:\d+)"
)
MIN_VALID_FRACTION = 0.95  # if this fraction of the rows parses, the others are data-entry errors
MIN_DISTINCT_NUMBERS = 20  # more than a categorical column is likely to have
MAX_PLACEHOLDERS = 5  # so few distinct strings among many numbers stand for missing values
MAX_MAJORITY_PLACEHOLDERS = 2  # more words than this that fill most of the rows are labels
MAX_LISTED_WORDS = 5  # in one message

AS_TEXT, AS_MISSING = "the column is read as text", "such cells are read as missing values"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Overrides for what the reader otherwise infers. Each field is the command-line option of its name."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    no_header: bool = False
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()


@dataclass(eq=False)
class SourceFile:
    """The parsing state of one file. A column that proves its decimal mark sets it for the other columns."""

    path: Path
    options: ReadOptions
    line_numbers: IndexArray  # of each data row
    sep: str | None = ","  # None for a workbook
    notes: list[str] = field(default_factory=list)
    ambiguities: list[Ambiguity] = field(default_factory=list)
    decimal_marks: set[str] = field(default_factory=set)
    date_orders: set[str] = field(default_factory=set)

    def format_notes(self) -> list[str]:
        """Return the sentences for the report, including those on `ambiguities`."""
        return [*self.notes, *format_ambiguity_notes(self.ambiguities)]

    def add_note(self, text: str) -> None:
        """Record `text` for the report, unless it is recorded already."""
        if text not in self.notes:
            self.notes.append(text)


@dataclass(eq=False)
class RawColumn:
    """A column of strings, parsed through each file's distinct cells, which are usually few."""

    name: str
    segments: list[tuple[SourceFile, pa.ChunkedArray]]  # one for each file that has the column
    role: ColumnRole | None

    @property
    def is_target(self) -> bool:
        return self.role == "target"

    @property
    def options(self) -> ReadOptions:
        return self.segments[0][0].options

    @property
    def is_forced_text(self) -> bool:
        """Whether `options.text` lists this column."""
        return self.name in self.options.text

    @cached_property
    def _dictionary_encoding(self) -> tuple[pd.DataFrame, IndexArray]:
        encoded = [cells.combine_chunks().dictionary_encode() for _, cells in self.segments]
        sizes = [len(array.dictionary) for array in encoded]
        offsets = np.cumsum([0, *sizes[:-1]])
        codes = np.concatenate(
            [array.indices.to_numpy() + offset for array, offset in zip(encoded, offsets, strict=True)]
        )
        dictionary = pa.concat_arrays([array.dictionary for array in encoded])
        text = pd.Series(dictionary, dtype="string[pyarrow]").str.strip()
        if text.str.endswith('"').any():  # quotes after padding, or a spreadsheet's ="007"
            text = text.str.replace(r'^=?"\s*(.*?)\s*"$', r"\1", regex=True)
        file_indices = np.repeat(np.arange(len(sizes)), sizes)
        return pd.DataFrame({"text": text, "file": file_indices, "row_count": np.bincount(codes)}), codes

    @property
    def cells(self) -> pd.DataFrame:
        """The distinct cells, with their `text`, the index of their `file`, and their `row_count`."""
        return self._dictionary_encoding[0]

    @property
    def codes(self) -> IndexArray:
        """Each row's index into `cells`."""
        return self._dictionary_encoding[1]

    @cached_property
    def is_missing(self) -> pd.Series:
        """A mask of the distinct cells that are missing values in a column of any type."""
        markers = self.options.missing
        native_markers = (NATIVE_NUMBER_PREFIX + marker for marker in markers)
        return self.cells.text.isin([*MISSING_MARKERS, *markers, *native_markers])

    @cached_property
    def non_missing(self) -> pd.Series:
        """The distinct cells that must parse if the column holds numbers or dates."""
        return self.cells.text[~self.is_missing & ~match_pattern(self.cells.text, MISSING_VALUE_PATTERN)]

    @property
    def sample(self) -> pd.Series:
        """An evenly spaced sample of `non_missing`, large enough to rule out a type."""
        return self.non_missing.iloc[:: 1 + len(self.non_missing) // SAMPLE_CELLS]

    def select_file(self, file_index: int, values: pd.Series) -> pd.Series:
        """Return the entries of `values`, which is indexed like `cells`, that belong to one file."""
        return values[self.cells.file[values.index] == file_index] if len(self.segments) > 1 else values

    def count_rows(self, mask: pd.Series) -> int:
        """Return the number of rows for which `mask`, which is indexed like `cells`, is true."""
        return int(self.cells.row_count.to_numpy()[mask.index[mask.to_numpy(bool)]].sum())

    def compute_row_fraction(self, mask: pd.Series) -> float:
        """Return the fraction of rows for which `mask`, which is indexed like `cells`, is true."""
        return float(np.average(mask, weights=self.cells.row_count[mask.index]))

    def add_note(self, predicate: str) -> None:
        """Record a sentence for the report: the column's name followed by `predicate`."""
        self.segments[0][0].add_note(f"`{self.name}` {predicate}.")

    def add_text_note(self, is_valid: pd.Series, plural_type_name: str) -> None:
        """Record that the column is read as text, although the cells in `is_valid` are of another type."""
        count, example = self.count_rows(~is_valid), self.cells.text[is_valid.idxmin()][:40]
        self.add_note(
            f"mixes {plural_type_name} and text ({format_count(count, 'cell')}, such as {example!r}), so "
            "it is read as text; if that text stands for missing values, name it with --missing"
        )

    def report_ambiguity(self, is_affected: pd.Series, problem: str, remedy: str, reading: str) -> None:
        """Record how the cells in `is_affected`, if any, are read. Raise instead if the column has a role."""
        if not is_affected.any():
            return
        code = is_affected.idxmax()
        source = self.segments[self.cells.file[code]][0]
        line_numbers = np.concatenate([other.line_numbers for other, _ in self.segments])
        ambiguity = Ambiguity(
            source.path,
            self.name,
            int(line_numbers[np.argmax(self.codes == code)]),
            self.cells.text[code].removeprefix(NATIVE_NUMBER_PREFIX)[:40],
            self.count_rows(is_affected),
            problem,
            remedy,
            reading,
        )
        if self.role:
            raise ambiguity.make_error()
        source.ambiguities.append(ambiguity)

    def has_malformed_cells(self, is_valid: pd.Series) -> bool:
        """Return whether the cells outside `is_valid` look like errors rather than labels.

        A few malformed cells must not make a column categorical.
        """
        invalid = self.cells.loc[is_valid.index[~is_valid]]
        is_placeholder = invalid.text.nunique() <= MAX_PLACEHOLDERS or not (invalid.file == 0).any()
        is_rare = invalid.row_count.sum() == 1 or self.compute_row_fraction(is_valid) >= MIN_VALID_FRACTION
        return bool(
            (self._is_first_row_only(~is_valid) and is_valid.sum() > 1)
            or (is_placeholder and is_valid.sum() >= MIN_DISTINCT_NUMBERS)
            or (is_rare and is_valid.sum() > 2)
        )

    def report_malformed_cells(self, is_valid: pd.Series, type_name: str) -> None:
        """Report the cells outside `is_valid` as not being a `type_name`, and so as missing values."""
        remedy = "correct it, or use --text"
        if self._is_first_row_only(~is_valid):
            remedy = "delete that line if it holds units, or use --text"
        elif self.role:
            remedy = "correct it, name it with --missing, or read the column with --text"
            # Listing the other words saves a run for each.
            if others := [word[:40] for word in self.cells.text[is_valid.index[~is_valid]].unique()[1:]]:
                listed = ", ".join(map(repr, others[:MAX_LISTED_WORDS]))
                remedy += f". That also applies to {format_count(len(others), 'other value')}: {listed}"
        self.report_ambiguity(~is_valid, f"is not a {type_name}", remedy, AS_MISSING)

    def _is_first_row_only(self, mask: pd.Series) -> bool:
        return self.count_rows(mask) == 1 and bool(mask.idxmax() == self.codes[0])
