"""A weighted average of the user's model and others, by greedy ensemble selection on cached predictions.

The method is that of Caruana, Niculescu-Mizil, Crew and Ksikes (2004).
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn import clone
from sklearn.base import is_regressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.pipeline import Pipeline

from whyfit.arrays import BoolArray, Estimator, FloatArray
from whyfit.estimators.composition import PipelineSteps, build_pipeline
from whyfit.estimators.fingerprint import compute_fingerprint, get_default_params
from whyfit.evaluation.cross_validator import CVResult
from whyfit.metrics.losses import Loss
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.predictions import Predictions
from whyfit.tuning.candidate import MAX_MEMBER_FOLDS, make_unique_name
from whyfit.tuning.proposals.model_families import build_ensemble_members
from whyfit.tuning.successive_halving import SuccessiveHalving, assign_partitions
from whyfit.tuning.trial import EvaluatedFix

BASE_MODEL_NAME = "your model"
SELECTION_ROUNDS = 10  # members are selected with replacement, so the weights are multiples of 0.1


def select_ensemble(search: SuccessiveHalving) -> EvaluatedFix | None:
    """Return the best weighted average of the user's model and other models, or None if it adds nothing.

    Each partition of the rows is scored with the weights that were selected on the other partitions.
    """
    if not search.context.supports_voting:
        return None
    models, results = _evaluate_members(search)
    before, loss = next(iter(results.values())).held_out, search.validator.surrogate.loss
    outputs = np.array([_to_output_matrix(result.held_out.said) for result in results.values()])
    partitions = assign_partitions(before)
    weights = _select_weights(before, outputs, np.ones(len(before), dtype=bool), loss)
    if len(np.unique(partitions)) < 2 or weights[0] == 1:
        return None
    member_weights = {name: float(weight) for name, weight in zip(results, weights, strict=True) if weight}
    names = sorted(member_weights, key=lambda name: -member_weights[name])
    if len(names) == 1 and any(
        compute_fingerprint(trial.model) == compute_fingerprint(models[names[0]])
        for trial in search.final_trials
    ):
        return None  # that model is among the fixes already

    average = np.empty_like(outputs[0])
    for partition in np.unique(partitions):
        is_test = partitions == partition
        average[is_test] = np.tensordot(_select_weights(before, outputs, ~is_test, loss), outputs, 1)[is_test]
    seconds = np.array(
        [
            result.validator.get_cached_result(models[name]).fit_and_predict_seconds
            for name, result in results.items()
        ]
    )
    return EvaluatedFix(
        _format_ensemble_name(names, search),
        before,
        _replace_output(before, average),
        _build_voting_model({name: models[name] for name in names}, [member_weights[name] for name in names]),
        time_ratios=tuple(seconds[weights > 0].sum(axis=0) / np.maximum(seconds[0], 1e-12)),
        note=", ".join(f"{member_weights[name]:.0%} {name}" for name in names) + "." if names[1:] else "",
        member_weights={name: member_weights[name] for name in names},
        final_predictions=_replace_output(before, np.tensordot(weights, outputs, 1)),
    )


def _format_ensemble_name(member_names: Sequence[str], search: SuccessiveHalving) -> str:
    """Return the display name of an ensemble, distinct from the names of the screened candidates."""
    if len(member_names) > 1:
        return f"average of {len(member_names)} models"
    is_duplicate = any(member_names[0] == trial.candidate.name for trial in search.screening_trials)
    return f"{member_names[0]}, on all folds" if is_duplicate else member_names[0]


def _evaluate_members(search: SuccessiveHalving) -> tuple[dict[str, Estimator], dict[str, CVResult]]:
    """Return the possible members, and the results of those that didn't fail. The user's model is first.

    A small dataset gets a fixed set of fast models. A large one gets the final trials, whose fits are cached.
    """
    if search.context.can_afford_extra_members:
        validator, folds = search.validator, range(len(search.validator.splits))[:MAX_MEMBER_FOLDS]
        user_names = {trial.candidate.name for trial in search.screening_trials if trial.candidate.is_users}
        alternatives = {
            make_unique_name(name, user_names): model
            for name, model in build_ensemble_members(search.context).items()
        }
    else:
        validator, folds = search.final_folds.validator, search.final_folds.folds
        alternatives = {
            trial.candidate.name: trial.model
            for trial in search.final_trials
            if search.context.is_regression or hasattr(trial.model, "predict_proba")
        }
    models = {make_unique_name(BASE_MODEL_NAME, alternatives): search.model, **alternatives}
    results = validator.evaluate_models(list(models.values()), folds, "Fitting other kinds of model")
    return models, {
        name: result
        for name, result in zip(models, results, strict=True)
        if result is results[0] or not result.errors
    }


def _to_output_matrix(output: ModelOutput) -> FloatArray:
    """Return the class probabilities of `output`, or else its predicted values as one column."""
    return output.value[:, None].astype(float) if output.proba is None else output.proba


def _replace_output(predictions: Predictions, matrix: FloatArray) -> Predictions:
    """Return `predictions` with the output in `matrix`: class probabilities, or one column of values."""
    return predictions.with_output(
        ModelOutput(matrix[:, 0])
        if predictions.dataset.task == "regression"
        else ModelOutput.from_probabilities(matrix)
    )


def _select_weights(predictions: Predictions, outputs: FloatArray, mask: BoolArray, loss: Loss) -> FloatArray:
    """Return a weight for each member's `outputs`, by greedily minimizing `loss` on the rows in `mask`."""
    counts, total = np.zeros(len(outputs)), np.zeros_like(outputs[0])
    for n_selected in range(1, SELECTION_ROUNDS + 1):
        losses = [
            _replace_output(predictions, (total + output) / n_selected).get_row_losses(loss)
            @ (mask * predictions.weights)
            for output in outputs
        ]
        best = int(np.nan_to_num(losses, nan=np.inf).argmin())
        counts[best] += 1
        total += outputs[best]
    return counts / SELECTION_ROUNDS


def _build_voting_model(models: Mapping[str, Estimator], weights: list[float]) -> Estimator:
    """Return a soft-voting ensemble of `models`, in which their common leading steps are fitted only once."""
    if len(models) == 1:
        return next(iter(models.values()))
    pipelines = [
        clone(model).steps if type(model) is Pipeline else [("model", clone(model))]
        for model in models.values()
    ]
    n_shared = 0
    while all(
        len(steps) > n_shared + 1
        and compute_fingerprint(steps[n_shared][1]) == compute_fingerprint(pipelines[0][n_shared][1])
        for steps in pipelines
    ):
        n_shared += 1
    # A member's name must be unique, and differ from the voting estimator's parameters.
    members: PipelineSteps = []
    for name, steps in zip(models, pipelines, strict=True):
        identifier = "_".join(re.findall("[A-Za-z0-9]+", name)) or "model"
        taken_names = {*get_default_params(VotingClassifier), *dict(members)}
        members.append((make_unique_name(identifier, taken_names, "{}_{}"), build_pipeline(steps[n_shared:])))
    voting_model = (
        VotingRegressor(members, weights=weights)
        if is_regressor(members[0][1])
        else VotingClassifier(members, voting="soft", weights=weights)
    )
    return build_pipeline([*pipelines[0][:n_shared], ("average", voting_model)])
