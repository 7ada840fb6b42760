"""Parsing of formatted numbers: decimal marks, thousands separators, currencies and units."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whyfit.arrays import Array
from whyfit.io.patterns import match_pattern, replace_patterns

DECIMAL_MARKS = ".,"
# Tags a cell that a workbook stores as a number. Its value doesn't depend on the file's decimal mark.
NATIVE_NUMBER_PREFIX = "\x02"
MAX_EXACT_INTEGER = 2**53  # above it, float64 merges adjacent integers
SAMPLE_CELLS = 200  # enough to predict a column's type
CURRENCY_SYMBOLS = "$€£¥₹"
VERSION_PATTERN = r"[0-9]+(?:\.(?:0|[1-9][0-9]?))?"  # major and minor
_NUMBER_PATTERN_BY_MARK = {
    mark: rf"(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '’][0-9]{{2,3}})*[{thousands} '’][0-9]{{3}})"
    rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    for mark, thousands in (".,", ",.")
}
_UNIT_PATTERN = (
    r"(?:US|[ACR])?[$€£¥₹]|\b(?:USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR)\b"  # currencies
    "|%$"
    "| (?:[mk]?g|lbs?|[mck]?m|m[2²]|sqft|m?l|kWh?|°[CF]|m?s|min|h|mph|km/h"  # physical units
    "|kms|mi|miles|ft|oz|cc|CC|b?hp|kmpl|mpg|[KMGT]B|mAh|mmHg|bpm|kcal|mg/d[lL]|mmol/[lL])$"
)
_UNIT_SYNONYMS = {
    **{"EUR": "€", "GBP": "£", "USD": "$", "US$": "$", "INR": "₹"},
    **{"lbs": "lb", "kms": "km", "miles": "mi", "CC": "cc", "mg/dl": "mg/dL", "mmol/l": "mmol/L"},
}
_NUMBER_CELL = re.compile(
    rf"{NATIVE_NUMBER_PREFIX}.+|[-+−(]?[$€£]? ?(?:{'|'.join(_NUMBER_PATTERN_BY_MARK.values())})\)? ?[%$€£]?"
)
_MACHINE_NULLS = pa.array(["", "NA"])


def get_other_mark(mark: str) -> str:
    """Return the comma for the point, and the point for the comma."""
    return DECIMAL_MARKS.replace(mark, "")


def is_number(cell: str) -> bool:
    """Return whether `cell` looks like a number with either decimal mark. Used to recognize data rows."""
    return bool(_NUMBER_CELL.fullmatch(cell.strip()))


def parse_machine_format(cells: pa.ChunkedArray) -> tuple[Array, bool] | None:
    """Parse a column of unformatted numbers with one cast, as a fast path.

    Returns the values and whether they prove that the decimal mark is a point, or None if the column needs
    the full parser.
    """
    sample = cells[:SAMPLE_CELLS].to_pylist()
    sample_text = "\n".join(cell for cell in sample if cell not in ("", "NA"))
    if not re.fullmatch(r"[-+0-9.eEnaN\n]+", sample_text):
        return None
    # In 1.234 the point may be a thousands separator. In 1.23, 0.234 and 1234.567 it can't be.
    has_point = bool(
        re.search(r"(?m)^-?(?:\d*\.(?:\d\d?|\d{4,})|(?:0|\d{4,})\.\d+)(?:[eE].*)?$", sample_text)
    )
    if not has_point and _has_leading_zeros(cells):
        return None
    may_be_versions = has_point and re.fullmatch(f"(?:{VERSION_PATTERN}\n)+", sample_text + "\n")
    if may_be_versions and pc.any(pc.ends_with(cells, ".10")).as_py():
        return None
    dtype = pa.float64() if has_point else pa.int64()
    values = None if "" in sample or "NA" in sample else _try_cast(cells, dtype)
    if values is None:
        values = _try_cast(pc.if_else(pc.is_in(cells, _MACHINE_NULLS), None, cells), dtype)
    if values is None:
        return None
    is_exact = has_point or max(float(np.nanmax(values)), -float(np.nanmin(values))) < MAX_EXACT_INTEGER
    return (values, has_point) if is_exact else None


def _has_leading_zeros(cells: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))).as_py())


def _try_cast(cells: pa.ChunkedArray, dtype: pa.DataType) -> Array | None:
    """Return `cells` cast to `dtype` as a NumPy array, or None if a cell is not valid for that type."""
    try:
        return np.asarray(cells.cast(dtype))
    except pa.ArrowInvalid:
        return None


def extract_units(cells: pd.Series) -> pd.Series:
    """Return each cell's currency, percent sign or physical unit, or "" if it has none."""
    matches = pc.extract_regex(pa.array(cells), f"(?P<unit>{_UNIT_PATTERN})")
    units = pd.Series(pc.struct_field(matches, "unit"), dtype=cells.dtype).set_axis(cells.index)
    return units.fillna("").str.strip().replace(_UNIT_SYNONYMS)


def strip_units(cells: pd.Series) -> pd.Series:
    """Return `cells` without units, and with negative numbers written with a leading ASCII minus."""
    return replace_patterns(
        cells,
        ("[\u00a0\u202f\u2009]", " "),
        ("[−–]", "-"),
        (rf"\s*(?:{_UNIT_PATTERN})\s*", ""),
        (r"^['+]", ""),
        (r"^\((.*)\)$", r"-\1"),
        (r"^([0-9., ]+)-$", r"-\1"),
    )


def match_numbers(cells: pd.Series, decimal_mark: str) -> pd.Series:
    """Return a mask of the `cells`, already stripped of units, that are numbers with `decimal_mark`."""
    native = rf"{NATIVE_NUMBER_PREFIX}-?[0-9]+(?:\.[0-9]+)?(?:e[-+][0-9]+)?"
    return match_pattern(cells, rf"{native}|-?(?:{_NUMBER_PATTERN_BY_MARK[decimal_mark]}|(?i:inf|infinity))")


def match_any_number(cells: pd.Series) -> pd.Series:
    """Return a mask of the `cells`, already stripped of units, that are numbers with either decimal mark."""
    return match_numbers(cells, ".") | match_numbers(cells, ",")


def parse_numbers(cells: pd.Series, decimal_mark: str) -> pd.Series:
    """Return the `cells`, already stripped of units, as floats. A cell that is not a number becomes NaN."""
    valid = cells[match_numbers(cells, decimal_mark)]
    digits = replace_patterns(valid, (f"[{get_other_mark(decimal_mark)} '’]", ""), (",", "."))
    is_native = valid.str.startswith(NATIVE_NUMBER_PREFIX)
    digits = digits.where(~is_native, valid.str.removeprefix(NATIVE_NUMBER_PREFIX))
    return pd.Series(np.asarray(pa.array(digits).cast(pa.float64())), valid.index).reindex(cells.index)
