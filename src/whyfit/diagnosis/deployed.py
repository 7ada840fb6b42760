"""The cases of models that cannot be refitted: frozen estimators and stored predictions."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyfit.arrays import BoolArray, Estimator, Task
from whyfit.checks.case import Case
from whyfit.checks.measurements.reference_current import CurrentSource, make_reference_current_pair
from whyfit.data.cv_design import Split
from whyfit.data.input_validation import build_dataset
from whyfit.errors import InputError, describe_exception
from whyfit.estimators.fitting import predict_output
from whyfit.estimators.objectives import find_common_objective_metric
from whyfit.evaluation.options import Options
from whyfit.evaluation.sources import StoredSource
from whyfit.execution.warning_capture import capture_warnings
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.resolution import select_default_scoring


def build_frozen_case(model: Estimator, X: Any, y: Any, options: Options) -> Case:
    """Return the case of the fitted `model`, scored as it is on `X` and `y`.

    With validation rows it is scored on those, and `X` and `y` are the reference that they are compared with.
    """
    if options.cv is not None or options.fit_params is not None:
        raise InputError("A frozen model is not refitted, so it takes no cv or fit_params.")
    task: Task = options.task or ("classification" if hasattr(model, "classes_") else "regression")
    dataset, design = build_dataset(X, y, **replace(options, task=task).dataset_arguments)
    if absent := sorted(set(map(str, getattr(model, "classes_", ()))) - set(map(str, dataset.classes))):
        raise InputError(
            f"The model knows classes that no row has, such as {absent[0]!r}; are the labels spelled alike?"
        )

    def predict(features: Any) -> ModelOutput:
        try:
            with capture_warnings():
                return predict_output(model, features, dataset)
        except Exception as error:
            reason = describe_exception(error)
            raise InputError(f"The frozen model can't predict these rows ({reason}).") from error

    rows = np.arange(len(dataset))
    test_rows = design.validation_rows if design.n_validation else rows
    design = replace(design, splits=(Split(rows[:0], test_rows),))
    scoring = options.scoring or select_default_scoring(find_common_objective_metric([model]), dataset)
    source = StoredSource.from_output(dataset, design, predict(dataset.get_features(rows)), scoring)
    source = replace(source, predict=predict)
    return (
        build_two_period_case(source, rows >= test_rows[0], "validation")
        if design.n_validation
        else Case(source)
    )


def build_two_period_case(source: StoredSource, is_current: BoolArray, current_source: CurrentSource) -> Case:
    """Return the case of the rows of `source` in `is_current`, with the other rows as their reference."""
    reference, current = source.held_out[~is_current], source.held_out[is_current]
    periods = make_reference_current_pair(
        reference, current, current_source, source.design, source.metric, source.surrogate
    )
    return Case(source.select_rows(is_current), precomputed_periods=periods)
