"""Telling the effect of a stricter split from the luck and the size of the fits on it."""

from dataclasses import replace
from itertools import cycle

import numpy as np

from whyfit.analysis.instability import widen_interval_for_instability
from whyfit.checks.case import Case
from whyfit.checks.measurements.optimism import Optimism, StrictSplitResult
from whyfit.checks.repairs import Resplit
from whyfit.data.cv_design import Split
from whyfit.data.subsets import subsample_train_rows
from whyfit.stats.significance import Decision

MAX_LOSS_RATIO_OF_REFITS = 3  # even an unstable model's loss no more than doubles between two sets of folds
# Of the logarithm of the loss ratio. If smaller training sets alone cause more, the split is not the cause.
MAX_TRAINING_SIZE_FRACTION = 0.5


def discount_refit_error(test: StrictSplitResult, lenient: Case) -> StrictSplitResult:
    """Return `test`, undecided if two fits of the model in `lenient` can differ by its detected effect."""
    if (optimism := test.detected_optimism) is None or optimism.loss_ratio > MAX_LOSS_RATIO_OF_REFITS:
        return test
    effect, row_count = optimism.estimate_effect(), len(optimism.paired[0])
    effect = widen_interval_for_instability(effect, row_count, lenient.study, lenient.model)
    return test if effect.low > 0 else replace(test, decision=Decision.UNDECIDED)


def discount_training_size(test: StrictSplitResult, lenient: Case) -> StrictSplitResult:
    """Return `test`, undecided if the folds of `lenient` lose as much on training sets of the strict sizes.

    A model that stops after a fixed number of epochs makes fewer updates on fewer rows.
    """
    if (optimism := test.detected_optimism) is None or optimism.loss_ratio > MAX_LOSS_RATIO_OF_REFITS:
        return test
    design, sizes = lenient.design, [len(split.train) for split in optimism.case.design.splits]
    splits = tuple(
        Split(
            subsample_train_rows(lenient.dataset, design, split.train, size, lenient.study.seed), split.test
        )
        for split, size in zip(design.splits, cycle(sizes))
    )
    control = Optimism.from_repair(lenient, lenient.apply_repairs(Resplit(replace(design, splits=splits))))
    is_size_effect = np.log(control.loss_ratio) > MAX_TRAINING_SIZE_FRACTION * np.log(optimism.loss_ratio)
    return replace(test, decision=Decision.UNDECIDED) if is_size_effect else test
