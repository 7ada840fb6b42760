"""Choice among the readings of ambiguous dates, such as day first or month first, by their spacing."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day first", "month first", "year first"
MONTH_AND_YEAR, MONTH_AND_DAY = "as month and year", "as month and day"

MIN_DISTINCT_DATES = 5  # fewer are evenly spaced by chance
MIN_REGULAR_DENSITY = 0.65  # business days without holidays fill about 0.68 of the calendar
MAX_YEARS_WITH_FIXED_DAY = 20  # more distinct years are probably the days of a month
MIN_DENSITY_RATIO = 2.0  # between the best reading and the next; a wrong order usually costs a factor of 12


def find_regular_order(parsed_by_order: Mapping[str, pd.Series], is_day_first_usual: bool) -> str | None:
    """Return the only order in which the dates are regularly spaced, or None if there is no such order.

    `is_day_first_usual` says that the delimiter is rarely used with the month first, as the dot is.
    """
    densities = {order: compute_density(parsed, order) for order, parsed in parsed_by_order.items()}
    best, runner_up, *_ = sorted(densities, key=densities.__getitem__, reverse=True)
    if parsed_by_order[best].dt.normalize().nunique() < MIN_DISTINCT_DATES:
        return None
    if densities[runner_up] == 1:
        # Twelve month starts also read as 1 to 12 January, but a daily series rarely stops just there.
        full_years = (
            order for order in (best, runner_up) if _has_twelve_month_starts(parsed_by_order[order])
        )
        order = next(full_years, None)
        return None if order == MONTH_FIRST and is_day_first_usual else order
    is_much_denser = densities[best] >= max(MIN_REGULAR_DENSITY, MIN_DENSITY_RATIO * densities[runner_up])
    return best if is_much_denser or densities[best] == 1 else None


def _has_twelve_month_starts(parsed: pd.Series) -> bool:
    return bool((parsed.dropna().dt.day == 1).all() and parsed.dt.month.nunique() == 12)


def guess_order(parsed_by_order: Mapping[str, pd.Series], proven_orders: set[str], usual_order: str) -> str:
    """Return the most plausible order in `parsed_by_order`.

    It prefers one of `proven_orders`, which the file's other columns show, then much denser dates, month
    starts, the days of a single month, and last `usual_order`.
    """
    densities = {order: compute_density(parsed, order) for order, parsed in parsed_by_order.items()}

    def rank_order(order: str) -> tuple[bool, ...]:
        dates = parsed_by_order[order].dropna().dt
        is_dense = MIN_DENSITY_RATIO * densities[order] > max(densities.values())
        is_one_month = dates.to_period("M").nunique() == 1
        return order in proven_orders, is_dense, (dates.day == 1).all(), is_one_month, order == usual_order

    return max(parsed_by_order, key=rank_order)


def compute_density(parsed: pd.Series, order: str) -> float:
    """Return the fraction of the points of an evenly spaced grid of days or months that `parsed` occupies."""
    days = pd.DatetimeIndex(parsed.dropna()).normalize().unique()
    # If the year is mistaken for the day, any dates of one year seem to share their day of the month.
    may_be_year = order in (YEAR_FIRST, MONTH_AND_DAY) or days.year.nunique() > MAX_YEARS_WITH_FIXED_DAY
    has_fixed_day = days.day.nunique() == 1 and (days.day[0] == 1 or not may_be_year)
    unit = "M" if has_fixed_day or days.is_month_end.all() else "D"
    steps = np.diff(np.unique(days.to_numpy().astype(f"datetime64[{unit}]").astype(int)))
    return float(len(days) / (steps.sum() / np.gcd.reduce(steps) + 1)) if len(steps) else 1.0
