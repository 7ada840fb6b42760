"""Render charts with matplotlib, without pyplot's global state."""

import io
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from whyfit.errors import escape_control_characters
from whyfit.lessons.blocks import Slider
from whyfit.reporting import ticks
from whyfit.results.blocks import Page
from whyfit.results.charts import Axis, Bars, Chart, Rule, Series

# Okabe and Ito's colour-blind-safe palette. In a page, each colour is replaced by a CSS variable.
COLORS = {
    "validation": "#0072b2",
    "train": "#e69f00",
    "good": "#009e73",
    "bad": "#d55e00",
    "accent": "#cc79a7",
    "extra": "#56b4e9",
    "muted": "#7a8089",
    "ink": "#1c2026",
    "line": "#dfe3e8",
}
_RC_PARAMS: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a dollar sign in a column name must not start math mode
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    **dict.fromkeys(("ytick.major.size", "ytick.minor.size", "xtick.minor.size"), 0),
    "axes.axisbelow": True,
    "axes.edgecolor": COLORS["muted"],
    "grid.color": COLORS["line"],
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), COLORS["ink"]),
}
_LINE_STYLES: dict[str, dict[str, Any]] = {
    "line": {},
    "dashed": {},
    "faint": {"linewidth": 0.8, "alpha": 0.35},
    "points": {"linestyle": "", "marker": "o", "markersize": 4},
    "line+points": {"marker": "o", "markersize": 4},
    "star": {"linestyle": "", "marker": "*", "markersize": 13, "zorder": 5},
}
_DASH_PATTERNS = ("solid", "dashed", "dotted")  # both matplotlib and CSS know these names
# A page scales its charts. At this SVG width, 10 pt labels are 12 px on a phone.
SVG_WIDTH_INCHES, FIGURE_WIDTH_INCHES = 4.1, 5.9
PLOT_HEIGHT_INCHES, LINE_HEIGHT_INCHES = 2.8, 0.17
CHARACTERS_PER_INCH = 11.3
Y_AXIS_MARGIN_CHARS = 10  # for the tick labels and the label of the y axis


class LegendEntry(NamedTuple):
    """The label, colour and symbol of one mark in a legend."""

    label: str
    color: str
    shape: str  # a dash pattern, or "points", "star", "bar" or "span"


class _Figure(Figure):
    """A figure that a notebook displays even if pyplot has not been imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def render_figure(page: Page) -> Figure:
    """Return a figure with the charts of `page` stacked vertically, each with its title and legend."""
    charts = list(_iter_charts(page.blocks))
    with rc_context(_RC_PARAMS):
        figure = _create_figure(charts, FIGURE_WIDTH_INCHES, title_height=0.6)
        for chart, axes in zip(charts, figure.axes, strict=True):
            handles = _draw_chart(chart, axes, FIGURE_WIDTH_INCHES)
            legend_row_count = _add_legend(chart, axes, handles)
            axes.set_title(
                escape_control_characters(chart.title),
                loc="left",
                fontweight="bold",
                pad=9 + 15 * legend_row_count,
            )
    return figure


def render_svg(chart: Chart) -> str:
    """Return `chart` as inline SVG, without the title and legend, which the page sets as wrappable text."""
    buffer = io.StringIO()
    # The browser draws the text, so warnings about glyphs missing from matplotlib's font do not apply.
    with rc_context(_RC_PARAMS), warnings.catch_warnings(action="ignore"):
        figure = _create_figure([chart], SVG_WIDTH_INCHES)
        _draw_chart(chart, figure.axes[0], SVG_WIDTH_INCHES)
        for background in (figure.patch, figure.axes[0].patch):
            background.set_visible(False)
        figure.savefig(buffer, format="svg")
    markup = re.sub(r"<metadata>.*?</metadata>|<defs>\s*<style.*?</defs>", "", buffer.getvalue(), flags=re.S)
    markup = re.sub(r">\s+<", "><", markup[markup.index("<svg") :])
    id_prefix = uuid4().hex[:6]
    markup = re.sub("<[^>]+>", lambda tag: _apply_page_theme(_minify_svg_tag(tag[0]), id_prefix), markup)
    return "".join(_remove_plain_groups(re.split("(</?g(?: [^>]*)?>)", markup)))


def get_legend_entries(chart: Chart) -> list[LegendEntry]:
    """Return a legend entry for each labelled mark of `chart`."""
    return [
        LegendEntry(mark.label, mark.color, shape)
        for mark, shape in zip(chart.marks, _iter_mark_shapes(chart), strict=True)
        if mark.label
    ]


def _iter_mark_shapes(chart: Chart) -> Iterator[str]:
    """Yield each mark's legend symbol. Labelled lines of the same colour get different dash patterns."""
    line_count_by_color: dict[str, int] = defaultdict(int)
    for mark in chart.marks:
        if isinstance(mark, Rule):
            yield "dotted" if mark.to is None else "span"
        elif isinstance(mark, Bars):
            yield "bar" if mark.low is None else "points"
        elif mark.style in ("points", "star", "dashed"):
            yield mark.style
        elif mark.label:
            yield _DASH_PATTERNS[line_count_by_color[mark.color] % len(_DASH_PATTERNS)]
            line_count_by_color[mark.color] += 1
        else:
            yield "solid"


