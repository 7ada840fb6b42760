"""Candidates that transform the raw data: the target's scale, integer categories, arithmetic, blanking."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import rankdata, skew
from sklearn import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from whyfit.arrays import Estimator, FloatArray, IndexArray
from whyfit.data.columns import is_continuous, is_integer_valued
from whyfit.data.subsets import sample_rows
from whyfit.estimators.composition import iter_layers
from whyfit.estimators.hyperparameters import TREE_BASED_KINDS
from whyfit.metrics.losses import TrainingObjective
from whyfit.models.columns import Arithmetic, BlankValues
from whyfit.stats.association import compute_explained_variance
from whyfit.tuning.candidate import (
    ADD_CAPACITY,
    MAX_PROBE_ROWS,
    Candidate,
    CandidateLevel,
    SearchContext,
    make_final_step_candidate,
    make_parameter_candidate,
)
from whyfit.tuning.proposals.feature_transforms import make_feature_union_candidate

MIN_TARGET_SKEWNESS = 1.5  # above this, the largest targets account for most of a squared error
MIN_CATEGORY_COUNT, MAX_CATEGORY_COUNT = 4, 500
# The fraction of the residual variance that a column's levels must explain, and its z-score.
MIN_EXPLAINED_RESIDUAL_FRACTION, MIN_CATEGORY_Z_SCORE = 0.04, 4.0
# If the mean residuals of adjacent levels correlate more, the column is a quantity with a nonlinear effect.
MAX_ADJACENT_LEVEL_CORRELATION = 0.4
MAX_RUNS_PER_IDENTIFIER = 2  # runs of consecutive equal values, for each level
MAX_ARITHMETIC_COLUMNS = 4  # whose sums, differences and ratios are added
MIN_RESIDUAL_REDUCTION = 0.04  # of the residual sum of squares; close to the minimum effect size
SPLINE_KNOT_COUNT = 16  # enough to fit a step function, or a few periods of a wave


def get_candidate_columns(candidate: Candidate) -> tuple[str, ...]:
    """Return the names of the columns that `candidate` applies to."""
    return candidate.columns


def propose_data_transforms(context: SearchContext, important_columns: Sequence[str]) -> Iterator[Candidate]:
    """Yield the candidates for a skewed target, integer-coded categories, and arithmetic between columns.

    `important_columns` are in descending order of permutation importance.
    """
    if context.has_inner_search:
        return
    yield from _propose_for_skewed_target(context)
    table = context.dataset.table
    if table is None or not context.features.is_numeric or not context.accepts_extra_features:
        return
    if context.model_kind not in TREE_BASED_KINDS and (names := _find_integer_categories(context, table)):
        has_names = set(names) <= set(getattr(context.dataset.X, "columns", ()))
        selector = names if has_names else [list(table.columns).index(name) for name in names]
        encoder = ColumnTransformer(
            [("codes", OneHotEncoder(handle_unknown="ignore", sparse_output=False), selector)]
        )
        yield make_feature_union_candidate(
            f"one-hot {', '.join(names)}", ("one_hot", encoder), "one_hot", columns=tuple(names)
        )
    names = [name for name in important_columns if is_continuous(table[name])][:MAX_ARITHMETIC_COLUMNS]
    if len(names) > 1 and _arithmetic_explains_residuals(context, table, names):
        candidate = make_feature_union_candidate(
            "sums, differences and ratios", ("arithmetic", Arithmetic(names)), "arithmetic"
        )
        # Better features also reduce variance, so for an unstable model their gain does not show a bias.
        yield replace(candidate, cause_if_train_loss_falls=None) if context.is_unstable else candidate


def _arithmetic_explains_residuals(context: SearchContext, table: pd.DataFrame, names: Sequence[str]) -> bool:
    """Return whether a linear spline in a sum, difference or ratio of columns `names` fits the residuals.

    The spline has to improve on a linear function of the prediction itself. The model is not refitted.
    """
    held_out = context.validator.evaluate(context.model).held_out.select_distinct_rows()
    held_out = held_out[sample_rows(np.arange(len(held_out)), MAX_PROBE_ROWS)]
    covariates, residuals = np.c_[np.ones(len(held_out)), held_out.predicted_means], held_out.residuals
    max_fraction = 1 - MIN_RESIDUAL_REDUCTION - SPLINE_KNOT_COUNT / len(held_out)
    if (max_rss := max_fraction * _compute_rss(covariates, residuals)) <= 0:  # too few rows to decide
        return True
    features = Arithmetic(names).fit_transform(table.iloc[held_out.rows])
    spline_bases = (
        np.maximum(1 - np.abs(ranks[:, None] - np.arange(SPLINE_KNOT_COUNT)), 0)
        for ranks in rankdata(features, axis=0).T * (SPLINE_KNOT_COUNT - 1) / len(held_out)
    )
    return any(_compute_rss(np.c_[covariates, basis], residuals) < max_rss for basis in spline_bases)


def _compute_rss(X: FloatArray, y: FloatArray) -> float:
    """Return the residual sum of squares of the least-squares regression of `y` on `X`."""
    return float(((y - X @ np.linalg.lstsq(X.T @ X, X.T @ y)[0]) ** 2).sum())


def prepend_blanking_step(model: Estimator, step: BlankValues) -> Estimator:
    """Return a clone of `model` as a pipeline whose first step is `step`."""
    model = clone(model)
    if isinstance(model, Pipeline):
        name = "blank" + "_again" * sum(name.startswith("blank") for name, _ in model.steps)
        return model.set_params(steps=[(name, step), *model.steps])
    return Pipeline([("blank", step), ("model", model)])


def make_drop_columns_candidate(names: Sequence[str]) -> Candidate:
    """Return a candidate that blanks every value of the columns `names` before the user's pipeline."""
    return Candidate(
        f"without {', '.join(names)}" if len(names) <= 2 else f"without {len(names)} idle columns",
        lambda model: prepend_blanking_step(model, BlankValues(dict.fromkeys(names))),
        CandidateLevel.CAPACITY,
    )


