"""Page blocks that only lessons use. Their field names and `block` tags are part of the saved schema."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from whyfit.results.blocks import Bullets, Heading, Paragraph, Table
from whyfit.results.charts import Chart


@dataclass(frozen=True)
class ExplanationStep:
    """A short explanation, with an optional formula both as plain text and as TeX."""

    text: str
    formula: str = ""
    tex: str = ""
    block: Literal["step"] = "step"


@dataclass(frozen=True)
class NumericCheck:
    """A comparison of a computed value with an expected value, and whether it holds within `tolerance`."""

    name: str
    got: float
    expected: float
    tolerance: float
    relation: Literal["equals", "at most", "at least"]
    holds: bool
    block: Literal["check"] = "check"

    @property
    def numbers(self) -> str:
        relation = "" if self.relation == "equals" else f"{self.relation} "
        return f"got {self.got:z.7g}, expected {relation}{self.expected:z.7g}, tolerance {self.tolerance:.2g}"

    def __repr__(self) -> str:
        return f"{self.name}: {'holds' if self.holds else 'FAILS'} ({self.numbers})"


@dataclass(frozen=True)
class WorkedSum:
    """A sum written term by term: `name` = (the sum of `terms`) / `divisor` = `total`."""

    name: str
    terms: Sequence[str]
    divisor: str
    total: str
    block: Literal["sum"] = "sum"

    @property
    def worked(self) -> str:
        expression = " + ".join(f"({term})" if term.startswith("-") else term for term in self.terms)
        mean_or_sum = f"({expression}) / {self.divisor}" if self.divisor else expression
        return f"{self.name} = {mean_or_sum} = {self.total}"


@dataclass(frozen=True)
class MatrixBlock:
    """A matrix of formatted cells. `marked` holds the (row, column) indices to highlight."""

    name: str
    cells: Sequence[Sequence[str]]
    marked: Sequence[tuple[int, int]] = ()
    block: Literal["matrix"] = "matrix"


@dataclass(frozen=True)
class MatrixProduct:
    """A matrix product (×) or an elementwise one (⊙), with the marked cell worked out."""

    left: MatrixBlock
    sign: str
    right: MatrixBlock
    result: MatrixBlock
    worked: str
    block: Literal["product"] = "product"


@dataclass(frozen=True)
class FlowDiagram:
    """A sequence of stages joined by arrows, drawn as a loop if `repeats` is true."""

    stages: Sequence[str]
    repeats: bool = False
    block: Literal["flow"] = "flow"


@dataclass(frozen=True)
class Slider:
    """One chart per slider position. Static output shows only the frame at index `start`."""

    name: str
    frames: Sequence[Chart]
    start: int
    numbers: Sequence[Sequence[ExplanationStep | WorkedSum | Table]] = ()  # the arithmetic of each frame
    block: Literal["slider"] = "slider"

    def get_arithmetic(self, frame_index: int) -> Sequence[ExplanationStep | WorkedSum | Table]:
        """Return the arithmetic blocks that accompany the frame at `frame_index`."""
        return self.numbers[frame_index] if self.numbers else ()


@dataclass(frozen=True)
class ReviewQuestion:
    """A question at the end of a lesson. An HTML page collapses its answer."""

    question: str
    answer: str
    block: Literal["question"] = "question"


LessonBlock = (
    Heading
    | Paragraph
    | Bullets
    | Table
    | Chart
    | ExplanationStep
    | NumericCheck
    | WorkedSum
    | MatrixBlock
    | MatrixProduct
    | FlowDiagram
    | Slider
    | ReviewQuestion
)
