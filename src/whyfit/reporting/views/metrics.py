"""Short definitions of the metrics, for readers who do not know them."""

from whyfit.reporting.views.common import describe_direction

# Keyed by the metric's label, which is all that a saved result records of it.
_DEFINITION_BY_METRIC = {
    "RMSE": "the typical size of an error, with large ones counting extra",
    "MSE": "the mean squared error",
    "MAE": "the mean size of an error",
    "MAPE": "the mean error as a share of the true value",
    "RMSLE": "the typical error in the logarithm",
    "R²": "the share of the target's variance that is explained",
    "Brier score": "the mean squared error of the probabilities",
    "log loss": "how surprised the model is by the true classes",
    "accuracy": "the share of rows put in the right class",
    "error rate": "the share of rows put in the wrong class",
    "balanced accuracy": "the share of each class that is recognized, averaged",
    "ROC AUC": "how often a positive row is ranked above a negative one",
    "average precision": "how pure the top of the ranking is",
    "precision": "the share of the alarms that are true",
    "recall": "the share of the positive rows that are caught",
    "F1": "the harmonic mean of precision and recall",
}


def describe_metric(metric: str, higher_is_better: bool) -> str:
    """Return the label `metric`, followed in parentheses by its definition and its direction."""

    definition = f"{_DEFINITION_BY_METRIC[metric]}; " if metric in _DEFINITION_BY_METRIC else ""
    return f"{metric[0].upper()}{metric[1:]} ({definition}{describe_direction(higher_is_better)})"
