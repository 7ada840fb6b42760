"""Extraction of the training history from a fitted model."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from whyfit.errors import InputError
from whyfit.io.logs.records import convert_to_log
from whyfit.io.logs.training_log import TrainingLog


def read_model_history(model: Any) -> TrainingLog:
    """Return the history of a fitted model, a Keras History or a Trainer. Other objects are read as data."""
    while hasattr(model, "named_steps") or hasattr(model, "best_estimator_"):
        model = model[-1] if hasattr(model, "named_steps") else model.best_estimator_
    # This comes first, because a frame's columns are also its attributes.
    if hasattr(model, "keys") or hasattr(model, "columns"):
        return convert_to_log(model)
    if hasattr(state := getattr(model, "state", model), "log_history"):
        return convert_to_log({"log_history": state.log_history})
    history = getattr(model, "history", None)
    if hasattr(history, "history"):  # a Keras model holds its last History
        return read_model_history(history)
    if isinstance(history, Mapping) and history:
        return convert_to_log({"epoch": getattr(model, "epoch", []), **history})
    if isinstance(history, list) and history:  # skorch
        return convert_to_log(list(history))
    if not hasattr(model, "fit"):
        return convert_to_log(model)
    if hasattr(model, "loss_curve_"):
        return convert_to_log({"loss": model.loss_curve_, "val_score": model.validation_scores_ or []})
    with suppress(Exception):  # each library raises its own type of error for an unfitted model
        if (log := convert_to_log(_get_booster_history(model))).series:
            return replace(log, is_boosting=True)
    raise InputError(f"This {type(model).__name__} kept no history; fit it with an evaluation set first.")


def _get_booster_history(model: Any) -> dict[str, Any]:
    """Return the per-round metrics that a fitted gradient boosting model recorded, by name."""
    if getattr(model, "evals_result_", None):
        history = dict(model.evals_result_)
        return history | (_list_catboost_iterations(model, history) if hasattr(model, "tree_count_") else {})
    if hasattr(model, "validation_score_"):
        # Histogram gradient boosting stores its losses negated, as scores.
        name, sign = ("loss", -1) if model.scoring == "loss" else ("score", 1)
        return {f"train_{name}": sign * model.train_score_, f"val_{name}": sign * model.validation_score_}
    return {"loss": model.train_score_}


def _list_catboost_iterations(model: Any, history: dict[str, Any]) -> dict[str, list[int]]:
    """Return an `iteration` column for `history`, which has every `metric_period`-th iteration and the last.

    The result is empty if the lengths don't match, as after early stopping.
    """
    period = model.get_params().get("metric_period") or 1
    iteration_count = model.get_all_params()["iterations"]
    iterations = sorted({*range(0, iteration_count, period), iteration_count - 1})
    lengths = {len(values) for metrics in history.values() for values in metrics.values()}
    return {"iteration": iterations} if lengths == {len(iterations)} else {}
