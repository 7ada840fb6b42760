"""Preconditions that several checks of predictions share."""

from scipy import sparse

from whyfit.checks.base import Precondition
from whyfit.checks.case import Case
from whyfit.data.columns import is_free_text


def _has_structured_columns(case: Case) -> bool:
    """Return whether the features are a sparse matrix, or a table with a column that is not free text."""
    if (table := case.dataset.table) is None:
        return bool(sparse.issparse(case.dataset.X))
    return not all(is_free_text(column) for _, column in table.items())


def require_rows(row_count: int) -> Precondition[Case]:
    """Return the precondition that the dataset has at least `row_count` rows."""
    return Precondition(lambda case: len(case.dataset) >= row_count, f"{row_count} rows")


HAS_REFITS = Precondition[Case](
    lambda case: case.can_refit,
    "refits, which `diagnose` makes from the unfrozen model and its training rows",
)
HAS_TRIALS = Precondition[Case](lambda case: case.optional_tuner is not None, HAS_REFITS.requirement)
HAS_TABLE = Precondition(_has_structured_columns, "a table with columns other than free text")
HAS_DENSE_TABLE = Precondition[Case](
    lambda case: case.dataset.table is not None and _has_structured_columns(case), "a dense table"
)
HAS_CLASSES = Precondition[Case](lambda case: case.dataset.task == "classification", "classes")
HAS_PROBABILITIES = Precondition[Case](
    lambda case: case.held_out.said.proba is not None, "a classifier that gives probabilities"
)
HAS_PERIODS = Precondition[Case](
    lambda case: case.optional_periods is not None,
    "validation rows or a time column, with 30 rows on each side",
)
