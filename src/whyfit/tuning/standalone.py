"""Candidates that are tested outside successive halving: class weights, and dropping unused columns."""

from collections.abc import Sequence

import numpy as np

from whyfit.estimators.hyperparameters import ENSEMBLE_KINDS
from whyfit.estimators.pipeline_inspection import get_balanced_class_weight_params
from whyfit.tuning.candidate import CandidateLevel, format_params, make_parameter_candidate
from whyfit.tuning.proposals.data_transforms import make_drop_columns_candidate
from whyfit.tuning.successive_halving import SuccessiveHalving
from whyfit.tuning.trial import PairedComparison

MAX_MINORITY_TO_UNIFORM_RATIO = 0.5  # the rarest class's weight, relative to that of equal classes
MIN_MINORITY_ROWS = 10
MIN_GAP_FOR_DROPPING_COLUMNS = 0.1  # with a smaller generalization gap, no column can do much harm
MIN_UNUSED_COLUMNS_FOR_ENSEMBLES = 10  # a tree ensemble is robust to fewer
MIN_SCREENING_GAIN_FOR_DROPPING_COLUMNS = 0.04  # high, since the screening rows also selected the columns


def evaluate_standalone_candidates(
    search: SuccessiveHalving, unused_columns: Sequence[str]
) -> list[PairedComparison]:
    """Return the comparisons for balanced class weights and for dropping columns, where each applies.

    `unused_columns` are those without permutation importance on the screening rows.
    """
    context, results = search.context, [_evaluate_class_weights(search)]
    min_columns = MIN_UNUSED_COLUMNS_FOR_ENSEMBLES if context.model_kind in ENSEMBLE_KINDS else 1
    if len(unused_columns) >= min_columns and context.generalization_gap > MIN_GAP_FOR_DROPPING_COLUMNS:
        results.append(
            search.evaluate_standalone(
                make_drop_columns_candidate(unused_columns),
                was_tuned=True,
                min_screening_gain=MIN_SCREENING_GAIN_FOR_DROPPING_COLUMNS,
            )
        )
    return [result for result in results if isinstance(result, PairedComparison)]


def _evaluate_class_weights(search: SuccessiveHalving) -> PairedComparison | str | None:
    """Evaluate balanced class weights, or return None unless a class is rare and the metric scores labels.

    Class weights move the decision threshold, which only a metric of labels rewards.
    """
    dataset, rows = search.context.dataset, search.validator.design.training_rows
    if search.validator.metric.response_type != "labels" or not (
        params := get_balanced_class_weight_params(search.model)
    ):
        return None
    fractions = np.bincount(dataset.y[rows], dataset.get_weights(rows)) / dataset.get_weights(rows).sum()
    if not MIN_MINORITY_ROWS / len(rows) <= fractions.min() <= MAX_MINORITY_TO_UNIFORM_RATIO / len(fractions):
        return None
    candidate = make_parameter_candidate(
        format_params(params),
        search.context.prefix_final_params(params),
        (CandidateLevel.PENALTY, None, None),
    )
    return search.evaluate_standalone(candidate, min_screening_gain=0)
