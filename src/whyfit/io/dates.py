"""Parsing of dates in regional formats, including inference of the order of day, month and year."""

import warnings

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from whyfit.io import date_order
from whyfit.io.date_order import DAY_FIRST, MONTH_AND_DAY, MONTH_AND_YEAR, MONTH_FIRST, YEAR_FIRST
from whyfit.io.numbers import match_any_number
from whyfit.io.patterns import match_pattern, replace_patterns
from whyfit.io.raw_column import (
    AS_MISSING,
    AS_TEXT,
    MAX_MAJORITY_PLACEHOLDERS,
    MAX_PLACEHOLDERS,
    MIN_VALID_FRACTION,
    RawColumn,
)
from whyfit.stats.estimate import format_count

MAX_TWO_DIGIT_YEAR = 2040  # 41 means 1941: tables hold more birth dates than dates far in the future
SERIAL_DATE_ORIGIN = "1899-12-30"  # day 0 of a spreadsheet's serial dates
SERIAL_DATE_RANGE = (29_221, 58_441)  # 1980 to 2060; other numeric columns rarely lie entirely within it
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th|\.)?"
_ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TWO_DIGIT_YEAR_DATE = r"[0-9]{1,2}[-/][0-9]{1,2}[-/][0-9]{2}|[0-9]{2}\.[0-9]{2}\.[0-9]{2}"
_AMBIGUOUS_DATE = r"[0-9]{1,2}(?:[-/][0-9]{1,2}[-/]|\. ?[0-9]{1,2}\. ?)[0-9]{4}|" + _TWO_DIGIT_YEAR_DATE
_ANY_DATE = (
    r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}"  # year first
    f"|{_AMBIGUOUS_DATE}"
    rf"|(?:[A-Za-z]{{3,9}},? )?(?:{_DAY}[- ]?{_MONTH}|{_MONTH}\.? {_DAY})[-, ]*(?:[0-9]{{2}}){{1,2}}"
)
_DATE_FIELDS = r"^(?P<a>[0-9]+)(?P<delimiter>[-/.]) ?(?P<b>[0-9]+)[-/.] ?(?P<c>[0-9]+),?(?P<time>(?s:.*))$"
# Which of the groups a, b and c of `_DATE_FIELDS` are the year, the month and the day.
_GROUPS_BY_ORDER = {DAY_FIRST: "cba", MONTH_FIRST: "cab", YEAR_FIRST: "abc"}
# Without a day beside it, a prefix is too little evidence: Octane 87 is not October 1987.
_MONTH_NAME = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_MONTH_NUMBER, _FULL_YEAR = "(?:0?[1-9]|1[0-2])[-/]", "(?:1[89]|20)[0-9]{2}"
# Dates without a day, with the format that each has once its fields are separated by one space.
_MONTH_PATTERN_BY_FORMAT = {
    "%b %Y": f"{_MONTH_NAME}[-/.,' ]{{0,2}}{_FULL_YEAR}",
    "%m %Y": _MONTH_NUMBER + _FULL_YEAR,
    "%Y %b": f"{_FULL_YEAR}[-/ ]{_MONTH_NAME}",
    "%b %y": f"{_MONTH_NAME}[-/.,' ]{{0,2}}[0-9]{{2}}",
}
_ANY_MONTH = "|".join(_MONTH_PATTERN_BY_FORMAT.values())
_ONLY_ORDER = ""  # the key of a parse that has no alternative


