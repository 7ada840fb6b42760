"""Small models on raw columns, which find the features that nearly determine the target.

A model's *relative error* is its squared error on the test rows divided by that of the training mean.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Literal

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.tree import DecisionTreeRegressor

from whyfit.arrays import FloatArray, IndexArray
from whyfit.checks.leakage.leak_sample import LeakSample
from whyfit.checks.thresholds import MAX_DISCRETE_LEVELS
from whyfit.data.columns import factorize_column
from whyfit.stats.formula_fit import compute_index_error

# A column whose bins explain less of the target is far from every threshold of a leak, and gets no model.
MIN_SCREENED_FRACTION = 0.25
# The same for a pattern that holds without exception, such as a value that a part of one class has.
MIN_PATTERN_FRACTION = 0.1
# A column copies the target in part if it has less error than this in at least so many filled-in rows.
MAX_PARTIAL_COPY_ERROR, MIN_PARTIAL_COPY_ROWS = 0.005, 30
MAX_EXCESS_BAND_ERROR = 0.2  # over exact bands; a tenth of the rows at a random level cause this much
MAX_COMPARED_COLUMNS = 60  # the strongest other columns, which a suspect has to outperform
PRIOR_WEIGHT = 0.1  # of the overall mean in each level's mean, in rows; it only fills in unseen levels
SIMPLER_MODEL_TOLERANCE = 0.01  # the extra relative error at which a simpler model is still preferred
MAX_LOG_PROBABILITY = -20  # below this, missing values did not all fall into one class by chance


@dataclass(frozen=True)
class LeakyFeature:
    """A column, or a formula of a few columns, with the relative error of a model that uses nothing else."""

    columns: tuple[str, ...]
    kind: Literal["values", "levels", "missingness", "partial", "sum", "formula"]
    relative_error: float

    @property
    def suspects(self) -> tuple[str, ...]:
        """The fewest of `columns` whose removal ends the leak."""
        return self.columns


class LeakProbe:
    """Fits small models on a sample of the rows, with numbers ranked so that no outlier decides.

    With `class_index`, the target is whether a row is of that class. `removed_columns` are left out.
    """

    def __init__(
        self, sample: LeakSample, class_index: int | None = None, removed_columns: Collection[str] = ()
    ) -> None:
        self.class_index, self._sample = class_index, sample
        self.splits, self.is_regression = sample.splits, sample.is_regression
        self.y = sample.y if class_index is None else (sample.y == class_index).astype(np.intp)
        self.target = sample.target if class_index is None else self.y[:, None].astype(float)
        self._explained_fractions = sample.compute_explained_fractions(class_index).drop(
            list(removed_columns), errors="ignore"
        )
        # Sorting by strength makes the results independent of the original column order.
        self.table = sample.table[self._explained_fractions.index]

    @cached_property
    def numbers(self) -> pd.DataFrame:
        """The numeric and date columns of `table` that vary, as floats with NaN where missing."""
        return self._sample.numbers[[name for name in self.table if name in self._sample.numbers]]

    @cached_property
    def strong_features(self) -> list[LeakyFeature]:
        """The columns that may determine the target alone, by ascending relative error."""
        names = self._explained_fractions.index[self._explained_fractions > MIN_SCREENED_FRACTION]
        return sorted(map(self.score_column, names), key=attrgetter("relative_error"))

    def list_level_features(self) -> list[LeakyFeature]:
        """Return the missing indicators and levels that explain `MIN_PATTERN_FRACTION` of the target."""
        names = self._explained_fractions.index[self._explained_fractions > MIN_PATTERN_FRACTION]
        unscored = [LeakyFeature((name,), "missingness", 1.0) for name in names]
        unscored += [LeakyFeature((name,), "levels", 1.0) for name in names]
        features = [
            replace(feature, relative_error=self._compute_level_mean_error(self.encode_levels(feature)))
            for feature in unscored
        ]
        return [feature for feature in features if feature.relative_error < 1 - MIN_PATTERN_FRACTION]

    def compute_linear_error(self, name: str) -> float:
        """Return the relative error of a linear model of the unranked target on the numeric column `name`."""
        column = self.numbers[name]
        return float(1 - np.corrcoef(column.fillna(column.mean()), self.y)[0, 1] ** 2)

    def score_column(self, name: str) -> LeakyFeature:
        """Return the relative error of the simplest good model of the target on column `name` alone."""
        column = self.table[name]
        codes = factorize_column(column)
        if name not in self.numbers or codes.max() < MAX_DISCRETE_LEVELS:
            feature = LeakyFeature((name,), "levels", self._compute_level_mean_error(codes))
        else:
            feature = LeakyFeature((name,), "values", self._compute_tree_error(name))
            # "Zero or not" is two levels, whatever the other values are.
            mode_error = self._compute_level_mean_error(_encode_non_mode(codes))
            if mode_error <= feature.relative_error + SIMPLER_MODEL_TOLERANCE:
                feature = LeakyFeature((name,), "levels", mode_error)
        is_missing = column.isna().to_numpy().astype(np.intp)
        missingness_error = self._compute_level_mean_error(is_missing) if is_missing.any() else 1.0
        # If the missing indicator does about as well as the values, it is the simpler explanation.
        if missingness_error < min(1.2 * feature.relative_error + SIMPLER_MODEL_TOLERANCE, 1):
            return LeakyFeature((name,), "missingness", missingness_error)
        if self.is_regression and name in self.numbers and feature.relative_error > SIMPLER_MODEL_TOLERANCE:
            return self._find_partial_copy(name, codes) or feature
        return feature

    def _find_partial_copy(self, name: str, codes: IndexArray) -> LeakyFeature | None:
        """Return column `name` if it copies the target wherever it is neither missing nor at its mode."""
        values = self.numbers[name].to_numpy()
        is_set = np.isfinite(values) & (_encode_non_mode(codes) == 1)
        if is_set.sum() < MIN_PARTIAL_COPY_ROWS or is_set.mean() > 1 - MIN_PATTERN_FRACTION / 2:
            return None
        error = compute_index_error(values[is_set], self.y[is_set], is_discrete=False)
        return LeakyFeature((name,), "partial", error) if error < MAX_PARTIAL_COPY_ERROR else None

    def compute_error_without(self, names: Collection[str]) -> float:
        """Return the lower relative error of a forest and a ridge regression on all columns but `names`.

        Both are fitted because any column looks decisive next to a weak model.
        """
        remaining = [name for name in self.table.columns if name not in names][:MAX_COMPARED_COLUMNS]
        if not remaining:
            return 1.0
        models = (
            ExtraTreesRegressor(25, min_samples_leaf=3, max_features=0.6, random_state=0),
            RidgeCV((0.01, 1, 10)),
        )
        predictions = []
        for train, test in self.splits:
            X = np.hstack([self.encode_column(name, train) for name in remaining])
            predictions.append(
                [model.fit(X[train], self.target[train].squeeze()).predict(X[test]) for model in models]
            )
        errors = (
            self._compute_relative_error([by_model[index] for by_model in predictions])
            for index in range(len(models))
        )
        return min(*errors, 1.0)

    def has_single_class_missingness(self, name: str) -> bool:
        """Return whether column `name` is missing, or is present, in only one class, beyond chance."""
        return self.has_single_class_level(LeakyFeature((name,), "missingness", 1.0))

    def has_single_class_level(self, feature: LeakyFeature) -> bool:
        """Return whether the rows with the commonest level of `feature`, or the others, are of one class."""
        is_non_mode = _encode_non_mode(self.encode_levels(feature)) == 1
        return not self.is_regression and any(
            len(labels)
            and (labels == labels[0]).all()
            and len(labels) * np.log((self.y == labels[0]).mean()) < MAX_LOG_PROBABILITY
            for labels in (self.y[is_non_mode], self.y[~is_non_mode])
        )

    def compute_band_error(self, feature: LeakyFeature) -> float:
        """Return the relative error of predicting the levels of `feature` by thresholds on the target."""
        codes = self.encode_levels(feature)
        # Exact bands leave the sum of the cubes of their fractions. Other levels are not worth a fit each.
        if feature.relative_error > ((np.bincount(codes) / len(codes)) ** 3).sum() + MAX_EXCESS_BAND_ERROR:
            return 1.0
        return compute_index_error(self.y.astype(float), codes.astype(float), is_discrete=True)

    def encode_levels(self, feature: LeakyFeature) -> IndexArray:
        """Return the level codes of a one-column `feature`. A continuous column has two: its mode or not."""
        (name,) = feature.columns
        column = self.table[name].isna() if feature.kind == "missingness" else self.table[name]
        codes = factorize_column(column)
        return (
            _encode_non_mode(codes) if name in self.numbers and codes.max() >= MAX_DISCRETE_LEVELS else codes
        )

    def encode_column(self, name: str, train: IndexArray) -> FloatArray:
        """Return column `name` as ranks, or one-hot encoded by the levels that are frequent in `train`."""
        if name in self.numbers:
            # Missing values rank below all others.
            ranks = rankdata(self.numbers[name].to_numpy(), nan_policy="omit")
            return np.asarray(np.nan_to_num(ranks / np.isfinite(ranks).sum(), nan=-0.2)[:, None])
        codes = factorize_column(self.table[name])
        frequent_codes = np.flatnonzero(np.bincount(codes[train]) >= max(len(train) / 50, 3))
        return np.asarray(codes[:, None] == (frequent_codes if len(frequent_codes) else [0]), dtype=float)

    def _compute_tree_error(self, name: str) -> float:
        """Return the relative error of a small regression tree on the ranks of column `name`."""
        X = self.encode_column(name, self.splits[0][0]).astype(np.float32)
        tree = DecisionTreeRegressor(
            max_leaf_nodes=24, min_samples_leaf=3, min_impurity_decrease=1e-3 * self.target.var(axis=0).mean()
        )
        return self._compute_relative_error(
            [tree.fit(X[train], self.target[train]).predict(X[test]) for train, test in self.splits]
        )

    def _compute_level_mean_error(self, codes: IndexArray) -> float:
        """Return the relative error of predicting the mean target of the training rows with the same code."""
        predictions = []
        for train, test in self.splits:
            target = self.target[train]
            counts = np.bincount(codes[train], minlength=codes.max() + 1)
            sums = np.column_stack([np.bincount(codes[train], output, len(counts)) for output in target.T])
            means = (sums + PRIOR_WEIGHT * target.mean(axis=0)) / (counts + PRIOR_WEIGHT)[:, None]
            predictions.append(means[codes[test]])
        return self._compute_relative_error(predictions)

    def _compute_relative_error(self, predictions_by_split: list[FloatArray]) -> float:
        """Return the total squared error of the test predictions, divided by that of the training mean."""
        error = baseline_error = 0.0
        for y_pred, (train, test) in zip(predictions_by_split, self.splits, strict=True):
            error += float(((y_pred.reshape(len(test), -1) - self.target[test]) ** 2).sum())
            baseline_error += float(((self.target[train].mean(axis=0) - self.target[test]) ** 2).sum())
        return error / baseline_error if baseline_error else 1.0


def _encode_non_mode(codes: IndexArray) -> IndexArray:
    """Return 0 where `codes` has its commonest value, and 1 elsewhere."""
    return np.asarray(codes != np.bincount(codes).argmax(), dtype=np.intp)
