"""Locating the last run in a logged series, without earlier runs or post-training evaluations."""

from dataclasses import dataclass

import numpy as np

from whyfit.arrays import BoolArray, FloatArray
from whyfit.stats.trend import compute_robust_sd

MIN_POINTS_AROUND_RESET = 8  # on each side of a loss reset
MAX_POST_TRAINING_EVALUATIONS = 3


@dataclass(frozen=True)
class LastRun:
    """The points of a series that belong to its last run, and where runs restarted or resumed."""

    mask: BoolArray
    restart_steps: tuple[float, ...] = ()  # the last step before each restart
    resume_steps: tuple[float, ...] = ()  # the step of each checkpoint that training resumed from


def count_training_points(steps: FloatArray, losses: FloatArray) -> int:
    """Return the number of points before any post-training evaluations, such as of the best checkpoint."""
    point_count = len(steps)
    while point_count > max(3, len(steps) - MAX_POST_TRAINING_EVALUATIONS) and _is_post_training_evaluation(
        steps[:point_count], losses[:point_count]
    ):
        point_count -= 1
    return point_count


def _is_post_training_evaluation(steps: FloatArray, losses: FloatArray) -> bool:
    """Return whether the last point was logged after training ended."""
    stride, typical_stride = steps[-1] - steps[-2], float(np.quantile(np.diff(steps[:-1][-50:]), 0.25))
    if typical_stride <= 0:  # the series normally has several values per step
        return False
    if stride <= 0 or (stride <= 1 and typical_stride >= 4):
        return True
    # An exact repeat of the best loss is no coincidence in a series whose other values are distinct.
    best_loss = np.fmin.reduce(losses[:-1])
    repeats_best = np.isclose(losses[-1], best_loss, rtol=1e-6, atol=0) and losses[-2] != best_loss
    return bool(repeats_best and len(np.unique(losses[:-1])) > 0.9 * (len(losses) - 1))


def unwrap_repeated_steps(steps: FloatArray, losses: FloatArray) -> FloatArray:
    """Return cumulative steps for a loop of short `fit` calls, or else `steps` unchanged.

    Such a loop repeats the same step numbers while the loss continues from its previous value.
    """
    if len(steps) > 1 and not np.ptp(steps):
        return np.arange(len(steps), dtype=float) + float(steps[0])
    run_starts = np.flatnonzero(np.diff(steps) < 0) + 1
    if (
        len(run_starts) < 2
        or np.ptp(np.diff(run_starts, prepend=0))
        or (steps[run_starts] != steps[0]).any()
        or np.mean(_is_closer_to_initial_loss(losses[run_starts], losses[run_starts - 1], losses[0])) >= 0.5
    ):
        return steps
    period = float(steps[run_starts[0] - 1] + steps[1] - 2 * steps[0])
    return steps + period * (np.arange(len(steps)) // int(run_starts[0]))


def _is_closer_to_initial_loss(loss: FloatArray, previous_loss: FloatArray, initial_loss: float) -> BoolArray:
    return np.abs(loss - initial_loss) < np.abs(loss - previous_loss)


def find_last_run(steps: FloatArray, losses: FloatArray, detect_loss_reset: bool = True) -> LastRun:
    """Return the points of the last run. A resumed run replaces what was logged after its checkpoint.

    With `detect_loss_reset`, a loss that returns to its initial value is a restart even if `steps` keep
    rising.
    """
    run_starts = np.flatnonzero(np.diff(steps) < 0) + 1
    if not len(run_starts):
        reset_index = _find_loss_reset(losses) if detect_loss_reset else None
        return LastRun(
            np.arange(len(steps)) >= (reset_index or 0),
            () if reset_index is None else (float(steps[reset_index - 1]),),
        )
    # A point is retained unless a later run starts at or before its step.
    next_start_steps = np.full(len(steps), np.inf)
    next_start_steps[run_starts - 1] = steps[run_starts]
    mask = steps < np.minimum.accumulate(next_start_steps[::-1])[::-1]
    first_run_losses = np.interp(steps[run_starts], steps[: run_starts[0]], losses[: run_starts[0]])
    is_resume = (steps[run_starts] > steps[0]) & ~_is_closer_to_initial_loss(
        losses[run_starts], first_run_losses, losses[0]
    )
    if not is_resume.all():
        mask[: run_starts[~is_resume][-1]] = False
    return LastRun(
        mask,
        tuple(steps[run_starts[~is_resume] - 1].tolist()),
        tuple(steps[run_starts[is_resume]].tolist()),
    )


def _find_loss_reset(losses: FloatArray) -> int | None:
    """Return the index at which the loss returns to about its initial value and descends as slowly again.

    The result is None if there is no such index.
    """
    if len(losses) < 2 * MIN_POINTS_AROUND_RESET or not np.isfinite(losses).all():
        return None
    differences = np.diff(losses)
    reset_index = MIN_POINTS_AROUND_RESET + int(
        differences[MIN_POINTS_AROUND_RESET - 1 : -MIN_POINTS_AROUND_RESET + 1].argmax()
    )
    window = max(min(reset_index, len(losses) - reset_index) // 10, 4)
    previous_loss = float(np.median(losses[reset_index - window : reset_index]))
    descent, increase = losses[0] - previous_loss, losses[reset_index] - previous_loss
    if not (
        0.7 * descent < increase < 1.5 * descent
        and differences[reset_index - 1]
        > max(0.6 * descent, 8 * compute_robust_sd(differences[:reset_index][-2_000:]))
    ):
        return None
    first_excess, second_excess = (
        float(np.mean(losses[start + 1 : start + window + 1])) - previous_loss for start in (0, reset_index)
    )
    has_recovered = np.median(losses[-window:]) < previous_loss + increase / 2
    return reset_index if has_recovered and second_excess > max(0.6 * first_excess, 0.15 * descent) else None
