"""Repairs and parameter changes, written as command-line options and as Python."""

import shlex
from collections.abc import Mapping

from whyfit.checks.repairs import DropColumns, Repair, Resplit
from whyfit.estimators.composition import shorten_param_path
from whyfit.results.finding import RepairHint
from whyfit.tuning.trial import Trial


def format_repair_hint(repair: Repair) -> RepairHint | None:
    """Return the options that apply `repair`, or None if it has no such form."""
    if isinstance(repair, DropColumns):
        flags = " ".join(_format_flag("drop", name) for name in repair.columns)
        return RepairHint(flags, f"X.drop(columns={list(repair.columns)!r})")
    if isinstance(repair, Resplit) and repair.options:
        flags = " ".join(_format_flag(name, str(value)) for name, value in repair.options.items())
        return RepairHint(flags, format_keyword_arguments(repair.options))
    return None


def format_parameter_hint(trial: Trial) -> RepairHint | None:
    """Return the options that set the parameters of `trial`, or None if it is not only a parameter change."""
    if not (params := trial.candidate.params):
        return None
    assignments = (f"{shorten_param_path(trial.model, path)}={value!r}" for path, value in params.items())
    flags = " ".join(_format_flag("set", assignment) for assignment in assignments)
    return RepairHint(flags, f"model.set_params({format_keyword_arguments(params)})")


def format_keyword_arguments(values: Mapping[str, object]) -> str:
    """Return `values` as the keyword arguments of a call, such as "cv=5, groups='id'"."""
    return ", ".join(f"{name}={value!r}" for name, value in values.items())


def _format_flag(name: str, value: str) -> str:
    """Return the shell-quoted option `--name value`."""
    # After a space, a value that starts with a hyphen would be parsed as another option.
    return f"--{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"
