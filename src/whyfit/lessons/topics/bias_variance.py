"""Lesson: the decomposition of expected squared error into bias², variance and noise."""

import numpy as np

from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.lessons.toy_data import compute_wave, simulate_polynomial
from whyfit.results.charts import PALETTE, Axis


def build_lesson(
    builder: LessonBuilder,
    degree: int = 3,
    noise: float = 1.0,
    rows: int = 40,
    rounds: int = 400,
    seed: int = 0,
) -> None:
    builder.add_lead(
        "Expected squared error is bias² + variance + noise: a wrong "
        "average, the luck of the sample, and chance."
    )
    builder.add_step(
        "Write the error at one input as three gaps: from the target y to the truth f, from "
        "there to the mean fit m, and from there to this fit g. "
        "Square it and average over training sets. The cross terms vanish if the noise has "
        "mean zero and is independent of the training rows. "
        "This holds for squared error, not for RMSE or the error rate.",
        "E(y - g)² = bias² + variance + noise",
        r"E(y-g)^2 = \text{bias}^2 + \text{variance} + \text{noise}",
    )
    builder.add_step(
        "With E for that average, the three parts are, in the same order:",
        "(f - m)² + E(g - m)² + E(y - f)²",
        "(f-m)^2 + E(g-m)^2 + E(y-f)^2",
    )
    components = np.array([(2 - 1.5) ** 2, 0.16, 0.09])
    builder.add_step(
        "Say the truth is 2, the fits average 1.5 with variance 0.16, and the noise has variance 0.09."
    )
    total = builder.add_sum("expected squared error", components)
    builder.add_step(
        f"Its root is {format_decimal(total**0.5, 3)}. Adding the three roots instead "
        f"would give {format_decimal(np.sqrt(components).sum())}."
    )
    builder.add_check(
        "Fits of 1.5 ± 0.4 against targets of 2 ± 0.3 lose that much",
        np.mean([(y - g) ** 2 for y in (1.7, 2.3) for g in (1.1, 1.9)]),
        total,
    )

    builder.add_heading("Many fits at one input")
    x, example_index = np.linspace(-2.7, 2.7, 55), 39
    simulations = {
        fit_degree: simulate_polynomial(compute_wave, fit_degree, noise, rows, rounds, seed, x)
        for fit_degree in sorted({1, 2, 3, 5, 7, 9, degree})
    }
    simulation, pointwise = simulations[degree], simulations[degree].along
    builder.add_step(
        f"The truth is 3·sin(1.3x) + 0.6x, with noise of SD {format_decimal(noise)}. Fit degree {degree} to "
        f"{rounds} fresh sets of {rows} rows. At x = {format_decimal(x[example_index])} the truth is "
        f"{format_decimal(pointwise.truth[example_index])}, and the first fits say "
        f"{', '.join(format_decimal(fit[example_index], 2) for fit in simulation.fits[:6])}. All of them "
        f"average {format_decimal(pointwise.mean[example_index])}, with variance "
        f"{format_decimal(pointwise.variance[example_index])}."
    )
    fit_series = [
        make_series(x, fit, "single fits" * (i == 0), style="faint") for i, fit in enumerate(simulation.fits)
    ]
    builder.add_chart(
        f"Twenty fits of degree {degree}",
        "The fan's width is variance; its distance from the truth is bias.",
        "x",
        Axis("y", limits=(-6 - noise, 6 + noise)),
        *fit_series,
        make_series(x, pointwise.mean, "mean fit", "train"),
        make_series(x, pointwise.truth, "truth", "ink", "dashed"),
    )

    builder.add_heading("The parts by degree")
    field_by_label = {
        "bias²": "bias2",
        "variance": "variance",
        "noise": "noise",
        "sum": "loss",
        "on fresh targets": "measured",
    }
    columns = {
        label: [getattr(result, name).value for result in simulations.values()]
        for label, name in field_by_label.items()
    }
    builder.add_table({"degree": simulations, **columns})
    best_degree = min(simulations, key=lambda fit_degree: simulations[fit_degree].loss.value)
    builder.add_step(
        f"Here the sum is lowest at degree {best_degree}. Bias often falls and variance "
        "often rises with the degree, but neither is a law."
    )
    builder.add_chart(
        "The trade-off",
        "The best degree is where the sum is lowest.",
        "degree",
        Axis("squared error", log=True),
        *[
            make_series(list(simulations), np.maximum(columns[label], 1e-3), label, color, "line+points")
            for label, color in zip([*field_by_label][:4], PALETTE, strict=False)
        ],
    )
    for checked_degree in dict.fromkeys((1, degree, best_degree)):
        measured_loss = simulations[checked_degree].measured
        builder.add_check(
            f"At degree {checked_degree} the parts add up to the error on fresh targets",
            simulations[checked_degree].loss.value,
            measured_loss.value,
            measured_loss.high - measured_loss.low + 1e-9,
        )
    builder.add_question("Which part can no model of these inputs remove?", "The noise.")
    builder.add_question(
        "Can you measure bias alone on real data?",
        "Not without the truth or repeated measurements. Otherwise bias² and noise stay together.",
    )
