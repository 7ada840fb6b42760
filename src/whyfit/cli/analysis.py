"""The commands that run one analysis: `whyfit curve`, `bias-variance`, `compare` and `forecast`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import whyfit
from whyfit.cli.literals import ValueList, parse_literals
from whyfit.cli.output import OutputOptions
from whyfit.cli.table_options import ModelName, TableOptions
from whyfit.errors import InputError

# Words in a column's name that give the split or the aggregation, and not the metric.
_NON_METRIC_WORDS = {"val", "valid", "validation", "test", "eval", "dev", "cv", "holdout", "mean", "avg"}
curve_app = App(name="curve", help="The score against rows, a parameter, or training steps.")


@curve_app.command(name="size")
def run_learning_curve(
    file: Path,
    /,
    *,
    table: TableOptions = TableOptions(),
    model: ModelName = "boosting",
    sizes: ValueList = None,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Would more rows help?

    Parameters
    ----------
    sizes
        Row counts or fractions, such as 100,300,1000.
    """
    with table.open_inputs(file, output, model) as inputs:
        result = whyfit.learning_curve(
            inputs.models[0], inputs.X, inputs.y, parse_literals(sizes), **inputs.keywords
        )
    output.write_result(result, inputs.notes)


@curve_app.command(name="param")
def run_validation_curve(
    file: Path,
    /,
    *,
    param: Annotated[str, Parameter(alias="--param-name")],
    values: Annotated[list[str], Parameter(alias="--param-range", consume_multiple=True)],
    table: TableOptions = TableOptions(),
    model: ModelName = "boosting",
    output: OutputOptions = OutputOptions(),
) -> None:
    """Which value of a parameter is best?

    Parameters
    ----------
    param
        The parameter's name, such as max_depth.
    values
        The values to try, such as 2,5,None.
    """
    with table.open_inputs(file, output, model) as inputs:
        result = whyfit.validation_curve(
            inputs.models[0], inputs.X, inputs.y, param, parse_literals(values) or [], **inputs.keywords
        )
    output.write_result(result, inputs.notes)


@curve_app.command(name="steps")
def run_optimization_curve(
    file: Path,
    /,
    *,
    table: TableOptions = TableOptions(),
    model: ModelName = "boosting",
    steps: int | None = None,
    output: OutputOptions = OutputOptions(),
) -> None:
    """When should training stop?

    Parameters
    ----------
    steps
        How many epochs or boosting stages to run.
    """
    with table.open_inputs(file, output, model) as inputs:
        result = whyfit.optimization_curve(inputs.models[0], inputs.X, inputs.y, steps, **inputs.keywords)
    output.write_result(result, inputs.notes)


def run_bias_variance(
    file: Path,
    /,
    *,
    table: TableOptions = TableOptions(),
    model: ModelName = "boosting",
    method: Literal["halves", "bootstrap"] = "halves",
    rounds: int | None = None,
    loss: str | None = None,
    noise: float | None = None,
    param: str | None = None,
    values: ValueList = None,
    output: OutputOptions = OutputOptions(),
) -> None:
    """How much of the loss is variance due to the training sample?

    Parameters
    ----------
    method
        Fit on disjoint halves, or on bootstrap samples.
    rounds
        How many pairs of halves (20), or bootstrap samples (50).
    loss
        mse, mae, poisson, brier, log_loss or error_rate.
    noise
        The loss that no model can avoid, if you know it.
    param
        A parameter to sweep, for the trade-off.
    values
        Its values, such as 2,5,None.
    """
    with table.open_inputs(file, output, model) as inputs:
        result = whyfit.bias_variance(
            inputs.models[0],
            inputs.X,
            inputs.y,
            method,
            rounds,
            loss,
            noise=noise,
            param_name=param,
            param_range=parse_literals(values),
            **inputs.keywords,
        )
    output.write_result(result, inputs.notes)


