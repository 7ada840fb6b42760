"""Fit tick positions and labels to the length of an axis."""

from collections.abc import Sequence
from textwrap import wrap
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from whyfit.errors import escape_control_characters

CATEGORY_LABEL_CHARS, CATEGORY_LABEL_LINES = 19, 3  # for a category name on the y axis
ROTATED_LABEL_CHARS = 14  # for a rotated category name on the x axis
LINE_HEIGHT_CHARS = 2  # the height of a line of text, in character widths
LABEL_SPACING_CHARS = 1.5  # the minimum space between two labels


def wrap_label(text: str, width: int, max_lines: int) -> str:
    """Return `text` wrapped to `width` characters and at most `max_lines` lines.

    The middle is elided, because paths and long names differ at their ends.
    """
    text = escape_control_characters(text)
    # Break `name=value` after the equals sign rather than inside the value.
    lines = [line.replace("= ", "=") for line in wrap(text.replace("=", "= "), width)]
    if len(lines) > max_lines:
        lines = [*lines[: max_lines - 1], f"…{text[1 - width :]}"]
    return "\n".join(lines)


def wrap_category_label(name: str) -> str:
    """Return `name` wrapped to fit beside its bar on the y axis."""
    return wrap_label(name, CATEGORY_LABEL_CHARS, CATEGORY_LABEL_LINES)


def set_category_ticks(axis: Any, names: Sequence[str], length_chars: int) -> None:
    """Label an x axis of `length_chars` characters with `names`, rotated and thinned if they overlap."""
    if len(names) * (max(map(len, names), default=0) + LABEL_SPACING_CHARS) <= length_chars:
        axis.set_ticks(range(len(names)), list(map(escape_control_characters, names)))
        return
    positions = range(0, len(names), 1 + len(names) * LINE_HEIGHT_CHARS // length_chars)
    axis.set_ticks(
        positions, [wrap_label(names[index], ROTATED_LABEL_CHARS, 1) for index in positions], rotation=90
    )


def set_numeric_ticks(axis: Any, log: bool, length_chars: int | None = None) -> None:
    """Put ticks at round values on `axis`, at most as many as fit in `length_chars` characters."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_formatter(FuncFormatter(lambda value, _: _format_tick(value)))
    axis.set_minor_formatter(NullFormatter())
    if log and high > 5 * low:  # a narrower range may contain fewer than two ticks at 1, 2 and 5
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    else:
        axis.set_major_locator(MaxNLocator(6, steps=(1, 2, 5, 10)))
    if length_chars is None:
        return
    ticks = np.array([tick for tick in axis.get_majorticklocs() if low <= tick <= high])
    start, end, *positions = axis.get_transform().transform(np.r_[low, high, ticks])
    min_spacing = (
        (max(map(len, map(_format_tick, ticks)), default=0) + LABEL_SPACING_CHARS)
        / length_chars
        * (end - start)
    )
    strides = (step for step in range(1, len(ticks)) if np.diff(positions[::step]).min() >= min_spacing)
    if (stride := next(strides, len(ticks) - 1)) > 1:
        zero_index = int(np.abs(ticks).argmin())
        axis.set_ticks(ticks[zero_index % stride :: stride])


def _format_tick(value: float) -> str:
    is_large_and_whole = 1e3 <= abs(value) < 1e9 and round(value, 6) % 1 == 0
    return f"{value:,.0f}" if is_large_and_whole else f"{value:z,.9g}"