def parse_date_candidates(column: RawColumn) -> dict[str, pd.Series] | None:
    """Return the distinct cells of `column` as timestamps, in each plausible order of their fields.

    The result is None if `column` holds no dates, and empty if it holds dates that must stay text.
    """
    cells = column.non_missing
    if column.options.date_format and (parsed := _parse_with_option(column)) is not None:
        return {_ONLY_ORDER: parsed}
    if not _match_dates(column.sample, _ANY_DATE).any():
        return _parse_months(column) if match_pattern(column.sample, _ANY_MONTH).any() else None
    is_iso = _match_dates(column.sample, _ISO_DATE).all()
    if is_iso and (parsed := _parse_with_format(cells, "ISO8601")).notna().all():
        return {_ONLY_ORDER: parsed}
    is_date = _match_dates(cells, _ANY_DATE)
    if not is_date.all() and not _has_stray_words(column, is_date):
        return None
    parsed_by_order = _parse_in_plausible_orders(cells[is_date])
    is_parsed = next(iter(parsed_by_order.values())).notna()
    if not is_parsed.all():
        # Three short numbers may also be a time of day, a version or a bank sort code.
        is_short = _match_dates(cells[is_date], _TWO_DIGIT_YEAR_DATE).all()
        is_malformed = column.has_malformed_cells(is_parsed)
        if not is_malformed and is_short:
            return None
        if not is_malformed:
            column.report_ambiguity(
                ~is_parsed, "is not a date like the others", "correct it, or give --date-format", AS_TEXT
            )
            return {}
    column.report_malformed_cells(is_date, "date")
    column.report_malformed_cells(is_parsed, "date like the others")
    if len(parsed_by_order) == 1:
        column.segments[0][0].date_orders.update(parsed_by_order.keys() - {_ONLY_ORDER})
    return parsed_by_order


def select_dates(column: RawColumn, parsed_by_order: dict[str, pd.Series]) -> pd.Series | None:
    """Return the most plausible parse of `column` in `parsed_by_order`, or None if it stays text."""
    if len(parsed_by_order) < 2:
        return next(iter(parsed_by_order.values()), None)
    first, second, *_ = parsed_by_order.values()
    differs = first.notna() & (first != second)
    example = column.non_missing[differs.idxmax()]
    order = date_order.find_regular_order(parsed_by_order, is_day_first_usual="." in example[:3])
    if order and order != MONTH_AND_DAY:  # days without a year are no timestamps
        column.add_note(
            f"is read {order}, which spaces its dates regularly "
            f"({format_count(column.count_rows(differs), 'ambiguous cell')}); --date-format changes that"
        )
        return parsed_by_order[order]
    if MONTH_AND_DAY in parsed_by_order:
        column.report_ambiguity(
            differs,
            "could end in a day or in a year",
            "give --date-format, such as '%b-%y' or '%b-%d'",
            AS_TEXT,
        )
        return None
    source = column.segments[0][0]
    # Slashes in a comma-separated file suggest the United States.
    usual_order = MONTH_FIRST if source.sep == "," and "/" in example else DAY_FIRST
    order = date_order.guess_order(parsed_by_order, source.date_orders, usual_order)
    column.report_ambiguity(
        differs,
        "could be read in another order",
        "give --date-format, such as '%d/%m/%Y' or '%y-%m-%d'",
        f"the dates are read {order}",
    )
    return parsed_by_order[order]


def _parse_with_option(column: RawColumn) -> pd.Series | None:
    """Return the distinct cells of `column` parsed with `--date-format`, or None if it has another format."""
    cells, date_format = column.non_missing, str(column.options.date_format)
    parsed = _parse_with_format(cells, date_format)
    first_matching_file = column.cells.file[parsed.notna().idxmax()]
    if column.compute_row_fraction(column.select_file(first_matching_file, parsed).notna()) <= 0.5:
        return None
    parsed = parsed.fillna(_parse_with_format(cells[parsed.isna()], "ISO8601"))
    is_other_format = parsed.isna() & _match_dates(cells, _ANY_DATE)
    has_other_format = is_other_format.sum() > MAX_PLACEHOLDERS and (
        column.compute_row_fraction(~is_other_format) < MIN_VALID_FRACTION
    )
    if has_other_format and not column.role:
        return None
    column.report_ambiguity(
        parsed.isna(), f"doesn't fit --date-format {date_format!r}", "correct it, or use --text", AS_MISSING
    )
    return parsed


