"""A candidate change to the user's model, and the context from which candidates are proposed."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, reduce
from itertools import chain, count
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn import clone
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from whyfit.analysis.instability import measure_instability
from whyfit.analysis.parameter_sweep import read_derived_params
from whyfit.arrays import Estimator
from whyfit.data.containers import make_indexable, to_pandas_frame
from whyfit.data.dataset import Dataset
from whyfit.data.subsets import subsample_train_rows
from whyfit.estimators import EstimatorAdapter, get_adapter, get_model_family
from whyfit.estimators.composition import (
    PipelineSteps,
    edit_pipeline_steps,
    find_search_estimator,
    get_final_estimator,
    get_fitted_final_estimator,
    get_nested_estimators,
    get_preprocessing_steps,
    has_resampler,
    iter_layers,
)
from whyfit.estimators.fitting import clone_for_fit, needs_holdout
from whyfit.estimators.hyperparameters import EstimatorFamily, ModelKind
from whyfit.estimators.pipeline_inspection import transform_target
from whyfit.estimators.routing import select_final_fit_params
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.execution.job import FitJob
from whyfit.execution.warning_capture import capture_warnings

MAX_PROBE_ROWS = 2_000  # enough to profile the output of the preprocessing
# The size of a training set up to which fitting a fast model takes negligible time.
MAX_ROWS_FOR_EXTRA_MEMBERS, MAX_CELLS_FOR_EXTRA_MEMBERS = 6_000, 300_000
MAX_MEMBER_FOLDS = 10  # on which the members of an ensemble are fitted
CHEAP_MODEL_KINDS = ("linear", "tree", "neighbours")  # a fit is one pass or one solve, with no rounds
MIN_MEMORIZATION_GAP = 0.75  # with a larger generalization gap, little training loss is left to remove
# The variance's fraction of the squared error. Interpolating the noise gives 0.5, and a forest about 0.15.
MIN_INSTABILITY = 0.33
MAX_SCALE_FACTOR = 2.0  # a scaled column's mean is within this of 0, and its SD within this factor of 1
MAX_SCALED_SPARSE_VALUE = 10.0  # a sparse matrix is scaled if no absolute value is larger

Cause = Literal["not-converged", "over-regularized", "overfit", "underfit"]


class CandidateLevel(IntEnum):
    """How much of a model a candidate changes. The lowest level with most of the gain gives the cause."""

    OPTIMIZATION = 0
    PENALTY = 1
    CAPACITY = 2
    FAMILY = 3


# A candidate's level, and its causes if the training loss falls and if it rises.
CandidateEffect = tuple[CandidateLevel, Cause | None, Cause | None]
REDUCE_VARIANCE: CandidateEffect = (CandidateLevel.CAPACITY, "overfit", "overfit")
ADD_CAPACITY: CandidateEffect = (CandidateLevel.CAPACITY, "underfit", None)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A change to the user's model, and the cause of the error that a gain from it would indicate."""

    name: str  # for display only
    build_model: Callable[[Estimator], Estimator]  # returns a changed copy of its argument
    level: CandidateLevel
    cause_if_train_loss_falls: Cause | None = None
    cause_if_train_loss_rises: Cause | None = None
    exclusion_key: str | None = None  # candidates with different keys can be combined; None never combines
    application_order: int = 0  # parameters must be set before a new step or wrapper changes their paths
    get_neighbors: "Callable[[], list[Candidate]]" = list  # the candidates to try next if this one leads
    components: "tuple[Candidate, ...]" = ()  # of a combination
    params: Mapping[str, Any] = field(default_factory=dict)  # empty unless it only sets parameters
    reuses_fits: bool = False  # its fits are made anyway, or are prefixes of ensembles that are
    columns: tuple[str, ...] = ()  # the columns that it applies to, if it is specific to some
    is_users: bool = False  # it is one of the user's own `candidates`


