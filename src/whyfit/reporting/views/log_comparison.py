"""The page that overlays several training logs."""

from itertools import cycle

from whyfit.diagnosis.logs.result import LogComparison, shorten_run_names
from whyfit.reporting.views import log
from whyfit.reporting.views.common import describe_direction, format_cell
from whyfit.results.blocks import Details, Page, Paragraph, Table
from whyfit.results.charts import PALETTE, Axis, Chart
from whyfit.stats.estimate import format_number

MAX_LABEL_CHARS = 24


def build_page(result: LogComparison, full: bool) -> Page:
    primary = result.runs[0].series[0]
    names = shorten_run_names(result.runs)
    # Long legend labels would crowd out the plot.
    labels = [name if len(name) <= MAX_LABEL_CHARS else f"…{name[1 - MAX_LABEL_CHARS :]}" for name in names]
    lines = [
        log.make_log_series(line, label, color)
        for run, label, color in zip(result.runs, labels, cycle(PALETTE))
        if (line := run.series[0].line)
    ]
    rows = [
        (
            name,
            "" if run.best_step is None else f"{run.unit} {format_cell(run.best_step)}",
            format_number(run.best_value, 4),
            ", ".join(finding.code for finding in run.found),
        )
        for name, run in zip(names, result.runs, strict=True)
    ]
    blocks = [
        Paragraph(result.headline, "lead"),
        Chart(
            "The runs overlaid",
            f"{describe_direction(primary.higher_is_better).capitalize()}. One seed "
            "each can't show how much reruns differ.",
            Axis(" or ".join(dict.fromkeys(run.unit for run in result.runs))),
            log.make_value_axis(primary.name, lines, primary.higher_is_better),
            lines,
        ),
        Table(("Run", "Best at", "Best", "Findings"), rows, "lrrl"),
        *(Details(run.source, log.build_page(run, full).blocks) for run in result.runs if full),
    ]
    return Page("Which run is best?", blocks)
