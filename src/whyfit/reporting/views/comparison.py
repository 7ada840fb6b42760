"""The page of a model comparison."""

from whyfit.analysis.calibration import make_reliability_chart
from whyfit.analysis.comparison import Comparison, ComparisonEntry
from whyfit.reporting.views.common import describe_data, describe_direction, describe_run, make_interval_chart
from whyfit.results.blocks import Page, Paragraph, Table
from whyfit.results.charts import Axis, Rule
from whyfit.stats.estimate import format_number


def build_page(result: Comparison, full: bool) -> Page:
    best, *_ = entries = result.entries

    calibrations = {entry.name: entry.calibration for entry in entries if entry.calibration}
    score_rows = [
        (entry.name, str(entry.score), "" if entry is best else str(entry.difference)) for entry in entries
    ]
    cost_rows = [
        _format_cost_row(entry, bool(calibrations)) for entry in entries if entry.fit_seconds is not None
    ]
    blocks: list[object] = [
        Paragraph(_format_recommendation(result), "lead"),
        Paragraph(
            f"`{best.name}` has the best {result.metric}, {best.score}. "
            f"{describe_direction(result.higher_is_better).capitalize()}."
        ),
        Table(("Model", f"{result.metric} (95%)", "Against the best, paired"), score_rows, "lrr"),
        make_interval_chart(
            "How far each is behind the best",
            "A model whose line reaches zero may be just as good.",
            Axis(f"paired difference in {result.metric}; left is worse"),
            {entry.name: entry.difference for entry in entries},
            Rule("x", 0),
        ),
        Table(
            ["Model", "Fit", "Predict a row", "Size", *["Calibration error"] * bool(calibrations)],
            cost_rows,
            "lrrrr",
        ),
        *[make_reliability_chart(calibrations)] * bool(calibrations),
        *(
            Paragraph(
                f"`{entry.name}` reports its own best {search.metric} as "
                f"{format_number(search.flattered)}, which its choice flatters. "
                f"By nested cross-validation it is {format_number(search.nested)}."
            )
            for entry in entries
            if (search := entry.search)
        ),
        *(
            Paragraph(f"`{name}` could not be fitted: {reason}.", "warning")
            for name, reason in result.failed.items()
        ),
        describe_data(result.data, f"scored on {result.scheme}", full=full, notes=result.notes),
    ]
    return Page("Which model is best?", [*blocks, *describe_run(result.run, full)])


def _format_recommendation(result: Comparison) -> str:
    """Return the sentence that recommends a model, and names those that are statistically tied with it."""
    best, *other_entries = result.entries
    tied = [entry for entry in other_entries if entry.difference.high >= 0]
    # The constant baseline is the one entry that was never fitted.
    if any(entry.fit_seconds is None for entry in (best, *tied)):
        return "Use none of them yet: no model clearly beats predicting a constant."
    if tied:
        names = " or ".join(f"`{entry.name}`" for entry in tied)
        return f"Use `{best.name}`, unless cost decides: these rows can't tell it from {names}."
    return f"Use `{best.name}`: it is clearly ahead of the rest."


def _format_cost_row(entry: ComparisonEntry, has_calibration_column: bool) -> list[str]:
    """Return the table row with the fit time, prediction time, size and calibration error of `entry`."""
    size = "" if entry.size_bytes is None else f"{format_number(entry.size_bytes / 1e3, 2)} kB"
    error = f"{entry.calibration.error:.1%}" if entry.calibration else ""
    return [
        entry.name,
        f"{format_number(entry.fit_seconds or 0, 2)} s",
        f"{format_number(1e6 * (entry.predict_seconds or 0), 2)} µs",
        size,
        *[error] * has_calibration_column,
    ]
