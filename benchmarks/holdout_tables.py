"""Twenty public tables, each split into a training set and a test set, and typical pipelines for them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tables import DATA_DIRECTORY

TABLE_DIRECTORY = DATA_DIRECTORY / "field"
MAX_TRAIN_ROWS, MAX_TRAIN_FRACTION = 1_200, 0.6

# A (regressor, classifier) pair of factories for each model family.
MODEL_FACTORIES = {
    "linear": (Ridge, lambda: LogisticRegression(max_iter=1_000)),
    "forest": (
        lambda: RandomForestRegressor(50, random_state=0),
        lambda: RandomForestClassifier(50, random_state=0),
    ),
    "boosting": (
        lambda: HistGradientBoostingRegressor(random_state=0),
        lambda: HistGradientBoostingClassifier(random_state=0),
    ),
}


@dataclass(frozen=True, eq=False)
class HoldoutTable:
    """The rows to diagnose, and a test set that no diagnosis is given."""

    name: str
    task: str  # "regression", "binary" or "multiclass"
    X: pd.DataFrame
    y: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series


@cache
def _read_manifest() -> pd.DataFrame:
    manifest = pd.read_csv(TABLE_DIRECTORY / "MANIFEST.tsv", sep="\t")
    return manifest.set_index(manifest["file"].str.removesuffix(".csv.gz"))


def list_table_names() -> list[str]:
    return list(_read_manifest().index)


def read_reference_losses() -> pd.Series:
    """Return the test loss of the reference ensemble, by table name."""
    return pd.read_csv(TABLE_DIRECTORY / "reference.tsv", sep="\t", index_col="table")["sealed_loss"]


@cache
def load_holdout_table(name: str) -> HoldoutTable:
    """Return the table `name`, with the rarer of two classes as 1. It is cached: do not mutate it."""
    entry = _read_manifest().loc[name]
    X = pd.read_csv(TABLE_DIRECTORY / entry["file"])
    y, task = X.pop(entry["target"]), entry["task"]
    if task == "classification":
        task = "binary" if y.nunique() == 2 else "multiclass"
    if task == "binary":
        y = (y == y.value_counts().idxmin()).astype(int)
    train_size = min(MAX_TRAIN_ROWS, int(MAX_TRAIN_FRACTION * len(y)))
    return HoldoutTable(name, task, X[:train_size], y[:train_size], X[train_size:], y[train_size:])


def build_pipeline(family: str, task: str, X: pd.DataFrame | np.ndarray | None = None) -> Pipeline:
    """Return a pipeline that imputes, scales and one-hot encodes before a model of `family`.

    It selects columns by name if `X` is a frame, treats all as numeric if `X` is an array, and selects them
    by dtype at fit time if `X` is None.
    """
    estimator = MODEL_FACTORIES[family][task != "regression"]()
    numeric_steps = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    if isinstance(X, np.ndarray):
        return make_pipeline(*numeric_steps, estimator)
    text_steps = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    )
    numeric_columns = make_column_selector(dtype_include="number")
    text_columns = make_column_selector(dtype_exclude=["number", "datetime"])
    if X is not None:
        numeric_columns, text_columns = numeric_columns(X), text_columns(X)
    transformers = [("numbers", numeric_steps, numeric_columns), ("text", text_steps, text_columns)]
    return make_pipeline(ColumnTransformer(transformers), estimator)
