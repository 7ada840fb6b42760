"""Code that reads a command's files again, so that its snippets run without any variable."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from textwrap import indent
from typing import Any

from whyfit.cli.file_options import FileOptions
from whyfit.cli.inputs import CommandInputs, load_inputs
from whyfit.cli.prediction_inputs import load_prediction_tables
from whyfit.cli.predictions import PredictionColumnOptions
from whyfit.cli.table_options import ColumnOptions, TableOptions
from whyfit.diagnosis.result import Diagnosis
from whyfit.evaluation.prediction_table import ROLES, PredictionTable
from whyfit.models.loading import is_user_source
from whyfit.reporting.code_generation.estimators import INDENT, MODEL_REFERENCE_COMMENT, join_items

OPTIONS_WITHOUT_EFFECT_ON_READING = ("cv", "seed", "n_jobs", "shortcuts", "cluster", "gap")


def read_arguments(file: str, model: str, **options: Any) -> dict[str, Any]:
    """Return `model`, `X`, `y` and the options that `whyfit diagnose` passes to the library, by name.

    `options` are those of the command, such as `target`.
    """
    if "validation" in options:
        options["validation"] = Path(options["validation"])
    inputs = load_inputs(TableOptions(**_nest_file_options(options)), Path(file), [model])
    return {"model": inputs.models[0], "X": inputs.X, "y": inputs.y, **inputs.keywords}


def read_predictions(file: str, **options: Any) -> dict[str, Any]:
    """Return `y`, `predicted` and the per-row options that `whyfit predictions` reads, by name."""
    (table,), _ = load_prediction_tables(PredictionColumnOptions(**_nest_file_options(options)), [Path(file)])
    return {"y": table.y, "predicted": table.predicted, **table.roles}


def add_table_loader(
    result: Diagnosis,
    file: Path,
    model_source: str,
    options: TableOptions,
    inputs: CommandInputs,
    prepare_source: str | None,
    is_frozen: bool,
) -> Diagnosis:
    """Return the `result` of `whyfit diagnose` with snippets that start by reading `file` and the model."""
    names = ["model", "X", "y", *(name for name in (*ROLES, "validation") if name in inputs.keywords)]
    loader = _write_loader("read_arguments", file, [repr(model_source)], options, names)
    if prepare_source:
        loader += f"\n{INDENT}from whyfit.models.loading import load_function"
        loader += f"\n{INDENT}prepare = load_function({prepare_source!r})"
    result = prepend_to_snippets(result, loader)
    if is_frozen or not is_user_source(model_source):
        return result
    # A model that source code cannot construct is needed for `fixed` even where the table is absent.
    trust = ", trust_pickle=True" if options.trust_pickle else ""
    fallback = f"if 'model' not in dir():\n{INDENT}model = whyfit.load_model({model_source!r}{trust})"
    return _edit_snippets(result, lambda code: code.replace(MODEL_REFERENCE_COMMENT, fallback))


def add_predictions_loader(
    result: Diagnosis, file: Path, options: PredictionColumnOptions, table: PredictionTable
) -> Diagnosis:
    """Return the `result` of `whyfit predictions` with snippets that start by reading `file`."""
    loader = _write_loader("read_predictions", file, [], options, ["y", "predicted", *table.roles])
    return prepend_to_snippets(result, loader)


def prepend_to_snippets(result: Diagnosis, source: str) -> Diagnosis:
    """Return `result` with `source` at the start of the plan's snippet and of each fix's."""
    return _edit_snippets(result, lambda code: f"{source}\n\n{code}")


def _edit_snippets(result: Diagnosis, edit: Callable[[str], str]) -> Diagnosis:
    fixes = tuple(replace(fix, snippet=edit(fix.snippet)) for fix in result.fixes)
    plan = result.plan and replace(result.plan, snippet=edit(result.plan.snippet))
    return replace(result, fixes=fixes, plan=plan)


def _write_loader(
    function_name: str, file: Path, arguments: list[str], options: ColumnOptions, names: list[str]
) -> str:
    """Return code that defines `names` from `file`, if that exists."""
    keywords = [f"{name}={value!r}" for name, value in _get_non_default_options(options).items()]
    call = join_items(f"arguments = {function_name}(", [repr(str(file)), *arguments, *keywords], ")", "")
    values = ", ".join(f"arguments[{name!r}]" for name in names)
    body = indent(f"{call}\n{', '.join(names)} = {values}", INDENT)
    # A correction also applies to other predictions than the file's, so it keeps those that are defined.
    condition = f"os.path.exists({str(file)!r})" + " and 'predicted' not in dir()" * ("predicted" in names)
    return f"import os\nfrom whyfit.cli.snippets import {function_name}\n\nif {condition}:\n{body}"


def _get_non_default_options(options: ColumnOptions | FileOptions) -> dict[str, Any]:
    """Return the options that differ from their defaults and affect reading, with file options inlined."""
    defaults = type(options)()
    non_default: dict[str, Any] = {}
    for name, value in vars(options).items():
        if isinstance(value, FileOptions):
            non_default |= _get_non_default_options(value)
        elif value != getattr(defaults, name) and name not in OPTIONS_WITHOUT_EFFECT_ON_READING:
            non_default[name] = str(value) if isinstance(value, Path) else value
    return non_default


def _nest_file_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` with those of `FileOptions` collected under `file_options`."""
    names = {field.name for field in fields(FileOptions)}
    file_options = FileOptions(**{name: value for name, value in options.items() if name in names})
    return {name: value for name, value in options.items() if name not in names} | {
        "file_options": file_options
    }
