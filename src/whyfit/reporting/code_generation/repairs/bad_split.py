"""The code of the repair of `bad-split`."""

from whyfit.checks.leakage.bad_split import ShuffleAllRows
from whyfit.data.splits import DEFAULT_FOLD_COUNT
from whyfit.reporting.code_generation.repairs import write_repair
from whyfit.reporting.code_generation.script import Script


@write_repair.register
def write_shuffle_all_rows(repair: ShuffleAllRows, script: Script) -> None:
    if "validation" in script.options:
        script.merge_validation_rows()
    script.set_option("cv", str(DEFAULT_FOLD_COUNT))
