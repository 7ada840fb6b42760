"""The base class of every result: serialization, and the one upward call, to the renderers."""

import json
import math
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from importlib import import_module
from os import PathLike
from typing import Any, ClassVar

from whyfit.results.blocks import Page
from whyfit.results.files import write_text

FORMAT = 1
# The metadata of a field that exists only in memory, such as an estimator, and is not saved.
UNSAVED = {"saved": False}
_ASCII_REPLACEMENTS = {
    "−": "-",
    "─": "-",
    "━": "-",
    "│": "|",
    "→": "->",
    "≤": "<=",
    "≥": ">=",
    "≈": "~",
    "…": "...",
    "²": "^2",
    "×": "x",
}


class Result:
    """The base of the frozen dataclasses that the public calls return."""

    kind: ClassVar[str]  # identifies the class in a saved file, and its module in reporting/views

    def to_frame(self) -> Any:
        """Return the main table as a pandas frame."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return every saved field as strict JSON data. A number that is not finite becomes None."""
        versions = vars(self).get("_versions") or _get_versions()  # a loaded result keeps its versions
        return {"format": FORMAT, "kind": self.kind, "versions": dict(versions), **_to_json_data(self)}

    def to_json(self) -> str:
        """Return `to_dict()` as JSON text."""
        return json.dumps(self.to_dict(), allow_nan=False, indent=1) + "\n"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the JSON file that `whyfit.load` and `whyfit show` open."""
        write_text(path, self.to_json())

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return the report as one self-contained HTML page, and write it to `path` if that is given."""
        html: str = _import_renderer("html").render_document(self.build_page())
        if path is not None:
            write_text(path, html)
        return html

    def plot(self) -> Any:
        """Return the report's charts as one matplotlib figure."""
        return _import_renderer("charts").render_figure(self.build_page())

    def build_page(self, full: bool = True) -> Page:
        """Return the layout that the renderers draw: the `full` report, or its first screen."""
        page: Page = _import_renderer(f"views.{self.kind.replace('-', '_')}").build_page(self, full)
        return page

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        """Return the short report, in characters that standard output can encode."""
        text = _import_renderer("terminal").render_text(self.build_page(full=False))
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        return "".join(
            char if char.encode(encoding, "ignore") else _ASCII_REPLACEMENTS.get(char) or ascii(char)[1:-1]
            for char in text
        )

    def _repr_html_(self) -> str:
        return str(_import_renderer("html").render_fragment(self.build_page()))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def _import_renderer(module_name: str) -> Any:
    """Return a module of `whyfit.reporting`. This is the only call from a lower layer to a higher one."""
    return import_module(f"whyfit.reporting.{module_name}")


@cache
def _get_versions() -> dict[str, str]:
    """Return the versions of Python, whyfit and the numerical libraries."""
    from importlib.metadata import version
    from platform import python_version

    packages = ("whyfit", "scikit-learn", "numpy", "scipy", "pandas")
    return {"python": python_version(), **{name: version(name) for name in packages}}


def _to_json_data(value: Any) -> Any:
    """Return `value` with dataclasses, mappings, sequences and arrays converted to dicts and lists."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if is_dataclass(value):
        names = (field.name for field in fields(value) if field.metadata != UNSAVED)
        return {name: _to_json_data(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {str(key): _to_json_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_to_json_data(item) for item in value]
    return _to_json_data(value.tolist()) if hasattr(value, "tolist") else value
