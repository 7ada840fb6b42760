"""Cross-validation of any model on one dataset, with fixed splits, a metric and an executor."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from whyfit.arrays import Estimator, IndexArray
from whyfit.data.containers import find_nested_columns, take_columns
from whyfit.data.cv_design import CVDesign, Split
from whyfit.data.dataset import Dataset, DataSummary, TargetFormat
from whyfit.data.input_validation import build_dataset
from whyfit.data.splits import describe_splits, make_folds, make_splits
from whyfit.data.subsets import sample_rows, subsample_splits
from whyfit.errors import InputError
from whyfit.estimators import get_adapter
from whyfit.estimators.composition import get_final_estimator, get_preprocessing_steps
from whyfit.estimators.fitting import depends_on_design, infer_estimator_task
from whyfit.estimators.inner_folds import restrict_design
from whyfit.estimators.objectives import find_common_objective_metric
from whyfit.estimators.routing import accepts_groups, find_unused_fit_params
from whyfit.evaluation.options import Options
from whyfit.execution.executor import Executor
from whyfit.execution.job import FitJob, FitResult
from whyfit.execution.model_cache import should_cache_model
from whyfit.execution.warning_capture import capture_warnings
from whyfit.metrics.base import MeanLossMetric, Metric
from whyfit.metrics.predictions import Predictions
from whyfit.metrics.resolution import get_surrogate_metric, resolve_metric, select_default_scoring
from whyfit.metrics.scorers import FittedModelMetric, FittedModelScorer
from whyfit.models.encoder import TableEncoder

TIMED_FOLD_COUNT = 2  # the first folds; later ones reuse cached preprocessing, and would seem faster
MAX_SCORED_TRAIN_ROWS = 2_000  # per fold, which estimates the training score within a few percent


@dataclass(frozen=True, eq=False)
class CVResult:
    """The fits of one model on some folds."""

    validator: "CrossValidator"
    fits: Sequence[tuple[int, FitJob, FitResult]]  # each with its fold's index

    @property
    def errors(self) -> list[str]:
        return [result.error for _, _, result in self.fits if result.error]

    @property
    def warnings(self) -> list[str]:
        return [text for _, _, result in self.fits for text in result.warnings]

    @cached_property
    def held_out(self) -> Predictions:
        """The predictions for each fold's test rows."""
        return self.gather_predictions(0)

    @cached_property
    def in_sample(self) -> Predictions:
        """The predictions for a sample of each fold's training rows."""
        return self.gather_predictions(1)

    @property
    def fit_and_predict_seconds(self) -> tuple[float, float]:
        """The time to fit, and to predict one row: the minimum, since the first fit also loads libraries."""
        timed = [(job, result) for _, job, result in self.fits if result.fit_seconds][:TIMED_FOLD_COUNT]
        row_seconds = (result.predict_seconds / sum(map(len, job.predict_rows)) for job, result in timed)
        return min((result.fit_seconds for _, result in timed), default=0.0), min(row_seconds, default=0.0)

    def gather_predictions(self, row_set_index: int) -> Predictions:
        """Return the predictions for `predict_rows[row_set_index]` of every job that succeeded."""
        fold_outputs = [
            (fold, job.predict_rows[row_set_index], result.predictions[row_set_index])
            for fold, job, result in self.fits
            if not result.error
        ]
        if not fold_outputs:
            raise InputError(f"The model failed on every split ({self.errors[0]}).")
        return Predictions.from_folds(self.validator.problem, self.validator.design, fold_outputs)


