"""The variance between the members of a forest or a bagging ensemble, and the gain from more members."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import ensemble
from sklearn.pipeline import Pipeline

from whyfit.analysis.decomposition import EnsembleSummary, LossComponents
from whyfit.arrays import Estimator, FloatArray
from whyfit.data.dataset import Dataset
from whyfit.execution.job import FitJob

# The formulas need an average of identically distributed members.
_AVERAGING_ENSEMBLES = tuple(
    getattr(ensemble, family + task)
    for family in ("RandomForest", "ExtraTrees", "Bagging")
    for task in ("Regressor", "Classifier")
)


def is_averaging_ensemble(model: Estimator) -> bool:
    """Return whether `model` is, or ends in, a forest or a bagging ensemble of two or more members."""
    while type(model) is Pipeline:
        model = model[-1]
    return type(model) in _AVERAGING_ENSEMBLES and model.n_estimators > 1


def compute_member_variance(model: Estimator, dataset: Dataset, job: FitJob) -> tuple[int, float]:
    """Return the fitted ensemble's member count, and the mean variance between them on the test rows."""
    X = dataset.get_features(job.predict_rows[0])
    while type(model) is Pipeline:
        X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
    X = X.tocsr() if sparse.issparse(X) else np.asarray(X)
    column_sets = getattr(model, "estimators_features_", [slice(None)] * len(model.estimators_))
    mean: Any = 0.0
    sum_of_squares: Any = 0.0
    for count, (member, columns) in enumerate(zip(model.estimators_, column_sets, strict=True), 1):
        y_pred = _predict_with_member(member, X[:, columns], dataset)
        deviation = y_pred - mean  # Welford's algorithm
        mean = mean + deviation / count
        sum_of_squares = sum_of_squares + (deviation * (y_pred - mean)).sum(axis=1)
    weights = dataset.get_weights(job.predict_rows[0])
    variance = float(sum_of_squares @ weights / (weights.sum() or 1)) / (count - 1)
    return count, variance / 2 if mean.shape[1] == 2 else variance  # the binary Brier score counts one class


def _predict_with_member(member: Estimator, X: Any, dataset: Dataset) -> FloatArray:
    """Return the predictions of one ensemble `member`: a column of values, or a probability per class."""
    if dataset.task == "regression":
        return np.asarray(member.predict(X)).reshape(-1, 1)
    # An ensemble fits its members on class codes.
    if not hasattr(member, "predict_proba"):
        return np.asarray(np.eye(len(dataset.classes))[member.predict(X).astype(int)])
    proba = np.zeros((X.shape[0], len(dataset.classes)))
    proba[:, member.classes_.astype(int)] = member.predict_proba(X)
    return proba


def summarize_ensemble(components: LossComponents, inspections: list[tuple[int, float]]) -> EnsembleSummary:
    """Split an ensemble's variance in `components`, given `compute_member_variance` of some of its fits."""
    member_count = inspections[0][0]
    between_members = float(np.mean([variance for _, variance in inspections]))
    reducible = min(between_members / member_count, components.variance.value)
    variance_floor = components.variance.value - reducible
    member_variance = variance_floor + reducible * member_count
    return EnsembleSummary(
        members=member_count,
        member_variance=member_variance,
        correlation=variance_floor / member_variance if member_variance else 1.0,
        diversity=between_members * (member_count - 1) / member_count,
        variance_floor=variance_floor,
        loss_floor=components.loss.value - reducible,
    )
