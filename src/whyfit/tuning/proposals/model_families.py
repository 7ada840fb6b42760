"""Candidates that bag the final estimator or replace it with another family, keeping the preprocessing."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn import clone, ensemble, linear_model
from sklearn.compose import TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from whyfit.arrays import Estimator
from whyfit.estimators import get_adapter
from whyfit.estimators.composition import (
    PipelineSteps,
    build_pipeline,
    get_nested_estimators,
    get_preprocessing_steps,
    has_resampler,
    iter_layers,
)
from whyfit.estimators.fingerprint import compute_fingerprint, get_shallow_params
from whyfit.estimators.hyperparameters import ENSEMBLE_KINDS
from whyfit.estimators.pipeline_inspection import ITERATION_LIMIT_PARAM, get_logistic_penalty_params
from whyfit.metrics.losses import TrainingObjective
from whyfit.models.encoder import TableEncoder
from whyfit.models.features import Splines, flatten
from whyfit.tuning.candidate import (
    REDUCE_VARIANCE,
    Candidate,
    CandidateLevel,
    SearchContext,
    make_final_step_candidate,
)

MIN_GAP_FOR_BAGGING = 0.5  # a model with a larger generalization gap is sensitive to its training sample
MAX_DENSE_FEATURES = 500  # with more, both a search over the penalty and deep trees are too slow
MAX_ROWS_PER_FEATURE_FOR_PENALTY = 30  # with more, a linear model needs almost no penalty
RIDGE_ALPHAS = (0.01, 0.1, 1.0, 10.0, 100.0, 1e3, 1e4)
# With these sizes, each ensemble member costs at most a quarter of a fit of default boosting.
EXTRA_TREES_COUNT, NYSTROEM_COMPONENTS = 24, 200
# On a small table, these are as accurate as the defaults.
FAST_BOOSTING_PARAMS = {"max_iter": 50, "learning_rate": 0.15, "max_bins": 63}
MAX_TINY_TABLE_ROWS, MAX_SMALL_TABLE_ROWS = 300, 3_000  # training rows
NYSTROEM_GAMMA_FACTOR = 0.3  # of the default gamma, since few components can't approximate a narrow kernel
KERNEL_RIDGE_ALPHAS = (0.01, 0.2, 3.0)  # a smooth kernel's features are small, and need large coefficients
MAX_LP_CELLS = 30_000  # quantile regression solves a linear program, whose time grows quickly


def propose_bagging(context: SearchContext) -> Iterator[Candidate]:
    """Yield a candidate that bags the final estimator, if that has high variance.

    Bagging costs ten fits and only reduces variance, which is low for ensembles and with a small gap.
    """
    if (
        context.model_kind not in ENSEMBLE_KINDS
        and (context.model_kind in ("tree", None) or context.generalization_gap > MIN_GAP_FOR_BAGGING)
        and not context.has_inner_search
        # Bagging passes plain matrices to its members.
        and context.features.is_numeric
        and context.features.is_flat
        and not context.has_fixed_inputs
        # A meta-estimator, such as a voting ensemble, averages already.
        and len(get_nested_estimators(context.adapter.estimator)) <= 1
    ):
        bagging_class = ensemble.BaggingRegressor if context.is_regression else ensemble.BaggingClassifier
        yield make_final_step_candidate(
            "bagging",
            lambda name, final: [(name, bagging_class(final))],
            REDUCE_VARIANCE,
            exclusion_key="bagging",
            application_order=4,
        )


def propose_model_families(context: SearchContext) -> Iterator[Candidate]:
    """Yield a linear model and boosted trees as the final estimator, trained on the metric's objective."""
    if context.dataset.is_pairwise:  # there are no features for another estimator
        return
    flattening: PipelineSteps = (
        [] if context.features.is_flat else [("flatten", FunctionTransformer(flatten))]
    )
    if linear := _build_linear_model(context):
        name, estimator = linear
        steps = [
            *flattening,
            *_build_linear_preprocessing(context),
            ("linear", _match_metric(estimator, context)),
        ]
        if len(steps) > 1 or not _equals_final_estimator(steps[0][1], context):
            yield Candidate(
                name,
                partial(_append_to_preprocessing, steps=steps),
                CandidateLevel.FAMILY,
                "underfit",
                "overfit",
                reuses_fits=context.can_afford_extra_members,
            )
    if not _uses_histogram_boosting(context):
        steps = flattening if context.features.is_numeric else [("encode", TableEncoder(for_trees=True))]
        booster = _match_metric(_build_booster(context), context)
        yield Candidate(
            "boosted trees",
            partial(_append_to_preprocessing, steps=[*steps, ("boosted", booster)]),
            CandidateLevel.FAMILY,
            "underfit",
            "overfit" if context.is_unstable else None,  # a stable model may lose to it by its bias
            reuses_fits=context.can_afford_extra_members,
        )


