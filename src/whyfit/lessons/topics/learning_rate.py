"""Lesson: the stability limit of gradient descent, momentum and Adam."""

import numpy as np

from whyfit.arrays import FloatArray
from whyfit.lessons.builder import LessonBuilder, format_decimal, make_chart, make_series
from whyfit.lessons.toy_data import EIGHT_POINTS, XYSample
from whyfit.results.charts import Axis, Chart
from whyfit.stats.calculators import largest_stable_rate


def build_lesson(
    builder: LessonBuilder, rate: float = 0.02, steps: int = 6, data: XYSample = EIGHT_POINTS
) -> None:
    x, y = data.x, data.y
    curvature, optimum, max_rate = 2 * float(np.mean(x**2)), float(x @ y / (x @ x)), largest_stable_rate(x)
    # The stable rates depend on the scale of x, so the example rates are rescaled for other data.
    rate_scale = float(np.mean(EIGHT_POINTS.x**2) / np.mean(x**2))
    rate = rate * rate_scale if rate == 0.02 else rate

    def run_descent(rate: float, momentum: float = 0.0, adam: bool = False) -> FloatArray:
        """Return the weight before and after each step, starting from 0."""
        path, velocity, second_moment = [0.0], 0.0, 0.0
        for iteration in range(1, steps + 1):
            gradient = 2 * float(np.mean((path[-1] * x - y) * x))
            velocity, second_moment = (
                momentum * velocity + gradient,
                0.999 * second_moment + 0.001 * gradient * gradient,
            )
            step = (
                velocity
                * (1 - momentum)
                / (1 - momentum**iteration)
                / (np.sqrt(second_moment / (1 - 0.999**iteration)) + 1e-12)
                if adam
                else velocity
            )
            path.append(float(np.clip(path[-1] - rate * step, -1e100, 1e100)))
        return np.array(path)

    def describe_convergence(rate: float) -> str:
        contraction = 1 - rate * curvature
        return (
            "diverges"
            if abs(contraction) > 1
            else "crawls"
            if contraction > 0.7
            else "swings, and settles slowly"
            if contraction < -0.7
            else "settles quickly"
        )

    def build_frame(builder: LessonBuilder, rate: float) -> Chart:
        builder.add_step(
            f"At rate {format_decimal(rate, 6)}, each step multiplies the distance to the best w by 1 - "
            f"{format_decimal(rate, 6)} × {format_decimal(curvature)} = "
            f"{format_decimal(1 - rate * curvature)}."
        )
        weights = run_descent(rate)
        builder.add_table({"step": range(steps + 1), "w": weights, "w - best w": weights - optimum})
        w = np.linspace(-0.6 * optimum, 2.6 * optimum, 80)
        path = weights[np.cumsum(np.abs(weights - optimum) > 8 * abs(optimum)) == 0]
        loss_curve, path_losses = (np.mean((points[:, None] * x - y) ** 2, axis=1) for points in (w, path))
        return make_chart(
            f"At rate {format_decimal(rate, 6)} it {describe_convergence(rate)}",
            "The dots are the steps, starting from w = 0.",
            Axis("w", limits=(float(w.min()), float(w.max()) + 1e-9)),
            Axis("loss", limits=(0, float(loss_curve.max()))),
            make_series(w, loss_curve, "loss", "muted"),
            make_series(path, path_losses, "steps", "bad", "line+points"),
        )

    builder.add_lead(
        "Too small a step crawls, and too large a one overshoots further each "
        "time. The loss's curvature sets the limit."
    )
    builder.add_step(
        f"Fit w·x from w = 0. The best w is {format_decimal(optimum)}.",
        "w ← w - rate × dloss/dw",
        r"w \leftarrow w - \text{rate}\cdot\frac{dL}{dw}",
    )
    rates = sorted({0.002 * rate_scale, 0.02 * rate_scale, 0.07 * rate_scale, rate})
    builder.add_table(
        {
            "step": range(steps + 1),
            **{f"rate {format_decimal(table_rate, 6)}": run_descent(table_rate) for table_rate in rates},
        },
        " ".join(
            f"At {format_decimal(table_rate, 6)} it {describe_convergence(table_rate)}."
            for table_rate in rates
        ),
    )
    builder.add_heading("The limit")
    builder.add_step("The curvature is how fast the derivative changes with w. Here it is the mean of 2x².")
    builder.add_mean("curvature", 2 * x**2)
    builder.add_step(
        "Each step multiplies the distance to the best w by 1 - rate × curvature, so the distance shrinks "
        f"only at rates below {format_decimal(max_rate, 6)}. With the intercept free too, the limit is "
        f"{largest_stable_rate(x, fit_intercept=True):#.3g}.",
        "rate < 2 / curvature",
        r"\text{rate} < \frac{2}{\text{curvature}}",
    )
    slider_rates = sorted(
        {
            *(
                base_rate * rate_scale
                for base_rate in (0.002, 0.005, 0.01, 0.02, 0.03, 0.035, 0.038, 0.041, 0.05, 0.07)
            ),
            rate,
        }
    )
    builder.add_slider("learning rate", slider_rates, rate, build_frame)
    with np.errstate(over="ignore"):
        closed_form_weight = np.clip(optimum * (1 - np.float64(1 - rate * curvature) ** steps), -1e100, 1e100)
    builder.add_check(f"The factor predicts w after {steps} steps", run_descent(rate)[-1], closed_form_weight)
    builder.add_check(
        "Just under the limit it ends nearer than it began",
        abs(run_descent(0.98 * max_rate)[-1] - optimum),
        abs(optimum),
        0,
        "at most",
    )
    builder.add_check(
        "Just over the limit it ends further away",
        abs(run_descent(1.02 * max_rate)[-1] - optimum),
        abs(optimum),
        0,
        "at least",
    )

    builder.add_heading("Momentum and Adam")
    small_rate, adam_rate = 0.002 * rate_scale, abs(optimum) / 4
    paths = {
        "plain": run_descent(small_rate),
        "momentum 0.5": run_descent(small_rate, 0.5),
        f"Adam, rate {format_decimal(adam_rate, 2)}": run_descent(adam_rate, 0.9, adam=True),
    }
    builder.add_step(
        f"Momentum adds a share of the last step to this one, so a rate of {format_decimal(small_rate, 6)} "
        "gathers speed; at 0.5 the limit also rises to "
        f"{format_decimal(largest_stable_rate(x, momentum=0.5), 6)}. Adam divides by the gradient's own "
        "size, so its first step is its rate, however steep the bowl."
    )
    builder.add_table({"step": range(steps + 1), **paths})
    builder.add_check(
        "Adam's first step is its rate", abs([*paths.values()][-1][1]), adam_rate, 1e-6 * adam_rate
    )
    builder.add_question(
        "You multiply every x by 10. What happens to the limit?",
        "The curvature grows 100 times, so the limit falls 100 times. That is why inputs are scaled.",
    )
    builder.add_question(
        "The training loss climbs. Is that overfitting?",
        "No. Overfitting lowers the training loss; this is a rate above the limit.",
    )
