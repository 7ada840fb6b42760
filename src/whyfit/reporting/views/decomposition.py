"""Blocks of a bias-variance decomposition, shared by the pages for real and simulated data."""

from collections.abc import Iterator

from whyfit.analysis.decomposition import Decomposition, DecompositionSweep, LossComponents
from whyfit.reporting.views.common import (
    format_cell,
    make_interval_chart,
    make_interval_series,
    make_parameter_axis,
)
from whyfit.results.blocks import Paragraph, Table
from whyfit.results.charts import PALETTE, Axis, Chart
from whyfit.stats.estimate import Estimate

LARGE_VARIANCE_FRACTION = 1 / 3  # of the loss; from here, reducing variance is the first priority
SMALL_VARIANCE_FRACTION = 0.1  # below this, reducing variance gains little


def _get_loss_components(decomposition: LossComponents, exact: bool = True) -> dict[str, Estimate]:
    """Return the components that add up to the loss, keyed by their display label."""
    if not exact:
        return {
            "loss of the centre": decomposition.bias2_plus_noise,
            "effect of variance": decomposition.variance,
        }
    if decomposition.bias2 is None or decomposition.noise is None:
        return {"bias² + noise": decomposition.bias2_plus_noise, "variance": decomposition.variance}
    return {"bias²": decomposition.bias2, "variance": decomposition.variance, "noise": decomposition.noise}


def build_decomposition_blocks(result: Decomposition, exact: bool = True) -> Iterator[object]:
    """Yield the recommendation, the summary, and the components as a table and a chart."""
    components, total_loss, sweep = _get_loss_components(result, exact), result.loss.value or 1, result.sweep
    fractions = ", ".join(
        f"{name} {component.value / total_loss:z.0%}" for name, component in components.items()
    )
    if sweep:
        answer = (
            f"Use `{sweep.param_name}={format_cell(sweep.values[sweep.best])}`, where the total is lowest."
        )
    else:
        answer = _format_recommendation(result, exact)
    yield Paragraph(answer, "lead")
    yield Paragraph(
        f"The {result.loss_name}{' there' if sweep else ''} is {result.loss}: {fractions}. "
        "Variance is the loss that comes from which rows the model happened to be trained on."
    )
    if sweep:
        yield from _build_trade_off_blocks(sweep, result.loss_name, list(components), exact)
        return

    yield Table(
        ("Part", f"{result.loss_name} (95%)"),
        [(name, str(component)) for name, component in {**components, "total": result.loss}.items()],
        "lr",
    )
    x_min = min(0, *(component.low for component in components.values()))
    x_max = max(component.high for component in components.values())
    yield make_interval_chart(
        "The parts of the loss",
        "The dots add up to the loss; the lines are 95% intervals.",
        Axis(result.loss_name, limits=(x_min, 1.05 * x_max or 1)),
        components,
    )


def _format_recommendation(decomposition: LossComponents, exact: bool) -> str:
    """Return the advice that follows from the variance's fraction of the loss."""
    if decomposition.loss.value <= 0:
        return "The model makes no error on these rows, so there is nothing to mend."
    variance_fraction = decomposition.variance.value / decomposition.loss.value
    fraction_text = f"{'is' if exact else 'accounts for'} {variance_fraction:z.0%} of the loss"
    if variance_fraction >= LARGE_VARIANCE_FRACTION:
        return (
            f"Steady the model first: variance {fraction_text}. More rows, a penalty or averaging can cut it."
        )
    if decomposition.bias2 is None or decomposition.noise is None:
        remainder_advice = "The rest is bias or noise: try a more flexible model, or better columns."
    elif decomposition.bias2.value > decomposition.noise.value:
        remainder_advice = "Most of the rest is bias: try a more flexible model."
    else:
        remainder_advice = "Most of the rest is noise, which only better columns can cut."
    if variance_fraction < 0:
        return f"Variance adds nothing to the loss, so a steadier model won't help. {remainder_advice}"
    if variance_fraction < SMALL_VARIANCE_FRACTION:
        return f"More rows or averaging would gain little: variance {fraction_text}. {remainder_advice}"
    return f"More rows or averaging could gain some: variance {fraction_text}. {remainder_advice}"


def _build_trade_off_blocks(
    sweep: DecompositionSweep, loss_name: str, names: list[str], exact: bool
) -> Iterator[object]:
    """Yield a chart and a table of the loss components over the hyperparameter values of `sweep`."""
    axis, positions = make_parameter_axis(sweep.param_name, sweep.values)
    components_by_index = {
        index: {"total": decomposition.loss, **_get_loss_components(decomposition, exact)}
        for index, decomposition in enumerate(sweep.parts)
        if decomposition
    }
    order = sorted(components_by_index, key=positions.__getitem__)
    marks = [
        make_interval_series(
            [positions[index] for index in order],
            [components_by_index[index][name] for index in order],
            name,
            color,
        )
        for name, color in zip(["total", *names], ("ink", *PALETTE), strict=False)
    ]
    totals = [decomposition.loss.value for decomposition in sweep.parts if decomposition]
    limits = (0, 4 * min(totals)) if exact and 0 < 6 * min(totals) < max(totals) else None
    yield Chart(
        "The trade-off",
        "The best setting is where the total is lowest, not where any one part is.",
        axis,
        Axis(loss_name, limits=limits),
        marks,
    )
    rows = [
        [
            format_cell(value),
            *(
                format_cell(components_by_index[index][name].value)
                if index in components_by_index
                else "failed"
                for name in [*names, "total"]
            ),
        ]
        for index, value in enumerate(sweep.values)
    ]
    yield Table([sweep.param_name, *names, "total"], rows, "rrrrr")