def _minify_svg_tag(tag: str) -> str:
    """Return the SVG `tag` without group ids, zero rotations and digits below display precision."""
    tag = re.sub(r'^<g id="[^"]*"', "<g", tag)
    tag = re.sub(r' transform="rotate\(-?0 [^)]*\)"|; stroke-linecap: square', "", tag)
    tag = re.sub(r"\s+", " ", re.sub(r"(\.\d\d)\d+", r"\1", tag))
    tag = re.sub(r' [dxy]="[^"]*"', lambda coordinates: re.sub(r"(\.\d)\d", r"\1", coordinates[0]), tag)
    return re.sub(r" ?\b([MLC]) (?=[-\d])", r"\1", tag)


def _remove_plain_groups(tokens: Sequence[str]) -> Iterator[str]:
    """Yield the SVG `tokens` without the attribute-free groups that matplotlib puts around each label."""
    is_plain_stack: list[bool] = []
    for token in tokens:
        if token.startswith("<g") and not token.endswith("/>"):
            is_plain_stack.append(token == "<g>")
        if token != "<g>" and not (token == "</g>" and is_plain_stack.pop()):
            yield token


def _apply_page_theme(tag: str, id_prefix: str) -> str:
    """Return the SVG `tag` with CSS variables for colours, and `id_prefix` in ids to make them unique."""
    for name, color in COLORS.items():
        tag = tag.replace(color, f"var(--{name})")
    tag = re.sub(r' (xmlns(:xlink)?="[^"]*")|font-family: [^;"]*;?', "", tag).replace("xlink:href", "href")
    if tag.startswith("<text"):  # style.css sets these defaults
        tag = re.sub(r"font-size: 10px; *|;? ?fill: var\(--ink\)", "", tag)
    return re.sub(r'( id="|href="#|url\(#)', rf"\g<1>c{id_prefix}-", tag)


def _iter_charts(blocks: Sequence[object]) -> Iterator[Chart]:
    """Yield the charts in `blocks` recursively. A slider contributes only its initial frame."""
    for block in blocks:
        if isinstance(block, Chart):
            yield block
        elif isinstance(block, Slider):
            yield block.frames[block.start]
        else:
            yield from _iter_charts(getattr(block, "blocks", ()))


def _create_figure(charts: list[Chart], width: float, title_height: float = 0.0) -> Figure:
    """Return a figure with one empty axes per chart. `width` and `title_height` are in inches."""
    heights = [_compute_height(chart) + title_height for chart in charts]
    figure = _Figure(figsize=(width, sum(heights) or 1), layout=ConstrainedLayoutEngine(w_pad=0.06))
    if charts:
        figure.subplots(len(charts), height_ratios=heights)
    return figure


