"""The text and the chart that compare the user's evaluation with a stricter one."""

from whyfit.checks.base import CheckRun
from whyfit.checks.measurements.optimism import Optimism, StrictSplitResult
from whyfit.reporting.code_generation.hints import format_repair_hint
from whyfit.reporting.messages.findings import FindingText
from whyfit.results.charts import Axis, Bars, Chart
from whyfit.stats.estimate import format_number
from whyfit.stats.significance import Decision


def format_subject_score(run: CheckRun) -> str:
    """Return the held-out score of the case that `run` examined, as text."""
    return format_number(run.subject.metric.score(run.subject.held_out))


def format_score_change(optimism: Optimism) -> str:
    """Return a clause with the lenient and the strict score, such as "the AUC goes from 0.9 to 0.7"."""
    lenient, strict = map(format_number, optimism.scores)
    return f"the {optimism.case.metric.label} goes from {lenient} to {strict}"


def build_optimism_chart(optimism: Optimism, repair_label: str) -> Chart:
    """Return a chart of the scores before and after the repair `repair_label`, with their intervals."""
    return Chart(
        f"The score {repair_label}",
        "The distance between the dots is the part of the score that new rows would not repeat.",
        Axis(f"{optimism.case.metric.label} (95% interval)"),
        Axis("", names=["before", repair_label.replace("`", "")]),
        [
            Bars([index], [score.value], color="good" if index else "bad", low=[score.low], high=[score.high])
            for index, score in enumerate(optimism.score_estimates)
        ],
    )


def describe_strict_split(
    run: CheckRun,
    test: StrictSplitResult,
    observation: str,
    repair_label: str,
    advice: str,
    transition: str = ". Kept apart",
) -> FindingText:
    """Return the text for `observation` and the `test` of it on a stricter split.

    For a detection, `transition` leads from `observation` to the two scores.
    """
    if run.result.decision == Decision.DETECTED and test.optimism:
        return FindingText(
            f"{observation}{transition}, {format_score_change(test.optimism)}.",
            advice,
            format_repair_hint(run.result.repairs[-1]),
            charts=(build_optimism_chart(test.optimism, repair_label),),
            repair_label=repair_label,
        )
    if test.error:
        return FindingText(f"{observation}, but the stricter split could not be scored: {test.error}")
    if run.result.decision == Decision.RULED_OUT:
        return FindingText(f"{observation}, but the score doesn't materially gain from that.")
    scores = f" On the stricter split {format_score_change(test.optimism)}." if test.optimism else ""
    return FindingText(f"{observation}, and these rows can't tell whether the score gains from that.{scores}")
