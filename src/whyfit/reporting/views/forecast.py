"""The page of a learning-curve extrapolation."""

from dataclasses import astuple, replace

from whyfit.analysis.forecasting import Forecast
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT
from whyfit.reporting.views.common import describe_direction, make_interval_series
from whyfit.results.blocks import Page, Paragraph, Table
from whyfit.results.charts import Axis, Chart, Rule, Series
from whyfit.stats.estimate import format_number


def build_page(result: Forecast, full: bool) -> Page:
    largest_index = result.at.index(max(result.at))
    target = f" for `{result.target}`" if result.target else ""
    lead = (
        f"{_interpret_forecast(result, largest_index)}: with {result.at[largest_index]:,} rows, "
        f"expect the {result.metric}{target} to be {result.expected[largest_index]}, "
        f"against {format_number(result.scores[-1])} with {result.sizes[-1]:,}."
    )
    marks: list[Series | Rule] = [
        Series(result.sizes, result.scores, "measured", style="line+points"),
        replace(
            make_interval_series(result.path_sizes.tolist(), result.path, "forecast", "accent"),
            style="dashed",
        ),
    ]
    if result.goal is not None:
        lead += f" A score of {result.goal:g}: {result.rows_needed(result.goal)}."
        marks.append(Rule("y", result.goal, "goal"))

    rows = [(f"{size:,}", str(expected)) for size, expected in zip(result.at, result.expected, strict=True)]
    blocks = [
        Paragraph(lead, "lead"),
        Chart(
            f"{result.metric} by training rows",
            f"{describe_direction(result.higher_is_better).capitalize()}. "
            "In backtests, nine curves in ten stayed inside the band.",
            Axis("training rows", log=True),
            Axis(result.metric),
            marks,
        ),
        Table(("Rows", f"{result.metric} (90%)"), rows, "rr"),
        *(Paragraph(note, "muted") for note in result.notes),
    ]
    return Page("How much would more rows help?", blocks)


def _interpret_forecast(result: Forecast, size_index: int) -> str:
    """Return a clause on whether more rows would help, judged by the forecast at `size_index`."""
    current_score = result.scores[-1]
    sign = 1 if result.higher_is_better else -1
    min_gain, expected_gain, _ = sorted(
        sign * (score - current_score) for score in astuple(result.expected[size_index])
    )
    headroom = 1 - current_score if result.higher_is_better else current_score
    if expected_gain <= MIN_RELATIVE_EFFECT * headroom:
        return "Expect little from more rows"
    return "More rows should help" if min_gain > 0 else "More rows may help"