def make_parameter_candidate(
    name: str, params: Mapping[str, Any], effect: CandidateEffect, **fields: Any
) -> Candidate:
    """Return a candidate that sets `params` on a clone of the model. `fields` are passed to `Candidate`."""
    return Candidate(name, lambda model: clone(model).set_params(**params), *effect, params=params, **fields)


def make_final_step_candidate(
    name: str, get_steps: Callable[[str, Estimator], PipelineSteps], effect: CandidateEffect, **fields: Any
) -> Candidate:
    """Return a candidate that replaces the pipeline's last step with `get_steps(step_name, estimator)`."""
    return Candidate(
        name,
        lambda model: edit_pipeline_steps(model, lambda steps: [*steps[:-1], *get_steps(*steps[-1])]),
        *effect,
        **fields,
    )


def combine_candidates(candidates: Sequence[Candidate]) -> Candidate:
    """Return one candidate that applies all `candidates`. It has the causes of the first, the best alone."""
    ordered = sorted(candidates, key=lambda candidate: candidate.application_order)
    params = {name: value for candidate in ordered for name, value in candidate.params.items()}
    return Candidate(
        " + ".join(candidate.name for candidate in candidates),
        lambda model: reduce(lambda changed, candidate: candidate.build_model(changed), ordered, model),
        max(candidate.level for candidate in candidates),
        candidates[0].cause_if_train_loss_falls,
        candidates[0].cause_if_train_loss_rises,
        components=tuple(candidates),
        params=params if all(candidate.params for candidate in candidates) else {},
        columns=tuple(column for candidate in candidates for column in candidate.columns),
    )


def make_unique_name(name: str, taken_names: Container[str], template: str = "{} ({})") -> str:
    """Return `name`, or if that is in `taken_names`, `template` with the name and the lowest free number."""
    names = chain([name], (template.format(name, number) for number in count(2)))
    return next(name for name in names if name not in taken_names)


def format_params(params: Mapping[str, Any]) -> str:
    """Return `params` as keyword arguments in Python syntax, such as "alpha=1, tol=0.01"."""
    return ", ".join(f"{name}={value!r}" for name, value in params.items())


@dataclass(frozen=True)
class FeatureProfile:
    """Properties of the feature matrix that the user's preprocessing passes to the final estimator."""

    n_features: int
    is_sparse: bool = False
    is_numeric: bool = False
    has_missing_values: bool = False
    is_scaled: bool = False
    is_integer: bool = False  # every column has an integer dtype, as the indices of an embedding do
    is_flat: bool = True  # each row is a vector, and not an image or a sequence
    variance: float = 1.0  # of all cells together, which an SVM's gamma="scale" divides by


