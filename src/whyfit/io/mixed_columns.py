"""Inference of whether a column of digits holds quantities or codes, and of which cells are malformed."""

import re

import pandas as pd

from whyfit.io import numbers
from whyfit.io.patterns import match_pattern, replace_patterns
from whyfit.io.raw_column import (
    AS_TEXT,
    MAX_MAJORITY_PLACEHOLDERS,
    MAX_PLACEHOLDERS,
    MIN_DISTINCT_NUMBERS,
    RawColumn,
)

MIN_NUMERIC_FRACTION = 0.8  # of the rows; from here on, words among many numbers are errors, not labels
MIN_VALID_MEASUREMENT_FRACTION = 0.99  # above it, 12.5.3 or 1O.5 among decimals is a typing error
MAX_CODE_LEVELS = 40  # so few integers beside letters are levels, such as chromosomes or school grades

_BOUND_MARK = r"^[<>≤≥]=? ?| ?\+$"
_PREFIXED_CODE = r"[A-Z]{1,4}[-. ]?[0-9][-0-9A-Z.]*"  # V45.81, C536007
_OTHER_CODE = (
    r"[0-9][-0-9./]*(?:[A-Z][-0-9A-Z.]*|[a-j])"  # 7A
    r"|[A-Z][^ ]* .*[0-9]{4,}"  # A/5 21171
    r"|[0-9]{5}-[0-9]{4}|[-0-9() +]*[-)][-0-9 ]+-[0-9]+"  # ZIP+4, telephone numbers
    r"|[0-9]+(?:[.,;|][0-9]+){2,}|[0-9]+[;|][0-9]+"  # 1.0.2, lists
)
# Trailing zeros are significant in columns of these names: ICD-9 250.0 is not 250.00.
_CODE_COLUMN_NAME = re.compile(r"(?i)version|icd|(?<![a-z])(?:ver|release|firmware|code|diag)(?![a-z])")


def select_numeric_cells(column: RawColumn) -> pd.Series | None:
    """Return the distinct cells of `column` that are numbers, without units, or None if it holds text."""
    if not numbers.match_any_number(numbers.strip_units(column.sample)).any():
        return None
    cells = numbers.strip_units(column.non_missing)
    if not (is_number := numbers.match_any_number(cells)).all():
        return _select_from_mixed_cells(column, cells, is_number)
    return None if _has_integer_codes(column) or _has_dotted_codes(column) else cells


def has_code_name(column: RawColumn) -> bool:
    """Return whether the name of `column` suggests versions or codes."""
    return bool(_CODE_COLUMN_NAME.search(column.name))


def _select_from_mixed_cells(column: RawColumn, cells: pd.Series, is_number: pd.Series) -> pd.Series | None:
    """Return the numbers and bounds among `cells`, or None if the others are labels rather than errors."""
    if match_pattern(cells, "0[0-9]+").any() and match_pattern(cells, "[0-9][0-9A-Z]*").all():
        return None  # alphanumeric codes, such as 01, 02, 2A
    numeric_fraction = column.compute_row_fraction(is_number)
    decimal_count = (is_number & cells.str.contains("[.,]")).sum()
    is_measurement = numeric_fraction > 0.5 and decimal_count >= MIN_DISTINCT_NUMBERS
    is_malformed = is_measurement or column.has_malformed_cells(is_number)
    is_text = _has_alphanumeric_codes(column, is_number, is_measurement)
    word_count = (~is_number).sum()
    # A few levels beside one word, such as 0, 1, 2, 3+, lose nothing as text, and may be a target's classes.
    is_varied = is_number.sum() >= MIN_DISTINCT_NUMBERS or (not column.role and word_count > MAX_PLACEHOLDERS)
    is_malformed |= (
        is_varied and not is_text and numeric_fraction >= MIN_NUMERIC_FRACTION and column.role != "key"
    )
    is_text |= numeric_fraction <= 0.5 and word_count > MAX_MAJORITY_PLACEHOLDERS
    if not is_malformed or (is_text and column.role in (None, "key")):
        if is_malformed or numeric_fraction > 0.5:
            column.add_text_note(is_number, "numbers")
        return None

    unmarked = replace_patterns(cells, (_BOUND_MARK, ""))
    is_bound = ~is_number & numbers.match_any_number(unmarked)
    column.report_malformed_cells(is_number | is_bound, "number")
    column.report_ambiguity(
        is_bound,
        "is a bound, not a number",
        "correct it, or use --missing or --text",
        "the bound is read as the value",
    )
    return unmarked[is_number | is_bound]


def _has_alphanumeric_codes(column: RawColumn, is_number: pd.Series, is_measurement: bool) -> bool:
    """Return whether most of the first file's cells that are not numbers have the form of codes."""
    others = column.select_file(0, column.non_missing[~is_number])
    if column.count_rows(others.notna()) < 2:
        return False
    patterns = [_PREFIXED_CODE]
    if not is_measurement or column.compute_row_fraction(is_number) < MIN_VALID_MEASUREMENT_FRACTION:
        patterns.append(_OTHER_CODE)
    if not is_measurement and column.non_missing[is_number].nunique() <= MAX_CODE_LEVELS:
        patterns.append("[A-Z]{1,2}|[0-9]+-[0-9]+")
    return column.compute_row_fraction(match_pattern(others, "|".join(patterns))) > 0.5


def _has_integer_codes(column: RawColumn) -> bool:
    """Return whether `column` holds integers that conversion to numbers would merge, and add a note if so."""
    cells = column.non_missing
    if not cells.str.fullmatch("-?[0-9]+").all():
        return False
    if (numbers.parse_numbers(cells, ".").abs() >= numbers.MAX_EXACT_INTEGER).any():
        column.add_note("has more digits than a number can keep, so it is read as text")
        return True
    distinct = column.cells.loc[cells.index, ["file", "text"]].drop_duplicates()
    has_leading_zeros = cells.str.fullmatch("0[0-9]+").any()
    if has_leading_zeros and distinct.assign(text=distinct.text.str.lstrip("0")).duplicated().any():
        column.add_note("has codes that differ only in leading zeros, so it is read as text")
        return True
    return False


def _has_dotted_codes(column: RawColumn) -> bool:
    """Return whether `column` holds versions or codes whose trailing zeros matter, and report it if so.

    Versions count 1.9, 1.10, 1.11, and never 1.05. A fixed-point format would write 1.90.
    """
    cells = column.non_missing
    if not (is_code_name := has_code_name(column)) and not cells.str.endswith(".10").any():
        return False
    if not match_pattern(cells, r"[0-9]+(?:\.[0-9]+)?" if is_code_name else numbers.VERSION_PATTERN).all():
        return False
    files = column.cells.file[cells.index]
    has_one_digit = match_pattern(cells, r"[0-9]+\.[0-9]").groupby(files).transform("any")
    is_padded = has_one_digit & match_pattern(cells, r"[0-9]+\.[0-9]+0")
    if column.role != "key":
        column.report_ambiguity(
            is_padded,
            "looks like a version or code, whose last 0 a number would lose",
            "use --text for codes, or give all numbers the same count of decimals",
            AS_TEXT,
        )
    return bool(is_padded.any())
