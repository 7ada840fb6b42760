"""Encodes a table of numbers, categories, dates and text as a numeric matrix."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from whyfit.arrays import BoolArray, FloatArray
from whyfit.data.columns import infer_column_kind, to_float_series
from whyfit.models.columns import to_dense_frame

MAX_ONE_HOT_LEVELS = 40  # a column with more levels is also embedded as text
MAX_ONE_HOT_LEVELS_FOR_TREES = 12  # with more, trees get one column of ordinal codes, which they can split
TEXT_COMPONENTS = 6
MAX_TEXT_SAMPLE_SIZE = 5_000
CYCLE_SECONDS = 86_400 * np.array([365, 7, 1])  # of the month, the weekday and the hour
# On less of a cycle, its sine and cosine are nearly collinear with the trend, and together they extrapolate
# without bound.
MIN_COVERED_CYCLE_FRACTION = 0.9


class TableEncoder(TransformerMixin, BaseEstimator):
    """Encode a raw table as a dense numeric matrix with no missing values. The presets' first step.

    A missing or infinite number is imputed with the column's median, and flagged in an indicator column.
    A categorical column is one-hot encoded on its frequent levels. One with many levels also gets a few
    SVD components of its character n-grams. A date gives a trend, and the sine and cosine of its month,
    weekday and hour. Those of a cycle that the training dates do not span are zero.

    Parameters
    ----------
    for_trees
        If True, nothing is scaled, dates get their month, weekday and hour instead of the sines and cosines
        of those, and a column with many levels gets one column of ordinal codes.

    Examples
    --------
    >>> TableEncoder(for_trees=True).fit_transform(pd.DataFrame({"age": [20, None, 40]})).tolist()
    [[20.0, 0.0], [30.0, 1.0], [40.0, 0.0]]
    """

    date_spans_: Mapping[str, float] = {}  # in seconds, by column; a column without an entry has every cycle

    def __init__(self, for_trees: bool = False) -> None:
        self.for_trees = for_trees

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> FloatArray:
        table = to_dense_frame(X, self)
        self.plain_ = [name for name, dtype in table.dtypes.items() if dtype.kind in "iuf"]
        kinds = {
            name: infer_column_kind(table[name]) for name in table.columns.difference(self.plain_, sort=False)
        }
        self.converted_ = {name: kind for name, kind in kinds.items() if kind != "categorical"}
        self.date_spans_ = {
            name: np.ptp(to_float_series(table[name]).agg(["min", "max"]).to_numpy())
            for name, kind in kinds.items()
            if kind == "date"
        }
        self.levels_: dict[str, list[str]] = {}
        self.texts_: dict[str, Any] = {}
        for name in (name for name in kinds if name not in self.converted_):
            counts = _to_strings(table[name]).value_counts(sort=False).sort_index()
            if len(counts) > MAX_ONE_HOT_LEVELS:
                self.texts_[name] = _fit_text_embedding(
                    counts.index[:: 1 + len(counts) // MAX_TEXT_SAMPLE_SIZE].tolist()
                )
                counts = counts if self.for_trees else counts[counts >= 5].nlargest(MAX_ONE_HOT_LEVELS)
            self.levels_[name] = counts.index.tolist()
        numeric = self._extract_numeric_features(table)
        is_missing = ~np.isfinite(numeric)
        self.gappy_ = is_missing.any(axis=0)
        self.fill_ = np.array(
            [_estimate_median(column[~mask]) for column, mask in zip(numeric.T, is_missing.T, strict=True)],
            dtype=float,
        )
        np.copyto(numeric, self.fill_, where=is_missing)
        self.mean_ = numeric.mean(axis=0)
        # Column by column, so that a large table is never in memory twice.
        self.scale_ = np.array([column.std() if np.ptp(column) else 1.0 for column in numeric.T])
        return self._assemble_output(table, numeric, is_missing)

    def transform(self, X: Any) -> FloatArray:
        table = to_dense_frame(X, self)
        numeric = self._extract_numeric_features(table)
        is_missing = ~np.isfinite(numeric)
        np.copyto(numeric, self.fill_, where=is_missing)
        return self._assemble_output(table, numeric, is_missing)

    def _extract_numeric_features(self, table: pd.DataFrame) -> FloatArray:
        """Return the numeric and date features of `table` as a new column-major array."""
        features = [table[self.plain_].to_numpy(float, na_value=np.nan).T]
        for name, kind in self.converted_.items():
            features.append(to_float_series(table[name]).to_numpy())
            if kind == "date":
                dates = pd.to_datetime(table[name], utc=table[name].dtype == object).dt
                features.extend(self._encode_dates(dates, self.date_spans_.get(name, np.inf)))
        return np.ascontiguousarray(np.vstack(features)).T

    def _encode_dates(self, dates: Any, span_seconds: float) -> list[FloatArray]:
        """Return the month, weekday and hour as fractions of their periods, or as sine and cosine pairs."""
        phases = [
            values.to_numpy(float) / period
            for values, period in ((dates.month, 12), (dates.day_of_week, 7), (dates.hour, 24))
        ]
        if self.for_trees:
            return phases
        is_covered = span_seconds >= MIN_COVERED_CYCLE_FRACTION * CYCLE_SECONDS
        return [
            function(2 * np.pi * phase).round(12) * is_cycle_covered
            for phase, is_cycle_covered in zip(phases, is_covered, strict=True)
            for function in (np.sin, np.cos)
        ]

    def _assemble_output(self, table: pd.DataFrame, numeric: FloatArray, is_missing: BoolArray) -> FloatArray:
        """Return `numeric`, scaled in place, followed by the missing-value indicators and the categories."""
        if not self.for_trees:
            numeric -= self.mean_
            numeric /= self.scale_
        blocks = [is_missing[:, self.gappy_]] if self.gappy_.any() else []
        for name, levels in self.levels_.items():
            codes, values = pd.factorize(_to_strings(table[name]))
            blocks.append(self._encode_levels(values, levels)[codes])
            if name in self.texts_:
                blocks.append(self.texts_[name].transform(values.tolist())[codes])
        return np.hstack([numeric, *blocks], dtype=float) if blocks else numeric

    def _encode_levels(self, values: pd.Index, levels: list[str]) -> Any:
        """Return one row per distinct value in `values`: its ordinal code, or its one-hot encoding."""
        if self.for_trees and len(levels) > MAX_ONE_HOT_LEVELS_FOR_TREES:
            # An unseen value gets the code of its sort position, so it is not merged with the first level.
            return np.searchsorted(np.array(levels, dtype=object), np.asarray(values, dtype=object))[:, None]
        return pd.Index(levels, dtype=values.dtype).get_indexer(values)[:, None] == np.arange(len(levels))


def _to_strings(column: pd.Series) -> pd.Series:
    """Return `column` as strings, with the empty string for a missing value."""
    return column.astype("string").fillna("")


def _estimate_median(values: FloatArray) -> float:
    """Return the median of at most 50,000 evenly spaced `values`, or 0 if there are none."""
    return float(np.median(values[:: 1 + len(values) // 50_000])) if len(values) else 0.0


def _fit_text_embedding(values: list[str]) -> Any:
    """Return a fitted pipeline that maps a string to the SVD components of its character n-grams."""
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3), lowercase=False)
    return make_pipeline(vectorizer, TruncatedSVD(TEXT_COMPONENTS, n_iter=2, random_state=0)).fit(values)