@dataclass(frozen=True, eq=False)
class SearchContext:
    """The user's model and its cross-validator, with the properties that decide which candidates apply."""

    validator: CrossValidator
    model: Estimator

    @property
    def dataset(self) -> Dataset:
        return self.validator.problem

    @property
    def is_regression(self) -> bool:
        return self.dataset.task == "regression"

    @property
    def n_train(self) -> int:
        """The number of rows in the smallest training set."""
        return min(len(split.train) for split in self.validator.splits)

    @property
    def adapter(self) -> EstimatorAdapter:
        """The adapter of the final estimator."""
        return get_adapter(get_final_estimator(self.model))

    @cached_property
    def family(self) -> EstimatorFamily | None:
        return get_model_family(self.model)

    @property
    def model_kind(self) -> ModelKind | None:
        return self.family.kind if self.family else None

    @cached_property
    def reached_iteration_limit(self) -> bool:
        """Whether any fit warned that it stopped at its iteration limit."""
        return any(
            text.startswith("ConvergenceWarning") for text in self.validator.evaluate(self.model).warnings
        )

    @cached_property
    def generalization_gap(self) -> float:
        """One minus the ratio of the training loss to the validation loss."""
        result, loss = self.validator.evaluate(self.model), self.validator.surrogate.loss
        return 1 - result.in_sample.compute_mean_loss(loss) / (result.held_out.compute_mean_loss(loss) or 1)

    @cached_property
    def is_unstable(self) -> bool:
        """Whether the model memorizes its training rows, and its error is largely variance between fits."""
        if self.generalization_gap <= MIN_MEMORIZATION_GAP:
            return False
        with self.validator.executor.suspend_deadline():  # an exception would lose the finished trials
            return measure_instability(self.validator, self.model) > MIN_INSTABILITY

    @cached_property
    def relative_train_loss(self) -> float:
        """The ratio of the training loss to the loss of the constant baseline."""
        loss = self.validator.surrogate.loss
        return self.validator.evaluate(self.model).in_sample.compute_mean_loss(loss) / (
            self.validator.baseline_predictions.compute_mean_loss(loss) or 1
        )

    @cached_property
    def has_inner_search(self) -> bool:
        """Whether the model contains a hyperparameter search, whose parameter paths a wrapper would break."""
        return find_search_estimator(self.model) is not None

    @cached_property
    def derived_params(self) -> dict[str, Any]:
        """The values that the final estimator derived for its automatic parameters, by full name."""
        return read_derived_params(self.validator, self.model)

    def prefix_final_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return the final estimator's `params` under the full names that the model's `set_params` takes."""
        prefix = [*iter_layers(self.model)][-1][0]
        return {prefix + name: value for name, value in params.items()}

    def uses_early_stopping(self, adapter: EstimatorAdapter) -> bool:
        """Return whether `adapter`'s estimator stops early, by its parameters or the user's `fit_params`."""
        fit_params = select_final_fit_params(self.model, self.dataset.fit_params)
        return adapter.uses_early_stopping(self.n_train) or adapter.needs_holdout(fit_params)

    @cached_property
    def used_all_rounds(self) -> bool:
        """Whether a fit on the first fold reached its maximum number of rounds despite early stopping."""
        executor, train_rows = self.validator.executor, self.validator.splits[0].train
        job = self.validator.make_job(self.model, train_rows, inspector=_has_reached_max_rounds)
        with executor.suspend_deadline():
            return bool(executor.run_jobs(self.dataset, [job], "Counting rounds")[0].inspection)

    @cached_property
    def has_fixed_inputs(self) -> bool:
        """Whether the final estimator requires exactly its present columns, so that none can be added."""
        fit_params = select_final_fit_params(self.model, self.dataset.fit_params)
        return self.dataset.is_pairwise or any(
            adapter.has_fixed_inputs or adapter.has_column_specific_params(fit_params)
            for adapter in map(get_adapter, get_nested_estimators(self.adapter.estimator).values())
        )

    @property
    def supports_voting(self) -> bool:
        """Whether the model can be a member of a voting ensemble, which passes only X and y to `fit`."""
        model, dataset = self.model, self.dataset
        has_fit_arguments = dataset.weights is not None or dataset.fit_params or dataset.per_row_fit_params
        if has_fit_arguments or dataset.is_pairwise or self.validator.scorers or self.has_inner_search:
            return False
        can_be_averaged = is_regressor(model) or (is_classifier(model) and hasattr(model, "predict_proba"))
        return bool(can_be_averaged and not needs_holdout(model, {}))

    @cached_property
    def can_afford_extra_members(self) -> bool:
        """Whether the dataset is small enough to fit several other models on every fold for an ensemble."""
        features, n_rows = self.features, self.validator.max_train_size
        return (
            n_rows <= MAX_ROWS_FOR_EXTRA_MEMBERS
            and n_rows * features.n_features <= MAX_CELLS_FOR_EXTRA_MEMBERS
            and features.is_flat
            and not features.is_sparse
            and self.supports_voting
        )

    @property
    def has_cheap_fits(self) -> bool:
        """Whether a few dozen more fits of the model and its variants take negligible time."""
        n_rows = self.validator.max_train_size
        return (
            self.model_kind in CHEAP_MODEL_KINDS
            and len(self.validator.splits) <= MAX_MEMBER_FOLDS
            and n_rows <= MAX_ROWS_FOR_EXTRA_MEMBERS
            and n_rows * self.features.n_features <= MAX_CELLS_FOR_EXTRA_MEMBERS
            and not self.has_inner_search
        )

    @property
    def accepts_extra_features(self) -> bool:
        """Whether arbitrary features can join the preprocessing's output. A resampler prevents that."""
        return not (self.has_fixed_inputs or self.adapter.needs_positive_inputs or has_resampler(self.model))

    @cached_property
    def target_std(self) -> float:
        """The standard deviation of the target that the final estimator receives; 1 in classification."""
        return (
            float(np.std(transform_target(self.model, self.dataset.y, self.validator.seed)))
            if self.is_regression
            else 1.0
        )

    @cached_property
    def features(self) -> FeatureProfile:
        """The profile of the preprocessing's output on up to `MAX_PROBE_ROWS` training rows."""
        validator, dataset = self.validator, self.dataset
        rows = subsample_train_rows(
            dataset, validator.design, validator.splits[0].train, MAX_PROBE_ROWS, validator.seed
        )
        X = dataset.restrict_pairwise_columns(rows).get_features(rows)
        steps = [
            (str(index), step)
            for index, (_, step) in enumerate(get_preprocessing_steps(self.model))
            if hasattr(step, "transform")  # which resamplers lack
        ]
        try:
            with capture_warnings():
                if steps:
                    preprocessing = clone_for_fit(Pipeline(steps), validator.seed)
                    X = preprocessing.fit_transform(X, dataset.get_labels(rows))
        except Exception:  # it succeeds on whole folds, so candidates that need no profile still apply
            return FeatureProfile(n_features=int(np.prod(X.shape[1:])))
        return _profile_features(make_indexable(X))


