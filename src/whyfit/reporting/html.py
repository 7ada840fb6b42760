"""Render blocks as a self-contained HTML page. Jinja escapes all text."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from whyfit.reporting.charts import get_legend_entries, render_svg
from whyfit.reporting.formulas import convert_tex_to_mathml
from whyfit.results.blocks import Page, Table

PHONE_WIDTH_CHARS = 44  # a 390 px screen in the widest common font
MIN_PROSE_COLUMN_CHARS = 16  # a narrower column of sentences is hard to read
LONG_WORD_PATTERN = re.compile(r"\S{25}")  # a path or an identifier, which may break anywhere
INTERVAL_PATTERN = re.compile(r"\([-+\d.,e%]+ to [-+\d.,e%]+\)")  # never broken across lines


def format_inline(text: str) -> Markup:
    """Return `text` as escaped HTML, with backtick spans as code elements."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def format_html_cell(text: str) -> Markup:
    """Return `text` as `format_inline` does, with intervals unbreakable and very long words breakable."""
    markup = Markup(INTERVAL_PATTERN.sub(r'<span class="interval">\g<0></span>', str(format_inline(text))))
    return Markup('<div class="long">{}</div>').format(markup) if LONG_WORD_PATTERN.search(text) else markup


def is_wider_than_phone(table: Table) -> bool:
    """Return whether `table` is too wide for a phone, where each row is then stacked as labelled cells."""
    columns = zip(table.header, *table.rows, strict=False)
    return sum(_compute_min_column_width(name, cells) + 1 for name, *cells in columns) > PHONE_WIDTH_CHARS


def _compute_min_column_width(header: str, cells: list[str]) -> int:
    """Return the minimum width in characters of the column with `header` and `cells`."""
    unbreakable = [
        *header.split(),
        *(word for cell in cells for word in (*cell.split(), *INTERVAL_PATTERN.findall(cell))),
    ]
    prose_widths = (
        min(len(cell), MIN_PROSE_COLUMN_CHARS) for cell in cells if not INTERVAL_PATTERN.search(cell)
    )
    return max((*map(len, unbreakable), *prose_widths), default=0)


def render_html_block(block: object) -> Markup:
    """Return the HTML of `block`, from the macro in blocks.html that is named after its class."""
    macros = templates.get_template("blocks.html").module
    return Markup(getattr(macros, type(block).__name__)(block))


templates = Environment(
    loader=PackageLoader("whyfit.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(
    inline=format_inline,
    cell=format_html_cell,
    draw=render_html_block,
    mathml=convert_tex_to_mathml,
    legend=get_legend_entries,
    is_wide=is_wider_than_phone,
    svg=lambda chart: Markup(render_svg(chart)),
)


def render_fragment(page: Page) -> str:
    """Return `page` as an HTML fragment for a notebook, with styles scoped to the fragment."""
    return templates.get_template("fragment.html").render(page=page)


def render_document(page: Page) -> str:
    """Return `page` as a complete HTML document."""
    return templates.get_template("document.html").render(page=page)
