"""The roles of columns, and the cells that can be read in more than one way.

In a column with a role, such a cell is an error. In any other it gets its most plausible reading and a note.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from whyfit.errors import InputError
from whyfit.stats.estimate import format_count

# "target" includes predictions, "key" is a group, series or row id, and "value" is a time or a weight.
ColumnRole = Literal["target", "key", "value"]
RoleLookup = Callable[[str], ColumnRole | None]  # from a column's name
MAX_DETAILED_NOTES = 3  # further columns with the same problem are listed by name and count


@dataclass(frozen=True)
class Ambiguity:
    """The cells of one column that share a `problem`, with the first of them as an example."""

    path: Path
    column_name: str
    line_number: int
    cell: str
    cell_count: int
    problem: str  # a predicate of the cell, such as "is not a number"
    remedy: str  # an imperative, such as "give --decimal"
    reading: str  # a clause, such as "such cells are read as missing values"

    def make_error(self) -> InputError:
        """Return the error for a column that has a role."""
        return InputError(
            f"In {self.path}, line {self.line_number:,}, {self.cell!r} in the column {self.column_name!r} "
            f"{self.problem}; {self.remedy}."
        )

    def format_note(self) -> str:
        """Return the report's note for a column that has no role."""
        return (
            f"In `{self.column_name}`, {self.cell!r} on line {self.line_number:,} {self.problem} "
            f"({format_count(self.cell_count, 'cell')}), so {self.reading}; to change that, {self.remedy}."
        )


def format_ambiguity_notes(ambiguities: Sequence[Ambiguity]) -> list[str]:
    """Return notes that name every column in `ambiguities`, grouped by problem and reading."""
    groups: dict[tuple[str, str], list[Ambiguity]] = {}
    for ambiguity in ambiguities:
        groups.setdefault((ambiguity.problem, ambiguity.reading), []).append(ambiguity)
    notes = []
    for group in groups.values():
        notes += [ambiguity.format_note() for ambiguity in group[:MAX_DETAILED_NOTES]]
        if others := group[MAX_DETAILED_NOTES:]:
            counts = (f"`{other.column_name}` ({format_count(other.cell_count, 'cell')})" for other in others)
            notes.append(f"The same applies to {', '.join(counts)}.")
    return notes
