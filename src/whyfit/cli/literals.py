"""Parsing of Python literals in command-line arguments."""

import re
from ast import literal_eval
from collections.abc import Sequence
from typing import Annotated, Any

from cyclopts import Parameter

from whyfit.errors import InputError

ValueList = Annotated[list[str] | None, Parameter(consume_multiple=True)]


def parse_literal(text: str) -> Any:
    """Return `text` evaluated as a Python literal, or else unchanged. None and booleans ignore case."""
    try:
        return literal_eval(text.capitalize() if text.lower() in ("none", "true", "false") else text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def parse_literals(arguments: Sequence[str] | None) -> list[Any] | None:
    """Return the literals in `arguments`, split at commas outside brackets, or None if there are none."""
    items = [item.strip() for text in arguments or () for item in re.split(r",(?![^(\[]*[)\]])", text)]
    return [parse_literal(item) for item in items if item] or None


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """Return the NAME=VALUE `assignments` of --set as a dict of parsed literals."""
    for text in assignments:
        if "=" not in text:
            raise InputError(f"--set takes NAME=VALUE, but got {text!r}.")
    pairs = (text.split("=", 1) for text in assignments)
    return {name.strip(): parse_literal(value.strip()) for name, value in pairs}
