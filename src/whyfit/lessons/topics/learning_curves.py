"""Lesson: learning curves and the noise floor."""

import numpy as np
from sklearn.linear_model import LinearRegression

from whyfit.analysis.curves.learning import compute_learning_curve
from whyfit.analysis.curves.scoring import CurveScorer
from whyfit.evaluation.options import Options
from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.lessons.toy_data import compute_wave, make_legendre_features, simulate_polynomial
from whyfit.results.charts import Axis, Rule

TRAIN_SIZES = (15, 30, 60, 120, 250, 500, 800)


def build_lesson(builder: LessonBuilder, degree: int = 9, noise: float = 1.0, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, 1_000)
    y = compute_wave(x) + noise * rng.normal(size=len(x))

    options = Options(scoring="mse", random_state=seed, n_jobs=1, progress=False)
    curves = {
        fit_degree: compute_learning_curve(
            CurveScorer(LinearRegression(), make_legendre_features(x, fit_degree), y, options), TRAIN_SIZES
        ).to_frame()
        for fit_degree in (1, degree)
    }
    builder.add_lead(
        "A learning curve shows what more rows would buy. It says nothing about more capacity, or more steps."
    )
    builder.add_step(
        f"Fit degrees 1 and {degree} to more and more rows of a wave whose noise has variance "
        f"{format_decimal(noise**2)}."
    )
    builder.add_table(
        {
            "rows": TRAIN_SIZES,
            **{
                f"degree {fit_degree}, {split}": curve[split]
                for fit_degree, curve in curves.items()
                for split in ("train", "validation")
            },
        }
    )
    for fit_degree, curve in curves.items():
        builder.add_step(
            f"From 60 rows to 800, the validation MSE of degree {fit_degree} goes from "
            f"{format_decimal(curve.validation[2])} to {format_decimal(curve.validation[6])}, which is "
            f"{format_decimal(curve.validation[6] - noise**2, 2)} from the noise."
        )
    builder.add_chart(
        "Two learning curves",
        "A curve that levels off shows that model's limit, which need not be the noise.",
        Axis("rows", log=True),
        Axis("MSE", limits=(0, 2 * float(curves[1].validation[6]))),
        *[
            make_series(
                TRAIN_SIZES,
                curve[split],
                f"degree {fit_degree}, {split}",
                "accent" if fit_degree == 1 else "validation",
                "dashed" if split == "train" else "line+points",
            )
            for fit_degree, curve in curves.items()
            for split in ("train", "validation")
        ],
        Rule("y", noise**2, "noise"),
    )

    builder.add_heading("Only expected error obeys the noise floor")
    below_noise_count = int(
        sum((curve[["train", "validation"]] < noise**2).to_numpy().sum() for curve in curves.values())
    )
    builder.add_step(
        f"Of the numbers above, {below_noise_count} {'lies' if below_noise_count == 1 else 'lie'} below the "
        "noise. Training error can, because the fit has seen its noise, and one validation score can, by "
        "luck. The average over many fresh samples can't."
    )
    simulation = simulate_polynomial(compute_wave, degree, noise, 120, 200, seed, np.linspace(-3, 3, 60))
    builder.add_check(
        "With 120 rows, the error over 200 fresh samples is at least the noise",
        simulation.measured.value,
        noise**2,
        simulation.measured.high - simulation.measured.low,
        "at least",
    )

    builder.add_heading("Three curves")
    builder.add_table(
        {
            "along the x axis": ("rows", "a setting", "training steps"),
            "the question": ("Would more data help?", "Is the capacity right?", "When should training stop?"),
            "the command": ("`whyfit curve size`", "`whyfit curve param`", "`whyfit curve steps`"),
        }
    )
    builder.add_question(
        "The learning curve is flat. Is the rest noise?",
        "Not necessarily. It may be bias, which another model would remove.",
    )
    builder.add_question(
        "The loss by epoch has levelled off. Would more data help?",
        "That curve can't say. It takes refits on fewer rows.",
    )
