"""Charts as plain data, so that one description serves page, notebook, PNG and saved file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

# Named by meaning, so that training is the same colour in every chart.
Color = Literal["validation", "train", "good", "bad", "accent", "extra", "muted", "ink"]
PALETTE: tuple[Color, ...] = ("validation", "good", "accent", "train", "extra", "bad")  # for equal series


@dataclass(frozen=True)
class Series:
    """A line, points or both, with an optional band from `low` to `high`."""

    x: Sequence[float]
    y: Sequence[float]
    label: str = ""
    color: Color = "validation"
    style: Literal["line", "dashed", "faint", "points", "line+points", "star"] = "line"
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None
    mark: Literal["series"] = "series"


@dataclass(frozen=True)
class Bars:
    """Horizontal bars at heights `y`; with `low` and `high`, dots with whiskers instead."""

    y: Sequence[float]
    value: Sequence[float]
    label: str = ""
    color: Color = "validation"
    start: Sequence[float] | None = None  # for stacking
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None
    mark: Literal["bars"] = "bars"


@dataclass(frozen=True)
class Rule:
    """A reference line across the chart where `axis` equals `at`, or a shaded span from there `to`."""

    axis: Literal["x", "y"]
    at: float
    label: str = ""
    color: Color = "muted"
    to: float | None = None
    mark: Literal["rule"] = "rule"


@dataclass(frozen=True)
class Axis:
    label: str
    log: bool = False
    limits: tuple[float, float] | None = None
    names: Sequence[str] | None = None  # tick labels for positions 0, 1, 2...; top to bottom on y


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str  # one sentence on how to read it
    x: Axis
    y: Axis
    marks: Sequence[Series | Bars | Rule]
    block: Literal["chart"] = "chart"
