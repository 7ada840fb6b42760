"""`whyfit.compare`: several models and a constant baseline on the same splits."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import cloudpickle
import numpy as np
import pandas as pd

from whyfit.analysis.batching import make_all_fits_failed_error
from whyfit.analysis.calibration import CalibrationCurve, compute_calibration_curve
from whyfit.arrays import Estimator, Task
from whyfit.data.dataset import DataSummary
from whyfit.data.preparation import apply_preparation
from whyfit.errors import InputError
from whyfit.estimators.composition import find_search_estimator
from whyfit.estimators.fitting import infer_estimator_task, prepare_for_refit
from whyfit.evaluation.cross_validator import TIMED_FOLD_COUNT, CVResult, build_cross_validator
from whyfit.evaluation.options import Options, document_options
from whyfit.evaluation.preparation import prepare_split_tables, reject_lag_columns, stack_split_tables
from whyfit.execution.executor import RunSummary
from whyfit.metrics.differences import compute_paired_gain
from whyfit.results.base import Result
from whyfit.stats.estimate import Estimate
from whyfit.stats.intervals import compute_bonferroni_level


@dataclass(frozen=True)
class NestedSearchScores:
    """Two scores of a hyperparameter search."""

    metric: str
    flattered: float  # its `best_score_`, which the selection makes optimistic
    nested: float  # from nested cross-validation, which is not optimistic


@dataclass(frozen=True)
class ComparisonEntry:
    """The score and the costs of one compared model."""

    name: str
    score: Estimate
    difference: Estimate  # from the best, with a paired, simultaneous interval; negative is always worse
    calibration: CalibrationCurve | None = None
    fit_seconds: float | None = None
    predict_seconds: float | None = None  # per row of a batch
    size_bytes: int | None = None  # pickled
    search: NestedSearchScores | None = None

    def __repr__(self) -> str:
        return f"{self.name}: {self.score}"


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """The result of `compare`."""

    kind: ClassVar[str] = "comparison"

    metric: str
    higher_is_better: bool
    entries: tuple[ComparisonEntry, ...]  # best first
    failed: Mapping[str, str]  # the first error of each model that failed on any fold
    scheme: str
    data: DataSummary
    run: RunSummary
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> str:
        """The name of the model with the best score."""
        return self.entries[0].name

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each model, best first, with its score, its difference and its costs."""
        return pd.DataFrame(
            {
                "name": entry.name,
                "score": entry.score.value,
                "low": entry.score.low,
                "high": entry.score.high,
                "difference": entry.difference.value,
                "difference_low": entry.difference.low,
                "difference_high": entry.difference.high,
                "calibration_error": entry.calibration.error if entry.calibration else math.nan,
                "fit_seconds": entry.fit_seconds,
                "predict_seconds": entry.predict_seconds,
                "size_bytes": entry.size_bytes,
                "flattered": entry.search.flattered if entry.search else math.nan,
            }
            for entry in self.entries
        )


