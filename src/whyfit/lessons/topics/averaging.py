"""Lesson: the variance of an ensemble average, the ambiguity decomposition, bagging and boosting."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from whyfit.arrays import Array, FloatArray
from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.lessons.toy_data import compute_wave
from whyfit.results.charts import Axis, Rule
from whyfit.stats.calculators import variance_of_average
from whyfit.stats.decomposition import DECOMPOSABLE_LOSSES, DecompositionAccumulator

SAMPLE_COUNT, TREE_COUNT, ROW_COUNT = 20, 10, 60


def build_lesson(
    builder: LessonBuilder,
    variance: float = 0.25,
    correlation: float = 0.6,
    members: int = 20,
    noise: float = 1.0,
    seed: int = 0,
) -> None:
    rng = np.random.default_rng(seed)
    builder.add_lead(
        "Averaging removes the part of the variance that the members don't share. The shared part stays."
    )
    ensemble_variance, variance_floor = (
        variance_of_average(variance, correlation, member_count) for member_count in (members, np.inf)
    )
    builder.add_step(
        "For B members, each of variance v, with correlation ρ between any two:",
        "variance of the average = v × (ρ + (1 - ρ) / B)",
        r"v\left(\rho + \frac{1-\rho}{B}\right)",
    )
    builder.add_step(
        f"{format_decimal(variance)} × ({format_decimal(correlation)} + {format_decimal(1 - correlation)} / "
        f"{members}) = {format_decimal(ensemble_variance)}. No number of members gets below "
        f"{format_decimal(variance_floor)}. The formula is the mean of all the covariances. Here are those "
        "of three members:"
    )
    covariances = variance * (correlation + (1 - correlation) * np.eye(max(members, 3)))
    builder.add_matrix("covariances", covariances[:3, :3])
    builder.add_check(
        f"The mean of all {members}² covariances is the formula",
        covariances[:members, :members].mean(),
        ensemble_variance,
    )
    member_counts = np.unique(np.geomspace(1, 200, 30).round())
    builder.add_chart(
        "The correlated floor",
        "The first few members do most of the good.",
        Axis("members", log=True),
        Axis("variance of the average", limits=(0, 1.05 * variance)),
        make_series(
            member_counts,
            [variance_of_average(variance, correlation, member_count) for member_count in member_counts],
            "variance",
        ),
        Rule("y", variance_floor, "floor"),
    )

    builder.add_heading("Better than the average member")
    member_predictions = (2 + rng.normal(size=4)).round(1)
    builder.add_step(
        f"The target is 2, and four members say {', '.join(map(format_decimal, member_predictions))}. Their "
        f"average, {format_decimal(member_predictions.mean())}, loses "
        f"{format_decimal((member_predictions.mean() - 2) ** 2)}."
    )
    mean_member_loss, diversity = (
        builder.add_mean("the members' mean loss", (member_predictions - 2) ** 2),
        builder.add_mean("diversity", (member_predictions - member_predictions.mean()) ** 2),
    )
    best_member_loss = ((member_predictions - 2) ** 2).min()
    builder.add_step(
        f"The best member loses {format_decimal(best_member_loss)}, so the average "
        f"{'beats' if (member_predictions.mean() - 2) ** 2 < best_member_loss else 'does not beat'} it "
        "here. It is only sure to do no worse than the average member."
    )
    builder.add_check(
        "The average's loss is the members' mean loss less their diversity",
        (member_predictions.mean() - 2) ** 2,
        mean_member_loss - diversity,
    )

    builder.add_heading("Bagging and boosting")
    grid = np.linspace(-2.8, 2.8, 50)
    model_names = (
        "one deep tree",
        f"{TREE_COUNT} bagged deep trees",
        "one stump",
        f"{TREE_COUNT} boosted stumps",
    )
    accumulators = [
        DecompositionAccumulator(DECOMPOSABLE_LOSSES["mse"], compute_wave(grid)) for _ in model_names
    ]
    for _ in range(SAMPLE_COUNT):
        x = rng.uniform(-3, 3, ROW_COUNT)
        for accumulator, y_pred in zip(
            accumulators,
            _predict_with_tree_models(x, compute_wave(x) + noise * rng.normal(size=ROW_COUNT), grid, rng),
            strict=True,
        ):
            accumulator.add_fits(y_pred[None])
    losses, variances = np.array(
        [
            [losses.mean() for losses in accumulator.compute_loss_and_variance()]
            for accumulator in accumulators
        ]
    ).T
    squared_biases = np.maximum(losses - variances, 0)
    builder.add_table(
        {"model": model_names, "bias²": squared_biases, "variance": variances},
        f"Over {SAMPLE_COUNT} fresh samples of {ROW_COUNT} rows.",
        decimals=3,
    )
    change_descriptions = [
        f"bias² by {squared_biases[index + 1] - squared_biases[index]:+.3f} and variance by "
        f"{variances[index + 1] - variances[index]:+.3f}"
        for index in (0, 2)
    ]
    builder.add_step(
        f"Bagging moved {change_descriptions[0]}. Boosting moved {change_descriptions[1]}. Each can move "
        "both."
    )
    builder.add_question(
        "A forest of 500 trees still has high variance. Will 5,000 help?",
        "Hardly. What is left is shared, so it takes less correlated trees, or more rows.",
    )
    builder.add_question(
        "Is an average always better than its best member?",
        "No. Under squared error it is never worse than its average member.",
    )


def _predict_with_tree_models(
    x: FloatArray, y: FloatArray, grid: FloatArray, rng: np.random.Generator
) -> list[FloatArray]:
    """Return the predictions on `grid` of a deep tree, bagged deep trees, a stump and boosted stumps."""
    X_grid_and_train = np.r_[grid, x].astype(np.float32)[:, None]

    def fit_predict_tree(
        target: FloatArray, max_depth: int | None = None, sample_weight: Array | None = None
    ) -> FloatArray:
        tree = DecisionTreeRegressor(max_depth=max_depth, random_state=0).fit(
            X_grid_and_train[len(grid) :], target, sample_weight, check_input=False
        )
        return np.asarray(tree.predict(X_grid_and_train, check_input=False))

    bagged = np.mean(
        [
            fit_predict_tree(y, None, rng.multinomial(len(x), np.full(len(x), 1 / len(x))) * 1.0)
            for _ in range(TREE_COUNT)
        ],
        axis=0,
    )
    boosted = stump = fit_predict_tree(y, 1)
    for _ in range(TREE_COUNT - 1):
        boosted = boosted + fit_predict_tree(y - boosted[len(grid) :], 1)
    return [y_pred[: len(grid)] for y_pred in (fit_predict_tree(y), bagged, stump, boosted)]