@dataclass(frozen=True, eq=False)
class CrossValidator:
    """Evaluates any model on the same dataset, splits and metric, through one executor."""

    problem: Dataset
    design: CVDesign
    scheme: str  # a label for the user's splits, such as "5 shuffled folds"
    metric: Metric  # the user's metric, which decides every comparison
    surrogate: MeanLossMetric  # a smooth per-row loss: `metric` itself if it is one
    executor: Executor
    scorers: tuple[FittedModelScorer, ...] = ()  # those that every job must call on its fitted model
    is_subsampled: bool = False
    related_rows: IndexArray | None = None  # labels of the undeclared groups that a subsample keeps whole
    uses_shuffled_kfold: bool = False  # the user gave no splits, validation rows, groups or time
    has_explicit_cv: bool = (
        False  # the user passed `cv`, so they have probably seen its score in scikit-learn
    )

    @property
    def seed(self) -> int:
        return self.executor.random_state

    @property
    def splits(self) -> tuple[Split, ...]:
        return self.design.splits

    @property
    def max_train_size(self) -> int:
        """The number of rows in the largest training set."""
        return max(len(split.train) for split in self.splits)

    def make_job(
        self,
        model: Estimator,
        train_rows: IndexArray,
        *predict_rows: IndexArray,
        is_timed: bool = False,
        inspector: Callable[..., Any] | None = None,
    ) -> FitJob:
        """Return a job that fits `model` on `train_rows` and predicts each set in `predict_rows`.

        A model that splits its training rows internally also receives their groups and their order in time.
        """
        groups = design = None
        if not self.design.is_independent:
            groups = self.design.get_sampling_units(train_rows) if accepts_groups(model) else None
            if depends_on_design(model, self.problem, self.design, len(train_rows)):
                design = restrict_design(self.design, train_rows)
        return FitJob(model, train_rows, predict_rows, inspector, is_timed, groups, self.scorers, design)

    def run_fold_jobs(self, job_maps: Sequence[Mapping[int, FitJob]], progress_label: str) -> list[CVResult]:
        """Run `job_maps`, which each map folds to jobs, as one batch, and return a `CVResult` for each."""
        jobs = [job for job_by_fold in job_maps for job in job_by_fold.values()]
        results = iter(self.executor.run_jobs(self.problem, jobs, progress_label))
        return [
            CVResult(self, [(fold, job, next(results)) for fold, job in job_by_fold.items()])
            for job_by_fold in job_maps
        ]

    def evaluate(self, model: Estimator, progress_label: str = "Fitting your model") -> CVResult:
        """Return the fits of `model` on every fold. Cached fits are not repeated."""
        job_by_fold = {
            fold: replace(job, cache_model=should_cache_model(model, fold, len(job.train_rows)))
            for fold, job in self._make_fold_jobs(model, None, TIMED_FOLD_COUNT).items()
        }
        return self.run_fold_jobs([job_by_fold], progress_label)[0]

    def evaluate_models(
        self,
        models: Sequence[Estimator],
        folds: Sequence[int] | None = None,
        progress_label: str = "Refitting",
    ) -> list[CVResult]:
        """Return the fits of each of `models` on `folds`, by default on all folds."""
        # The first fit in a process also loads libraries, so a single model has two of its fits timed.
        timed_count = TIMED_FOLD_COUNT if len(models) == 1 else 1
        job_maps = [self._make_fold_jobs(model, folds, timed_count) for model in models]
        return self.run_fold_jobs(job_maps, progress_label)

    def get_cached_result(self, model: Estimator, folds: Sequence[int] | None = None) -> CVResult:
        """Return the fits of `model` on those of `folds` that have already run. Nothing is fitted."""
        job_by_fold = self._make_fold_jobs(model, folds, 0)
        results = self.executor.get_cached_results(self.problem, list(job_by_fold.values()))
        fits = zip(job_by_fold, job_by_fold.values(), results, strict=True)
        return CVResult(self, [(fold, job, result) for fold, job, result in fits if result])

    def _make_fold_jobs(
        self, model: Estimator, folds: Sequence[int] | None, timed_count: int
    ) -> dict[int, FitJob]:
        """Return a job for `model` on each of `folds`. Those of the first `timed_count` folds are timed."""
        return {
            fold: self.make_job(
                model,
                self.splits[fold].train,
                self.splits[fold].test,
                self._train_samples[fold],
                is_timed=fold < timed_count,
            )
            for fold in (range(len(self.splits)) if folds is None else folds)
        }

    @cached_property
    def _train_samples(self) -> list[IndexArray]:
        """For each fold, the training rows on which the training score is computed."""
        return [sample_rows(split.train, MAX_SCORED_TRAIN_ROWS, self.seed) for split in self.splits]

    @cached_property
    def baseline_predictions(self) -> Predictions:
        """The predictions of the best constant for each fold's test rows, which define the chance level.

        Leaving rows out makes their class rarer in training, so with small folds the training majority is
        always wrong. Unless the splits predict later rows, the class frequencies are those of all test rows.
        """
        dataset, fitting_rows = self.problem, [split.train for split in self.splits]
        if dataset.task == "classification" and not self.design.predicts_later_rows:
            fitting_rows = [np.unique(np.concatenate([split.test for split in self.splits]))] * len(
                self.splits
            )
        folds = list(enumerate(zip(fitting_rows, (split.test for split in self.splits), strict=True)))
        if self.scorers:  # they need a fitted model
            dummy = DummyRegressor() if dataset.task == "regression" else DummyClassifier()
            jobs = {fold: self.make_job(dummy, rows, test) for fold, (rows, test) in folds}
            with self.executor.suspend_deadline():
                (result,) = self.run_fold_jobs([jobs], "Fitting a constant")
            if not result.errors:
                return result.held_out
        fit_constant, fold_outputs = self.surrogate.loss.fit_constant, []
        for fold, (rows, test) in folds:
            constant = fit_constant(dataset.y[rows], dataset.get_weights(rows), len(dataset.classes))
            fold_outputs.append((fold, test, constant[np.zeros_like(test)]))
        return Predictions.from_folds(dataset, self.design, fold_outputs)

    def with_splits(self, splits: Sequence[Split], **design_changes: Any) -> "CrossValidator":
        """Return a copy whose design has `splits`, and the fields in `design_changes`."""
        return replace(self, design=replace(self.design, splits=tuple(splits), **design_changes))

    def redraw_folds(self, **design_changes: Any) -> "CrossValidator":
        """Return a copy with new folds of the training rows, under `design_changes` such as `groups`.

        If the current splits are subsampled, the new ones are subsampled to the same sizes.
        """
        folds = self._draw_folds(replace(self.design, **design_changes), self.seed)
        redrawn = self.with_splits(folds, **design_changes)
        max_test_size = max(len(split.test) for split in self.splits)
        return redrawn.subsample_splits(self.max_train_size, max_test_size) if self.is_subsampled else redrawn

    def repeat_folds(self, repeat_count: int) -> "CrossValidator":
        """Return a copy with `repeat_count` repeats of the default k-fold split, or `self` for any other."""
        if self.design.time is not None or self.design.n_validation:
            return self
        default_splits = self._draw_folds(self.design, self.seed)
        is_default = len(default_splits) == len(self.splits) and all(
            np.array_equal(default.train, split.train)
            for default, split in zip(default_splits, self.splits, strict=True)
        )
        repeats = (self._draw_folds(self.design, (self.seed + n) % 2**32) for n in range(1, repeat_count))
        return self.with_splits(sum(repeats, self.splits)) if is_default else self

    def _draw_folds(self, design: CVDesign, seed: int) -> tuple[Split, ...]:
        """Return the default folds of the training rows of `design`, without its excluded rows."""
        rows = np.delete(np.arange(design.n_rows), design.excluded_rows or [])
        return make_folds(self.problem, design, rows[rows < len(design.training_rows)], None, seed)

    def subsample_splits(self, max_train_rows: int, max_test_rows: int) -> "CrossValidator":
        """Return a copy whose splits have at most about `max_train_rows` and `max_test_rows` rows."""
        if self.max_train_size <= max_train_rows and all(len(s.test) <= max_test_rows for s in self.splits):
            return self
        max_sizes = (max_train_rows, max_test_rows)
        splits = subsample_splits(self.problem, self.design, self.related_rows, max_sizes, self.seed)
        return replace(self.with_splits(splits), is_subsampled=True)

    def drop_unused_rows(self) -> "CrossValidator":
        """Return a copy without the rows that no split uses, or `self` if those are under half the rows."""
        is_used = np.zeros(len(self.problem), dtype=bool)
        for split in self.splits:
            is_used[split.train] = is_used[split.test] = True
        if is_used.mean() > 0.5:
            return self
        rows = np.flatnonzero(is_used)
        return replace(
            self,
            problem=self.problem.select_rows(rows),
            design=self.design.select_rows(rows),
            related_rows=None if self.related_rows is None else self.related_rows[rows],
        )

    def resolve_scoring(self, scoring: Any, has_proba: bool = True) -> Metric:
        """Return the metric that `scoring`, a name or a scorer, denotes for this dataset."""
        return resolve_metric(scoring, self.problem, has_proba, _compute_mean_test_size(self.design))

    def summarize_data(self, *metrics: Metric) -> DataSummary:
        """Return the dataset's summary, naming the positive class of the main metric or one of `metrics`."""
        codes = (metric.positive_class for metric in (self.metric, *metrics))
        positive_label = next((str(self.problem.classes[code]) for code in codes if code is not None), "")
        return self.problem.build_summary(self.design.n_validation, positive_label)


