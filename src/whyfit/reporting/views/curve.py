"""The page of a curve over training set size, hyperparameter values or training steps."""

import math

from whyfit.analysis.curves.result import Curve, MetricCurve
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT
from whyfit.reporting.views.common import (
    LEARNING_CURVE_CAPTION,
    describe_data,
    describe_run,
    format_cell,
    make_interval_series,
    make_parameter_axis,
)
from whyfit.results.blocks import Page, Paragraph, Table
from whyfit.results.charts import Axis, Chart, Color, Series
from whyfit.stats.estimate import format_number

_TITLE_BY_AXIS = {
    "size": "Would more rows help?",
    "value": "Which value is best?",
    "step": "When should training stop?",
}
_CAPTION_BY_AXIS = {
    "size": LEARNING_CURVE_CAPTION,
    "value": "Choose by the validation line; training alone always favours the most flexible setting.",
    "step": "Stop where the validation line is best, however the training line goes on.",
}
_ADVICE_BY_SHAPE = {
    "overfit": "Stop at {best}: after that the model overfits.",
    "still-improving": "Train for longer: the model is still improving at {last}.",
    "plateau": "Stop at {simplest}: more training brings no clear gain.",
    "diverged": "Lower the learning rate: training diverges.",
    "not-learning": "More training won't help: the model isn't learning.",
}
MAX_STEP_ROWS = 12


def build_page(curve: Curve, full: bool) -> Page:
    primary = curve.tracks[0]
    answer, evidence = (
        _interpret_learning_curve(curve, primary)
        if curve.axis == "size"
        else _recommend_value(curve, primary)
    )
    if primary.peak is not None:
        evidence += (
            f" The error falls, rises to a peak at {_format_axis_value(curve, primary.peak)}, "
            "and falls again."
        )
    direction = f"A {'higher' if primary.higher_is_better else 'lower'} {primary.label} is better."
    blocks: list[object] = [Paragraph(answer, "lead"), Paragraph(f"{direction} {evidence}")]
    for track in curve.tracks:
        blocks += [_build_curve_chart(curve, track), _build_score_table(curve, track)]
    data_summary = describe_data(
        curve.data, curve.model, f"scored on {curve.scheme}", full=full, notes=curve.notes
    )
    return Page(_TITLE_BY_AXIS[curve.axis], [*blocks, data_summary, *describe_run(curve.run, full)])


def _format_axis_value(curve: Curve, index: int) -> str:
    """Return the curve's value at `index` with its axis label, such as `alpha=1` or 20 epochs."""
    value = format_cell(curve.values[index])
    return f"`{curve.axis_label}={value}`" if curve.axis == "value" else f"{value} {curve.axis_label}"


def _interpret_learning_curve(curve: Curve, track: MetricCurve) -> tuple[str, str]:
    """Return whether more rows would help, and the evidence, as two sentences.

    The evidence is the paired gain from the largest size that is at most half of the final size.
    """
    scores = {curve.values[index]: point.validation for index, point in enumerate(track.points) if point}
    gains = {size: gain for size, gain in zip(curve.values, track.gains, strict=False) if gain}
    min_size, max_size = min(scores), max(scores)
    half_size = max((size for size in gains if 2 * size <= max_size), default=None)
    if half_size is None:
        return (
            "This curve can't tell: that takes the gain over a doubling of the rows.",
            f"The validation {track.label} goes from {format_number(scores[min_size].value)} with "
            f"{min_size:,} rows to {scores[max_size]} with {max_size:,}.",
        )
    gain, min_effect_size = gains[half_size], MIN_RELATIVE_EFFECT * track.headroom

    def describe_gain(size: int) -> str:
        return (
            f"Going from {size:,} to {max_size:,} training rows gained {gains[size]} in {track.label}, "
            f"which ends at {scores[max_size]}."
        )

    evidence = describe_gain(half_size)
    if gain.low > 0 and gain.value >= min_effect_size:
        return (
            f"Yes: the {track.label} is still improving at {max_size:,} rows.",
            f"{evidence} A forecast tells what more rows would bring.",
        )
    if gain.high < 0 and -gain.value > min_effect_size:
        return f"No: the {track.label} is worse with {max_size:,} rows than with {half_size:,}.", evidence
    if gain.high <= min_effect_size:
        last_improving_size = max(
            (size for size in gains if size < half_size and gains[size].high > min_effect_size), default=0
        )
        plateau_size = min(size for size in gains if size > last_improving_size)
        return (
            f"No: the {track.label} has been flat since {plateau_size:,} rows.",
            f"{describe_gain(plateau_size)} For a better score, change the model or its columns.",
        )
    if gain.low > 0:
        return f"A little: the {track.label} still improves, but slowly.", evidence
    if gain.value >= min_effect_size:
        return f"Perhaps: the {track.label} seems to improve, but that may be chance.", evidence
    return f"Probably not: the {track.label} shows no clear gain since {half_size:,} rows.", evidence