def _propose_for_skewed_target(context: SearchContext) -> Iterator[Candidate]:
    """Yield a Poisson objective or a log-transformed target, if the target is non-negative and skewed.

    A Poisson objective estimates the mean, as squared error requires. The log estimates about the median.
    """
    y, kind = context.dataset.y, context.validator.metric.loss.objective.kind
    if (
        not context.is_regression
        or y.min() < 0
        or (skew(y) < MIN_TARGET_SKEWNESS and kind not in ("log", "relative"))
        or any(isinstance(layer, TransformedTargetRegressor) for _, layer in iter_layers(context.model))
    ):
        return
    if kind not in ("squared", "poisson", "gamma"):
        log, exp = (np.log, np.exp) if y.min() > 0 and kind != "log" else (np.log1p, np.expm1)
        yield make_final_step_candidate(
            "log of the target",
            lambda name, final: [(name, TransformedTargetRegressor(final, func=log, inverse_func=exp))],
            ADD_CAPACITY,
            exclusion_key="objective",
            application_order=5,
        )
    elif context.adapter.get_objective_metric() == "poisson":
        return
    elif params := context.adapter.get_objective_params(TrainingObjective("poisson")):
        yield make_parameter_candidate(
            "a count objective",
            context.prefix_final_params(params),
            (CandidateLevel.CAPACITY, None, None),
            exclusion_key="objective",
        )
    elif (
        context.model_kind == "linear"
        and context.features.is_numeric
        and not context.features.has_missing_values
    ):
        yield make_final_step_candidate(
            "a count objective",
            lambda *_: [
                ("scaled", StandardScaler(with_mean=not context.features.is_sparse)),
                ("poisson", PoissonRegressor(alpha=0.01 * float(y.mean()), max_iter=300)),
            ],
            (CandidateLevel.FAMILY, "underfit", None),
        )


def _find_integer_categories(context: SearchContext, table: pd.DataFrame) -> list[str]:
    """Return the integer columns of `table` whose levels differ in mean residual, in no numeric order."""
    held_out = context.validator.evaluate(context.model).held_out.select_distinct_rows()
    return [
        str(name)
        for name, column in table.iloc[held_out.rows].items()
        if column.dtype.kind in "iuf"
        and not column.hasnans
        and is_integer_valued(column)
        and _is_nominal(pd.factorize(column, sort=True)[0], table[name], held_out.residuals)
    ]


def _is_nominal(levels: IndexArray, column: pd.Series, residuals: FloatArray) -> bool:
    """Return whether `levels`, the held-out codes of `column`, explain `residuals` in no numeric order."""
    # Values that are stored in runs are identifiers, and encoding them would learn a group leak.
    if np.count_nonzero(np.diff(column.to_numpy())) <= MAX_RUNS_PER_IDENTIFIER * levels.max():
        return False
    fraction, z_score = compute_explained_variance(levels, residuals)
    effects = np.bincount(levels, residuals[:, 0]) / np.sqrt(np.bincount(levels))
    return bool(
        MIN_CATEGORY_COUNT <= len(effects) <= MAX_CATEGORY_COUNT
        and fraction > MIN_EXPLAINED_RESIDUAL_FRACTION
        and z_score > MIN_CATEGORY_Z_SCORE
        and effects[1:] @ effects[:-1] < MAX_ADJACENT_LEVEL_CORRELATION * (effects @ effects)
    )