def run_compare(
    file: Path,
    /,
    *,
    table: TableOptions = TableOptions(),
    model: ValueList = None,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Compare models and a constant on the same splits.

    Parameters
    ----------
    model
        As for diagnose, and repeatable. By default linear, forest and boosting.
    """
    names = [name for text in model or ["linear,forest,boosting"] for name in text.split(",")]
    with table.open_inputs(file, output, *names) as inputs:
        result = whyfit.compare(
            dict(zip(names, inputs.models, strict=True)), inputs.X, inputs.y, **inputs.keywords
        )
    output.write_result(result, inputs.notes)


def run_forecast(
    file: Path | None = None,
    /,
    *,
    sizes: ValueList = None,
    errors: ValueList = None,
    at: ValueList = None,
    goal: float | None = None,
    table: TableOptions = TableOptions(),
    model: ModelName = "boosting",
    output: OutputOptions = OutputOptions(),
) -> None:
    """How much would more rows help?

    Parameters
    ----------
    file
        A table with the columns size and error, or a metric such as val_accuracy (and train_error and sd,
        if known); a saved learning curve; or with --target, the data to measure a curve on.
    sizes
        Instead of a file, such as 100,200,400.
    errors
        The score at each of those sizes.
    at
        The numbers of rows to forecast for, up to 8 times the largest.
    goal
        A score to reach: how many rows would it take?
    """
    from whyfit.io.learning_curves import read_learning_curve

    query: dict[str, Any] = {"at": parse_literals(at), "goal": goal}
    notes: tuple[str, ...] = ()
    if file is None and not sizes:
        raise InputError("Give a file, or --sizes and --errors.")
    if file and table.target:
        with table.open_inputs(file, output, model) as inputs:
            curve = whyfit.learning_curve(inputs.models[0], inputs.X, inputs.y, **inputs.keywords)
            result, notes = whyfit.forecast(curve, **query), inputs.notes
    else:
        with output.guard_outputs(file):
            if file is None:
                result = _forecast_from_scores(
                    table.scoring, sizes=parse_literals(sizes) or [], errors=parse_literals(errors), **query
                )
            elif file.suffix == ".json":
                result = whyfit.forecast(_load_learning_curve(file), **query)
            else:
                columns, notes = read_learning_curve(file, table.file_options.to_read_options())
                scoring = table.scoring or _infer_metric_from_name(str(columns["errors"].name))
                result = _forecast_from_scores(scoring, **columns, **query)
    output.write_result(replace(result, notes=(*result.notes, *notes)))


def _infer_metric_from_name(column_name: str) -> str | None:
    """Return the metric in a name such as val_accuracy, or None for a generic name such as error."""
    from whyfit.metrics import catalog, resolution

    words = re.findall("[a-z0-9]+", column_name.lower().replace("²", "2"))
    stem = "_".join("accuracy" if word == "acc" else word for word in words if word not in _NON_METRIC_WORDS)
    for name in map(
        resolution.normalize_metric_name, (stem, stem.removesuffix("_score"), f"neg_mean_{stem}")
    ):
        if name in catalog.METRICS:
            return name
    if {"loss", "score"} & set(words):
        raise InputError(
            f"The column {column_name!r} doesn't say which metric it holds; name it with --scoring."
        )
    return None


def _forecast_from_scores(scoring: str | None, **arguments: Any) -> Any:
    """Return `whyfit.forecast(**arguments)`. Without `scoring` the scores must be error rates."""
    result = whyfit.forecast(scoring=scoring or "error_rate", **arguments)
    if not scoring and result.scores[-1] > result.scores[0] == min(result.scores):
        raise InputError(
            "The scores rise with more rows, as an accuracy does and an error rate doesn't; "
            "name the metric, such as --scoring accuracy or --scoring error_rate."
        )
    return result


def _load_learning_curve(file: Path) -> Any:
    """Return the saved result in `file`, or raise if it is not a curve."""
    if (saved := whyfit.load(file)).kind != "curve":
        raise InputError(f"{file} holds a {saved.kind}, but a forecast needs a learning curve.")
    return saved
