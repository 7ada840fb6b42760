"""A table of stored predictions. Of a large one, every row is scored, and the checks get a sample."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from whyfit.arrays import FloatArray, IndexArray, Task
from whyfit.data import containers
from whyfit.data.columns import MAX_INSPECTED_ROWS, factorize_column
from whyfit.data.cv_design import TIME_BLOCK_COUNT, Split
from whyfit.data.input_validation import build_dataset, to_aligned_series
from whyfit.errors import InputError
from whyfit.evaluation.options import Options
from whyfit.evaluation.sources import StoredSource
from whyfit.metrics.scorers import respects_weights
from whyfit.metrics.user_predictions import (
    infer_task_from_predictions,
    parse_model_output,
    to_prediction_frame,
)
from whyfit.stats.estimate import Estimate
from whyfit.stats.stratified_sampling import WeightedSample, add_small_strata, assign_loss_strata

# The weighted mean of the scores of chunks this large is the whole table's score to about one part in 10**6.
MAX_CHUNK_ROWS = 1_000_000
# A sample can hide a fault if it has fewer rows than this of a class, or if the extreme errors that it
# misrepresents are more than this fraction of the loss.
MIN_SAMPLED_CLASS_ROWS, MAX_MISSED_LOSS_FRACTION = 50, 0.1
ROLES = ("groups", "time", "series", "sample_weight")


@dataclass(frozen=True)
class RowCounts:
    """How many rows of a table remain after each requirement, applied in the order of the fields."""

    total: int
    with_target: int
    with_prediction: int
    with_weight: int


@dataclass(frozen=True, eq=False)
class PredictionTable:
    """The whole columns that scoring needs, and a function that loads the features of selected rows."""

    y: pd.Series
    predicted: pd.DataFrame
    roles: dict[str, pd.Series]  # by the names in `ROLES`
    get_features: Callable[[IndexArray], Any] | None
    options: Options

    @classmethod
    def from_arrays(cls, y: Any, predicted: Any, X: Any, options: Options) -> Self:
        """Return the table of the arguments of `diagnose_predictions`. `X` may be None."""
        X = None if X is None else containers.make_indexable(X)
        y = containers.make_indexable(y, "y")
        reference = y if X is None else X  # the other arguments must have its index, if they have one
        if isinstance(predicted, pd.Series | pd.DataFrame):
            first_column = predicted if predicted.ndim == 1 else predicted.iloc[:, 0]
            to_aligned_series(first_column, reference, "The prediction")
        frame = to_prediction_frame(predicted)
        if len(frame) != len(y):
            raise InputError(f"There are {len(frame):,} predictions for {len(y):,} targets.")
        roles = {
            role: _resolve_role(role, value, reference, X) for role, value in _get_roles(options).items()
        }
        get_features = None if X is None else partial(containers.take_rows, X)
        return cls(to_aligned_series(y, reference, "y"), frame, roles, get_features, options)

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, target: str, prediction_columns: Sequence[str], options: Options
    ) -> Self:
        """Return the table in `frame`, whose columns without a role are the features.

        The roles in `options` are column names. If `frame` lacks `target`, every target is missing.
        """
        column_by_role = _get_roles(options)
        for role, name in column_by_role.items():
            if not isinstance(name, str) or name not in frame:
                raise InputError(f"{role} must name a column that both tables have.")
        role_columns = [name for role, name in column_by_role.items() if role != "series"]
        features = frame.drop(columns=[target, *prediction_columns, *role_columns], errors="ignore")
        return cls(
            frame[target] if target in frame else pd.Series(np.nan, frame.index, name=target),
            frame[list(prediction_columns)],
            {role: frame[name] for role, name in column_by_role.items()},
            features.take if features.shape[1] else None,
            options,
        )

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def task(self) -> Task:
        rows = slice(None, None, 1 + len(self) // (10 * MAX_INSPECTED_ROWS))
        return self.options.task or infer_task_from_predictions(self.y.iloc[rows], self.predicted.iloc[rows])

    @cached_property
    def row_counts(self) -> RowCounts:
        has_target = self.y.notna().to_numpy()
        has_prediction = has_target & self.predicted.notna().all(axis=1).to_numpy()
        has_weight = has_prediction & np.asarray(self.roles.get("sample_weight", 1) != 0)
        return RowCounts(len(self), *(int(mask.sum()) for mask in (has_target, has_prediction, has_weight)))

    def sample_rows(self, max_rows: int) -> IndexArray:
        """Return the ascending indices of at most about `max_rows` rows.

        With `time`, the sample consists of whole series or of blocks of time, so that rows keep their past.
        """
        if len(self) <= max_rows:
            return np.arange(len(self))
        rng = np.random.default_rng(0)
        if "time" not in self.roles:
            return np.sort(rng.choice(len(self), max_rows, replace=False))
        codes = pd.factorize(self.roles["series"])[0] if "series" in self.roles else None
        if codes is not None and codes.max() >= len(self) / max_rows:
            is_selected = rng.permutation(codes.max() + 1) <= codes.max() * max_rows / len(self)
            return np.flatnonzero(is_selected[codes])
        order, block_size = self.roles["time"].to_numpy().argsort(kind="stable"), max_rows // TIME_BLOCK_COUNT
        starts = np.linspace(0, len(self) - block_size, TIME_BLOCK_COUNT).astype(int)
        return np.sort(order[(starts[:, None] + np.arange(block_size)).ravel()])

    def draw_unweighted_sample(self, max_rows: int) -> WeightedSample:
        """Return `sample_rows(max_rows)`, each with the weight 1."""
        rows = self.sample_rows(max_rows)
        return WeightedSample(rows, np.ones(len(rows)))

    def draw_weighted_sample(self, max_rows: int) -> WeightedSample:
        """Return `sample_rows(max_rows)` with rare classes or extreme errors oversampled, and the weights.

        A scorer that receives no weights gets the unweighted sample.
        """
        rows = self.sample_rows(max_rows)
        if len(rows) < len(self) and ((sample := add_small_strata(rows, self._strata)).weights != 1).any():
            source = replace(self, get_features=None).build_source(sample.indices)
            if respects_weights(source.metric, source.problem):
                return sample
        return self.draw_unweighted_sample(max_rows)

    def can_sample_hide_fault(self, sample: WeightedSample) -> bool:
        """Return whether `sample` lacks the rows of a rare class, or misrepresents the extreme errors."""
        if len(sample.indices) == len(self):
            return False
        sizes = np.bincount(self._strata)
        if self.task == "classification":
            counts = np.bincount(self._strata[sample.indices], minlength=len(sizes))
            return bool((counts < np.minimum(sizes / 2, MIN_SAMPLED_CLASS_ROWS)).any())
        losses = self._compute_squared_errors()
        extreme_losses = losses * (self._strata > 0)
        sampled_mean = np.average(extreme_losses[sample.indices], weights=sample.weights)
        return bool(abs(sampled_mean - extreme_losses.mean()) > MAX_MISSED_LOSS_FRACTION * losses.mean())

    @cached_property
    def _strata(self) -> IndexArray:
        """Each row's class, or the magnitude of its error if that is extreme."""
        if self.task == "classification":
            return factorize_column(self.y)
        return assign_loss_strata(self._compute_squared_errors())

    def _compute_squared_errors(self) -> FloatArray:
        """Return each row's weighted squared error, or 0 where it is not a finite number."""
        columns = self.y, self.predicted.iloc[:, 0], self.roles.get("sample_weight", pd.Series([1.0]))
        y_true, y_pred, weights = (
            pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan) for column in columns
        )
        return np.asarray(np.nan_to_num(weights * (y_true - y_pred) ** 2, posinf=0))

    def build_source(self, rows: IndexArray, sampling_weights: FloatArray | None = None) -> StoredSource:
        """Return the predictions for the ascending `rows` that have a target, a prediction and a weight.

        Each row's weight is multiplied by its entry in `sampling_weights`.
        """
        predicted, pos_label = self.predicted.iloc[rows].reset_index(drop=True), self.options.pos_label
        X = self.get_features(rows) if self.get_features else np.zeros((len(rows), 1), dtype=bool)
        dataset, design = build_dataset(
            X.reset_index(drop=True) if isinstance(X, pd.DataFrame | pd.Series) else X,
            self.y.iloc[rows].reset_index(drop=True).where(predicted.notna().all(axis=1)),
            task=self.task,
            pos_label=pos_label,
            gap=self.options.gap,
            **{role: values.iloc[rows].to_numpy() for role, values in self.roles.items()},
        )
        all_rows = np.arange(len(dataset))
        usable_rows = dataset.get_original_indices(all_rows)
        is_explicit = pos_label is not None or bool(np.isin(dataset.classes.astype(str), ["1", "True"]).any())
        output = parse_model_output(
            predicted.iloc[usable_rows], dataset, is_positive_class_explicit=is_explicit
        )
        if sampling_weights is not None and (sampling_weights != 1).any():
            dataset = replace(dataset, weights=dataset.get_weights(all_rows) * sampling_weights[usable_rows])
        X = dataset.X if self.get_features else pd.DataFrame(index=range(len(dataset)))
        return StoredSource.from_output(
            replace(dataset, X=X, original_indices=rows[usable_rows]),
            replace(design, splits=(Split(all_rows[:0], all_rows),)),
            output,
            self.options.scoring,
        )

    def estimate_score(self, sample: StoredSource) -> Estimate:
        """Return the score over all rows, with the interval of `sample` narrowed to the table's size."""
        metric, estimate = sample.metric, sample.metric.estimate_score(sample.held_out)
        sampled_fraction = len(sample.held_out) / self.row_counts.with_weight
        if sampled_fraction >= 1:
            return estimate
        positive_class = sample.problem.positive_class
        pos_label = None if positive_class is None else sample.problem.classes.tolist()[positive_class]
        scored_columns = replace(
            self,
            roles={role: values for role, values in self.roles.items() if role == "sample_weight"},
            get_features=None,
            options=Options(scoring=metric, task=self.task, pos_label=pos_label),
        )
        # The chunks are interleaved, so that each resembles the whole table even if that is sorted.
        chunk_count = math.ceil(len(self) / MAX_CHUNK_ROWS)
        chunks = (
            scored_columns.build_source(np.arange(start, len(self), chunk_count)).held_out
            for start in range(chunk_count)
        )
        scores, weights = zip(*((metric.score_sample(c), c.weights.sum()) for c in chunks), strict=True)
        # More rows of the same groups or periods need not narrow the interval at all.
        scale = math.sqrt(sampled_fraction) if sample.design.is_independent else 1.0
        return estimate.recenter_interval(float(np.average(scores, weights=weights)), scale)


def _get_roles(options: Options) -> dict[str, Any]:
    """Return the values of the options in `ROLES` that are set."""
    return {role: value for role in ROLES if (value := getattr(options, role)) is not None}


def _resolve_role(role: str, value: Any, reference: Any, X: Any) -> pd.Series:
    """Return the column for `role`, where `value` is its values or the name of a column of `X`."""
    if not isinstance(value, str):
        return to_aligned_series(value, reference, role)
    table = None if X is None else containers.to_pandas_frame(X)
    if table is not None and value in table:
        return table[value]
    if (role, value) == ("time", "row-order"):
        return pd.Series(np.arange(reference.shape[0]))
    raise InputError(f"There is no column named {value!r} for {role}; pass its values, or an X that has it.")