def build_executor(options: Options) -> Executor:
    """Return an executor for one call, whose time budget starts now."""
    return Executor(
        n_jobs=options.n_jobs or -1,
        progress=options.progress,
        random_state=int(options.random_state),
        shortcuts=options.shortcuts,
        budget=options.budget,
    )


def build_cross_validator(
    model: Estimator,
    X: Any,
    y: Any,
    options: Options,
    *,
    other_models: Iterable[Estimator] = (),
    allow_unseen_classes: bool = False,
) -> CrossValidator:
    """Validate `X`, `y` and `options` for `model`, and return a cross-validator for them.

    `other_models` will be fitted too, so `options.fit_params` may be meant for them, and the default metric
    follows the training objective only if they have the same one.
    """
    models = (model, *other_models)
    executor, model_task = build_executor(options), infer_estimator_task(model)
    if options.task and model_task and options.task != model_task:
        raise InputError(f"The task is {options.task}, but the model is for {model_task}.")
    arguments: dict[str, Any] = options.dataset_arguments | {"task": options.task or model_task}
    dataset, design = build_dataset(X, y, **arguments, allow_unseen_classes=allow_unseen_classes)
    if params := {**dataset.fit_params, **dataset.per_row_fit_params}:
        unused = [set(find_unused_fit_params(estimator, params)) for estimator in models]
        if names := set.intersection(*unused):
            raise InputError(f"fit_params has {min(names)!r}, which no part of the model takes.")
    dataset = replace(dataset, target_format=TargetFormat.from_target(y))
    dataset = _adapt_dataset_to_model(model, dataset, design, np.shape(y)[0])
    has_proba, scoring = hasattr(model, "predict_proba"), options.scoring
    if scoring is None and dataset.task == "regression":
        scoring = select_default_scoring(find_common_objective_metric(models), dataset)
    # Both calls change the warning filters, which concurrent calls would otherwise restore out of order.
    with capture_warnings():
        design = replace(design, splits=make_splits(dataset, design, options.cv, executor.random_state))
        metric = resolve_metric(scoring, dataset, has_proba, _compute_mean_test_size(design))
    return CrossValidator(
        dataset,
        design,
        describe_splits(design, options.cv),
        metric,
        get_surrogate_metric(metric, has_proba),
        executor,
        scorers=(metric.model_scorer,) if isinstance(metric, FittedModelMetric) else (),
        uses_shuffled_kfold=(
            isinstance(options.cv, Integral | None) and design.is_independent and not design.n_validation
        ),
        has_explicit_cv=options.cv is not None,
    )


