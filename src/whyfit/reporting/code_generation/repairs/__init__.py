"""The code of each kind of repair. Every module here registers its writers with `write_repair`."""

from collections.abc import Sequence
from functools import singledispatch
from importlib import import_module
from pkgutil import iter_modules

from whyfit.checks.repairs import Repair, Resplit
from whyfit.data.preparation import apply_preparation
from whyfit.reporting.code_generation.estimators import UnrepresentableError
from whyfit.reporting.code_generation.script import Script


@singledispatch
def write_repair(repair: object, script: Script) -> None:
    """Add to `script` the code that applies `repair`, or raise `UnrepresentableError` if there is none."""
    raise UnrepresentableError


def write_repairs(repairs: Sequence[Repair], script: Script) -> None:
    """Add `repairs` to `script` in order, after the user's `prepare` unless a repair replaces that."""
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    if script.case.failed_split_count and not any(isinstance(repair, Resplit) for repair in repairs):
        script.scoring_error = "Your model fails on some of its splits. Correct that, and then score `fixed`."
    for repair in repairs:
        try:
            write_repair(repair, script)
        except UnrepresentableError:
            script.scoring_error = "Apply the repairs that the findings describe, and then score `fixed`."
    if script.prepares_whole_table:
        function = script.write_value(apply_preparation)
        script.statements.insert(
            0,
            f"X, y, *_ = {function}(prepare, X, y, None)"
            if script.user_options.validation is None
            else f"X, y, validation, _ = {function}(prepare, X, y, validation)",
        )
