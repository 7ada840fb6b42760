"""Blocks that the pages of several result kinds share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

from whyfit.results.blocks import Bullets, Details, Paragraph, Table
from whyfit.results.charts import Axis, Bars, Chart, Color, Rule, Series
from whyfit.results.finding import Finding
from whyfit.stats.estimate import Estimate, format_count, format_number

if TYPE_CHECKING:
    from whyfit.analysis.noise_floor import NoiseFloor
    from whyfit.data.dataset import DataSummary
    from whyfit.execution.executor import RunSummary

# Keyed by the loss's label, which is all that a saved result records of it.
_ROOT_NAME_BY_LOSS = {"MSE": "an RMSE"}
# From this ratio of the largest value to the smallest, a linear axis crowds the small values.
MIN_RANGE_RATIO_FOR_LOG_SCALE = 30
LEARNING_CURVE_CAPTION = "While the validation line still moves at its right end, more rows would help."


def describe_data(data: "DataSummary", *extra_facts: str, full: bool, notes: Sequence[str] = ()) -> Paragraph:
    """Return a paragraph on the dataset. `extra_facts` adds items such as the model and the CV scheme."""
    task = f"{len(data.classes)}-class classification" if data.classes else "regression"
    facts = [
        format_count(data.rows, "row"),
        format_count(data.features, "feature"),
        f"{task} of `{data.target}`",
        *extra_facts,
    ]
    if data.positive:
        facts[2] += f" (positive class `{data.positive}`)"
    dropped_counts = {"without a target": data.without_target, "of weight 0": data.without_weight}
    dropped_notes = [
        f"Left out {format_count(count, 'row')} {reason}."
        for reason, count in dropped_counts.items()
        if count
    ]
    columns_by_type = {"numeric": data.numeric, "categorical": data.categorical, "date": data.dates}
    if full and (
        type_counts := [f"{len(names):,} {kind}" for kind, names in columns_by_type.items() if names]
    ):
        facts[1] += f" ({', '.join(type_counts)})"
    return Paragraph(" ".join([*data.source, *dropped_notes, ", ".join(facts) + ".", *notes]), "muted")


def describe_direction(higher_is_better: bool) -> str:
    return "higher is better" if higher_is_better else "lower is better"


def describe_noise(noise: "NoiseFloor") -> Paragraph:
    """Return a paragraph with the upper bound on the irreducible loss, and its estimate if there is one."""
    root_name = _ROOT_NAME_BY_LOSS.get(noise.loss)
    root_note = f" ({root_name} of {format_number(noise.upper**0.5)})" if root_name else ""
    bound = (
        f"The {noise.loss} that no model of these inputs can avoid is at most "
        f"{format_number(noise.upper)}{root_note}."
    )
    if noise.estimate is None:
        return Paragraph(f"{bound} There is no estimate of this noise: {noise.source}.")
    return Paragraph(f"{bound} Going by {noise.source}, this noise is {noise.estimate}.")


def make_interval_series(
    x: Sequence[float], estimates: Sequence[Estimate], label: str, color: Color = "validation"
) -> Series:
    """Return a series of `estimates` over `x`, with their intervals as a shaded band."""
    values, low, high = zip(*map(astuple, estimates), strict=True)
    return Series(x, values, label, color, "line+points" if len(x) < 25 else "line", low, high)


def make_interval_bars(
    estimate_by_row: Mapping[int, Estimate], label: str = "", color: Color = "validation"
) -> Bars:
    """Return a point with whiskers for each estimate, at the chart row that is its key."""
    values, low, high = zip(*map(astuple, estimate_by_row.values()), strict=True)
    return Bars(list(estimate_by_row), values, label, color, low=low, high=high)


def make_interval_chart(
    title: str, caption: str, x_axis: Axis, estimates: Mapping[str, Estimate], *rules: Rule
) -> Chart:
    """Return a forest plot with one named row per item of `estimates`, and the reference lines `rules`."""
    bars = make_interval_bars(dict(enumerate(estimates.values())))
    return Chart(title, caption, x_axis, Axis("", names=list(estimates)), [*rules, bars])


def make_parameter_axis(label: str, values: Sequence[Any], log: bool = False) -> tuple[Axis, list[float]]:
    """Return an axis for `values` of any type, and each value's position on it."""
    if not all(type(value) in (int, float) for value in values):
        return Axis(label, names=list(map(format_cell, values))), list(range(len(values)))
    magnitudes = sorted(abs(value) for value in values if value) or [0]
    is_wide_range = (
        0 < MIN_RANGE_RATIO_FOR_LOG_SCALE * magnitudes[0] <= magnitudes[-1]
        and magnitudes[(len(magnitudes) - 1) // 2] < magnitudes[-1] / 4
    )
    # A log scale cannot show values that are not positive, so the values are spaced evenly instead.
    if is_wide_range and min(values) <= 0:
        sorted_values = sorted(set(values))
        return Axis(label, names=list(map(format_cell, sorted_values))), [
            sorted_values.index(value) for value in values
        ]
    return Axis(label, log=log or is_wide_range), list(values)


def format_cell(value: Any) -> str:
    """Return `value` as table text. A float of at most three significant digits is shown exactly."""
    if isinstance(value, float):
        return format_number(value) if float(f"{value:.3g}") != value else f"{value:g}"
    return f"{value:,}" if type(value) is int else str(value)


def describe_run(run: "RunSummary", full: bool) -> Iterator[object]:
    """Yield a warning if fits failed and, if `full`, the fit counts by execution path and the warnings."""
    if run.failures:
        commonest_failure = max(run.failures, key=run.failures.__getitem__)
        yield Paragraph(
            f"{format_count(sum(run.failures.values()), 'fit')} failed: {commonest_failure}.", "warning"
        )
    if full and run.jobs:
        paths = ", ".join(f"{count:,} {path}" for path, count in run.jobs.items())
        facts = [
            f"{format_count(sum(run.jobs.values()), 'fit')} ({paths}) in {run.seconds:.1f} s; "
            f"seed {run.seed}.",
            *(f"{format_count(count, 'fit')} failed: {text}" for text, count in run.failures.items()),
            *(
                f"{format_count(count, 'fit')} warned: {text}"
                for text, count in list(run.warnings.items())[:10]
            ),
        ]
        yield Details("How this was computed", [Bullets(facts)])


def describe_other_checks(findings: Sequence[Finding], full: bool, from_command: bool = True) -> object:
    """Return the findings whose status is not `found`: a table if `full`, otherwise counts by status."""
    if full:
        rows = [
            (f"`{finding.code}`", finding.status, finding.message)
            for finding in findings
            if finding.status != "found"
        ]
        return Table(("Check", "Status", "Why"), rows, "lsl")
    statuses = [finding.status for finding in findings]
    counts = [
        f"{statuses.count(status)} {status}"
        for status in ("clear", "inconclusive", "skipped")
        if status in statuses
    ]
    code = findings[0].code
    explain_call = f"whyfit explain {code}" if from_command else f"whyfit.explain({code!r})"
    lesson_hint = f" To learn more: `{explain_call}`." if findings[0].status == "found" else ""
    listing_hint = "--verbose" if from_command else "`findings`"
    return Paragraph(
        f"Other checks: {', '.join(counts) or 'none'} ({listing_hint} lists them).{lesson_hint}", "muted"
    )