def _has_stray_words(column: RawColumn, is_date: pd.Series) -> bool:
    """Return whether the cells outside `is_date` are errors or placeholders. If not, note the mixture."""
    is_mostly_dates = column.compute_row_fraction(is_date) > 0.5
    if column.has_malformed_cells(is_date):
        # Without a role, a few dates among numbers or among several labels don't make a date column.
        others = column.non_missing[~is_date]
        if (
            column.role
            or is_mostly_dates
            or (len(others) <= MAX_MAJORITY_PLACEHOLDERS and not match_any_number(others).any())
        ):
            return True
    if is_mostly_dates:
        column.add_text_note(is_date, "dates")
    return False


def _parse_months(column: RawColumn) -> dict[str, pd.Series] | None:
    """Return cells such as Jan-05 or 01/2005 as month starts, and as days too where they may be those."""
    cells = column.non_missing
    is_month = match_pattern(cells, _ANY_MONTH)
    fields = replace_patterns(
        cells[is_month], ("([A-Za-z]{3})[A-Za-z]*", r"\1 "), ("[^0-9A-Za-z]+", " "), (" $", "")
    )
    parsed = pd.concat(
        _parse_with_format(fields[match_pattern(cells[is_month], pattern)], date_format)
        for date_format, pattern in _MONTH_PATTERN_BY_FORMAT.items()
    ).reindex(cells.index)
    if parsed.isna().any() and not _has_stray_words(column, parsed.notna()):
        return None
    column.report_malformed_cells(parsed.notna(), "date")
    as_days = _parse_with_format(fields + " 2000", "%b %d %Y").reindex(cells.index)  # a leap year
    return {MONTH_AND_YEAR: parsed} | ({MONTH_AND_DAY: as_days} if as_days.count() == parsed.count() else {})


def convert_numbers_to_dates(column: pd.Series) -> pd.Series | None:
    """Return a time column as timestamps if it holds YYYYMMDD, serial dates or nanoseconds, else None."""
    values = column.dropna()
    if values.empty:
        return None
    if column.dtype.kind == "O" and values.astype(str).str.fullmatch("[1-8][0-9]{17,18}").all():
        return pd.to_datetime(values.astype("int64"), unit="ns").reindex(column.index)
    if column.dtype.kind not in "iuf":
        return None
    if values.between(*SERIAL_DATE_RANGE).all():
        return pd.to_datetime(column, unit="D", origin=SERIAL_DATE_ORIGIN).dt.round("s").dt.as_unit("us")
    if values.between(1900_01_01, 2100_12_31).all() and (values % 1 == 0).all():
        parsed = _parse_with_format(values.astype(int).astype(str), "%Y%m%d")
        return parsed.reindex(column.index) if parsed.notna().all() else None
    return None


def _match_dates(cells: pd.Series, date_pattern: str) -> pd.Series:
    """Return a mask of the `cells` that consist of `date_pattern` and an optional time of day."""
    return match_pattern(cells, f"(?:{date_pattern})" + r"(?:(?:,? +|T)[0-9]{1,2}:[0-9]{2}.{0,24})?")


def _parse_with_format(cells: pd.Series, date_format: str) -> pd.Series:
    """Return `cells` as naive timestamps, with NaT where `date_format` doesn't match. Offsets become UTC."""
    with warnings.catch_warnings(action="ignore"):
        parsed = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True, cache=False)
    parsed = parsed.dt.tz_localize(None).dt.as_unit("us")
    future_years = parsed[parsed.dt.year > MAX_TWO_DIGIT_YEAR].dt.year
    if two_digit := [index for index, year in future_years.items() if str(year) not in cells[index]]:
        return parsed.mask(parsed.index.isin(two_digit), parsed[two_digit] - pd.DateOffset(years=100))
    return parsed


