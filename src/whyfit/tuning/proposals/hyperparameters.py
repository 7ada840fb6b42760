"""Candidates that change the hyperparameters that the estimators' adapters declare."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

from whyfit.estimators import EstimatorAdapter, get_adapter
from whyfit.estimators.composition import get_nested_estimators, has_resampler
from whyfit.estimators.hyperparameters import Hyperparameter
from whyfit.estimators.pipeline_inspection import ITERATION_LIMIT_PARAM, get_searched_params
from whyfit.tuning.candidate import (
    ADD_CAPACITY,
    MIN_MEMORIZATION_GAP,
    REDUCE_VARIANCE,
    Candidate,
    CandidateLevel,
    SearchContext,
    combine_candidates,
    format_params,
    make_parameter_candidate,
)
from whyfit.tuning.proposals.parameter_grid import TYPICAL_BOOSTING_LEARNING_RATE, HyperparameterGrid

MIN_GAP_FOR_REGULARIZATION = 0.1  # with a smaller generalization gap, there is no overfitting to reduce
MIN_UNDERTRAINED_LOSS_RATIO = 0.7  # of the training loss to the constant baseline's loss
MAX_CHEAP_BOOSTING_ROUNDS = 300


def propose_hyperparameters(context: SearchContext) -> Iterator[Candidate]:
    """Yield candidates that raise and lower each active hyperparameter of each estimator in the model."""
    adapters = {
        prefix: get_adapter(estimator) for prefix, estimator in get_nested_estimators(context.model).items()
    }
    searched_params = get_searched_params(context.model)
    candidates_by_grid = {
        grid: list(grid.propose_initial_candidates())
        for grid in _build_grids(adapters, searched_params, context)
    }
    fewer_rounds = [
        candidate
        for candidates in candidates_by_grid.values()
        for candidate in candidates
        if candidate.reuses_fits
    ]
    is_past_best_round = bool(fewer_rounds) and _is_no_worse_on_first_fold(fewer_rounds[0], context)
    increases_by_role: dict[str, list[Candidate]] = {"step": [], "rounds": []}
    for grid, candidates in candidates_by_grid.items():
        if context.model_kind == "boosting":
            candidates = [
                candidate
                for candidate in candidates
                if _can_help_booster(candidate, grid, is_past_best_round)
            ]
        yield from candidates
        if grid.hyperparameter.unit == "current" and grid.hyperparameter.role in increases_by_role:
            increases_by_role[grid.hyperparameter.role] = list(filter(grid.is_increased_by, candidates))
    if increases_by_role["step"] and context.relative_train_loss > MIN_UNDERTRAINED_LOSS_RATIO:
        for learning_rate, epochs in product(increases_by_role["step"], increases_by_role["rounds"]):
            yield _combine_rate_and_epochs(learning_rate, epochs)
    # Early stopping only selects fewer rounds, which is redundant if those are candidates already.
    early_stopping = [] if fewer_rounds else _propose_early_stopping(adapters, context)
    yield from _disambiguate_names([*_propose_choices(adapters, searched_params), *early_stopping])


def propose_objective(context: SearchContext) -> Iterator[Candidate]:
    """Yield a candidate that trains the user's regressor on the objective of the metric, if it has that."""
    objective = context.validator.metric.loss.objective
    is_trained_on_metric = context.adapter.get_objective_metric() == context.validator.metric.name
    is_default = objective.kind == "squared"  # for every regressor
    if (
        context.is_regression
        and not (is_default or is_trained_on_metric)
        and (params := context.adapter.get_objective_params(objective))
    ):
        yield make_parameter_candidate(
            format_params(params),
            context.prefix_final_params(params),
            ADD_CAPACITY,
            exclusion_key="objective",
        )


def _build_grids(
    adapters: Mapping[str, EstimatorAdapter], searched_params: set[str], context: SearchContext
) -> list[HyperparameterGrid]:
    """Return a grid for each tunable hyperparameter of `adapters`, which are keyed by parameter prefix."""
    grids = [
        HyperparameterGrid(hyperparameter, prefix, name, name, adapter, context)
        for prefix, adapter in adapters.items()
        if adapter.family is not None
        for hyperparameter in adapter.family.hyperparameters
        if (name := adapter.find_param_name(hyperparameter))
        and prefix + name not in searched_params
        and _is_tunable(hyperparameter, adapter, context)
    ]
    name_counts = Counter(grid.name for grid in grids)
    return [grid if name_counts[grid.name] == 1 else replace(grid, label=grid.path) for grid in grids]


