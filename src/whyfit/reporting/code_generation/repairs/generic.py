"""The code of the repairs that several checks share."""

import numpy as np

from whyfit.checks.repairs import (
    BlankOutOfRange,
    DropColumns,
    DropRows,
    MoveIntoTrainingRows,
    ReorderColumns,
    Resplit,
)
from whyfit.models.columns import BlankValues
from whyfit.reporting.code_generation.estimators import UnrepresentableError
from whyfit.reporting.code_generation.repairs import write_repair
from whyfit.reporting.code_generation.script import Script


@write_repair.register
def write_drop_columns(repair: DropColumns, script: Script) -> None:
    script.prepend_step(BlankValues(dict.fromkeys(repair.columns)))


@write_repair.register
def write_drop_rows(repair: DropRows, script: Script) -> None:
    dataset = script.case.dataset
    # An earlier repair may have stacked a version of the table for each split.
    script.remove_rows(dataset.get_original_indices(np.unique(np.flatnonzero(repair.mask) % len(dataset))))


@write_repair.register
def write_blank_out_of_range(repair: BlankOutOfRange, script: Script) -> None:
    script.model_repair_steps.append(BlankValues(repair.range_by_column))


@write_repair.register
def write_resplit(repair: Resplit, script: Script) -> None:
    if repair.options is None:
        raise UnrepresentableError
    for name, value in {"cv": None, **repair.options}.items():
        script.set_option(name, None if value is None else repr(value))


@write_repair.register
def write_move_into_training_rows(repair: MoveIntoTrainingRows, script: Script) -> None:
    script.set_option("validation", None)


@write_repair.register
def write_reorder_columns(repair: ReorderColumns, script: Script) -> None:
    script.set_validation_features("validation[0][list(X.columns)]")