def build_ensemble_members(context: SearchContext) -> dict[str, Estimator]:
    """Return, by name, fast models with diverse errors, each of which uses the user's preprocessing."""
    features, is_regression = context.features, context.is_regression
    linear_steps = _build_linear_preprocessing(context)
    tree_steps: PipelineSteps = [] if features.is_numeric else [("encode", TableEncoder(for_trees=True))]
    booster_name = "shallow boosting" if _uses_histogram_boosting(context) else "boosted trees"
    members = {booster_name: [*tree_steps, ("boosted", _match_metric(_build_booster(context), context))]}
    # Next to an ensemble or a linear model, extra trees add too little for their cost.
    if context.model_kind not in (*ENSEMBLE_KINDS, "linear"):
        forest_class = ensemble.ExtraTreesRegressor if is_regression else ensemble.ExtraTreesClassifier
        forest = forest_class(EXTRA_TREES_COUNT, min_samples_leaf=2, max_features=0.6, random_state=0)
        members["extra trees"] = [*tree_steps, ("trees", forest)]
    if not is_regression or _get_training_objective(context).kind in ("squared", "absolute"):
        # A basis expansion needs a penalty, even where a linear model of few features doesn't.
        spline_model, kernel_model = (
            (linear_model.RidgeCV(RIDGE_ALPHAS), linear_model.RidgeCV(KERNEL_RIDGE_ALPHAS))
            if is_regression
            else (_build_logistic_regression(), _build_logistic_regression(KERNEL_RIDGE_ALPHAS[0]))
        )
        kernel = Nystroem(
            gamma=float(f"{NYSTROEM_GAMMA_FACTOR / features.n_features:.2g}"),
            n_components=min(NYSTROEM_COMPONENTS, context.n_train),
            random_state=0,
        )
        members["splines"] = [
            *linear_steps,
            ("splines", Splines(n_knots=5)),
            ("linear", _wrap_in_log_target(spline_model, context)),
        ]
        members["a kernel"] = [
            *linear_steps,
            ("kernel", kernel),
            ("linear", _wrap_in_log_target(kernel_model, context)),
        ]
    if linear := _build_linear_model(context):
        members[linear[0]] = [*linear_steps, ("linear", _match_metric(linear[1], context))]
    return {name: _append_to_preprocessing(context.model, steps) for name, steps in members.items()}


def _uses_histogram_boosting(context: SearchContext) -> bool:
    """Return whether the user's final estimator has the class that `_build_booster` uses for dense data."""
    return type(context.adapter.estimator) in (
        ensemble.HistGradientBoostingRegressor,
        ensemble.HistGradientBoostingClassifier,
    )


def _equals_final_estimator(estimator: Estimator, context: SearchContext) -> bool:
    """Return whether the user's unwrapped final estimator equals `estimator`, but for an unreached limit."""
    final = context.adapter.estimator
    return (
        type(final) is type(estimator)
        and all(isinstance(layer, Pipeline) or layer is final for _, layer in iter_layers(context.model))
        and not context.reached_iteration_limit
        and compute_fingerprint(get_shallow_params(final) | {ITERATION_LIMIT_PARAM: 0})
        == compute_fingerprint(get_shallow_params(estimator) | {ITERATION_LIMIT_PARAM: 0})
    )


def _get_training_objective(context: SearchContext) -> TrainingObjective:
    """Return the objective that matches the metric, after any log transform that the metric calls for."""
    objective = context.validator.metric.loss.objective
    return {"log": TrainingObjective("squared"), "relative": TrainingObjective("absolute")}.get(
        objective.kind, objective
    )


def _match_metric(estimator: Estimator, context: SearchContext) -> Estimator:
    """Configure `estimator` for the user's metric, and return it, wrapped in a log transform if needed.

    A regressor gets the metric's objective. Under a metric of labels, a classifier gets the user's class
    weights, which are part of the goal.
    """
    if not context.is_regression:
        weights = getattr(context.adapter.estimator, "class_weight", None)
        scores_labels = context.validator.metric.response_type == "labels"
        if scores_labels and weights is not None and hasattr(estimator, "class_weight"):
            estimator.set_params(class_weight=weights)
    elif (objective := _get_training_objective(context)).kind != "squared":
        estimator.set_params(**get_adapter(estimator).get_objective_params(objective) or {})
    return _wrap_in_log_target(estimator, context)


