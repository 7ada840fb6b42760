"""Selection of rows from any argument that the public calls accept, for generated code."""

from typing import Any

from whyfit.arrays import IndexArray
from whyfit.data.containers import make_indexable, take_rows


def select_rows(values: Any, rows: IndexArray) -> Any:
    """Return the `rows` of `values`, in the closest container that supports row indexing."""
    return take_rows(make_indexable(values), rows)
