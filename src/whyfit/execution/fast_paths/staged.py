"""Forests and boosting: the largest ensemble in a batch contains all the smaller ones."""

from whyfit.arrays import Estimator
from whyfit.estimators import get_adapter
from whyfit.estimators.fingerprint import get_shallow_params
from whyfit.estimators.fitting import clone_with_wrappers, fit_model, get_fitted_adapter
from whyfit.execution.fast_paths.base import FastPath, FastPathBatch, IndexedPredictions
from whyfit.execution.warning_capture import capture_warnings


def get_requested_rounds(estimator: Estimator) -> int:
    """Return the number of trees or boosting rounds that `estimator` is configured to fit."""
    return int(get_shallow_params(estimator)[str(get_adapter(estimator).rounds_param)])


def _solve_batch(batch: FastPathBatch) -> IndexedPredictions:
    """Fit the job with the most rounds, and yield every job's index and predictions from its stages."""
    rounds_by_index = {index: get_requested_rounds(job.model) for index, job in batch.jobs.items()}
    indices, rounds = (
        sorted(rounds_by_index, key=rounds_by_index.__getitem__),
        sorted(rounds_by_index.values()),
    )
    dataset, largest = batch.dataset, batch.jobs[indices[-1]]
    with capture_warnings() as caught_warnings:
        try:
            model = clone_with_wrappers(
                largest.model, dataset, largest.train_rows, batch.seed, largest.design
            )
            fit_model(model, dataset.get_features(largest.train_rows), dataset, largest.train_rows)
            stages = [
                list(get_fitted_adapter(model).predict_at_rounds(dataset.get_features(rows), dataset, rounds))
                for rows in largest.predict_rows
            ]
        except Exception:  # separate fits will fail too, and report their errors
            return
    if not any(text.startswith("ConvergenceWarning") for text in caught_warnings):
        yield from zip(indices, zip(*stages, strict=True), strict=True)


FAST_PATH = FastPath(
    "staged",
    lambda estimator: get_adapter(estimator).get_prefix_key(),
    _solve_batch,
    shares_across_training_sets=False,
)
