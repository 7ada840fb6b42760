"""The code of the repairs of `fitted-before-split`."""

from whyfit.checks.leakage.preparation_traces import UnifyImputedValues
from whyfit.checks.leakage.target_perturbation import PrepareEachSplit
from whyfit.reporting.code_generation.repairs import write_repair
from whyfit.reporting.code_generation.script import Script


@write_repair.register
def write_prepare_each_split(repair: PrepareEachSplit, script: Script) -> None:
    script.prepares_whole_table = False
    script.set_option("prepare", "prepare")


@write_repair.register
def write_unify_imputed_values(repair: UnifyImputedValues, script: Script) -> None:
    script.prepend_step(repair.transformer)
