"""A fit job, the executor's unit of work, and its result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from whyfit.arrays import Estimator, IndexArray
from whyfit.data.cv_design import CVDesign
from whyfit.data.dataset import Dataset
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.scorers import FittedModelScorer


@runtime_checkable
class TrainingObserver(Protocol):
    """An inspector that also receives the model before it is fitted, in order to follow its training."""

    def attach_to_model(self, model: Estimator, dataset: Dataset, job: "FitJob") -> None:
        """Register training callbacks on the unfitted `model`."""


@dataclass(frozen=True, eq=False)
class FitJob:
    """A request to fit a clone of `model` on `train_rows`, and to predict each set in `predict_rows`."""

    model: Estimator
    train_rows: IndexArray  # may contain repeats
    predict_rows: tuple[IndexArray, ...]
    # Called on the fitted model, in the worker. It must be hashable, and it rules out fast paths.
    inspector: "Callable[[Estimator, Dataset, FitJob], Any] | None" = None
    is_timed: bool = False  # the fit time is reported to the user, so the job needs a separate fit
    groups: IndexArray | None = None  # one per training row, for a model that splits them internally
    scorers: tuple[FittedModelScorer, ...] = ()  # metrics that need the fitted model itself
    design: CVDesign | None = None  # of the training rows, for a model with an inner holdout or folds
    cache_model: bool = False  # later jobs are likely to need the same fitted model

    @property
    def needs_model(self) -> bool:
        """Whether the job needs the complete fitted model, and not only its predictions."""
        return self.inspector is not None or bool(self.scorers)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A complete fitted model. It pickles as None, since it may be very large or unpicklable."""

    model: Estimator
    final_step_seconds: float  # the fit time without preprocessing

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()


@dataclass(frozen=True, eq=False)
class FitResult:
    """The predictions, timings and warnings of one job, or the error that it raised."""

    predictions: tuple[ModelOutput, ...] = ()  # one for each set in `FitJob.predict_rows`
    fit_seconds: float = 0.0
    predict_seconds: float = 0.0
    warnings: tuple[str, ...] = ()  # each starts with its category, as in "ConvergenceWarning: ..."
    error: str | None = None  # set if and only if the job failed
    inspection: Any = None  # the return value of `FitJob.inspector`
    execution_path: str = "plain"  # or the name of the fast path that produced the result
    fitted_model: FittedModel | None = None  # only with `FitJob.cache_model`


# A job's index in its batch and its result, or None if the fast path of its group declined it.
IndexedResult = tuple[int, FitResult | None]