def _recommend_value(curve: Curve, track: MetricCurve) -> tuple[str, str]:
    """Return the sentence that recommends a value or step, and the evidence for it."""
    scores = {index: point.validation for index, point in enumerate(track.points) if point}
    simplest_index = track.best if track.simplest is None else track.simplest
    best, simplest = _format_axis_value(curve, track.best), _format_axis_value(curve, simplest_index)
    evidence = f"The validation {track.label} is best with {best}: {scores[track.best]}."
    if simplest_index != track.best:
        evidence += (
            f" The simplest within one standard error of that is {simplest}: {scores[simplest_index]}."
        )
    if curve.axis == "step":
        advice = _ADVICE_BY_SHAPE.get(curve.shape, "Stop at {best}.")
        return advice.format(
            best=best, simplest=simplest, last=_format_axis_value(curve, max(scores))
        ), evidence
    if simplest_index != track.best:
        return f"Use {best}, or {simplest} for a simpler model that scores about as well.", evidence
    return f"Use {best}.", evidence


def _build_score_table(curve: Curve, track: MetricCurve) -> Table:
    """Return the scores of `track`. A step curve is thinned to about `MAX_STEP_ROWS` rows."""
    annotations = (
        {track.peak: "peak", track.simplest: "simplest", track.best: "best"} if curve.axis != "size" else {}
    )
    point_count = len(track.points)
    stride = math.ceil(point_count / MAX_STEP_ROWS) if curve.axis == "step" else 1
    rows = []
    for index in sorted(
        {
            *range(0, point_count, stride),
            point_count - 1,
            *(index for index in annotations if index is not None),
        }
    ):
        point = track.points[index]
        cells = (
            [_format_optional(point.train), str(point.validation), _format_optional(point.validation_sd)]
            if point
            else ["", "failed", ""]
        )
        rows.append([format_cell(curve.values[index]), *cells, annotations.get(index, "")])
    return Table(
        (curve.axis_label, f"Training {track.label}", "Validation (95%)", "SD of folds", ""), rows, "rrrrl"
    )


def _format_optional(value: float | None) -> str:
    return "" if value is None else format_number(value)


def _build_curve_chart(curve: Curve, track: MetricCurve) -> Chart:
    """Return the training and validation scores of `track`, with the best and simplest values starred."""
    axis, positions = make_parameter_axis(curve.axis_label, curve.values, curve.axis == "size")
    valid_points = sorted(
        ((x, point) for x, point in zip(positions, track.points, strict=True) if point),
        key=lambda pair: pair[0],
    )
    x, scores = [x for x, _ in valid_points], [point.validation for _, point in valid_points]
    train = [math.nan if point.train is None else point.train for _, point in valid_points]
    marks = [
        Series(x, train, "training", "train", "line+points" if len(x) < 25 else "line"),
        make_interval_series(x, scores, "validation"),
    ]
    stars: dict[int | None, tuple[str, Color]] = {
        track.simplest: ("simplest within one SE", "accent"),
        track.best: ("best", "good"),  # replaces the entry above if the best is also the simplest
    }
    for index, (label, color) in stars.items():
        if curve.axis != "size" and index is not None and (point := track.points[index]):
            marks.append(Series([positions[index]], [point.validation.value], label, color, "star"))
    values = [score.value for score in scores]
    use_log_scale = not track.higher_is_better and 0 < 30 * min(values) < max(values)
    return Chart(
        f"{track.label} by {curve.axis_label}",
        _CAPTION_BY_AXIS[curve.axis],
        axis,
        Axis(track.label, log=use_log_scale),
        marks,
    )
