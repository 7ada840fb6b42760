"""The code of the repair of `preprocessing-mismatch`."""

from whyfit.checks.shift.inverse_search import CorrectColumns
from whyfit.data.column_corrections import correct_columns
from whyfit.reporting.code_generation.estimators import UnrepresentableError
from whyfit.reporting.code_generation.repairs import write_repair
from whyfit.reporting.code_generation.script import Script


@write_repair.register
def write_correct_columns(repair: CorrectColumns, script: Script) -> None:
    # The code never holds the output of a per-split `prepare`, nor a mask of a frozen model's later rows.
    if "prepare" in script.options or "validation" not in script.options:
        raise UnrepresentableError
    function = script.write_value(correct_columns)
    keywords = ", ".join(
        f"{name}={script.write_value(value)}" for name, value in repair.inverse.corrections.items()
    )
    script.set_validation_features(f"{function}(validation[0], X, {keywords})")
