"""Lesson: the training loop that most models share, and two models that use no gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from whyfit.arrays import FloatArray
from whyfit.lessons.blocks import FlowDiagram
from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.lessons.toy_data import EIGHT_POINTS
from whyfit.results.charts import PALETTE
from whyfit.stats.calculators import check_gradient

# Scaled to about unit variance, so that one learning rate suits every model.
X, Y = (EIGHT_POINTS.x - 4.5) / 2, (EIGHT_POINTS.y - 9) / 4
LABELS = np.array([-1.0, -1, -1, 1, -1, 1, 1, 1])


def _predict_with_network(w: FloatArray) -> FloatArray:
    """Return the output on `X` of a network with two tanh units and weights `w`."""
    return np.asarray(np.tanh(np.outer(X, w[:2])) @ w[2:])


# Each model's loss name, loss function and parameter count.
MODELS: dict[str, tuple[str, Callable[[FloatArray], Any], int]] = {
    "linear regression": ("squared error", lambda w: np.mean((w[0] + w[1] * X - Y) ** 2), 2),
    "logistic regression": ("log loss", lambda w: np.mean(np.logaddexp(0, -LABELS * (w[0] + w[1] * X))), 2),
    "small network": ("squared error", lambda w: np.mean((_predict_with_network(w) - Y) ** 2), 4),
    "SVM": (
        "hinge + penalty",
        lambda w: np.mean(np.maximum(1 - LABELS * (w[0] + w[1] * X), 0)) + 0.05 * w[1] ** 2,
        2,
    ),
}


def build_lesson(builder: LessonBuilder, rate: float = 0.1, seed: int = 0) -> None:
    builder.add_lead(
        "Most learners run one loop. They differ in what they predict with, and in which loss they measure."
    )
    builder.add_blocks(
        FlowDiagram(
            ("predict", "measure the loss", "find the downhill direction", "take a step"), repeats=True
        )
    )
    builder.add_step(
        "The step moves each parameter against its slope.",
        "w ← w - rate × ∂loss/∂w",
        r"w \leftarrow w - \text{rate} \cdot \frac{\partial\,\text{loss}}{\partial w}",
    )
    rng, loss_histories, rows = np.random.default_rng(seed), {}, []
    for name, (loss_name, compute_loss, parameter_count) in MODELS.items():
        weights = [rng.uniform(-0.3, 0.3, parameter_count).round(2)]
        for _ in range(15):
            weights.append(
                weights[-1]
                - rate * np.array(check_gradient(compute_loss, np.zeros_like, weights[-1]).numeric)
                if compute_loss(weights[-1]) < 1e6
                else weights[-1]
            )
        loss_histories[name] = [compute_loss(w) for w in weights]
        rows.append((name, loss_name, *(", ".join(format_decimal(v, 3) for v in w) for w in weights[:2])))
    y_pred, loss_histories["boosting"] = np.zeros(len(Y)), []
    for _ in range(16):
        loss_histories["boosting"].append(float(np.mean((Y - y_pred) ** 2)))
        y_pred = y_pred + rate * min(
            _predict_with_all_stumps(Y - y_pred), key=lambda stump: np.mean((Y - y_pred - stump) ** 2)
        )
    rows.append(("boosting", "squared error", "no tree", "one small tree"))
    builder.add_step(
        f"Here is one real step of each, at rate {format_decimal(rate)}, on eight rows. Boosting "
        "steps by adding a tree that is fitted to what is still unexplained."
    )
    before, after = ([history[step] for history in loss_histories.values()] for step in (0, 1))
    builder.add_table(
        {
            **dict(zip(("learner", "loss", "from", "to"), zip(*rows, strict=True), strict=True)),
            "before": before,
            "after": after,
        }
    )
    for name, history in loss_histories.items():
        builder.add_check(f"The step lowers the loss of {name}", history[1], history[0], 0, "at most")
    builder.add_chart(
        "Fifteen turns of the loop",
        "Each loss is shown as a share of where it began.",
        "step",
        "share of the first loss",
        *[
            make_series(range(16), np.minimum(np.array(history) / history[0], 3), name, color)
            for (name, history), color in zip(loss_histories.items(), PALETTE, strict=False)
        ],
    )
    _add_gradient_free_section(builder)
    builder.add_question(
        "What are the four parts of the loop?",
        "Predict, measure the loss, find the downhill direction, step.",
    )
    builder.add_question(
        "Which learners here take no gradient step?",
        "A tree searches over splits, and k-means moves each centre to a mean. Both still lower a loss.",
    )


def _predict_with_all_stumps(targets: FloatArray) -> list[FloatArray]:
    """Return the predictions of the least-squares stump for `targets` at every split index."""
    return [
        np.repeat([targets[:split].mean(), targets[split:].mean()], [split, len(targets) - split])
        for split in range(1, len(targets))
    ]


def _add_gradient_free_section(builder: LessonBuilder) -> None:
    builder.add_heading("Two that need no gradient")
    is_positive = (LABELS > 0).astype(float)
    # The Gini impurity of a leaf with positive fraction p is 2p(1 - p), twice its mean squared error.
    impurities = [2 * np.mean((is_positive - stump) ** 2) for stump in _predict_with_all_stumps(is_positive)]
    builder.add_step(
        "A tree tries every split, and keeps the one with the least Gini impurity, 2p(1 "
        f"- p). Unsplit, it is {format_decimal(2 * is_positive.var())}."
    )
    builder.add_table({"split at x": EIGHT_POINTS.x[1:] - 0.5, "impurity": impurities})
    builder.add_check(
        "The best split lowers the impurity", min(impurities), 2 * is_positive.var(), 0, "at most"
    )
    centers = EIGHT_POINTS.x[:2]
    nearest = np.abs(EIGHT_POINTS.x[:, None] - centers).argmin(axis=1)
    updated_centers = np.array([EIGHT_POINTS.x[nearest == k].mean() for k in range(2)])
    inertia_before, inertia_after = (
        float(((EIGHT_POINTS.x[:, None] - centroids) ** 2).min(axis=1).sum())
        for centroids in (centers, updated_centers)
    )
    builder.add_step(
        "k-means gives each point to its nearest centre, and moves the centres to their points' means: "
        f"from {format_decimal(centers[0])} and {format_decimal(centers[1])} to "
        f"{format_decimal(updated_centers[0])} and {format_decimal(updated_centers[1])}."
    )
    builder.add_check(
        "That lowers the inertia, the summed squared distance", inertia_after, inertia_before, 0, "at most"
    )
