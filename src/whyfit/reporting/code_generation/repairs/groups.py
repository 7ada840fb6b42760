"""The code of the repairs of `group-leak` and `duplicates`."""

from whyfit.checks.leakage.group_repairs import ScoreRealRows, SplitByGroup
from whyfit.data.group_splits import RealRowKFold, label_groups, split_validation_by_group
from whyfit.reporting.code_generation.estimators import UnrepresentableError
from whyfit.reporting.code_generation.repairs import write_repair
from whyfit.reporting.code_generation.script import Script


@write_repair.register
def write_split_by_group(repair: SplitByGroup, script: Script) -> None:
    script.set_option("cv", None)
    if repair.options:
        script.set_option("groups", repr(repair.key))
        return
    if "validation" in script.options:
        script.merge_validation_rows()
    keys = filter(None, [script.options.get("groups"), repair.key and repr(repair.key)])
    script.add_statement(f"group_labels = {script.write_value(label_groups)}(X, y, {', '.join(keys)})")
    script.set_option("groups", "group_labels")
    if repair.design.n_validation:
        function = script.write_value(split_validation_by_group)
        script.set_option("cv", f"{function}(group_labels, len(validation[1]))")


@write_repair.register
def write_score_real_rows(repair: ScoreRealRows, script: Script) -> None:
    if repair.design.time is not None:  # a splitter does not receive the times
        raise UnrepresentableError
    script.set_option("cv", f"{script.write_value(RealRowKFold)}({script.options.get('random_state', '')})")
