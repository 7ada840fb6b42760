"""The pipeline that replaces imbalanced-learn's during a refit. Only a model with a sampler imports this."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from imblearn.pipeline import Pipeline
from scipy import sparse
from sklearn import get_config
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.metadata_routing import get_routing_for_object

from whyfit.arrays import Estimator, IndexArray
from whyfit.data.containers import concatenate_rows, make_indexable, take_rows, to_pandas_frame
from whyfit.data.fit_params import select_per_row_params
from whyfit.estimators.inner_folds import get_design_splitters
from whyfit.estimators.refit_wrapper import find_holdout_wrapper
from whyfit.estimators.routing import fit_with_routing, select_final_fit_params


class ResamplingPipeline(Pipeline):
    """Keeps the early-stopping holdout from its samplers, and resamples per-row arguments with the rows."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, row_ids: Any = None, **params: Any) -> Self:
        X, y, final_step = make_indexable(X), make_indexable(y), self.steps[-1][1]
        row_count = len(y)
        params |= {
            name: value
            for name, value in (("sample_weight", sample_weight), ("row_ids", row_ids))
            if value is not None
        }
        rows, holdout_rows = np.arange(row_count), np.arange(0)
        if wrapper := find_holdout_wrapper(final_step, row_count):
            split = wrapper.split_holdout(y, row_ids)
            rows, holdout_rows = split.train, split.test
        X_holdout, y_holdout = take_rows(X, holdout_rows), take_rows(y, holdout_rows)
        X, y = take_rows(X, rows), take_rows(y, rows)
        tracks_rows = bool(select_per_row_params(params, row_count))
        for name, step in self.steps[:-1]:
            step_params = _take_row_params(_select_step_params(name, step, params), rows, row_count)
            if hasattr(step, "fit_resample"):
                X_new, y_new = step.fit_resample(X, y, **step_params)
                # Without per-row arguments only the number of rows matters, which saves a neighbor search.
                sources = (
                    find_source_rows(step, X, y, X_new, y_new) if tracks_rows else np.zeros(len(y_new), int)
                )
                X, y, rows = X_new, y_new, rows[sources]
            elif hasattr(step, "transform"):
                X = (
                    step.fit_transform(X, y, **step_params)
                    if hasattr(step, "fit_transform")
                    else step.fit(X, y, **step_params).transform(X)
                )
                X_holdout = step.transform(X_holdout) if len(holdout_rows) else None
        holdout_params = {}
        if len(holdout_rows):
            # The holdout is spread among the other rows, so that each inner fold of `final_step` has some.
            order = np.r_[np.linspace(0, 1, len(rows)), np.linspace(0, 1, len(holdout_rows))].argsort(
                kind="stable"
            )
            X, y = (take_rows(_concatenate(*pair), order) for pair in ((X, X_holdout), (y, y_holdout)))
            rows, holdout_params = np.r_[rows, holdout_rows][order], {"is_holdout": order >= len(rows)}
        final_params = _take_row_params(select_final_fit_params(self, params), rows, row_count)
        for splitter in get_design_splitters(final_step).values():
            splitter.row_ids = final_params.get("row_ids", np.arange(0))
        fit_with_routing(final_step, X, y, final_params | holdout_params)
        return self

    def get_metadata_routing(self) -> Any:
        return super().get_metadata_routing().add_self_request(self)


def _select_step_params(name: str, step: Estimator, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `params` that have the prefix of the step `name`, or that `step` requests as metadata."""
    if get_config()["enable_metadata_routing"] and hasattr(step, "get_metadata_routing"):
        return {key: params[key] for key in get_routing_for_object(step).consumes("fit", params)}
    prefix = f"{name}__"
    return {path.removeprefix(prefix): value for path, value in params.items() if path.startswith(prefix)}


def _take_row_params(params: Mapping[str, Any], rows: IndexArray, row_count: int) -> dict[str, Any]:
    """Return `params`, where those that have `row_count` values are indexed by `rows`."""
    per_row = select_per_row_params(params, row_count)
    return {**params, **{name: take_rows(values, rows) for name, values in per_row.items()}}


def _concatenate(resampled: Any, holdout: Any) -> Any:
    """Return the rows of `resampled` and then of `holdout`, whose container a sampler may have changed."""
    if sparse.issparse(resampled) or type(resampled) is type(holdout):
        return concatenate_rows(resampled, holdout)
    return np.concatenate([np.asarray(resampled), np.asarray(holdout)])


def find_source_rows(sampler: Estimator, X: Any, y: Any, X_new: Any, y_new: Any) -> IndexArray:
    """Return for each row that the fitted `sampler` gave the index of the row of `X` that it came from.

    For a synthetic row that is the nearest row of the same class.
    """
    y, y_new = np.ravel(y), np.ravel(y_new)
    # SMOTE and its variants append to the original rows. SMOTEENN and SMOTETomek then select from those.
    selectors: list[Estimator] = [getattr(sampler, name, sampler) for name in ("enn_", "tomek_")]
    indices = next((step.sample_indices_ for step in selectors if hasattr(step, "sample_indices_")), None)
    if indices is None or len(indices) != len(y_new):
        is_oversampler = type(sampler).__module__.startswith("imblearn.over_sampling")
        indices = np.arange(len(y_new)) if is_oversampler else np.full(len(y_new), len(y))
    sources, is_synthetic = np.array(indices), indices >= len(y)
    if is_synthetic.any():
        points = _to_coordinates(_concatenate(X_new, X))
        for label in np.unique(y_new[is_synthetic]):
            queries, candidates = np.flatnonzero(is_synthetic & (y_new == label)), np.flatnonzero(y == label)
            candidates = candidates if len(candidates) else np.arange(len(y))
            sources[queries] = candidates[
                pairwise_distances_argmin(points[queries], points[len(y_new) + candidates])
            ]
    return sources


def _to_coordinates(X: Any) -> Any:
    """Return `X` as a matrix of finite numbers, in which equal rows are at distance 0."""
    if (table := to_pandas_frame(X)) is None:
        return X.tocsr() if sparse.issparse(X) else np.nan_to_num(X.reshape(len(X), -1))
    columns = [
        column.to_numpy(float, na_value=0) if column.dtype.kind in "biuf" else pd.factorize(column)[0]
        for _, column in table.items()
    ]
    return np.nan_to_num(np.column_stack(columns).astype(float))
