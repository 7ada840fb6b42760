"""Lesson: feature crosses, feature hashing and FTRL-Proximal."""

import numpy as np
from scipy.special import expit

from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.models.crosses import HashedCrosses
from whyfit.models.ftrl import FTRLClassifier

ALPHA = 0.5


def build_lesson(builder: LessonBuilder, l1: float = 3.0, buckets: int = 8, seed: int = 0) -> None:
    builder.add_lead(
        "Crossed features let a linear model learn combinations, hashing bounds their "
        "number, and FTRL keeps most weights at exactly zero."
    )
    _add_feature_cross_section(builder, buckets)
    _add_ftrl_update_section(builder)
    builder.add_heading("Exact zeros")
    rng = np.random.default_rng(seed)
    X = (rng.random((1_000, 60)) < 0.08).astype(float)
    y = (rng.random(len(X)) < expit(X[:, :6] @ [3, -3, 3, -3, 3, -3])).astype(int)
    model, sgd_weights = FTRLClassifier(ALPHA, l1=l1, l2=0, fit_intercept=False).fit(X, y), np.zeros(60)
    for row, label in zip(X, y, strict=True):
        sgd_weights -= 0.1 * ((expit(row @ sgd_weights) - label) * row + l1 / len(X) * np.sign(sgd_weights))
    weights = model.coef_[0]
    builder.add_step(
        f"Of 60 features, the first 6 matter. After {len(X):,} rows with l1 = {format_decimal(l1)}, FTRL "
        f"has {(weights == 0).sum()} weights at exactly zero. "
        "Plain steps along the same penalty's subgradient have "
        f"{(sgd_weights == 0).sum()}: they hop across zero, and don't land on it."
    )
    builder.add_chart(
        "The weights after one pass",
        "A weight at exactly zero need not be stored or served.",
        "feature",
        "weight",
        make_series(range(1, 61), sgd_weights, "plain L1 steps", "train", "points"),
        make_series(range(1, 61), weights, "FTRL", "validation", "points"),
    )
    builder.add_check(
        "The zeros are the weights whose |z| is within l1",
        (weights == 0).sum(),
        (np.abs(model.z_[0, :-1]) <= l1).sum(),
        0,
    )
    builder.add_question(
        "Why can't two separate features express “one or the other, but not both”?",
        "Their weights add, so one can't change the other's effect.",
    )
    builder.add_question(
        "Which weights does one row change?",
        "Only those of its active features: elsewhere x, and so the gradient, is zero.",
    )


def _add_feature_cross_section(builder: LessonBuilder, bucket_count: int) -> None:
    pairs = np.array([("phone", "day"), ("phone", "night"), ("desk", "day"), ("desk", "night")])
    y, X_additive = (
        np.array([0.0, 1, 1, 0]),
        np.column_stack([np.ones(4), pairs[:, 0] == "phone", pairs[:, 1] == "day"]),
    )
    bucket_indices = HashedCrosses(n_features=bucket_count).fit_transform(pairs).indices
    additive_fit, crossed_fit, hashed_fit = (
        X @ np.linalg.lstsq(X, y)[0] for X in (X_additive, np.eye(4), np.eye(bucket_count)[bucket_indices])
    )
    builder.add_step(
        "People click on a phone by night, and at a desk by day. A cross "
        "gives each combination a weight of its own."
    )
    builder.add_table(
        {
            "device": pairs[:, 0],
            "time": pairs[:, 1],
            "click": y,
            "best fit, separate": additive_fit,
            "crossed": crossed_fit,
            "bucket": bucket_indices,
            "hashed": hashed_fit,
        }
    )
    collision_count = 4 - len(set(bucket_indices))
    builder.add_step(
        f"Hashing sends each combination to one of {bucket_count} buckets, so no list of them is needed. "
        + (
            f"Here that makes {collision_count} collision{'s' * (collision_count > 1)}, and "
            "combinations that collide share a weight."
            if collision_count
            else "None collide here. With fewer buckets some would, and would share a weight."
        )
    )
    builder.add_check(
        "Separate features do no better than a constant", np.mean((additive_fit - y) ** 2), y.var()
    )
    builder.add_check("The cross fits exactly", np.mean((crossed_fit - y) ** 2), 0)


def _add_ftrl_update_section(builder: LessonBuilder) -> None:
    builder.add_heading("FTRL-Proximal, step by step")
    builder.add_step(
        f"Follow one feature that is active in five rows, with α = {ALPHA} and l1 = 0.6. Its gradient "
        "is g = (p - y)·x. It keeps s, the root of its summed g², and z, "
        "which gains g - w × (the rise in s) / α. The weight is zero while |z| ≤ l1, and otherwise:",
        "w = -(z - sign(z)·l1) × α / (1 + s)",
        r"w = -\,(z - \operatorname{sign}(z)\,l_1)\,\frac{\alpha}{1+s}",
    )
    labels, rows, z, s, w = (1, 1, 1, 0, 1), [], 0.0, 0.0, 0.0
    for y in labels:
        p = float(expit(w))
        s_increment = float(np.hypot(s, p - y)) - s
        z, s = z + p - y - w * s_increment / ALPHA, s + s_increment
        w = 0.0 if abs(z) <= 0.6 else -(z - np.sign(z) * 0.6) * ALPHA / (1 + s)
        rows.append((y, p, p - y, s, z, w))
    builder.add_table(dict(zip(("y", "p", "g", "s", "z", "w"), zip(*rows, strict=True), strict=True)))
    model = FTRLClassifier(ALPHA, l1=0.6, l2=0, fit_intercept=False).fit(np.ones((5, 1)), labels)
    builder.add_check("`whyfit.FTRLClassifier` reaches the same weight", model.coef_[0, 0], w)
