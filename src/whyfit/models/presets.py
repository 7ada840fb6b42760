"""Preset pipelines that accept text, dates and missing values."""

from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from whyfit.arrays import Estimator, Task
from whyfit.errors import make_unknown_name_error
from whyfit.models.encoder import TableEncoder


def _standardize_target(regressor: Estimator) -> Estimator:
    """Return `regressor` on a standardized target, which its default hyperparameters assume."""
    return TransformedTargetRegressor(regressor, transformer=StandardScaler())


# (regressor, classifier) for each preset. Boosting's `tol` is in the target's units, so it is set to 0.
_ESTIMATOR_FACTORIES = {
    "linear": (linear_model.Ridge, lambda: linear_model.LogisticRegression(max_iter=1000)),
    "tree": (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier),
    "forest": (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier),
    "boosting": (
        lambda: ensemble.HistGradientBoostingRegressor(tol=0.0),
        ensemble.HistGradientBoostingClassifier,
    ),
    "knn": (neighbors.KNeighborsRegressor, neighbors.KNeighborsClassifier),
    "svm": (lambda: _standardize_target(svm.SVR()), svm.SVC),
    "mlp": (lambda: _standardize_target(neural_network.MLPRegressor()), neural_network.MLPClassifier),
}


def preset(name: str, task: Task) -> Pipeline:
    """Return a preset model for a raw table.

    Parameters
    ----------
    name
        "linear", "tree", "forest", "boosting", "knn", "svm" or "mlp".
    task
        "regression" or "classification".

    Returns
    -------
    Pipeline
        An unfitted pipeline with the steps `encode`, a `TableEncoder`, and `model`.

    Examples
    --------
    >>> preset("linear", "regression")["model"]
    Ridge()
    """
    if name not in _ESTIMATOR_FACTORIES:
        raise make_unknown_name_error("model preset", name, _ESTIMATOR_FACTORIES)
    if task not in ("regression", "classification"):
        raise make_unknown_name_error("task", task, ["regression", "classification"])
    encoder = TableEncoder(for_trees=name in ("tree", "forest", "boosting"))
    return Pipeline([("encode", encoder), ("model", _ESTIMATOR_FACTORIES[name][task == "classification"]())])