def _wrap_in_log_target(estimator: Estimator, context: SearchContext) -> Estimator:
    """Return `estimator` on a log-transformed target if the metric measures ratios, and else unchanged."""
    kind = context.validator.metric.loss.objective.kind
    if kind == "log":
        return TransformedTargetRegressor(estimator, func=np.log1p, inverse_func=np.expm1)
    if kind == "relative" and context.dataset.y.min() > 0:
        return TransformedTargetRegressor(estimator, func=np.log, inverse_func=np.exp)
    return estimator


def _append_to_preprocessing(model: Estimator, steps: PipelineSteps) -> Estimator:
    """Return a pipeline of a clone of the preprocessing of `model`, followed by `steps`."""
    # Only the user's pipeline class accepts a resampler.
    pipeline_classes = (type(layer) for _, layer in iter_layers(model) if isinstance(layer, Pipeline))
    return build_pipeline(
        [*get_preprocessing_steps(clone(model)), *steps],
        next(pipeline_classes) if has_resampler(model) else Pipeline,
    )


def _build_linear_preprocessing(context: SearchContext) -> PipelineSteps:
    """Return the encoding, imputation and scaling that a linear model needs after the user's steps."""
    features = context.features
    if not features.is_numeric:
        return [("encode", TableEncoder())]
    imputation = [("impute", SimpleImputer(add_indicator=True))] if features.has_missing_values else []
    scaling = [] if features.is_scaled else [("scale", StandardScaler(with_mean=not features.is_sparse))]
    return imputation + scaling


def _build_logistic_regression(penalty: float | None = None) -> Estimator:
    """Return a logistic regression with an L2 `penalty` of this strength, or else the default one."""
    model = linear_model.LogisticRegression(max_iter=500)
    return model if penalty is None else model.set_params(**get_logistic_penalty_params(model, penalty))


def _build_linear_model(context: SearchContext) -> tuple[str, Estimator] | None:
    """Return the name and the linear model for the metric's objective, or None if it would be too slow."""
    n_features, objective = context.features.n_features, _get_training_objective(context)
    needs_penalty = (
        context.n_train <= MAX_ROWS_PER_FEATURE_FOR_PENALTY * n_features and not context.features.is_sparse
    )
    match objective.kind:
        case "probability":
            return "logistic regression", _build_logistic_regression(10.0 if needs_penalty else None)
        case "poisson":
            return "Poisson regression", linear_model.PoissonRegressor(alpha=1e-3, max_iter=300)
        case "gamma":
            return "gamma regression", linear_model.GammaRegressor(alpha=1e-3, max_iter=300)
        case "quantile":
            model = linear_model.QuantileRegressor(quantile=objective.quantile, alpha=1e-3 * needs_penalty)
            return ("quantile regression", model) if context.n_train * n_features <= MAX_LP_CELLS else None
        case "absolute" if not needs_penalty:
            return "Huber regression", linear_model.HuberRegressor(epsilon=1.1, max_iter=300)
    if needs_penalty and n_features <= MAX_DENSE_FEATURES:
        return "ridge regression", linear_model.RidgeCV(RIDGE_ALPHAS)
    return "ridge regression", linear_model.Ridge(float(n_features) if needs_penalty else 1.0)


def _build_booster(context: SearchContext) -> Estimator:
    """Return a gradient boosting model whose trees are sized for the number of rows and features."""
    features, n_rows = context.features, context.n_train
    if features.is_sparse:  # histogram boosting would make the matrix dense
        booster_class = (
            ensemble.GradientBoostingRegressor
            if context.is_regression
            else ensemble.GradientBoostingClassifier
        )
        return booster_class(max_features="sqrt" if features.n_features > 100 else None, min_samples_leaf=5)
    booster_class = (
        ensemble.HistGradientBoostingRegressor
        if context.is_regression
        else ensemble.HistGradientBoostingClassifier
    )
    # Its early stopping depends on the target's units, so the size of the trees regularizes instead.
    max_leaves = 4 if n_rows < MAX_TINY_TABLE_ROWS else 8 if n_rows < MAX_SMALL_TABLE_ROWS else 31
    model = booster_class(
        max_leaf_nodes=max_leaves,
        min_samples_leaf=min(20, max(n_rows // 20, 2)),
        early_stopping=False,
        **FAST_BOOSTING_PARAMS if n_rows < MAX_SMALL_TABLE_ROWS else {},
    )
    if features.n_features > MAX_DENSE_FEATURES:
        model.set_params(max_bins=31, max_leaf_nodes=min(max_leaves, 8))
    return model
