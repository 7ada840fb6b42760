"""The scenario that a fault is injected into: a table, a model family, a metric and a split."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from holdout_tables import MODEL_FACTORIES, HoldoutTable, build_pipeline, list_table_names, load_holdout_table
from sklearn import metrics
from sklearn.feature_selection import f_classif, f_regression
from sklearn.model_selection import KFold, ShuffleSplit, StratifiedKFold

MIN_EFFECT_SIZE = 0.1  # the fraction of the loss that a fault must add or hide
TASKS = ("regression", "binary", "multiclass")
# None selects whyfit's default metric, for which faults are verified in MSE or the Brier score.
SCORINGS = {
    "regression": (None, None, "r2", "neg_mean_absolute_error"),
    "binary": (None, None, "roc_auc", "neg_log_loss", "accuracy"),
    "multiclass": (None, None, "neg_log_loss", "accuracy"),
}
SPLITS = ("default", "default", "default", "cv=3", "folds", "resamples", "holdout")
HOLDOUT_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class FaultyCall:
    """The arguments of a `whyfit.diagnose` call with an injected fault, and the expected finding."""

    model: Any
    X: Any
    y: Any
    options: dict[str, Any]
    code: str
    columns: tuple[str, ...]  # the finding must name one of these, if there are any
    description: str  # of the sampled table, model, options and severity
    measure_effects: Callable[[], Iterator[float]]  # yields the relative effect in each of its comparisons

    def has_material_effect(self) -> bool:
        """Return whether plain refits show an effect of at least `MIN_EFFECT_SIZE` in every comparison."""
        return all(effect >= MIN_EFFECT_SIZE for effect in self.measure_effects())


def compute_loss_increase(faulty_loss: float, clean_loss: float) -> float:
    """Return the fraction of `clean_loss` by which `faulty_loss` exceeds it."""
    return faulty_loss / clean_loss - 1


def compute_optimism(reported_loss: float, true_loss: float) -> float:
    """Return the fraction of `true_loss` by which `reported_loss` understates it."""
    return 1 - reported_loss / true_loss


def sample_item(rng: np.random.Generator, items: Any) -> Any:
    """Return a random element of `items`. Unlike `rng.choice`, it does not convert it to a NumPy type."""
    items = list(items)
    return items[rng.integers(len(items))]


def take_rows(data: Any, rows: np.ndarray) -> Any:
    """Return the rows of an array, frame or series at the indices `rows`."""
    return data[rows] if isinstance(data, np.ndarray) else data.iloc[rows]


@dataclass(frozen=True, eq=False)
class Scenario:
    table: HoldoutTable
    family: str
    scoring: Any
    split: str
    seed: int

    @classmethod
    def sample_randomly(cls, rng, tasks=TASKS, splits=SPLITS, scorings=None) -> Self:
        """Return a random scenario with one of `tasks`, one of `splits` and one of `scorings`."""
        tables = [table for table in map(load_holdout_table, list_table_names()) if table.task in tasks]
        table = sample_item(rng, tables)
        family, scoring = (
            sample_item(rng, MODEL_FACTORIES),
            sample_item(rng, scorings or SCORINGS[table.task]),
        )
        if family == "forest" and scoring == "neg_log_loss":
            scoring = None  # a few zero probabilities change it by 10%, which would verify a harmless fault
        return cls(table, family, scoring, sample_item(rng, splits), int(rng.integers(1_000)))

    def replace_data(self, **fields) -> Self:
        """Return this scenario with `fields` replaced in its table."""
        return replace(self, table=replace(self.table, **fields))

    def transform_features(self, transform) -> Self:
        """Return this scenario with `transform` applied to the training features and the test features."""
        return self.replace_data(X=transform(self.table.X), X_test=transform(self.table.X_test))

    def build_model(self, X=None):
        return build_pipeline(self.family, self.table.task, X)

    def select_top_columns(self, column_count=3, min_distinct_values=10) -> list[str]:
        """Return the `column_count` numeric columns whose ranks have the highest F statistic."""
        numeric = self.table.X.select_dtypes("number")
        ranks = numeric.loc[:, numeric.nunique() >= min_distinct_values].rank(pct=True).fillna(0.5)
        f_statistics = self.f_test(ranks, self.table.y)[0]
        return list(pd.Series(f_statistics, ranks.columns).nlargest(column_count).index)

    @property
    def f_test(self):
        return f_regression if self.table.task == "regression" else f_classif

    @property
    def splitter(self):
        if self.split == "unshuffled":
            return KFold(5)
        if self.split in ("resamples", "holdout"):
            split_count = 1 if self.split == "holdout" else 5
            return ShuffleSplit(split_count, test_size=HOLDOUT_FRACTION, random_state=self.seed)
        splitter_class = KFold if self.table.task == "regression" else StratifiedKFold
        return splitter_class(3 if self.split == "cv=3" else 5, shuffle=True, random_state=self.seed)

    def make_splits(self, y) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the sorted training indices and test indices of each split."""
        if self.split == "last fifth":
            train, test = np.split(np.arange(len(y)), [len(y) * 4 // 5])
            return [(train, test)]
        return [(np.sort(train), np.sort(test)) for train, test in self.splitter.split(y, y)]

    def compute_refit_loss(self, X, y, X_new, y_new) -> float:
        """Return the loss on the new rows after a fit on `X` and `y`, or infinity if `y` has one class."""
        if y.nunique() == 1:
            return np.inf
        return self.compute_model_loss(self.build_model(X).fit(X, y), X_new, y_new)

    def compute_test_loss(self, X, y) -> float:
        """Return the loss on the table's test set after a fit on `X` and `y`."""
        return self.compute_refit_loss(X, y, self.table.X_test, self.table.y_test)

    def compute_cv_loss(self, X, y, compute_loss=None) -> float:
        """Return the mean of `compute_loss`, by default `compute_refit_loss`, over this scenario's splits."""
        compute_loss = compute_loss or self.compute_refit_loss
        losses = [
            compute_loss(take_rows(X, train), take_rows(y, train), take_rows(X, test), take_rows(y, test))
            for train, test in self.make_splits(y)
        ]
        return float(np.mean(losses))

    def compute_model_loss(self, fitted, X, y) -> float:
        """Return the distance of the score of `fitted` on `X` and `y` from the metric's perfect value."""
        if self.table.task == "regression":
            return self.compute_regression_loss(y, fitted.predict(X))
        if self.scoring not in (None, "neg_log_loss"):
            perfect_score = 1 if isinstance(self.scoring, str) else 0  # a scorer object is a negated cost
            return perfect_score - metrics.get_scorer(self.scoring)(fitted, X, y)
        # Either side of a split can lack a class.
        classes = np.union1d(fitted.classes_, self.table.y)
        y_proba = pd.DataFrame(fitted.predict_proba(X), columns=fitted.classes_)
        y_proba = y_proba.reindex(columns=classes, fill_value=0.0).clip(0, 1)
        return (metrics.log_loss if self.scoring else metrics.brier_score_loss)(y, y_proba, labels=classes)

    def compute_regression_loss(self, y_true, y_pred) -> float:
        """Return 1 - R², MAE or MSE, according to `scoring`."""
        if self.scoring == "r2":
            return 1 - metrics.r2_score(y_true, y_pred)
        return (metrics.mean_absolute_error if self.scoring else metrics.mean_squared_error)(y_true, y_pred)

    def build_call(self, X, y, code, columns, description, measure_effects, model=None, **options):
        """Return the `FaultyCall` on `X` and `y`, with this scenario's model, metric and split.

        A `validation` option replaces this scenario's holdout.
        """
        if self.scoring is not None:
            options["scoring"] = self.scoring
        if self.split in ("holdout", "last fifth") and "validation" not in options:
            [(train, test)] = self.make_splits(y)
            options["validation"] = take_rows(X, test), take_rows(y, test)
            X, y = take_rows(X, train), take_rows(y, train)
        if self.split in ("cv=3", "folds", "resamples", "unshuffled"):
            options["cv"] = 3 if self.split == "cv=3" else self.splitter
        setup = f"{self.table.name}, {self.family}, {self.scoring or 'default'}, {self.split} split"
        model = self.build_model(X) if model is None else model
        return FaultyCall(
            model, X, y, options, code, tuple(columns), f"{setup}, {description}", measure_effects
        )
