"""The builder that a lesson adds its blocks to, and shorthand constructors for its charts."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from whyfit.arrays import FloatArray
from whyfit.lessons.blocks import (
    ExplanationStep,
    LessonBlock,
    MatrixBlock,
    MatrixProduct,
    NumericCheck,
    ReviewQuestion,
    Slider,
    WorkedSum,
)
from whyfit.results.blocks import Heading, Paragraph, Table
from whyfit.results.charts import Axis, Bars, Chart, Color, Rule, Series

MAX_DISPLAYED_ITEMS = 16  # table rows or terms of a sum; totals always include all of them


def format_decimal(value: Any, decimals: int = 4) -> str:
    """Return `value` with at most `decimals` decimals and no trailing zeros. Strings pass through."""
    if isinstance(value, str):
        return value
    if not math.isfinite(value) or abs(value) >= 1e9 or 0 < abs(value) < 10.0 ** (1 - decimals):
        return "0" if abs(value) < 1e-12 else f"{value:.3g}"
    return f"{value:z.{decimals}f}".rstrip("0").rstrip(".")


def make_series(x: Any, y: Any, label: str = "", color: Color = "validation", style: Any = "line") -> Series:
    """Return a chart series of the array-likes `x` and `y`, converted to lists of floats."""
    return Series(
        np.asarray(x, dtype=float).tolist(), np.asarray(y, dtype=float).tolist(), label, color, style
    )


def make_chart(title: str, caption: str, x: str | Axis, y: str | Axis, *marks: Series | Bars | Rule) -> Chart:
    """Return a chart of `marks`. A string passed as `x` or `y` is the label of a linear axis."""
    return Chart(
        title, caption, Axis(x) if isinstance(x, str) else x, Axis(y) if isinstance(y, str) else y, marks
    )


class LessonBuilder:
    """Collects the blocks of one lesson in reading order."""

    def __init__(self) -> None:
        self.blocks: list[LessonBlock] = []

    def add_blocks(self, *blocks: LessonBlock) -> None:
        self.blocks += blocks

    def add_lead(self, text: str) -> None:
        """Add the lesson's main claim as an emphasized paragraph."""
        self.add_blocks(Paragraph(text, "lead"))

    def add_heading(self, text: str) -> None:
        self.add_blocks(Heading(text))

    def add_step(self, text: str, formula: str = "", tex: str = "") -> None:
        self.add_blocks(ExplanationStep(text, formula, tex))

    def add_chart(
        self, title: str, caption: str, x: str | Axis, y: str | Axis, *marks: Series | Bars | Rule
    ) -> None:
        self.add_blocks(make_chart(title, caption, x, y, *marks))

    def add_table(self, columns: Mapping[str, Iterable[Any]], caption: str = "", decimals: int = 4) -> None:
        """Add a table of `columns`, keyed by header. A long table is truncated, and its caption says so."""
        rows = list(zip(*columns.values(), strict=True))
        align = "".join("l" if isinstance(cell, str) else "r" for cell in rows[0])
        if len(rows) > MAX_DISPLAYED_ITEMS + 8:
            caption += f" The first {MAX_DISPLAYED_ITEMS} of {len(rows):,} rows."
            rows = rows[:MAX_DISPLAYED_ITEMS]
        cells = [[format_decimal(value, decimals) for value in row] for row in rows]
        self.add_blocks(Table(list(columns), cells, align, caption.strip()))

    def add_mean(self, name: str, terms: FloatArray) -> float:
        """Add the mean of `terms`, written term by term, and return it."""
        self.add_blocks(WorkedSum(name, _format_terms(terms), str(len(terms)), format_decimal(terms.mean())))
        return float(terms.mean())

    def add_sum(self, name: str, terms: FloatArray) -> float:
        """Add the sum of `terms`, written term by term, and return it."""
        self.add_blocks(WorkedSum(name, _format_terms(terms), "", format_decimal(terms.sum())))
        return float(terms.sum())

    def add_slider(
        self,
        name: str,
        values: Sequence[Any],
        start: Any,
        build_frame: "Callable[[LessonBuilder, Any], Chart]",
    ) -> None:
        """Add a slider over `values`, initially at the value `start`.

        `build_frame` adds one value's arithmetic to the builder that it receives, and returns its chart.
        """
        builders = [LessonBuilder() for _ in values]
        charts = list(map(build_frame, builders, values))
        arithmetic_by_frame = [
            [block for block in builder.blocks if isinstance(block, ExplanationStep | WorkedSum | Table)]
            for builder in builders
        ]
        self.add_blocks(Slider(name, charts, values.index(start), arithmetic_by_frame))

    def add_matrix(self, name: str, values: FloatArray) -> None:
        self.add_blocks(_make_matrix(name, values))

    def add_matrix_product(self, names: Sequence[str], left: FloatArray, right: FloatArray) -> FloatArray:
        """Add `left @ right` with one cell worked out, and return the product."""
        result: FloatArray = left @ right
        row, inner_indices = min(1, len(left) - 1), range(len(right))
        expression = " + ".join(
            f"{format_decimal(left[row, k])} × {format_decimal(right[k, 0])}" for k in inner_indices
        )
        self.add_blocks(
            MatrixProduct(
                _make_matrix(names[0], left, [(row, k) for k in inner_indices]),
                "×",
                _make_matrix(names[1], right, [(k, 0) for k in inner_indices]),
                _make_matrix(names[2], result, [(row, 0)]),
                f"{expression} = {format_decimal(result[row, 0])}",
            )
        )
        return result

    def add_elementwise_product(self, names: Sequence[str], left: FloatArray, right: FloatArray) -> None:
        """Add `left * right` with the first cell worked out."""
        result = left * right
        self.add_blocks(
            MatrixProduct(
                _make_matrix(names[0], left, [(0, 0)]),
                "⊙",
                _make_matrix(names[1], right, [(0, 0)]),
                _make_matrix(names[2], result, [(0, 0)]),
                f"{format_decimal(left[0, 0])} × {format_decimal(right[0, 0])} = "
                f"{format_decimal(result[0, 0])}",
            )
        )

    def add_check(
        self,
        name: str,
        actual: Any,
        expected: Any,
        tolerance: float | None = None,
        relation: Literal["equals", "at most", "at least"] = "equals",
    ) -> None:
        """Add a check of `actual` against `expected`. The default `tolerance` covers only rounding error."""
        actual, expected = float(actual), float(expected)
        tolerance = 1e-8 * max(abs(expected), 1) if tolerance is None else float(tolerance)
        excess = {
            "equals": abs(actual - expected),
            "at most": actual - expected,
            "at least": expected - actual,
        }
        self.add_blocks(
            NumericCheck(name, actual, expected, tolerance, relation, excess[relation] <= tolerance)
        )

    def add_question(self, question: str, answer: str) -> None:
        """Add a review question, preceded by a heading if it is the first."""
        if not isinstance(self.blocks[-1], ReviewQuestion):
            self.add_heading("Recall")
        self.add_blocks(ReviewQuestion(question, answer))


def _format_terms(terms: FloatArray) -> list[str]:
    """Return the first `MAX_DISPLAYED_ITEMS` of `terms` as text, with an ellipsis if there are more."""
    return [*map(format_decimal, terms[:MAX_DISPLAYED_ITEMS]), *["…"] * (len(terms) > MAX_DISPLAYED_ITEMS)]


def _make_matrix(name: str, values: FloatArray, marked: Sequence[tuple[int, int]] = ()) -> MatrixBlock:
    return MatrixBlock(name, [[format_decimal(cell) for cell in row] for row in values], marked)
