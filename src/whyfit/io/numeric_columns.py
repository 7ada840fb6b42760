"""Conversion of a numeric column, with inference of its decimal mark and its unit."""

import numpy as np
import pandas as pd

from whyfit.io import numbers
from whyfit.io.raw_column import AS_MISSING, AS_TEXT, MIN_VALID_FRACTION, RawColumn, SourceFile

_MARK_NAMES = {".": "point", ",": "comma"}


def find_decimal_marks(column: RawColumn, cells: pd.Series) -> list[str]:
    """Return, for each file, the decimal marks with which the most rows of the numeric `cells` parse.

    A mark that alone parses all of a file's cells is recorded for its other columns.
    """
    marks_by_file = []
    for file_index, (source, _) in enumerate(column.segments):
        file_cells = column.select_file(file_index, cells)
        masks = {mark: numbers.match_numbers(file_cells, mark) for mark in numbers.DECIMAL_MARKS}
        counts = {mark: column.count_rows(mask) for mark, mask in masks.items()}
        marks = "".join(mark for mark in counts if counts[mark] == max(counts.values()))
        expected = column.options.decimal or marks[0]
        column.report_ambiguity(
            ~masks[expected],
            "has another decimal mark than "
            + (f"--decimal {expected}" if column.options.decimal else "the rest"),
            "correct it, or use --text",
            "each cell is read with the mark that fits it",
        )
        is_settled = expected in marks and (column.options.decimal or not masks[expected].all())
        marks_by_file.append(expected if is_settled else marks)
        if len(marks_by_file[-1]) == 1 and masks[expected].all():
            source.decimal_marks.add(expected)
    return marks_by_file


def parse_numeric_column(column: RawColumn, cells: pd.Series, marks_by_file: list[str]) -> pd.Series | None:
    """Return the numeric `cells` of `column` as numbers, or None if no unit predominates among them.

    The decimal marks of all columns must be recorded first.
    """
    units = numbers.extract_units(column.non_missing[cells.index])
    has_other_unit = _find_other_units(column, units)
    is_text = column.compute_row_fraction(~has_other_unit) < MIN_VALID_FRACTION
    column.report_ambiguity(
        has_other_unit,
        "has another unit than the rest",
        "convert it, or use --text",
        AS_TEXT if is_text else AS_MISSING,
    )
    if is_text:
        return None
    values = pd.concat(
        _parse_segment(column, column.segments[index][0], column.select_file(index, cells), marks, units)
        for index, marks in enumerate(marks_by_file)
    )[~has_other_unit]
    if (is_percent := units[values.index] == "%").any():
        values = _convert_percentages(column, values, is_percent)
    fits_int64 = len(values) == len(column.cells) and (values.abs() < numbers.MAX_EXACT_INTEGER).all()
    return values.astype("int64") if fits_int64 and (values % 1 == 0).all() else values


def _find_other_units(column: RawColumn, units: pd.Series) -> pd.Series:
    """Return a mask of the `units` that differ from that of the most rows. A bare number has that unit."""
    has_unit = (units != "").astype(bool)
    if not has_unit.any():
        return has_unit
    row_counts = column.cells.row_count[units.index][has_unit].groupby(units[has_unit]).sum()
    return has_unit & (units != row_counts.idxmax()).astype(bool)


def _convert_percentages(column: RawColumn, values: pd.Series, is_percent: pd.Series) -> pd.Series:
    """Return `values` as fractions. Next to 45%, a bare 50 is probably 50%, and so is a bare 0.5."""
    is_native = column.non_missing[values.index].str.startswith(numbers.NATIVE_NUMBER_PREFIX + "0.")
    is_bare = ~is_percent & (values != 0) & ~is_native
    are_fractions = values[is_bare].abs().max() <= 1 < values[is_percent].abs().median()
    column.report_ambiguity(
        is_bare,
        "has another unit than the rest",
        "convert it, or use --text",
        f"numbers without % are read as {'fractions' if are_fractions else 'percentages'}",
    )
    return values.mask(is_percent if are_fractions else is_percent | is_bare, values / 100)


def _parse_segment(
    column: RawColumn, source: SourceFile, cells: pd.Series, valid_marks: str, units: pd.Series
) -> pd.Series:
    """Return the `cells` of the file `source` as floats.

    The mark comes from the cells (`valid_marks`), then from the file's other columns, then from other files.
    """
    depends_on_mark = cells.str.contains("[.,]") & ~cells.str.startswith(numbers.NATIVE_NUMBER_PREFIX)
    if not depends_on_mark.any():
        return numbers.parse_numbers(cells, ".")
    marks_of_all_files = set().union(*(other.decimal_marks for other, _ in column.segments))
    marks = {valid_marks} if len(valid_marks) == 1 else source.decimal_marks or marks_of_all_files
    if marks == {","}:
        source.add_note("Numbers have decimal commas.")
    if len(marks) == 1:
        (mark,) = marks
    # A comma as the separator nearly rules out decimal commas, but next to 990, 1.005 may be 1005.
    elif not marks and source.sep == "," and cells.str.contains(r"\.|^0$").all():
        mark = "."
    else:
        has_currency = units.isin(list(numbers.CURRENCY_SYMBOLS)).any()
        mark = _guess_decimal_mark(cells, depends_on_mark, source.sep, has_currency)
        column.report_ambiguity(
            depends_on_mark,
            "could have a decimal mark or a thousands separator",
            "give --decimal . or --decimal ,",
            f"the decimal mark is taken to be a {_MARK_NAMES[mark]}",
        )
    values = numbers.parse_numbers(cells, mark)
    return values.fillna(numbers.parse_numbers(cells[values.isna()], numbers.get_other_mark(mark)))


def _guess_decimal_mark(cells: pd.Series, has_mark: pd.Series, sep: str | None, has_currency: bool) -> str:
    """Return the more plausible decimal mark for `cells` such as 1,234, which parse with either."""
    written_mark = "," if "," in cells[has_mark].iloc[0] else "."
    unmarked = numbers.parse_numbers(cells[~has_mark], ".").abs()
    if has_currency or written_mark == sep:  # prices rarely have three decimals
        is_decimal = False
    elif (unmarked > 0).any():
        # The reading that is nearer in magnitude to the cells without a mark wins. The two differ by 10³.
        as_decimals = numbers.parse_numbers(cells[has_mark], written_mark).abs()
        is_decimal = unmarked[unmarked > 0].median() < as_decimals.median() * np.sqrt(1000)
    else:
        is_decimal = written_mark == "." or sep == ";"
    return written_mark if is_decimal else numbers.get_other_mark(written_mark)
