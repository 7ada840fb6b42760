"""Scenarios with a weak subgroup or with miscalibrated probabilities."""

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from synthetic_faults.losses import compute_cv_loss
from synthetic_faults.sampling import (
    CLASSIFICATION,
    make_frame,
    sample_coefficients,
    sample_model,
    sample_size,
    sample_targets,
    sample_task,
)
from synthetic_faults.scenario import Scenario

MIN_SUBGROUP_LOSS_RATIO = 1.25  # of all rows to the rows outside the subgroup
MAX_CALIBRATED_LOSS_RATIO = 0.88  # of the calibrated model to the original


def _inject_weak_subgroup(rng, transform_signal, is_numeric=False):
    """Return a scenario whose signal is transformed in one category or one numeric region, or None."""
    task, X = sample_task(rng), rng.normal(size=(sample_size(rng, 800, 8_000), 5))
    signal = X @ sample_coefficients(rng)
    table = make_frame(X).assign(site=rng.choice(list("abcdefg"), len(X)))
    in_subgroup = (X[:, 0] > 0.4) & (X[:, 1] > 0.3) if is_numeric else (table.site == "c").to_numpy()
    y = sample_targets(rng, np.where(in_subgroup, transform_signal(signal), signal), task, 0.5)
    model = make_pipeline(
        make_column_transformer(("drop", ["site"]), remainder="passthrough"),
        sample_model(rng, task, "linear"),
    )
    loss = compute_cv_loss(model, table, y)
    if loss < MIN_SUBGROUP_LOSS_RATIO * compute_cv_loss(model, table[~in_subgroup], y[~in_subgroup]):
        return None
    return Scenario(model, table, y, {"weak-subgroup": ("c0", "c1") if is_numeric else ("site",)})


def inject_category_offset(rng):
    return _inject_weak_subgroup(rng, lambda signal: signal + rng.uniform(1, 2.5))


def inject_category_sign_flip(rng):
    return _inject_weak_subgroup(rng, np.negative)


def inject_region_offset(rng):
    return _inject_weak_subgroup(rng, lambda signal: signal - rng.uniform(1.5, 3), is_numeric=True)


def _verify_miscalibration(model, X, y):
    """Return the scenario if calibrating `model` reduces its loss enough, and otherwise None."""
    calibrated_loss = compute_cv_loss(CalibratedClassifierCV(model), X, y)
    if calibrated_loss < MAX_CALIBRATED_LOSS_RATIO * compute_cv_loss(model, X, y):
        return Scenario(model, X, y, {"miscalibrated": ()})
    return None


def inject_correlated_naive_bayes_features(rng):
    X = rng.normal(size=(sample_size(rng, 500, 8_000), 3))
    noisy_copies = np.repeat(X, 6, axis=1) + 0.2 * rng.normal(size=(len(X), 18))
    y = sample_targets(rng, X @ sample_coefficients(rng, 3), CLASSIFICATION, 1.3)
    return _verify_miscalibration(GaussianNB(), noisy_copies, y)


def inject_balanced_class_weights(rng):
    X = rng.normal(size=(sample_size(rng, 500, 8_000), 5))
    y = sample_targets(rng, X @ sample_coefficients(rng) - 1.5, CLASSIFICATION, 1.0)
    return _verify_miscalibration(LogisticRegression(class_weight="balanced"), X, y)


BUILDERS = {
    "offset in a category": inject_category_offset,
    "reversed in a category": inject_category_sign_flip,
    "offset in a corner": inject_region_offset,
    "naive bayes on echoes": inject_correlated_naive_bayes_features,
    "balanced weights": inject_balanced_class_weights,
}
