"""Matching of column names, and unique names for the columns of a header that repeats one."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from whyfit.errors import InputError
from whyfit.io.ambiguities import ColumnRole, RoleLookup
from whyfit.io.layout import normalize_name
from whyfit.stats.estimate import format_count, format_names


def make_role_lookup(roles: Mapping[str, ColumnRole]) -> RoleLookup:
    """Return a function that gives a column's entry in `roles`, ignoring letter case and padding."""
    role_by_name = {normalize_name(name): role for name, role in roles.items()}
    return lambda name: role_by_name.get(normalize_name(name))


def make_unique_names(path: Path, names: Sequence[str], get_role: RoleLookup) -> tuple[list[str], list[str]]:
    """Return `names` with repeats numbered as pandas does (a, a.1), and a note if there are any.

    An empty name becomes `column N`. Raises if a repeated name has a role.
    """
    reserved_names, unique_names, renamed = set(names), dict[str, None](), []
    for position, name in enumerate(names, 1):
        if name in unique_names and get_role(name):
            positions = [str(other) for other in range(1, len(names) + 1) if names[other - 1] == name]
            raise InputError(
                f"In {path}, columns {' and '.join(positions)} are both called {name!r}; rename one."
            )
        stem = unique_name = name or f"column {position}"
        suffix = 0
        while unique_name in unique_names or (unique_name != name and unique_name in reserved_names):
            suffix += 1
            unique_name = f"{stem}.{suffix}"
        unique_names[unique_name] = None
        if name and suffix:
            renamed.append(unique_name)
    note = (
        f"The header repeats a name in {format_count(len(renamed), 'column')}, read as "
        f"{format_names(renamed)}; --drop leaves a column out."
    )
    return list(unique_names), [note] if renamed else []
