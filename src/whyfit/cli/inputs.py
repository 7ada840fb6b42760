"""Loading the table and the models that a command's `TableOptions` describe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn import clone

import whyfit
from whyfit.arrays import Estimator
from whyfit.cli.literals import parse_assignments, parse_literal
from whyfit.cli.table_options import TableOptions
from whyfit.cli.task_inference import infer_preset_task
from whyfit.data.input_validation import IMPLIED_COLUMNS_BY_ROLE
from whyfit.errors import InputError
from whyfit.estimators.composition import resolve_param_path
from whyfit.estimators.fitting import infer_estimator_task, prepare_for_refit
from whyfit.io.composite_cells import convert_cells_to_text
from whyfit.io.dates import convert_numbers_to_dates
from whyfit.io.tables import read_tables
from whyfit.models.loading import is_user_source


@dataclass(frozen=True)
class CommandInputs:
    """The arguments for a library call, and the reader's notes for the report."""

    X: pd.DataFrame
    y: pd.Series
    models: list[Estimator]
    keywords: dict[str, Any]
    notes: tuple[str, ...]


def load_inputs(options: TableOptions, file: Path, model_names: Sequence[str]) -> CommandInputs:
    """Read `file` and any validation file, assign their columns to roles, and build the named models."""
    user_models = {
        name: whyfit.load_model(name, options.trust_pickle) for name in model_names if is_user_source(name)
    }
    requested = options.get_columns_by_role()
    ignored = [name for name in options.drop if name not in requested.values()]
    paths = [file, options.validation] if options.validation else [file]
    tables = read_tables(
        paths, options.target, options.file_options.to_read_options(), ignored, options.get_reader_roles()
    )
    table, frames = tables[0], [table.frame for table in tables]
    notes = tuple(note for table in tables for note in table.notes)
    target = table.find_column(options.target)
    # A value such as `--time row-order` names no column, and is passed on as it is.
    columns_by_role = {
        role: table.find_column(name)
        for role, name in requested.items()
        if name in table.frame or name not in IMPLIED_COLUMNS_BY_ROLE.get(role, ())
    }
    # The time column stays a feature, since a model can learn a trend or a season from it.
    excluded = {*map(table.find_column, options.drop), *map(columns_by_role.get, ("groups", "sample_weight"))}
    features = [name for name in table.frame if name not in excluded and name != target]
    if not features:
        raise InputError(f"{file} has no columns left to predict {target!r} from.")
    if len(user_models) < len(set(model_names)):  # the user's own model may expect lists, but no preset does
        for frame in frames:
            notes += convert_cells_to_text(frame, features)
    task = (
        options.task
        or next(filter(None, map(infer_estimator_task, user_models.values())), None)
        or infer_preset_task(
            table.frame[features], table.frame[target], options.scoring, options.positive is not None
        )
    )
    models = [user_models[name] if name in user_models else whyfit.preset(name, task) for name in model_names]
    role_values = [
        {role: frame[name] for role, name in columns_by_role.items() if name in frame} for frame in frames
    ]
    times = [convert_numbers_to_dates(values["time"]) if "time" in values else None for values in role_values]
    if all(timestamps is not None for timestamps in times):
        for frame, values, timestamps in zip(frames, role_values, times, strict=True):
            values["time"] = timestamps
            if not user_models:  # the user's model gets the numeric column that it was written for
                frame[columns_by_role["time"]] = timestamps
        notes += (f"The numbers in `{columns_by_role['time']}` are read as times.",)
    # A pipeline that selects an excluded column by name still finds it, with a constant value.
    constants = {
        name: _choose_constant(table.frame[name], is_unparsed=name in ignored)
        for name in table.frame
        if name in excluded - {target} and any(_selects_column(model, name) for model in user_models.values())
    }
    keywords = {
        **requested,
        **role_values[0],
        **options.get_metric_keywords(),
        "task": task,
        "cv": options.cv,
        "random_state": options.seed,
        "n_jobs": options.n_jobs,
        "shortcuts": options.shortcuts,
    }
    if options.validation:
        y_validation = frames[1][tables[1].find_column(target)]
        keywords["validation"] = frames[1].assign(**constants), y_validation, role_values[1]
    X = table.frame[features].assign(**constants)
    return CommandInputs(X, table.frame[target], _set_hyperparameters(models, options.set), keywords, notes)


def _set_hyperparameters(models: list[Estimator], assignments: Sequence[str]) -> list[Estimator]:
    """Return clones of `models` with each NAME=VALUE set on every model that has it. At least one must."""
    if not assignments:  # without cloning, so that a fitted model is still recognized as fitted
        return models
    models = [clone(prepare_for_refit(model)[0]) for model in models]
    for name, value in parse_assignments(assignments).items():
        errors = []
        for model in models:
            try:
                model.set_params(**{resolve_param_path(model, name): value})
            except InputError as error:
                errors.append(error)
        if len(errors) == len(models):
            raise errors[0]
    return models


def _selects_column(model: Estimator, column: str) -> bool:
    """Return whether a column transformer inside `model` selects `column` by name."""
    return any(
        column in ([selector] if isinstance(selector, str) else selector)
        for key, transformers in model.get_params().items()
        if key.endswith("transformers")
        for _, _, selector in transformers
        if isinstance(selector, str | list)
    )


def _choose_constant(column: pd.Series, is_unparsed: bool) -> Any:
    """Return a constant of the type of `column`: its first value, or 0 for a number left as a string."""
    first = next(iter(column.dropna()), 0)
    return 0 if is_unparsed and isinstance(parse_literal(str(first)), int | float) else first