def _compute_height(chart: Chart) -> float:
    """Return the height of `chart` in inches, which grows with the categories on its y axis."""
    if not chart.y.names:
        return PLOT_HEIGHT_INCHES
    max_line_count = max(ticks.wrap_category_label(name).count("\n") + 1 for name in chart.y.names)
    return 0.85 + (0.12 + LINE_HEIGHT_INCHES * max_line_count) * len(chart.y.names)


def _draw_chart(chart: Chart, axes: Any, width: float) -> list[Any]:
    """Draw `chart` on `axes`, and return one matplotlib artist per mark."""
    handles = [
        _draw_mark(mark, shape, axes)
        for mark, shape in zip(chart.marks, _iter_mark_shapes(chart), strict=True)
    ]
    names = [ticks.wrap_category_label(name) for name in chart.y.names or ()]
    margin = max((len(line) + 2 for name in names for line in name.splitlines()), default=Y_AXIS_MARGIN_CHARS)
    _configure_axis(chart.x, axes, "x", int(width * CHARACTERS_PER_INCH) - margin)
    _configure_axis(chart.y, axes, "y", int(PLOT_HEIGHT_INCHES * CHARACTERS_PER_INCH) - 4)
    axes.grid(axis="x" if names else "y")
    return handles


def _add_legend(chart: Chart, axes: Any, handles: list[Any]) -> int:
    """Add a legend above `axes`, and return its number of rows."""
    labelled = [
        (handle, ticks.wrap_label(mark.label, 28, 1))
        for handle, mark in zip(handles, chart.marks, strict=True)
        if mark.label
    ]
    if not labelled:
        return 0
    column_count = 2 if sum(len(label) + 7 for _, label in labelled) > 62 else len(labelled)
    axes.legend(
        *zip(*labelled, strict=True),
        loc="lower right" if chart.y.names else "lower left",  # category names shift the plot right
        bbox_to_anchor=(int(bool(chart.y.names)), 1),
        columnspacing=1.2,
        ncols=column_count,
        borderaxespad=0.2,
    )
    return math.ceil(len(labelled) / column_count)


def _draw_mark(mark: Series | Bars | Rule, shape: str, axes: Any) -> Any:
    """Draw `mark` on `axes`, and return the artist that represents it in a legend."""
    color = COLORS[mark.color]
    if isinstance(mark, Series):
        if mark.low is not None:
            axes.fill_between(mark.x, mark.low, mark.high, color=color, alpha=0.15, linewidth=0)
        line_properties = {"linewidth": 1.6, "linestyle": shape, **_LINE_STYLES[mark.style]}
        return axes.plot(mark.x, mark.y, color=color, **line_properties)[0]
    if isinstance(mark, Bars):
        if mark.low is None:
            return axes.barh(mark.y, mark.value, 0.6, left=np.asarray(mark.start or 0), color=color)
        axes.hlines(mark.y, mark.low, mark.high, color=color, linewidth=2)
        return axes.plot(mark.value, mark.y, "o", color=color)[0]
    direction = "v" if mark.axis == "x" else "h"
    if mark.to is not None:
        return getattr(axes, f"ax{direction}span")(mark.at, mark.to, color=color, alpha=0.15, linewidth=0)
    return getattr(axes, f"ax{direction}line")(mark.at, color=color, linestyle=":", linewidth=1.4)


def _configure_axis(spec: Axis, axes: Any, name: str, length_chars: int) -> None:
    """Apply `spec` to the axis `name` ("x" or "y"), which is about `length_chars` characters long."""
    axes.set(
        **{
            f"{name}label": ticks.wrap_label(spec.label, length_chars, 3),
            f"{name}scale": "log" if spec.log else "linear",
        }
    )
    if spec.limits:
        axes.set(**{f"{name}lim": spec.limits})
    axis = getattr(axes, f"{name}axis")
    if spec.names is None:
        ticks.set_numeric_ticks(axis, spec.log, length_chars if name == "x" else None)
    elif name == "x":
        ticks.set_category_ticks(axis, spec.names, length_chars)
    else:
        axis.set_ticks(range(len(spec.names)), list(map(ticks.wrap_category_label, spec.names)))
        axes.set_ylim(len(spec.names) - 0.5, -0.5)
