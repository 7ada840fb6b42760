"""Preprocessing steps that are fitted on the whole table before it is split."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE, RandomOverSampler
from sklearn.feature_selection import SelectKBest

from real_data_faults.scenario import SCORINGS, SPLITS, Scenario, compute_optimism, sample_item

MAX_WIDE_TEST_ROWS = 1_000  # bounds the run time with thousands of columns


@dataclass(frozen=True)
class LeakyStep:
    scenario: Scenario  # with the table before the step
    prepare: Callable  # maps (X, y) to a new X or a new (X, y)
    transform_new: Callable  # maps (X, y, X_new) to X_new as it is prepared in production, without targets
    code: str
    columns: tuple[str, ...]
    description: str

    def prepare_data(self, X, y):
        """Return (X, y) after the step."""
        result = self.prepare(X, y)
        return result if isinstance(result, tuple) else (result, y)

    def compute_leak_free_loss(self, X, y, X_new, y_new):
        """Return the loss on the new rows with the step and the model fitted on `X` and `y` only."""
        return self.scenario.compute_refit_loss(
            *self.prepare_data(X, y), self.transform_new(X, y, X_new), y_new
        )

    def measure_effects(self):
        """Yield the optimism against the test set, and against fitting the step inside each fold.

        The second comparison excludes a table whose training rows are merely easier than its test set.
        """
        scenario, table = self.scenario, self.scenario.table
        reported_loss = scenario.compute_cv_loss(*self.prepare_data(table.X, table.y))
        test_loss = self.compute_leak_free_loss(table.X, table.y, table.X_test, table.y_test)
        yield compute_optimism(reported_loss, test_loss)
        cv_loss = scenario.compute_cv_loss(table.X, table.y, self.compute_leak_free_loss)
        yield compute_optimism(reported_loss, cv_loss)


def _truncate_train_set(scenario, row_count):
    return scenario.replace_data(X=scenario.table.X[:row_count], y=scenario.table.y[:row_count])


def _pass_through(X, y, X_new):
    return X_new


def sample_target_encoding(rng, splits, is_smoothed=False, is_leave_one_out=False):
    scenario = Scenario.sample_randomly(rng, ("regression", "binary"), splits)
    cardinalities = scenario.table.X.dropna(axis=1).nunique()
    min_levels = 4 if is_leave_one_out else 40  # a plain mean over many rows leaks almost nothing
    candidates = cardinalities.index[cardinalities.between(min_levels, len(scenario.table.y) // 2)]
    key = sample_item(rng, candidates.tolist() or ["zip"])
    if key == "zip" or rng.random() < 0.4:  # the tables have no text column of high cardinality
        key, level_count = "zip", sample_item(rng, (100, 300, 700))
        scenario = scenario.transform_features(
            lambda X: X.assign(zip=[f"Z{level}" for level in rng.integers(level_count, size=len(X))])
        )
    column = key if key == "zip" else sample_item(rng, (key, f"{key}_mean"))
    prior_weight = sample_item(rng, (1, 5, 20)) if is_smoothed else 0
    decimals = sample_item(rng, (15, 15, 4))

    def transform_new(X, y, X_new):
        by_level = y.groupby(X[key])
        means = (by_level.sum() + prior_weight * y.mean()) / (by_level.size() + prior_weight)
        return X_new.assign(**{column: X_new[key].map(means).fillna(y.mean()).round(decimals)})

    def encode_targets(X, y):
        if not is_leave_one_out:
            return transform_new(X, y, X)
        by_level = y.groupby(X[key])
        leave_one_out_means = (by_level.transform("sum") - y) / (by_level.transform("size") - 1)
        return X.assign(**{column: leave_one_out_means.fillna(y.mean()).round(decimals)})

    levels = f"{scenario.table.X[key].nunique()} levels of {key}"
    description = f"{levels}, prior weight {prior_weight}, {decimals} decimals"
    return LeakyStep(scenario, encode_targets, transform_new, "fitted-before-split", (column,), description)


def sample_imputation_by_class(rng, splits):
    scenario = Scenario.sample_randomly(rng, ("binary", "multiclass"), splits)
    columns = scenario.select_top_columns(sample_item(rng, (1, 1, 3)))
    missing_fraction, statistic = sample_item(rng, (0.1, 0.25, 0.5)), sample_item(rng, ("median", "mean"))

    def add_missing_values(X):
        return X.assign(**{name: X[name].mask(rng.random(len(X)) < missing_fraction) for name in columns})

    def impute_by_class(X, y):
        return X.fillna(X[columns].groupby(y).transform(statistic))

    def transform_new(X, y, X_new):
        return X_new.fillna(X[columns].agg(statistic))

    scenario = scenario.transform_features(add_missing_values)
    description = f"{missing_fraction:.0%} imputed with the {statistic}"
    return LeakyStep(
        scenario, impute_by_class, transform_new, "fitted-before-split", tuple(columns), description
    )


def sample_feature_selection(rng, splits, has_real_columns):
    row_count, noise_count = sample_item(rng, (100, 150, 300)), sample_item(rng, (500, 2_000))
    selected_count = sample_item(rng, (10, 20, 50))
    scenario = _truncate_train_set(Scenario.sample_randomly(rng, ("regression", "binary"), splits), row_count)
    table, medians = scenario.table, scenario.table.X.median(numeric_only=True)
    if table.task == "binary" and table.y.sum() < 15:  # too few positives for every fold to have some
        return None

    def add_noise_columns(X):
        noise = pd.DataFrame(rng.normal(size=(len(X), noise_count)), X.index).add_prefix("g")
        return X[medians.index].fillna(medians).join(noise, rsuffix="_noise") if has_real_columns else noise

    def transform_new(X, y, X_new):
        return X_new.loc[:, SelectKBest(scenario.f_test, k=selected_count).fit(X, y).get_support()]

    def select_features(X, y):
        return transform_new(X, y, X)

    scenario = scenario.replace_data(
        X_test=table.X_test[:MAX_WIDE_TEST_ROWS], y_test=table.y_test[:MAX_WIDE_TEST_ROWS]
    )
    scenario = scenario.transform_features(add_noise_columns)
    description = f"{selected_count} of {noise_count} columns on {row_count} rows"
    return LeakyStep(scenario, select_features, transform_new, "fitted-before-split", (), description)


def sample_oversampling(rng, splits, sampler_class):
    scenario = Scenario.sample_randomly(rng, ("binary",), splits, (*SCORINGS["binary"], "f1", "recall"))
    class_ratio, is_shuffled = sample_item(rng, (0.5, 1.0, 1.0)), sample_item(rng, (False, True))
    positive_fraction = scenario.table.y.mean()
    if positive_fraction / (1 - positive_fraction) > class_ratio / 1.5:  # too balanced to be oversampled
        return None
    description = f"class ratio {class_ratio}, {'shuffled' if is_shuffled else 'appended'}"
    if (
        sampler_class is SMOTE
    ):  # it needs numeric features without missing values, and preserves integer dtypes
        dummies, is_float = pd.get_dummies(scenario.table.X, dtype=int), sample_item(rng, (False, True))
        description += ", floats" if is_float else ", original dtypes"

        def encode_and_impute(X):
            X = pd.get_dummies(X, dtype=int).reindex(columns=dummies.columns, fill_value=0)
            return (X.astype(float) if is_float else X).fillna(dummies.median())

        scenario = scenario.transform_features(encode_and_impute)

    def oversample_rows(X, y):
        X, y = sampler_class(sampling_strategy=class_ratio, random_state=0).fit_resample(X, y)
        order = np.random.default_rng(0).permutation(len(y)) if is_shuffled else np.arange(len(y))
        return X.iloc[order].reset_index(drop=True), y.iloc[order].reset_index(drop=True)

    return LeakyStep(scenario, oversample_rows, _pass_through, "duplicates", (), description)


def sample_jitter_augmentation(rng, splits):
    copy_count, relative_sd = sample_item(rng, (1, 2, 3)), sample_item(rng, (0.01, 0.05, 0.1))
    scenario = Scenario.sample_randomly(rng, ("regression", "binary"), splits)
    scenario = _truncate_train_set(scenario, 1_200 // (copy_count + 1))
    columns = list(scenario.table.X.select_dtypes("number"))

    def augment_rows(X, y):
        shape = (copy_count, len(X), len(columns))
        noises = relative_sd * X[columns].std().to_numpy() * np.random.default_rng(0).normal(size=shape)
        copies = [X.assign(**(X[columns] + noise)) for noise in noises]
        return pd.concat([X, *copies], ignore_index=True), pd.concat(
            [y] * (copy_count + 1), ignore_index=True
        )

    description = f"{copy_count} copies of each row, jitter {relative_sd:.0%}"
    return LeakyStep(scenario, augment_rows, _pass_through, "duplicates", (), description)


def inject_before_call(sample_step, rng):
    """Return a call on data to which a step from `sample_step` was already applied, or None."""
    if (step := sample_step(rng, SPLITS)) is None:
        return None
    X, y = step.prepare_data(step.scenario.table.X, step.scenario.table.y)
    return step.scenario.build_call(X, y, step.code, step.columns, step.description, step.measure_effects)


def inject_as_prepare_option(sample_step, rng):
    """Return a call on the raw data that passes a step from `sample_step` as `prepare`, or None."""
    if (step := sample_step(rng, [split for split in SPLITS if split != "holdout"])) is None:
        return None
    X, y, model = step.scenario.table.X, step.scenario.table.y, step.scenario.build_model()
    return step.scenario.build_call(
        X, y, step.code, step.columns, step.description, step.measure_effects, model, prepare=step.prepare
    )


STEP_SAMPLERS = {
    "target encoding": sample_target_encoding,
    "smoothed encoding": partial(sample_target_encoding, is_smoothed=True),
    "left-one-out encoding": partial(sample_target_encoding, is_leave_one_out=True),
    "fill by class": sample_imputation_by_class,
    "selection from noise": partial(sample_feature_selection, has_real_columns=False),
    "selection from real columns and noise": partial(sample_feature_selection, has_real_columns=True),
    "oversampled copies": partial(sample_oversampling, sampler_class=RandomOverSampler),
    "SMOTE": partial(sample_oversampling, sampler_class=SMOTE),
    "jittered rows": sample_jitter_augmentation,
}
INJECTORS = {
    f"{name}, {suffix}": partial(injector, sample_step)
    for suffix, injector in (("beforehand", inject_before_call), ("prepare=", inject_as_prepare_option))
    for name, sample_step in STEP_SAMPLERS.items()
}
