"""The input of a diagnosis, with the findings that it should give."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Scenario:
    model: Any
    X: Any
    y: Any
    expected: dict[str, tuple[str, ...]]  # the columns that each finding must name, by code; empty if healthy
    options: dict[str, Any] = field(default_factory=dict)  # keyword arguments of `whyfit.diagnose`
    sample_rows: Callable[[int], tuple[Any, Any]] | None = None  # generates a test set, to measure true gains
