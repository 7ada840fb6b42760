"""The page of a score difference: the headline, the findings and a waterfall chart of the components."""

from itertools import accumulate

from whyfit.diagnosis.diff.result import Diff
from whyfit.reporting.views.common import describe_direction, describe_other_checks, make_interval_bars
from whyfit.reporting.views.findings import build_finding_callouts
from whyfit.reporting.views.metrics import describe_metric
from whyfit.results.blocks import Bullets, Heading, Page, Paragraph, Table
from whyfit.results.charts import Axis, Bars, Chart, Color, Rule
from whyfit.stats.estimate import format_names


def build_page(result: Diff, full: bool) -> Page:
    blocks = [Paragraph(result.headline, "lead"), *build_finding_callouts(result.found, full)]
    if result.gone:
        blocks.append(Paragraph(f"No longer found: {', '.join(finding.code for finding in result.gone)}."))
    rows = [
        ("before", str(result.before)),
        *(
            (
                component.name + (f" ({format_names(component.columns)})" if component.columns else ""),
                str(component),
            )
            for component in result.parts
        ),
        ("expected after" if result.is_expected else "after", str(result.after)),
    ]
    caption = f"{describe_metric(result.metric, result.higher_is_better)}." if full else ""

    blocks += [
        Table(
            ("", f"{result.metric} (95%); {describe_direction(result.higher_is_better)}"), rows, "lr", caption
        ),
        _build_waterfall_chart(result),
    ]
    if result.notes:
        blocks.append(Bullets(result.notes) if full else Paragraph(" ".join(result.notes), "muted"))
    if len(result.found) < len(result.findings):
        blocks += [*[Heading("Other checks")] * full, describe_other_checks(result.findings, full)]
    return Page("Why the score moved", blocks)


def _build_waterfall_chart(result: Diff) -> Chart:
    """Return a chart that accumulates the components from the score before to the score after."""
    starts = list(accumulate((component.value for component in result.parts), initial=result.before.value))
    marks: list[Bars | Rule] = [Rule("x", result.before.value)]
    for index, (component, start) in enumerate(zip(result.parts, starts, strict=False), 1):
        color: Color = "good" if (component.value > 0) == result.higher_is_better else "bad"
        is_significant = component.low > 0 or component.high < 0
        marks += [
            Bars([index], [component.value], color=color if is_significant else "muted", start=[start]),
            Bars(
                [index],
                [start + component.value],
                color="ink",
                low=[start + component.low],
                high=[start + component.high],
            ),
        ]
    marks += [make_interval_bars({0: result.before}), make_interval_bars({len(starts): result.after})]
    names = ["before", *(component.name.replace("`", "") for component in result.parts), "after"]
    return Chart(
        "From before to after",
        "Each bar starts where the one above ends; its line is a 95% interval. Grey parts may be chance.",
        Axis(result.metric),
        Axis("", names=names),
        marks,
    )
