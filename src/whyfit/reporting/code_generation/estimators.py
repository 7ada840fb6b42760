"""Python source that constructs an estimator, a splitter or a scorer."""

import math
import sys
from collections.abc import Mapping
from inspect import signature
from keyword import iskeyword
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, make_scorer

from whyfit.arrays import Estimator
from whyfit.estimators.function import FunctionModel, from_function

MODEL_REFERENCE_COMMENT = "# `model` is the estimator that was diagnosed."
MAX_INLINE_WIDTH = 80  # leaves room for the assignment within 88 columns
MAX_ARRAY_SIZE = 100  # a larger array is taken from the user's model, not written out
INDENT = "    "
SCORER_CLASS = type(get_scorer("r2"))  # scikit-learn does not export it


class UnrepresentableError(Exception):
    """A value, such as a lambda, that source code cannot import or construct."""


class SourceWriter:
    """Writes values as expressions, and collects their imports. `roots` are the user's objects."""

    def __init__(self, roots: Mapping[str, Estimator]) -> None:
        self.imports: dict[str, set[str]] = {}
        self.import_statements: set[str] = set()  # besides `imports`
        self.references_model = self.references_candidates = False
        self._roots = roots

    def format_imports(self) -> list[str]:
        """Return the import statements of the values that were written so far."""
        statements = (
            f"from {module} import {', '.join(sorted(self.imports[module]))}" for module in self.imports
        )
        return [*self.import_statements, *statements]

    def write_optional_value(self, value: Any, indent: str = "") -> str | None:
        """Return an expression for `value`, or None if source code cannot construct it."""
        earlier_imports = {module: set(names) for module, names in self.imports.items()}
        try:
            return self.write_value(value, indent)
        except UnrepresentableError:
            self.imports = earlier_imports
            return None

    def write_value(self, value: Any, indent: str = "") -> str:
        """Return an expression for `value`, with continuation lines at `indent`."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return f"float({str(value)!r})"
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        inner = indent + INDENT
        if type(value) in (list, tuple):
            opening, closing = ("[", "]") if type(value) is list else ("(", ",)" if len(value) == 1 else ")")
            return join_items(opening, [self.write_value(item, inner) for item in value], closing, indent)
        if isinstance(value, dict):
            pairs = [
                f"{self.write_value(key, inner)}: {self.write_value(item, inner)}"
                for key, item in value.items()
            ]
            return join_items("{", pairs, "}", indent)
        if isinstance(value, np.ndarray) and value.size <= MAX_ARRAY_SIZE:
            return f"{self._import_name(np.array)}({self.write_value(value.tolist(), indent)})"
        if hasattr(value, "get_params") and not isinstance(value, type):
            return self._write_estimator(value, indent)
        if hasattr(value, "get_n_splits") and not isinstance(value, type):
            return self._write_splitter(value, indent)
        if isinstance(value, SCORER_CLASS):
            return self._write_scorer(value, indent)
        return self._import_name(value)

    def _write_splitter(self, splitter: Any, indent: str) -> str:
        """Return a constructor call for a splitter that stores each of its arguments under its name."""
        attributes = vars(splitter) | getattr(splitter, "cvargs", {})  # where a repeated splitter has them
        parameters = signature(type(splitter)).parameters
        if not parameters.keys() <= attributes.keys():
            raise UnrepresentableError
        arguments = [
            f"{name}={self.write_value(attributes[name], indent + INDENT)}"
            for name, parameter in parameters.items()
            if not _is_equal(attributes[name], parameter.default)
        ]
        return join_items(f"{self._import_name(type(splitter))}(", arguments, ")", indent)

    def _write_scorer(self, scorer: Any, indent: str) -> str:
        """Return the call of `make_scorer` that gives `scorer`."""
        keywords = {"response_method": scorer._response_method, "greater_is_better": scorer._sign > 0}
        arguments = [
            self.write_value(scorer._score_func),
            *(f"{name}={self.write_value(value)}" for name, value in (keywords | scorer._kwargs).items()),
        ]
        return join_items(f"{self._import_name(make_scorer)}(", arguments, ")", indent)

    def _write_estimator(self, estimator: Estimator, indent: str) -> str:
        """Return a constructor call for `estimator`, or a clone of a user's object if that is impossible."""
        defaults = {
            name: parameter.default for name, parameter in signature(type(estimator)).parameters.items()
        }
        earlier_imports = {module: set(names) for module, names in self.imports.items()}
        try:
            constructor = self._import_name(
                from_function if isinstance(estimator, FunctionModel) else type(estimator)
            )
            source = join_items(
                f"{constructor}(", self._write_arguments(estimator, defaults, indent), ")", indent
            )
        except UnrepresentableError:
            self.imports = earlier_imports
            return self._write_clone(estimator, indent)
        container = getattr(estimator, "_sklearn_output_config", {}).get("transform")
        return f"{source}.set_output(transform={container!r})" if container else source

    def _write_arguments(self, estimator: Estimator, defaults: Mapping[str, Any], indent: str) -> list[str]:
        """Return a keyword argument for each parameter of `estimator` that differs from `defaults`."""
        sources = {
            name: self.write_value(value, indent + INDENT)
            for name, value in estimator.get_params(deep=False).items()
            if not name.startswith("_") and not _is_equal(value, defaults.get(name))
        }
        # The boosters have a parameter called `lambda`.
        return [
            f"**{{{name!r}: {text}}}" if iskeyword(name) else f"{name}={text}"
            for name, text in sources.items()
        ]

    def _write_clone(self, estimator: Estimator, indent: str) -> str:
        """Return a clone of the user's object that is most like `estimator`, with the differences set."""
        objects = dict(self._roots) | {
            f"{root}.get_params()[{name!r}]": value
            for root, model in self._roots.items()
            for name, value in model.get_params().items()
        }
        params_by_path = {
            path: o.get_params(deep=False) for path, o in objects.items() if type(o) is type(estimator)
        }
        if not params_by_path:
            raise UnrepresentableError
        params = estimator.get_params(deep=False).items()
        path = max(
            params_by_path,
            key=lambda path: sum(_is_equal(value, params_by_path[path].get(name)) for name, value in params),
        )
        self.references_model |= path.startswith("model")
        self.references_candidates |= path.startswith("candidates")
        self.imports.setdefault("sklearn", set()).add("clone")
        arguments = self._write_arguments(estimator, params_by_path[path], indent)
        # The template of a booster that stopped early lacks the parameters for early stopping.
        arguments += [f"{name}=None" for name in sorted(params_by_path[path].keys() - dict(params).keys())]
        return (
            join_items(f"clone({path}).set_params(", arguments, ")", indent)
            if arguments
            else f"clone({path})"
        )

    def _import_name(self, value: Any) -> str:
        """Return the name of the class or function `value`, imported from the shortest module that has it."""
        name = getattr(value, "__name__", "")
        parts = (
            getattr(value, "__module__", None) or ("numpy" if isinstance(value, np.ufunc) else "")
        ).split(".")
        for module in (".".join(parts[:end]) for end in range(1, len(parts) + 1)):
            is_taken = any(name in names for other, names in self.imports.items() if other != module)
            if (
                module != "__main__"
                and not is_taken
                and getattr(sys.modules.get(module), name, None) is value
            ):
                self.imports.setdefault(module, set()).add(name)
                return str(name)
        raise UnrepresentableError