def _has_reached_max_rounds(model: Estimator, dataset: Dataset, job: FitJob) -> bool:
    """Return whether the fitted `model` used all its rounds. The signature is that of a job's inspector."""
    return get_adapter(get_fitted_final_estimator(model)).has_reached_max_rounds()


def _profile_features(X: Any) -> FeatureProfile:
    """Return the `FeatureProfile` of the feature matrix `X`."""
    n_features = int(np.prod(X.shape[1:]))
    if sparse.issparse(X):
        return FeatureProfile(
            n_features,
            is_sparse=True,
            is_numeric=True,
            has_missing_values=bool(np.isnan(X.data).any()),
            is_scaled=bool(abs(X).max() <= MAX_SCALED_SPARSE_VALUE),
            variance=float(X.multiply(X).mean() - X.mean() ** 2),
        )
    if len(X.shape) > 2:
        return replace(_profile_features(X.reshape(len(X), -1)), is_flat=False)
    table = to_pandas_frame(X)
    if table is None or any(dtype.kind not in "biuf" for dtype in table.dtypes):
        return FeatureProfile(n_features)
    values = table.to_numpy(dtype=float, na_value=np.nan)
    if not np.isfinite(values).all():
        return FeatureProfile(n_features, is_numeric=True, has_missing_values=True)
    means, stds = values.mean(axis=0), values.std(axis=0)
    is_binary = ((values == 0) | (values == 1)).all(axis=0)
    is_standard = (stds > 1 / MAX_SCALE_FACTOR) & (stds < MAX_SCALE_FACTOR) & (abs(means) < MAX_SCALE_FACTOR)
    return FeatureProfile(
        n_features,
        is_numeric=True,
        is_scaled=bool((is_standard | is_binary | (stds == 0)).all()),
        is_integer=all(dtype.kind in "iu" for dtype in table.dtypes),
        variance=float(values.var()),
    )
