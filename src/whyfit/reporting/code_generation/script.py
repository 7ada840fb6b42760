"""The repairs of a diagnosis, as Python statements that transform the arguments of its call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from textwrap import indent
from typing import Any

import numpy as np
import pandas as pd

from whyfit.arrays import Estimator, IndexArray
from whyfit.checks.case import Case
from whyfit.data.containers import concatenate_rows, take_columns
from whyfit.evaluation.options import Options
from whyfit.evaluation.prediction_table import ROLES
from whyfit.reporting.code_generation.estimators import INDENT, SourceWriter

UNWRITTEN_OPTIONS = ("progress", "shortcuts", "budget")  # they change no score
ROW_SELECTION_IMPORTS = {"import numpy as np", "from whyfit.data.row_selection import select_rows"}
SCREENED_ROW_COUNT = 100  # comparing these first avoids reading every column in full


class Script:
    """Collects the statements and the options under which the generated code scores a model.

    The code has the variables `model`, `X` and `y`. An option that source code cannot construct is a
    variable with the option's own name.
    """

    def __init__(self, case: Case, options: Options, row_count: int, uses_prepare: bool = False) -> None:
        self.case = case  # the user's evaluation, before any repair
        self.user_options = options
        self.row_count = row_count  # of the user's training rows, after any `prepare`
        self.row_variables = ["X", "y"]  # those that have an entry for each row, besides the options
        self.scoring_error = ""  # why the code cannot score; it prints this in place of a wrong score
        self._removed_row_count = 0
        self.writer = SourceWriter({})
        self.imports: set[str] = set()
        self.statements: list[str] = []
        self.steps: list[Estimator] = []  # transformers that precede each model; the last one runs first
        self.model_repair_steps: list[Estimator] = []  # those that the repaired model has already
        self.model_wrappers: list[str] = []
        self.prepares_whole_table = uses_prepare  # the first statement runs `prepare` on all rows
        self.required_variables: set[str] = {"prepare"} if uses_prepare else set()
        self.options: dict[str, str] = {  # the source of each keyword argument of the scoring call
            field.name: self._write_option(field.name, value)
            for field in fields(options)
            if (value := getattr(options, field.name)) is not field.default
            and field.name not in UNWRITTEN_OPTIONS
            and not (isinstance(value, int) and value == field.default)
        }
        if not case.can_predict:  # stored predictions are corrected first, and need X only for a column
            features = ["X"] if isinstance(options.sample_weight, str) else []
            self.row_variables = [*features, "y", "predicted", "fixed"]
            self.required_variables.update(features)

    def write_value(self, value: Any) -> str:
        """Return the source of a literal, an estimator, or an importable function, and import its names."""
        return self.writer.write_value(value)

    def add_statement(self, source: str, imports: Iterable[str] = ()) -> None:
        """Append `source`, which needs the statements in `imports`, such as "import numpy as np"."""
        self.statements.append(source)
        self.imports.update(imports)

    def set_option(self, name: str, source: str | None) -> None:
        """Pass the expression `source` as the option `name` of the scoring call. None removes the option."""
        if source is None:
            self.options.pop(name, None)
        else:
            self.options[name] = source

    def prepend_step(self, transformer: Estimator) -> None:
        """Make `transformer` the first step of the user's model and of every fix."""
        self.steps.append(transformer)

    def wrap_models(self, template: str) -> None:
        """Replace each model with the expression `template`, in which {model} stands for that model."""
        self.model_wrappers.append(template)

    def select_rows(self, indices_source: str) -> None:
        """Keep the rows of `X`, `y` and each per-row option whose indices `indices_source` evaluates to."""
        self.statements.append(self._write_row_selection(indices_source))

    def remove_rows(self, rows: IndexArray) -> None:
        """Remove `rows`, which index the user's training rows and then the validation rows.

        The statement precedes all others, since those may change the indices.
        """
        statements = []
        if len(training_rows := rows[rows < self.row_count]):
            source = _format_remaining_rows("y", training_rows, self.row_count)
            statements.append(self._write_row_selection(source))
        if self.user_options.validation and len(validation_rows := rows[rows >= self.row_count]):
            count = len(self.user_options.validation[1])
            source = _format_remaining_rows("validation[1]", validation_rows - self.row_count, count)
            statements.append(self._write_validation_selection(source))
        self.statements[:0] = statements
        self._removed_row_count += len(rows)

    def select_validation_rows(self, indices_source: str) -> None:
        """Keep the validation rows whose indices `indices_source` evaluates to."""
        self.statements.append(self._write_validation_selection(indices_source))

    def set_validation_features(self, source: str) -> None:
        """Replace the validation features, `validation[0]`, with the expression `source`."""
        self.add_statement(f"validation = ({source}, *validation[1:])")

    def merge_validation_rows(self) -> None:
        """Append the validation rows to `X`, `y` and each per-row option, and remove `validation`."""
        concatenate, metadata = self.write_value(concatenate_rows), self.get_validation_metadata()
        lines = [
            f"{name} = np.r_[{self.options.get(name, 'np.ones(len(y))')}, "
            f"{metadata.get(name, 'np.ones(len(validation[1]))')}]"
            for name in ROLES
            if name in metadata or self.options.get(name) == name
        ]
        self.options |= {name: name for name in metadata}
        lines += [f"X = {concatenate}(X, validation[0])", "y = np.r_[np.ravel(y), np.ravel(validation[1])]"]
        validation_count = len(self.user_options.validation[1]) if self.user_options.validation else 0
        merged_count = self.row_count + validation_count - self._removed_row_count
        # Running the code twice must not put the validation rows on both sides of a split.
        source = f"if len(y) != {merged_count}:\n" + indent("\n".join(lines), INDENT)
        self.add_statement(source, ["import numpy as np"])
        self.set_option("validation", None)

    def get_validation_metadata(self) -> dict[str, str]:
        """Return the source of each per-row option that the validation rows bring, by the option's name."""
        _, _, *rest = self.user_options.validation or (None, None)
        if rest and isinstance(rest[0], Mapping):
            return {name: f"validation[2][{name!r}]" for name in rest[0]}
        return {"sample_weight": "validation[2]"} if rest else {}

    def _write_validation_selection(self, indices_source: str) -> str:
        """Return the statements that keep the validation rows at `indices_source`."""
        self.imports |= ROW_SELECTION_IMPORTS
        metadata = [
            f"{name!r}: select_rows({source}, kept)"
            for name, source in self.get_validation_metadata().items()
        ]
        items = ["select_rows(validation[0], kept)", "select_rows(validation[1], kept)"]
        items += [f"{{{', '.join(metadata)}}}"] if metadata else []
        return f"kept = {indices_source}\nvalidation = {', '.join(items)}"

    def _write_row_selection(self, indices_source: str) -> str:
        """Return the statements that keep the training rows at `indices_source`."""
        self.imports |= ROW_SELECTION_IMPORTS
        selections = ", ".join(f"select_rows({name}, kept)" for name in self.row_variables)
        lines = [f"kept = {indices_source}", f"{', '.join(self.row_variables)} = {selections}"]
        lines += [f"{name} = select_rows({name}, kept)" for name in ROLES if self.options.get(name) == name]
        if names := list(self.case.dataset.per_row_fit_params):
            selected = f"{{name: select_rows(fit_params[name], kept) for name in {names!r}}}"
            lines.append(f"fit_params = dict(fit_params) | {selected}")
        if self.case.dataset.is_pairwise:  # a kernel also has a column for each training row
            take = self.write_value(take_columns)
            lines.append(f"X = {take}(X, kept)")
            if "validation" in self.options:
                lines.append(f"validation = ({take}(validation[0], kept), *validation[1:])")
        cv = self.user_options.cv
        if self.options.get("cv") == "cv" and (hasattr(cv, "test_fold") or not hasattr(cv, "split")):
            pairs = "cv.split()" if hasattr(cv, "split") else "cv"
            lines.append(f"cv = [[np.flatnonzero(np.isin(kept, rows)) for rows in pair] for pair in {pairs}]")
        return "\n".join(lines)

    def _write_option(self, name: str, value: Any) -> str:
        """Return the source of the option `name`: a literal, a column's name, or else a variable."""
        source = None
        if name in ROLES and not isinstance(value, str):
            source = self._find_equal_column(value) if self.case.can_predict else None
        elif name == "cv" and not (isinstance(value, int | np.integer) or hasattr(value, "split")):
            pass  # pairs of row indices
        elif name != "validation" and not (name == "fit_params" and self.case.dataset.per_row_fit_params):
            source = self.writer.write_optional_value(value, INDENT)
        if source is None:
            self.required_variables.add(name)
        return source or name

    def _find_equal_column(self, values: Any) -> str | None:
        """Return the quoted name of a column of `X` that equals `values`, or None if there is none."""
        dataset, table = self.case.dataset, self.case.dataset.table
        if table is None or self.case.design.n_validation or np.shape(values) != (len(dataset),):
            return None
        series, names = pd.Series(np.asarray(values)), list(table)
        for rows in (slice(SCREENED_ROW_COUNT), slice(None)):
            names = [name for name in names if pd.Series(np.asarray(table[name][rows])).equals(series[rows])]
        return repr(names[0]) if names else None

    def format_keywords(self) -> list[str]:
        """Return the options as keyword arguments."""
        return [f"{name}={source}" for name, source in self.options.items()]

    def format_imports(self, writer: SourceWriter) -> str:
        """Return the import statements of this script and of the values that `writer` wrote."""
        statements = {"import whyfit", *self.imports, *self.writer.format_imports(), *writer.format_imports()}
        return "\n".join(sorted(statements, key=lambda line: (line.startswith("from"), line)))

    def format_condition(self, variables: Sequence[str]) -> str:
        """Return the test that `variables` and the options' variables exist, or "" if there are none."""
        names = [*variables, *sorted(self.required_variables)]
        return f"{{{', '.join(map(repr, names))}}} <= set(dir())" if names else ""

    def guard_scoring(self, statements: Sequence[str], variables: Sequence[str]) -> str:
        """Return `statements` under `format_condition(variables)`, with a message in case that is false."""
        if self.scoring_error:
            return f"print({self.scoring_error!r})"
        source, names = "\n".join(statements), ", ".join([*variables, *sorted(self.required_variables)])
        if not names:
            return source
        message = f"To score `fixed`, define these as you passed them to whyfit: {names}."
        condition = self.format_condition(variables)
        return f"if {condition}:\n{indent(source, INDENT)}\nelse:\n{INDENT}print({message!r})"


def _format_remaining_rows(variable: str, removed_rows: IndexArray, row_count: int) -> str:
    """Return the source of the indices of `variable` without the ascending `removed_rows`.

    It removes nothing from a table without `row_count` rows, so running the code twice loses no others.
    """
    is_range = len(removed_rows) > 2 and np.ptp(removed_rows) + 1 == len(removed_rows)
    rows = f"range({removed_rows[0]}, {removed_rows[-1] + 1})" if is_range else repr(removed_rows.tolist())
    return f"np.delete(np.arange(len({variable})), {rows} if len({variable}) == {row_count} else [])"