def _parse_unambiguous(cells: pd.Series) -> pd.Series:
    """Return `cells`, whose field order is known, as timestamps. One format for all is tried first."""
    parsed = _parse_with_format(cells, "ISO8601")
    # The "mixed" parser would silently swap the day and the month of 2024-25-03.
    remaining = cells[parsed.isna() & ~cells.str.match(r"[0-9]{4}[-/.](?:1[3-9]|[2-9][0-9])")]
    if len(remaining):
        with warnings.catch_warnings(action="ignore"):
            guessed_format = guess_datetime_format(remaining.iloc[0])
        parsed = parsed.fillna(_parse_with_format(remaining, guessed_format or "mixed"))
        parsed = parsed.fillna(_parse_with_format(remaining[parsed[remaining.index].isna()], "mixed"))
    return parsed


def _parse_in_plausible_orders(cells: pd.Series) -> dict[str, pd.Series]:
    """Return each distinct plausible parse of `cells`, keyed by the order of the fields."""
    is_ambiguous = _match_dates(cells, _AMBIGUOUS_DATE)
    unambiguous = _parse_unambiguous(cells[~is_ambiguous])
    if not is_ambiguous.any():
        return {_ONLY_ORDER: unambiguous}
    fields = pa.table(pc.extract_regex(pa.array(cells[is_ambiguous]), _DATE_FIELDS)).to_pandas()
    fields = fields.astype(cells.dtype).set_axis(cells.index[is_ambiguous])
    parsed_by_order = {order: _parse_fields(fields, order) for order in _GROUPS_BY_ORDER}
    distinct: dict[str, pd.Series] = {}
    for order in _select_plausible_orders(parsed_by_order, fields):
        if not any(map(parsed_by_order[order].equals, distinct.values())):
            distinct[order] = parsed_by_order[order]
    return {
        order: pd.concat([parsed, unambiguous]).reindex(cells.index) for order, parsed in distinct.items()
    }


def _parse_fields(fields: pd.DataFrame, order: str) -> pd.Series:
    """Return the timestamps that `fields` give when read in `order`, with NaT where that is no valid date."""
    year, month, day = (fields[group] for group in _GROUPS_BY_ORDER[order])
    is_possible = (year.str.len() > 1) & (month.astype(int) <= 12) & (day.str.len() <= 2)
    century = (year.astype(int) > MAX_TWO_DIGIT_YEAR % 100).map({True: "19", False: "20"}).astype(year.dtype)
    iso_text = year.where(year.str.len() > 2, century + year) + "-" + month + "-" + day + fields["time"]
    return _parse_unambiguous(iso_text[is_possible]).reindex(fields.index)


def _select_plausible_orders(parsed_by_order: dict[str, pd.Series], fields: pd.DataFrame) -> list[str]:
    """Return the field orders that parse the most cells, except those unusual with their delimiter."""
    delimiters = set(fields["delimiter"])
    orders = list(parsed_by_order)
    if delimiters == {"."} and (fields["c"].str.len() == 2).all():
        orders.remove(MONTH_FIRST)  # 10.15.30 is a time of day
    max_parsed = max(parsed_by_order[order].count() for order in orders)
    orders = [order for order in orders if parsed_by_order[order].count() == max_parsed]
    # With dots the day comes first, unless that turns 01.01. to 12.01. into the first days of one month.
    if delimiters == {"."} and DAY_FIRST in orders and not fields["b"].nunique() == 1 < fields["a"].nunique():
        orders = [order for order in orders if order != MONTH_FIRST]
    # A two-digit year comes first with dashes. Otherwise that order needs to give the shortest date range.
    spans = {order: parsed_by_order[order].max() - parsed_by_order[order].min() for order in orders}
    if "-" not in delimiters and YEAR_FIRST in orders and spans[YEAR_FIRST] > min(spans.values()):
        orders.remove(YEAR_FIRST)
    return orders