def _is_equal(first: Any, second: Any) -> bool:
    """Return whether two parameter values are equal, even if one is a copy that `clone` made."""
    if type(first) is not type(second):
        return False
    if hasattr(first, "get_params") and not isinstance(first, type):
        return _is_equal(first.get_params(deep=False), second.get_params(deep=False))
    if isinstance(first, dict):
        return _is_equal(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_is_equal, first, second))
    if repr(first) != object.__repr__(first):
        return repr(first) == repr(second)
    return _get_scalar_attributes(first) == _get_scalar_attributes(second)


def _get_scalar_attributes(value: Any) -> dict[str, Any]:
    """Return the attributes of `value` that are strings, numbers or None."""
    attributes = getattr(value, "__dict__", {}).items()
    return {name: item for name, item in attributes if isinstance(item, str | int | float | None)}


def join_items(opening: str, items: list[str], closing: str, indent: str) -> str:
    """Return `items` between brackets: on one line if they fit, or else one on each line."""
    line = f"{opening}{', '.join(items)}{closing}"
    if "\n" not in line and len(indent + line) <= MAX_INLINE_WIDTH:
        return line
    lines = "".join(f"{indent}{INDENT}{item},\n" for item in items)
    return f"{opening}\n{lines}{indent}{closing.lstrip(',')}"
