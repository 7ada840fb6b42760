"""The check for a run that ends in NaN, or whose loss rises and stays high."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from whyfit.checks.base import Check, CheckDescription, CheckResult, Stage
from whyfit.checks.training.optimizer_signals import OnsetCause
from whyfit.checks.training.training_run import CurveOutcome, TrainingRun
from whyfit.results.codes import FindingCode
from whyfit.stats.significance import Decision


@dataclass(frozen=True)
class Divergence:
    """Evidence of a run that diverges from `step`."""

    step: float
    symptom: Literal["train-nan", "monitored-nan", "rise"]
    cause: OnsetCause | None


def examine_divergence(run: TrainingRun) -> CheckResult:
    """Return whether `run` diverges, with the step, the symptom and any cause that the log shows."""
    step, train = run.classification.divergence_step, run.timeline.train
    if step is None:
        return CheckResult(Decision.RULED_OUT, CurveOutcome.ABSENT)
    cause = run.optimizer.find_onset_cause(step, 2 * run.mean_stride)
    if train and not np.isfinite(train.values[-1]):
        return run.make_detection(Divergence(step, "train-nan", cause))
    is_finite = np.isfinite(run.timeline.monitored.values[-1])
    return run.make_detection(Divergence(step, "rise" if is_finite else "monitored-nan", cause))


CHECK = Check(
    code=FindingCode.DIVERGED,
    stage=Stage.TRAINING,
    description=CheckDescription(
        headline="The run diverged",
        meaning="The steps overshoot more each time.",
        test="The training loss climbs or turns NaN.",
        action="Lower the rate.",
        lesson="learning-rate",
    ),
    examine=examine_divergence,
)
