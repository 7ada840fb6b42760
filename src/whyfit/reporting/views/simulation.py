"""The page of a bias-variance decomposition on simulated data."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from whyfit.analysis.simulation import Simulation
from whyfit.reporting.views.common import describe_run
from whyfit.reporting.views.decomposition import build_decomposition_blocks
from whyfit.results.blocks import Page, Paragraph
from whyfit.results.charts import Axis, Chart, Series


def build_page(result: Simulation, full: bool) -> Page:
    lead, summary, *component_blocks = build_decomposition_blocks(result)
    return Page(
        "Bias, variance and noise",
        [
            lead,
            summary,
            *_build_pointwise_charts(result),
            *component_blocks,
            Paragraph(
                f"On fresh noisy targets the same fits lose {result.measured}, which the parts should add "
                "up to."
            ),
            Paragraph(
                f"{result.model}, fitted on {result.rounds:,} samples of {result.n_train:,} rows.", "muted"
            ),
            *describe_run(result.run, full),
        ],
    )


def _build_pointwise_charts(result: Simulation) -> Iterator[Chart]:
    """Yield charts of the individual fits and of the loss components at each input."""
    pointwise = result.along
    x = pointwise.truth if pointwise.x is None else pointwise.x
    order, axis = np.argsort(x), Axis("x" if pointwise.x else "true mean")

    def make_sorted_series(values: Sequence[float], *appearance: Any) -> Series:
        return Series(np.take(x, order).tolist(), np.take(values, order).tolist(), *appearance)

    fit_series = [
        make_sorted_series(fit, "single fits" * (index == 0), "validation", "faint")
        for index, fit in enumerate(result.fits)
    ]
    low, high = min(pointwise.truth), max(pointwise.truth)
    padding = (high - low) / 2 + 3 * result.noise.value**0.5
    yield Chart(
        "Many fits of one model",
        "The fan's width is variance; the distance from its mean to the truth is bias.",
        axis,
        Axis("prediction", limits=(low - padding, high + padding) if padding else None),
        [
            *fit_series,
            make_sorted_series(pointwise.mean, "mean fit", "train"),
            make_sorted_series(pointwise.truth, "truth", "ink", "dashed"),
        ],
    )
    yield Chart(
        "The parts at each input",
        "At each input the three lines add up to the expected loss.",
        axis,
        Axis(result.loss_name),
        [
            make_sorted_series(pointwise.bias2, "bias²", "validation"),
            make_sorted_series(pointwise.variance, "variance", "good"),
            make_sorted_series(pointwise.noise, "noise", "accent"),
        ],
    )