def _adapt_dataset_to_model(
    model: Estimator, dataset: Dataset, design: CVDesign, input_row_count: int
) -> Dataset:
    """Return `dataset`, marked as pairwise if `model` takes a kernel. Raise if `model` can't take it.

    `input_row_count` counts the user's training rows, before any were left out.
    """
    steps = [step for _, step in get_preprocessing_steps(model)]
    adapter = get_adapter(get_final_estimator(model))
    needs_scalar_cells = (
        isinstance(steps[0], TableEncoder) if steps else adapter.library == "sklearn" and adapter.family
    )
    if needs_scalar_cells and (nested_columns := find_nested_columns(dataset.X)):
        raise InputError(
            f"The column {nested_columns[0]!r} has lists in its cells; spread it over columns, or drop it."
        )
    if not (get_adapter(model).is_pairwise or (adapter.is_pairwise and not steps)):
        return dataset
    if dataset.X.shape[1:] != (input_row_count,):
        raise InputError(
            f"A precomputed kernel or distance needs a column for each of the {input_row_count:,} training "
            f"rows, but X has shape {dataset.X.shape}."
        )
    columns = dataset.get_original_indices(design.training_rows)
    return replace(dataset, X=take_columns(dataset.X, columns), is_pairwise=True)


def _compute_mean_test_size(design: CVDesign) -> float:
    """Return the mean number of test rows in the splits of `design`."""
    return float(np.mean([len(split.test) for split in design.splits]))
