"""Running one job by fitting its model."""

from dataclasses import replace
from time import perf_counter

import numpy as np

from whyfit.data.dataset import Dataset
from whyfit.errors import describe_exception
from whyfit.estimators.composition import build_pipeline
from whyfit.estimators.fitting import clone_with_wrappers, fit_model, predict_output
from whyfit.execution.job import FitJob, FitResult, FittedModel, TrainingObserver
from whyfit.execution.preprocessing import TransformedInputs
from whyfit.execution.warning_capture import capture_warnings


def run_fit_job(dataset: Dataset, job: FitJob, seed: int, inputs: TransformedInputs | None) -> FitResult:
    """Fit a clone of the job's model and return its predictions, or the error that it raised.

    With `inputs`, the job's model is a final estimator, and `inputs` holds its preprocessed features.
    """
    with capture_warnings() as caught_warnings:
        try:
            X_train = inputs.X_train if inputs else dataset.get_features(job.train_rows)
            model = clone_with_wrappers(job.model, dataset, job.train_rows, seed, job.design)
            if job.inspector and isinstance(job.inspector, TrainingObserver):
                job.inspector.attach_to_model(model, dataset, job)
            start_time = perf_counter()
            fit_model(model, X_train, dataset, job.train_rows, job.groups)
            fit_seconds = perf_counter() - start_time
            X_predict = inputs.X_predict if inputs else map(dataset.get_features, job.predict_rows)
            outputs = [predict_output(model, X, dataset) for X in X_predict]
            predict_seconds = perf_counter() - start_time - fit_seconds
            for index, rows in enumerate(job.predict_rows if job.scorers else ()):
                pseudo_values = np.column_stack([scorer(model, dataset, rows) for scorer in job.scorers])
                outputs[index] = replace(outputs[index], pseudo_values=pseudo_values)
            inspection = job.inspector(model, dataset, job) if job.inspector else None
        except (Exception, SystemExit) as error:  # a model that calls exit must not end the user's program
            return FitResult(error=describe_exception(error))
    inputs, fitted_model = inputs or TransformedInputs(None, ()), None
    if job.cache_model and inputs.fitted_steps is not None:
        steps = [(f"step{index}", step) for index, step in enumerate((*inputs.fitted_steps, model))]
        fitted_model = FittedModel(build_pipeline(steps), fit_seconds)
    return FitResult(
        tuple(outputs),
        inputs.fit_seconds + fit_seconds,
        inputs.predict_seconds + predict_seconds,
        (*inputs.warnings, *caught_warnings),
        inspection=inspection,
        fitted_model=fitted_model,
    )
