"""The check for repeated spikes, wide oscillation, or a training loss that gets worse again."""

from dataclasses import dataclass

from whyfit.checks.base import Check, CheckDescription, CheckResult, Stage
from whyfit.checks.training.optimizer_signals import OnsetCause
from whyfit.checks.training.training_run import TREND_PRECONDITIONS, CurveOutcome, TrainingRun
from whyfit.results.codes import FindingCode
from whyfit.stats.significance import Decision

MIN_OSCILLATION_POINTS = 10  # fewer points cannot separate oscillation from the trend


@dataclass(frozen=True)
class RepeatedSpikes:
    """Evidence of spikes at `steps`. `cause` refers to the first one."""

    steps: tuple[float, ...]
    cause: OnsetCause | None


def examine_stability(run: TrainingRun) -> CheckResult:
    """Return whether `run` is unstable, other than by its learning rate schedule."""
    if len(steps := run.unscheduled_spike_steps) > 1:
        cause = run.optimizer.find_onset_cause(steps[0], 2 * run.mean_stride)
        return run.make_detection(RepeatedSpikes(steps, cause))
    if run.is_unstable:
        return run.make_detection(CurveOutcome.OSCILLATION)
    # A training loss cannot rise by overfitting.
    if run.classification.shape == "overfit" and not run.has_validation:
        return run.make_detection(CurveOutcome.TRAIN_DEGRADATION, run.classification.degradation.magnitude)
    if len(run.timeline.monitored.steps) < MIN_OSCILLATION_POINTS:
        return CheckResult(Decision.UNDECIDED, CurveOutcome.TOO_SHORT_FOR_OSCILLATION)
    return CheckResult(Decision.RULED_OUT, CurveOutcome.ABSENT)


CHECK = Check(
    code=FindingCode.UNSTABLE,
    stage=Stage.TRAINING,
    description=CheckDescription(
        headline="Training is unstable",
        meaning="The steps are near their limit.",
        test="The loss spikes and comes back.",
        action="Lower the rate, or enlarge the batch.",
        lesson="learning-rate",
    ),
    examine=examine_stability,
    preconditions=TREND_PRECONDITIONS,
)
