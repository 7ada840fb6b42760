"""A fix of a model that can be refitted, as code that applies the repairs and ends by scoring it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from textwrap import indent
from typing import Any

from sklearn import clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import has_fit_parameter

from whyfit.arrays import Estimator
from whyfit.diagnosis.ranking import MeasuredFix
from whyfit.models.routing_pipeline import RoutingPipeline
from whyfit.reporting.code_generation.estimators import (
    INDENT,
    MODEL_REFERENCE_COMMENT,
    SourceWriter,
    join_items,
)
from whyfit.reporting.code_generation.hints import format_keyword_arguments
from whyfit.reporting.code_generation.script import Script
from whyfit.tuning.proposals.data_transforms import prepend_blanking_step

CALL_VARIABLES = ("model", "X", "y")
# Any other default follows from the model's objective or outputs, which a fix may change.
COMMON_DEFAULT_METRICS = ("rmse", "brier")


@dataclass(frozen=True, eq=False)
class RefitCodeGenerator:
    """Builds the estimator and the code of any fix, after the repairs in `script`."""

    script: Script
    user_model: Estimator  # as it was passed, which may be fitted
    repaired_model: Estimator
    candidates: Mapping[str, Estimator]

    def build_estimator(self, fix: MeasuredFix | None) -> Estimator:
        """Return an unfitted estimator with `fix` and the repairs' steps. Without a fix, only those."""
        model = clone(fix.model if fix else self.repaired_model)
        estimator = reduce(prepend_blanking_step, self.script.steps, model)
        dataset = self.script.case.dataset
        has_fit_arguments = dataset.weights is not None or dataset.fit_params or dataset.per_row_fit_params
        if not has_fit_arguments or self._get_changed_params(fix) is not None:
            return estimator
        # The user's call of `fit` has to keep working, although the fix has added or renamed steps.
        if type(estimator) is Pipeline:
            return RoutingPipeline(**estimator.get_params(deep=False))
        is_routed = type(estimator) is type(self.user_model) or has_fit_parameter(estimator, "sample_weight")
        return estimator if is_routed else RoutingPipeline([("model", estimator)])

    def generate_snippet(self, fix: MeasuredFix | None) -> str:
        """Return code that constructs `fixed` without any variable if it can, and scores it if it can."""
        writer = self._make_writer()
        definition = f"fixed = {writer.write_value(self.build_estimator(fix))}"
        comment = f"{MODEL_REFERENCE_COMMENT}\n" if writer.references_model else ""
        return self._assemble_code(comment + definition, fix, writer, CALL_VARIABLES)

    def generate_code(self, fix: MeasuredFix | None) -> str:
        """Return code that needs `model`, `X` and `y`, assigns to `fixed`, and scores it."""
        writer, params = self._make_writer(), self._get_changed_params(fix)
        # A clone of a fitted booster would lose the number of rounds at which it stopped.
        can_clone = self.script.case.model is self.user_model
        if params is not None and can_clone and all(map(_is_literal, params.values())):
            change = f".set_params({format_keyword_arguments(params)})" if params else ""
            source = f"{writer.write_value(clone)}(model){change}"
        else:
            source = writer.write_value(self.build_estimator(fix))
        return self._assemble_code(f"fixed = {source}", fix, writer, ())

    def _make_writer(self) -> SourceWriter:
        roots = {f"candidates[{name!r}]": model for name, model in self.candidates.items()}
        return SourceWriter({"model": self.user_model, **roots})

    def _get_changed_params(self, fix: MeasuredFix | None) -> Mapping[str, Any] | None:
        """Return the parameters that `fix` sets, or None if it or a repair changes the model's structure."""
        if self.script.steps or self.repaired_model is not self.script.case.model:
            return None
        return (fix.params or None) if fix else {}

    def _assemble_code(
        self, definition: str, fix: MeasuredFix | None, writer: SourceWriter, variables: tuple[str, ...]
    ) -> str:
        """Return `definition`, the repairs and the comparison. `variables` are those that may not exist."""
        script, reference = self.script, "model"
        # A fix is compared with the model that its gain was measured against.
        steps = [*script.model_repair_steps * bool(fix and not fix.is_repair), *script.steps]
        if steps:
            sources = [writer.write_value(step, 3 * INDENT) for step in reversed(steps)]
            reference = join_items(
                f"{writer.write_value(make_pipeline)}(", [*sources, "model"], ")", 2 * INDENT
            )
        statements = list(script.statements)
        for template in script.model_wrappers:
            statements.append(f"fixed = {template.replace('{model}', 'fixed')}")
            reference = template.replace("{model}", reference)
        models = join_items("{", ["'fixed': fixed", f"'your model': {reference}"], "}", INDENT)
        keywords = script.format_keywords()
        if "scoring" not in script.options and script.case.metric.name not in COMMON_DEFAULT_METRICS:
            keywords.append(f"scoring={script.case.metric.name!r}")
        call = join_items("scored = whyfit.compare(", [models, "X", "y", *keywords], ")", "")
        if writer.references_candidates:
            definition = f"if 'candidates' in dir():\n{indent(definition, INDENT)}"
            variables = (*variables, "candidates")
        scoring = script.guard_scoring([*statements, call], variables)
        return f"{script.format_imports(writer)}\n\n{definition}\n{scoring}"


def _is_literal(value: Any) -> bool:
    """Return whether `repr(value)` is source that needs no import."""
    writer = SourceWriter({})
    return writer.write_optional_value(value) == repr(value)
