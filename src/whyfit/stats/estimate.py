"""A number with its confidence interval, and the formatting of numbers, counts and names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


def format_number(value: float, digits: int = 3) -> str:
    """Return `value` with `digits` significant digits, and with an exponent only if it is tiny or huge."""
    if not math.isfinite(value):
        return "n/a"
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{value:,.{max(decimals, 0)}f}"


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` followed by `noun` in the matching number, such as "1,200 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_names(names: Sequence[str]) -> str:
    """Return `names` in backticks as an English list, such as "`a`, `b` and `c`"."""
    quoted = [f"`{name}`" for name in names]
    return " and ".join(filter(None, (", ".join(quoted[:-1]), *quoted[-1:])))


@dataclass(frozen=True)
class Estimate:
    """A value and its confidence interval, at 95% unless the result that holds it says otherwise."""

    value: float
    low: float
    high: float

    def scale_by(self, factor: float) -> "Estimate":
        """Return this estimate multiplied by `factor`, which may be negative."""
        return Estimate(factor * self.value + 0.0, *sorted((factor * self.low, factor * self.high)))

    def recenter_interval(self, value: float, scale: float = 1.0) -> "Estimate":
        """Return `value` with this estimate's distances to its bounds, multiplied by `scale`."""
        return Estimate(
            value, value - scale * (self.value - self.low), value + scale * (self.high - self.value)
        )

    def subtract_independent(self, other: "Estimate") -> "Estimate":
        """Return this estimate minus the independent estimate `other`, keeping their asymmetry."""
        value = self.value - other.value
        return Estimate(
            value,
            value - math.hypot(self.value - self.low, other.high - other.value),
            value + math.hypot(self.high - self.value, other.value - other.low),
        )

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        numbers = (self.value, self.low, self.high)
        largest = max(map(abs, numbers))
        # The three share their decimals, so that a bound near zero shows no meaningless digits.
        if all(map(math.isfinite, numbers)) and 1e-3 <= largest < 1e12 and abs(self.value) >= largest / 100:
            decimals = max(2 - math.floor(math.log10(abs(self.value) * 0.5 + largest * 0.5)), 0)
            return "{} ({} to {})".format(*(f"{number:z,.{decimals}f}" for number in numbers))
        return "{} ({} to {})".format(*(format_number(number, 2) for number in numbers))
