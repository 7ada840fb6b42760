"""The check for a run that stopped before it converged."""

from dataclasses import dataclass

from whyfit.checks.base import Check, CheckDescription, CheckResult, Stage
from whyfit.checks.training.training_run import TREND_PRECONDITIONS, CurveOutcome, TrainingRun
from whyfit.results.codes import FindingCode
from whyfit.stats.estimate import Estimate


@dataclass(frozen=True)
class RecentImprovement:
    """Evidence of an improvement by `magnitude` over the last quarter of the run."""

    magnitude: Estimate
    expected_gain: Estimate  # from training twice as long, with a 90% interval


def examine_improvement(run: TrainingRun) -> CheckResult:
    """Return whether `run` was still improving. The effect is the expected gain from twice the steps."""
    improvement, gain = run.classification.recent_improvement, run.classification.expected_gain
    if run.classification.shape != "still-improving":
        return run.decide_undetected_change(improvement)
    if gain is None:
        return run.make_detection(CurveOutcome.EPOCH_BOUNDARY_DROP)
    return run.make_detection(RecentImprovement(improvement.magnitude, gain), gain)


CHECK = Check(
    code=FindingCode.STILL_IMPROVING,
    stage=Stage.TRAINING,
    description=CheckDescription(
        headline="The run stopped while it was still improving",
        meaning="The run stopped early.",
        test="The validation loss was still falling.",
        action="Train for longer.",
        lesson="learning-curves",
    ),
    examine=examine_improvement,
    preconditions=TREND_PRECONDITIONS,
)
