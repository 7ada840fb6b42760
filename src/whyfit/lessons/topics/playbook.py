"""Lesson: the causes that share a symptom, and the experiment that separates them."""

import numpy as np

from whyfit.checks import load_checks
from whyfit.lessons.blocks import FlowDiagram
from whyfit.lessons.builder import LessonBuilder, format_decimal
from whyfit.lessons.toy_data import XYSample, compute_wave, fit_polynomial
from whyfit.results.charts import Axis, Bars
from whyfit.results.codes import FindingCode

CODES_BY_SYMPTOM = {
    "suspiciously good": (
        FindingCode.TARGET_LEAK,
        FindingCode.FITTED_BEFORE_SPLIT,
        FindingCode.DUPLICATES,
        FindingCode.GROUP_LEAK,
        FindingCode.TIME_LEAK,
        FindingCode.NAIVE_FORECAST,
    ),
    "a wide gap": (
        FindingCode.OVERFIT,
        FindingCode.BAD_SPLIT,
        FindingCode.PREPROCESSING_MISMATCH,
        FindingCode.COVARIATE_SHIFT,
        FindingCode.LABEL_SHIFT,
        FindingCode.CONCEPT_DRIFT,
    ),
    "both losses high": (
        FindingCode.BAD_VALUES,
        FindingCode.BAD_LABELS,
        FindingCode.WRONG_THRESHOLD,
        FindingCode.NOT_CONVERGED,
        FindingCode.OVER_REGULARIZED,
        FindingCode.UNDERFIT,
        FindingCode.NO_SIGNAL,
        FindingCode.BELOW_CHANCE,
    ),
}


def build_lesson(builder: LessonBuilder, seed: int = 0) -> None:
    builder.add_lead(
        "A symptom has rival explanations. Run the experiment that tells them apart before you act."
    )
    builder.add_blocks(
        FlowDiagram(
            (
                "check the evaluation",
                "check the optimization",
                "vary the capacity",
                "measure what more rows buy",
            )
        )
    )
    builder.add_step(
        "A training loss of 0.05 with validation 0.90 is a wide gap: overfitting, or validation rows that "
        "differ. A training loss of 0.85 with validation 0.90 is hardly a gap: underfitting, unfinished "
        "training, or just noise. The two numbers can't say which."
    )
    _add_experiment_section(builder, seed)
    builder.add_heading("Symptoms, rivals and actions")
    descriptions = {code: check.description for code, check in load_checks().items()}
    rows = [
        (symptom * (index == 0), f"`{code}`", descriptions[code].test, descriptions[code].action)
        for symptom, codes in CODES_BY_SYMPTOM.items()
        for index, code in enumerate(codes)
    ]
    builder.add_table(
        dict(zip(("symptom", "rival", "it is this one if", "action"), zip(*rows, strict=True), strict=True))
    )
    builder.add_heading("What each action costs")
    builder.add_table(
        {
            "action": (
                "repair the split",
                "change a setting",
                "add features",
                "average models",
                "collect rows",
            ),
            "costs": (
                "a lower, truer score",
                "a few refits",
                "your time, and more to maintain",
                "every prediction, many times over",
                "the most, so forecast its gain first",
            ),
        }
    )
    builder.add_heading("Where each idea lives")
    builder.add_table(
        {
            "family": ("linear", "tree, forest", "boosting", "k-NN", "SVM", "network"),
            "capacity": (
                "features, degree",
                "depth, leaf size",
                "depth, rounds",
                "fewer neighbours",
                "gamma",
                "width, depth",
            ),
            "penalty": (
                "alpha, 1/C",
                "pruning",
                "L2, early stopping",
                "none",
                "1/C",
                "weight decay, dropout",
            ),
            "optimization": (
                "iterations, scaling",
                "none",
                "learning rate",
                "none",
                "iterations",
                "learning rate, epochs",
            ),
        }
    )
    builder.add_question(
        "What do you check before tuning anything?", "The evaluation: leaks, copies, groups, time and shift."
    )
    builder.add_question(
        "Both losses are high and close. What tells underfitting from noise?",
        "Fit a larger model. Only underfitting yields to it.",
    )


def _add_experiment_section(builder: LessonBuilder, seed: int) -> None:
    rng = np.random.default_rng(seed)

    def draw_sample(x: np.ndarray, signal: float) -> XYSample:
        """Return a sample at `x` on which a linear model has an MSE of about 0.9, for either `signal`."""
        return XYSample(
            x, signal * 0.42 * compute_wave(x) + (0.25 if signal else 0.95) * rng.normal(size=len(x))
        )

    def compute_errors(row_count: int, signal: float, degree: int, drift: float = 1.0) -> tuple[float, float]:
        """Return the training and test MSE. `drift` multiplies the signal in the test set."""
        train, test = (
            draw_sample(np.linspace(-3, 3, row_count), signal),
            draw_sample(rng.uniform(-3, 3, 4_000), signal * drift),
        )
        fit = fit_polynomial(train, degree)
        return train.compute_mse(fit), test.compute_mse(fit)

    # Each scenario is (row_count, signal, degree, refit_degree, drift).
    scenarios = {
        "overfit": (14, 1, 13, 5, 1),
        "rule changed": (400, 1, 7, 5, 0.1),
        "underfit": (400, 1, 1, 5, 1),
        "only noise": (400, 0, 1, 5, 1),
    }
    initial_errors = np.array(
        [
            compute_errors(row_count, signal, degree, drift)
            for row_count, signal, degree, _, drift in scenarios.values()
        ]
    )
    refit_errors = np.array(
        [
            compute_errors(row_count, signal, refit_degree, drift)[1]
            for row_count, signal, _, refit_degree, drift in scenarios.values()
        ]
    )
    builder.add_step(
        "Here are four planted causes. The first two share a symptom, and so do the last two. "
        "The experiment is the same for all: refit at degree 5."
    )
    builder.add_table(
        {
            "cause": scenarios,
            "degree": [scenario[2] for scenario in scenarios.values()],
            "training": initial_errors[:, 0],
            "validation": initial_errors[:, 1],
            "validation at degree 5": refit_errors,
        },
        decimals=2,
    )
    loss_ratios = refit_errors / initial_errors[:, 1]
    builder.add_step(
        "That leaves "
        + ", ".join(
            f"{format_decimal(100 * ratio, 1)}% of the loss for “{name}”"
            for name, ratio in zip(scenarios, loss_ratios, strict=True)
        )
        + "."
    )
    builder.add_chart(
        "One experiment separates the rivals",
        "A short bar means that the wrong degree was the cause.",
        "% of the validation loss left",
        Axis("", names=list(scenarios)),
        Bars(range(4), (100 * loss_ratios).tolist()),
    )
    builder.add_check(
        "Less capacity helps the overfit model more than the one whose rule changed",
        loss_ratios[0],
        loss_ratios[1],
        0,
        "at most",
    )
    builder.add_check(
        "More capacity helps the underfit model more than the one facing noise",
        loss_ratios[2],
        loss_ratios[3],
        0,
        "at most",
    )
