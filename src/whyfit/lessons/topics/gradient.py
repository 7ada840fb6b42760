"""Lesson: the derivative of a loss, computed analytically and by central differences."""

import numpy as np

from whyfit.lessons.builder import LessonBuilder, format_decimal, make_chart, make_series
from whyfit.lessons.toy_data import EIGHT_POINTS, XYSample
from whyfit.results.charts import Axis, Chart
from whyfit.stats.calculators import check_gradient


def build_lesson(
    builder: LessonBuilder,
    slope: float = 1.0,
    nudge: float = 0.001,
    factor: float = 2.0,
    data: XYSample = EIGHT_POINTS,
) -> None:
    x, y = data.x, data.y

    def compute_loss(w: float) -> float:
        return float(np.mean((w * x - y) ** 2))

    builder.add_lead(
        "A gradient says how fast the loss changes as you nudge a parameter. "
        "You can measure it without calculus."
    )
    builder.add_step(
        f"The model is w·x, with no intercept, and w is {format_decimal(slope)}. A row's error is w·x - y.",
        "loss(w) = mean of (w·x - y)²",
        r"L(w) = \frac{1}{n}\sum_i (w x_i - y_i)^2",
    )
    errors = slope * x - y
    builder.add_mean("loss", errors**2)
    numeric_gradient = (compute_loss(slope + nudge) - compute_loss(slope - nudge)) / (2 * nudge)
    builder.add_step(
        f"Nudge w by {format_decimal(nudge, 6)} each way: ({format_decimal(compute_loss(slope + nudge), 7)} "
        f"- {format_decimal(compute_loss(slope - nudge), 7)}) / {format_decimal(2 * nudge, 6)} = "
        f"{format_decimal(numeric_gradient)}."
    )
    builder.add_step(
        f"Calculus gives each row a term: {format_decimal(factor)} × its error × its x. "
        + (
            "Had we dropped the 2, the check below would fail."
            if factor == 2
            else "The right factor is 2, and the check below is there to catch such a slip."
        ),
        f"dloss/dw = mean of {format_decimal(factor)}·(w·x - y)·x",
        rf"\frac{{dL}}{{dw}} = \frac{{1}}{{n}}\sum_i {format_decimal(factor)}\,(w x_i - y_i)\,x_i",
    )
    builder.add_elementwise_product(("error", "x", "error × x"), errors[:8, None], x[:8, None])
    analytic_gradient = builder.add_mean("derivative", factor * errors * x)
    tolerance = (
        check_gradient(compute_loss, lambda _: analytic_gradient, slope).allowed[0]
        + 1e-14 * compute_loss(slope) / nudge
    )
    builder.add_check(
        "Calculus agrees with the central difference", analytic_gradient, numeric_gradient, tolerance
    )

    optimum = float(x @ y / (x @ x))
    radius = 1.4 * abs(slope - optimum) or 1.0
    builder.add_heading("Which way is down")
    builder.add_step(
        f"The derivative's sign points uphill. It is zero at w = Σxy / Σx² = {format_decimal(optimum, 6)}."
    )
    _add_tangent_slider(builder, data, slope, optimum, radius)
    builder.add_check(
        "At the bottom a nudge either way changes the loss alike",
        compute_loss(optimum + radius),
        compute_loss(optimum - radius),
    )
    builder.add_question(
        "The derivative is negative. Which way do you move the parameter?", "Up: against the gradient."
    )
    builder.add_question(
        "How can you test a gradient that you derived?",
        "Compare it with central differences, as `whyfit.check_gradient` does.",
    )


def _add_tangent_slider(
    builder: LessonBuilder, data: XYSample, slope: float, optimum: float, radius: float
) -> None:
    """Add a slider that draws the loss's tangent at weights within `radius` of `optimum`."""
    grid = np.linspace(optimum - radius, optimum + radius, 80)
    loss_curve = np.mean((grid[:, None] * data.x - data.y) ** 2, axis=1)

    def build_frame(builder: LessonBuilder, w: float) -> Chart:
        errors = w * data.x - data.y
        loss = builder.add_mean("loss", errors**2)
        derivative = builder.add_mean("derivative", 2 * errors * data.x)
        direction = (
            "this is the bottom"
            if w == optimum
            else f"{'raising' if w < optimum else 'lowering'} w lowers the loss"
        )
        offsets = np.array([-0.3, 0.3]) * radius
        return make_chart(
            f"At w = {format_decimal(w)} the derivative is {format_decimal(derivative)}: {direction}",
            "The derivative is the slope of the tangent, which lies flat at the bottom.",
            Axis("w", limits=(grid[0], grid[-1])),
            Axis("loss", limits=(-0.1 * loss_curve.max(), loss_curve.max())),
            make_series(grid, loss_curve, "loss"),
            make_series(w + offsets, loss + derivative * offsets, "tangent", "bad"),
            make_series([w], [loss], color="bad", style="points"),
        )

    builder.add_slider(
        "weight w",
        sorted({slope, *(optimum + radius * offset / 5 for offset in range(-4, 5, 2))}),
        slope,
        build_frame,
    )