def _is_tunable(hyperparameter: Hyperparameter, adapter: EstimatorAdapter, context: SearchContext) -> bool:
    """Return whether changing `hyperparameter` can change the fit. A limit can only if a fit reached it."""
    if hyperparameter.role == "rounds" and context.uses_early_stopping(adapter):
        return adapter.estimator is context.adapter.estimator and context.used_all_rounds
    return adapter.is_active(hyperparameter) and (
        hyperparameter.role != "limit" or context.reached_iteration_limit
    )


def _is_no_worse_on_first_fold(candidate: Candidate, context: SearchContext) -> bool:
    """Return whether `candidate`, which has fewer rounds, at least matches the model's first-fold loss."""
    before, after = context.validator.evaluate_models(
        [context.model, candidate.build_model(context.model)], [0], "Trying fewer rounds"
    )
    loss = context.validator.surrogate.loss
    return not (before.errors or after.errors) and (
        after.held_out.compute_mean_loss(loss) <= before.held_out.compute_mean_loss(loss)
    )


def _can_help_booster(candidate: Candidate, grid: HyperparameterGrid, is_past_best_round: bool) -> bool:
    """Return False if the generalization gap or a booster's earlier rounds rule out `candidate`.

    A booster's trials are expensive. `is_past_best_round` means that fewer rounds were no worse.
    """
    gap, role = grid.context.generalization_gap, grid.hyperparameter.role
    value, current_value = candidate.params[grid.path], grid.current_value or 0
    if role in ("rounds", "step") and value > current_value:
        is_wasteful = (
            role == "rounds" and value > MAX_CHEAP_BOOSTING_ROUNDS and grid.can_increase_learning_rate()
        )
        return gap <= MIN_MEMORIZATION_GAP and not is_past_best_round and not is_wasteful
    if role == "step":  # from a typical learning rate, a lower one has the effect of fewer rounds
        return not is_past_best_round or current_value > TYPICAL_BOOSTING_LEARNING_RATE
    if candidate.cause_if_train_loss_falls == "underfit":
        return gap <= MIN_MEMORIZATION_GAP
    return (
        candidate.reuses_fits
        or candidate.cause_if_train_loss_falls != "overfit"
        or gap > MIN_GAP_FOR_REGULARIZATION
        or is_past_best_round
    )


def _combine_rate_and_epochs(learning_rate: Candidate, epochs: Candidate) -> Candidate:
    """Return a candidate with both a higher `learning_rate` and more `epochs`.

    An undertrained network may need both, and gain almost nothing from either alone.
    """
    # These fits are long, so the neighbors use only one learning rate.
    highest_rate = [learning_rate, *learning_rate.get_neighbors()][-1]
    return replace(
        combine_candidates([learning_rate, epochs]),
        get_neighbors=lambda: [
            combine_candidates([highest_rate, neighbor]) for neighbor in epochs.get_neighbors()
        ],
    )


def _propose_choices(
    adapters: Mapping[str, EstimatorAdapter], searched_params: set[str]
) -> Iterator[tuple[str, Candidate]]:
    """Yield the parameter prefix and a candidate for each categorical choice that `adapters` declare."""
    for prefix, adapter in adapters.items():
        for choice in adapter.get_param_choices():
            params = {prefix + name: value for name, value in choice.params.items()}
            if not searched_params & params.keys():
                yield (
                    prefix,
                    make_parameter_candidate(
                        format_params(choice.params),
                        params,
                        (CandidateLevel.CAPACITY, "underfit", "overfit"),
                        exclusion_key=prefix + choice.exclusion_group,
                    ),
                )


def _propose_early_stopping(
    adapters: Mapping[str, EstimatorAdapter], context: SearchContext
) -> Iterator[tuple[str, Candidate]]:
    """Yield the parameter prefix and a candidate for each estimator that overfits and could stop early."""
    # The user's plain `fit` would draw its holdout regardless of groups and time, and after resampling.
    if not context.validator.design.is_independent or has_resampler(context.model):
        return
    for prefix, adapter in adapters.items():
        if (
            adapter.early_stopping_params
            and not context.uses_early_stopping(adapter)
            and context.generalization_gap > MIN_GAP_FOR_REGULARIZATION
        ):
            params = {prefix + name: value for name, value in adapter.early_stopping_params.items()}
            yield (
                prefix,
                make_parameter_candidate(
                    "early stopping", params, REDUCE_VARIANCE, exclusion_key=prefix + ITERATION_LIMIT_PARAM
                ),
            )


def _disambiguate_names(prefixed_candidates: list[tuple[str, Candidate]]) -> list[Candidate]:
    """Return the candidates, with the estimator's prefix added to each display name that occurs twice."""
    name_counts = Counter(candidate.name for _, candidate in prefixed_candidates)
    return [
        candidate
        if name_counts[candidate.name] == 1
        else replace(candidate, name=f"{candidate.name} in {prefix.removesuffix('__')}")
        for prefix, candidate in prefixed_candidates
    ]