@document_options
def compare(
    models: Mapping[str, Estimator],
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    series: Any = None,
    gap: int | str | None = None,
    cv: Any = None,
    validation: tuple[Any, ...] | None = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    scoring: Any = None,
    pos_label: Any = None,
    task: Task | None = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
    random_state: int = 0,
    shortcuts: bool = True,
    prepare: Callable[[Any, Any], Any] | None = None,
) -> Comparison:
    """Rank `models` by cross-validation on the same folds, and measure their differences and costs.

    A hyperparameter search is refitted inside every fold.

    Parameters
    ----------
    models
        Regressors or classifiers, by name.
    X, y
        A frame, an array or a sparse matrix, and one target for each row.
    prepare
        A function `prepare(X, y)` of the whole table that returns the new `X`. It is run for each split, with
        random training targets in place of the test rows' targets, so it cannot leak them. At most about ten
        splits are used, and fewer for a very large table. With `time`, the later rows' targets are
        replaced too, so it must not compute lags of the target.

    Returns
    -------
    Comparison
        An entry for each model and for a constant baseline, best first. `best` is the first one's name.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> compare({"weak penalty": Ridge(alpha=0.01), "strong penalty": Ridge(alpha=10)}, X, y).best
    'weak penalty'
    """
    options = Options.from_arguments(locals())
    if not isinstance(models, Mapping) or not models:
        raise InputError('models must map names to models, as in {"ridge": Ridge()}.')
    prepared = {name: prepare_for_refit(model, fit_params) for name, model in models.items()}
    estimators = [model for model, _ in prepared.values()]
    if len(set(map(infer_estimator_task, estimators)) - {None}) > 1:
        raise InputError("The models mix regressors and classifiers.")
    # A model without probabilities sets the default metric, so that all models can be scored by it.
    reference_model = min(
        estimators, key=lambda model: (hasattr(model, "predict_proba"), infer_estimator_task(model) is None)
    )
    preparation = None
    if prepare is not None:
        X, y, validation, preparation = apply_preparation(prepare, X, y, validation)
        if preparation is None:
            raise InputError("prepare must keep the rows; use a Pipeline.")
        options = replace(options, validation=validation)
    validator = build_cross_validator(reference_model, X, y, options, other_models=estimators)
    data_summary = validator.summarize_data()
    if preparation is not None:
        tables = prepare_split_tables(validator, preparation)
        if time is not None:
            reject_lag_columns(validator, tables[0])
        validator = stack_split_tables(validator, tables, preparation)
    job_maps = [
        {
            fold: validator.make_job(
                model,
                split.train,
                split.test,
                inspector=None if fold else _measure_pickled_size,
                is_timed=fold < TIMED_FOLD_COUNT,
            )
            for fold, split in enumerate(validator.splits)
        }
        for model in estimators
    ]
    results = dict(
        zip(map(str, models), validator.run_fold_jobs(job_maps, "Fitting each model"), strict=True)
    )
    failed = {name: result.errors[0] for name, result in results.items() if result.errors}
    if len(failed) == len(results):
        raise make_all_fits_failed_error(validator.executor)

    predictions = {name: result.held_out for name, result in results.items() if name not in failed}
    predictions["constant baseline" if "constant" in results else "constant"] = validator.baseline_predictions
    metric, scores = validator.metric, {}
    for name in predictions:
        try:
            scores[name] = metric.estimate_score(predictions[name])
        except InputError as error:
            raise InputError(f"For {name!r}: {error}") from error
    ranking = sorted(scores, key=lambda name: np.nan_to_num(-metric.sign * scores[name].value, nan=np.inf))
    # The best was selected among all the models, so every pair of them has in effect been compared.
    level = compute_bonferroni_level(math.comb(len(results) - len(failed), 2))
    entries = tuple(
        ComparisonEntry(
            name,
            scores[name],
            compute_paired_gain(predictions[ranking[0]], predictions[name], metric, level)
            if rank
            else Estimate(0.0, 0.0, 0.0),
            **(_measure_entry_details(results[name]) if name in results else {}),
        )
        for rank, name in enumerate(ranking)
    )
    return Comparison(
        metric.label,
        metric.higher_is_better,
        entries,
        failed,
        validator.scheme,
        data_summary,
        validator.executor.summarize_run(),
        tuple(f"`{name}`: {' '.join(notes)}" for name, (_, notes) in prepared.items() if notes),
    )


def _measure_entry_details(result: CVResult) -> dict[str, Any]:
    """Return the calibration, timing, size and search fields of a `ComparisonEntry` for `result`."""
    _, first_job, first_fit = result.fits[0]
    return {
        "calibration": compute_calibration_curve(result.held_out),
        "fit_seconds": result.fit_and_predict_seconds[0],
        "predict_seconds": result.fit_and_predict_seconds[1],
        "size_bytes": first_fit.inspection,
        "search": _compute_search_scores(first_job.model, result),
    }


def _measure_pickled_size(model: Estimator, *_: object) -> int | None:
    """Return the size in bytes of the pickled `model`, or None if it can't be pickled."""
    try:
        return len(cloudpickle.dumps(model))
    except Exception:
        return None


def _read_best_score(model: Estimator, *_: object) -> float:
    """Return the `best_score_` of the fitted search in `model`, or NaN if it has none."""
    return float(getattr(find_search_estimator(model), "best_score_", math.nan))


def _compute_search_scores(model: Estimator, result: CVResult) -> NestedSearchScores | None:
    """If `model` has a search, return its best score on all training rows, and its score in `result`."""
    if (search := find_search_estimator(model)) is None:
        return None
    validator = result.validator
    job = validator.make_job(model, validator.design.training_rows, inspector=_read_best_score)
    (fit,) = validator.executor.run_jobs(validator.problem, [job], "Searching")
    scoring = search.refit if isinstance(search.scoring, list | tuple | set) else search.scoring
    scoring = scoring[search.refit] if isinstance(scoring, Mapping) else scoring
    if fit.error or not np.isfinite(fit.inspection):
        return None
    default_scoring = "r2" if validator.problem.task == "regression" else "accuracy"
    metric = validator.resolve_scoring(scoring or default_scoring)
    best_score = fit.inspection if metric.higher_is_better else abs(fit.inspection)
    return NestedSearchScores(metric.label, best_score, metric.score(result.held_out))
