"""Constructors for the caps that a check of predictions declares."""

from whyfit.checks.base import Limit
from whyfit.checks.case import Case


def limit_rows(maximum: int, fault_kind: str = "", *, can_hide_fault: bool = True) -> Limit[Case]:
    """Return a cap on the dataset's rows that are examined for `fault_kind`."""
    return Limit("rows", maximum, lambda case: len(case.dataset), fault_kind, can_hide_fault)


def limit_numeric_columns(maximum: int, fault_kind: str = "", *, can_hide_fault: bool = True) -> Limit[Case]:
    """Return a cap on the numeric columns of a dense table that are examined for `fault_kind`."""
    return Limit(
        "columns",
        maximum,
        lambda case: sum(kind in "biuf" for kind in _list_dtype_kinds(case)),
        fault_kind,
        can_hide_fault,
    )


def _list_dtype_kinds(case: Case) -> list[str]:
    """Return the dtype kind of each column of the dense table of `case`, or [] if it has none."""
    return [] if case.dataset.table is None else [dtype.kind for dtype in case.dataset.table.dtypes]
