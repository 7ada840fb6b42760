"""Course navigation blocks, and terminal renderers for lesson blocks. Their HTML is in blocks.html."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from whyfit.errors import escape_control_characters
from whyfit.lessons.blocks import (
    ExplanationStep,
    FlowDiagram,
    MatrixBlock,
    MatrixProduct,
    NumericCheck,
    ReviewQuestion,
    Slider,
    WorkedSum,
)
from whyfit.reporting.terminal import render_block, render_blocks, style_text


@dataclass(frozen=True)
class TableOfContents:
    """Links to the chapters of a course. `topics` maps each topic to its title."""

    topics: Mapping[str, str]


@dataclass(frozen=True)
class ChapterLink:
    topic: str
    title: str


@dataclass(frozen=True)
class Chapter:
    """One lesson of a course page, with links to the adjacent lessons."""

    topic: str
    title: str
    blocks: Sequence[object]
    previous: ChapterLink | None
    next: ChapterLink | None


@render_block.register
def _(block: Slider) -> RenderableType | None:
    arithmetic = block.get_arithmetic(block.start)
    return Group(*render_blocks(arithmetic)) if arithmetic else None


@render_block.register
def _(block: Chapter) -> RenderableType:
    return Group(style_text(block.title.upper(), "bold reverse"), "", *render_blocks(block.blocks))


@render_block.register
def _(block: ExplanationStep) -> RenderableType:
    formula = [Padding.indent(style_text(block.formula, "cyan"), 4)] if block.formula else []
    return Group(style_text(block.text), *formula)


@render_block.register
def _(block: WorkedSum) -> RenderableType:
    return Padding.indent(style_text(block.worked, "cyan"), 4)


@render_block.register
def _(block: NumericCheck) -> RenderableType:
    mark = Text("✓ holds", "green") if block.holds else Text("✗ FAILS", "bold red")
    return Group(
        Text.assemble(mark, "  ", style_text(block.name)), Padding.indent(style_text(block.numbers, "dim"), 9)
    )


@render_block.register
def _(block: MatrixBlock) -> RenderableType:
    grid = RichTable(
        caption=style_text(block.name), box=box.SQUARE, show_header=False, min_width=len(block.name)
    )
    for i, row in enumerate(block.cells):
        grid.add_row(
            *(
                Text(
                    escape_control_characters(cell),
                    "bold cyan" if (i, j) in block.marked else "",
                    justify="right",
                )
                for j, cell in enumerate(row)
            )
        )
    return grid


@render_block.register
def _(block: MatrixProduct) -> RenderableType:
    grid = RichTable.grid(padding=(0, 2))
    grid.add_row(
        render_block(block.left),
        style_text(f"\n{block.sign}"),
        render_block(block.right),
        "\n=",
        render_block(block.result),
    )
    return Group(grid, style_text(f"The marked cell: {block.worked}", "cyan"))


@render_block.register
def _(block: FlowDiagram) -> RenderableType:
    return style_text(" → ".join(f"[{stage}]" for stage in block.stages) + " → again" * block.repeats, "cyan")


@render_block.register
def _(block: ReviewQuestion) -> RenderableType:
    return Group(style_text(block.question, "bold"), Padding.indent(style_text(block.answer, "dim"), 3))
