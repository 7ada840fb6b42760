"""A later period without targets: its expected score if there is no concept drift, and its broken columns."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from whyfit.checks.base import CheckResult, Precondition
from whyfit.checks.case import Case
from whyfit.checks.measurements.corrections import can_recalibrate, fit_recalibration
from whyfit.checks.measurements.reference_current import ReferenceCurrentPair
from whyfit.checks.shift import concept_drift, covariate_shift, label_shift, preprocessing_mismatch
from whyfit.data.columns import select_numeric_columns
from whyfit.diagnosis.diff.attribution import Attribution, ChangeCause, ScoreChange
from whyfit.diagnosis.pipeline import run_checks
from whyfit.errors import InputError
from whyfit.metrics.differences import compute_score_gap
from whyfit.metrics.predictions import Predictions
from whyfit.stats.estimate import Estimate
from whyfit.stats.significance import Decision, classify_effect

# The size of the tree that groups reference rows and current rows by their expected error.
MAX_TREE_LEAVES, MIN_LEAF_ROWS, MAX_TREE_COLUMNS = 32, 50, 30
SIMULATED_ROW_COUNT = 30_000  # so many draws add negligible noise to the expected score
MAX_REPORTED_COLUMNS = 3
_HAS_TARGETS = Precondition[Case](lambda case: False, "the later rows' targets")


@dataclass(frozen=True)
class ExpectedScore:
    """Evidence of covariate shift without targets: the score to expect on the later rows."""

    score: Estimate


def estimate_unlabeled_change(case: Case, old_score: Estimate, row_counts: tuple[int, int]) -> ScoreChange:
    """Return the expected change from `old_score` on the current rows of `case`, which have no targets."""
    if (periods := case.optional_periods) is None:
        raise InputError("An expected score needs at least 30 rows in each table.")
    examine_columns = preprocessing_mismatch.check_unlabeled_columns
    (mismatch,) = run_checks(
        [replace(preprocessing_mismatch.CHECK, examine=examine_columns, preconditions=())], case
    )
    metric, broken_columns = case.metric, mismatch.result.columns
    # The same simulation on the reference rows measures the bias of the method, which is subtracted.
    reference_score, current_score = (
        metric.score_sample(_simulate_targets(pair, broken_columns))
        for pair in (replace(periods, current=periods.reference), periods)
    )
    subsample = periods.reference[np.arange(min(len(periods.current), len(periods.reference)))]
    null_gap = compute_score_gap(periods.reference, subsample, metric)
    value, half_width = current_score - reference_score, (null_gap.high - null_gap.low) / 2
    change = Estimate(value, value - half_width, value + half_width)
    new_score, cost = change.recenter_interval(old_score.value + value), change.scale_by(-metric.sign)

    def examine_expected_score(case: Case) -> CheckResult:
        if (decision := classify_effect(cost, periods.min_effect_size)) != Decision.DETECTED:
            return CheckResult(decision, ExpectedScore(new_score))
        columns = [name for name in periods.shifted_columns if name not in broken_columns][
            :MAX_REPORTED_COLUMNS
        ]
        return CheckResult(decision, ExpectedScore(new_score), columns=tuple(columns), effect=cost)

    checks = [
        replace(label_shift.CHECK, preconditions=(_HAS_TARGETS,)),
        replace(covariate_shift.CHECK, examine=examine_expected_score, preconditions=()),
        replace(concept_drift.CHECK, preconditions=(_HAS_TARGETS,)),
    ]
    runs, attributions = (
        [mismatch, *run_checks(checks, case)],
        [Attribution(ChangeCause.COVARIATE_SHIFT, change)],
    )
    return ScoreChange(metric, old_score, new_score, change, attributions, runs, row_counts, is_expected=True)


def _simulate_targets(periods: ReferenceCurrentPair, broken_columns: tuple[str, ...]) -> Predictions:
    """Return the current predictions, repeated, with targets that are drawn assuming no concept drift.

    Classes are drawn from the probabilities, calibrated on the reference rows. Otherwise each row takes the
    residual or the class of a random reference row with a similar expected error.
    """
    reference, rng = periods.reference, np.random.default_rng(0)
    indices = np.tile(np.arange(len(periods.current)), max(SIMULATED_ROW_COUNT // len(periods.current), 1))
    current, is_regression = periods.current[indices], reference.dataset.task == "regression"
    if can_recalibrate(reference):
        proba = fit_recalibration(reference).apply(current).get_probabilities(0)
        y_true = (rng.random((len(current), 1)) > proba.cumsum(axis=1)[:, :-1]).sum(axis=1)
    else:
        cells = np.concatenate([reference.said.value, periods.current.said.value])
        if is_regression:
            numeric = select_numeric_columns(
                periods.features.drop(columns=list(broken_columns)), MAX_TREE_COLUMNS
            )
            X = np.column_stack([cells, numeric.fillna(numeric.median()).fillna(0)])
            tree = DecisionTreeRegressor(
                max_leaf_nodes=MAX_TREE_LEAVES, min_samples_leaf=MIN_LEAF_ROWS, random_state=0
            )
            cells = tree.fit(X[~periods.is_current], np.abs(reference.residuals)).apply(X)
        reference_cells, current_cells = cells[~periods.is_current], cells[periods.is_current][indices]
        order = np.argsort(reference_cells)
        start, stop = (reference_cells[order].searchsorted(current_cells, side) for side in ("left", "right"))
        offsets = (rng.random(len(current_cells)) * (stop - start)).astype(int)
        donors = order[np.minimum(start + offsets, len(order) - 1)]
        y_true = (
            current.said.value + reference.residuals[donors, 0] if is_regression else reference.y_true[donors]
        )
    dataset = replace(current.dataset.select_rows(current.rows), y=y_true)
    return replace(
        Predictions.from_rows(dataset, np.arange(len(y_true)), current.said), weights=current.weights
    )
