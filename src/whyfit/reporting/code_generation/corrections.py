"""A correction of stored or frozen predictions, as code that applies the repairs and ends by scoring it."""

from dataclasses import dataclass
from textwrap import indent

from whyfit.diagnosis.ranking import MeasuredFix
from whyfit.metrics.class_scores import to_class_scores
from whyfit.reporting.code_generation.estimators import INDENT, SourceWriter, join_items
from whyfit.reporting.code_generation.script import Script
from whyfit.results.codes import FindingCode
from whyfit.tuning.trial import EvaluatedFix

SCORING_OPTIONS = ("sample_weight", "pos_label", "scoring")  # the others change only the interval


@dataclass(frozen=True, eq=False)
class CorrectionCodeGenerator:
    """Writes code that turns `predicted` into `fixed`, after the repairs in `script`."""

    script: Script
    is_frozen: bool  # the code computes `predicted` with the frozen `model`

    def build_estimator(self, fix: MeasuredFix | None) -> None:
        """Return None, since a correction of predictions is no estimator."""

    def generate_snippet(self, fix: MeasuredFix | None) -> str:
        """Return code that needs only `predicted`, and scores `fixed` if the other variables exist."""
        return self._assemble_code(fix, ("model", "X", "y") if self.is_frozen else ("y",))

    def generate_code(self, fix: MeasuredFix | None) -> str:
        """Return code that needs `y` and `predicted`, or the `model`, `X` and `y` of a frozen model."""
        return self._assemble_code(fix, ())

    def _assemble_code(self, fix: MeasuredFix | None, variables: tuple[str, ...]) -> str:
        """Return the correction, the repairs and the scores. `variables` are those that may not exist."""
        script, writer = self.script, SourceWriter({})
        correction, scoring = self._write_correction(fix, writer), self._write_scoring()
        if not self.is_frozen:
            sections = [correction, script.guard_scoring([*script.statements, scoring], variables)]
        elif condition := script.format_condition(variables):
            sections = [
                f"if {condition}:\n{indent(self._write_prediction(writer), INDENT)}",
                f"if 'predicted' in dir():\n{indent(correction, INDENT)}",
                script.guard_scoring([scoring], variables),
            ]
        else:
            sections = [self._write_prediction(writer), correction, script.guard_scoring([scoring], ())]
        return "\n".join([script.format_imports(writer), "", *sections])

    def _get_scored_rows(self) -> tuple[str, str]:
        """Return the source of the features and of the targets of the rows that are scored."""
        if "validation" not in self.script.options:
            return "X", "y"
        has_names = hasattr(self.script.case.dataset.X, "columns")
        return "validation[0]" + "[list(X.columns)]" * has_names, "validation[1]"

    def _write_prediction(self, writer: SourceWriter) -> str:
        """Return the repairs' statements, and the call that computes `predicted` with the frozen model."""
        output, (features, _) = self.script.case.held_out.said, self._get_scored_rows()
        for step in reversed(self.script.steps):
            features = f"{writer.write_value(step)}.fit(X).transform({features})"
        method = (
            "predict_proba"
            if output.proba is not None
            else "decision_function"
            if output.decision is not None
            else "predict"
        )
        call, dataset = f"model.{method}({features})", self.script.case.dataset
        if method == "decision_function" and dataset.scored_classes.tolist() == [0]:
            call = f"-{call}"  # one column of scores belongs to the positive class
        return "\n".join([*self.script.statements, f"predicted = {call}"])

    def _write_correction(self, fix: MeasuredFix | None, writer: SourceWriter) -> str:
        """Return the code of `fix`, after converting `predicted` to the form that this code expects."""
        if fix is None or not isinstance(fix.test, EvaluatedFix):
            return "fixed = predicted"
        dataset = self.script.case.dataset
        if dataset.task == "regression":
            conversion = "predicted = np.squeeze(predicted)"
            writer.import_statements.add("import numpy as np")
        else:
            positive = int(dataset.scored_classes[0])
            arguments = f"predicted, {dataset.classes.tolist()!r}, {positive}"
            column = f"[:, {positive}]" if fix.finding_code == FindingCode.WRONG_THRESHOLD else ""
            conversion = f"predicted = {writer.write_value(to_class_scores)}({arguments}){column}"
        lines = fix.test.code.splitlines()
        imports = [line for line in lines if line.startswith(("import ", "from "))]
        writer.import_statements.update(imports)
        return "\n".join([conversion, *(line for line in lines if line and line not in imports)])

    def _write_scoring(self) -> str:
        """Return the statement that scores `fixed` and `predicted`."""
        script, (features, targets) = self.script, self._get_scored_rows()
        options = {"task": repr(script.case.dataset.task), "scoring": repr(script.case.metric.name)}
        options |= {name: script.options[name] for name in SCORING_OPTIONS if name in script.options}
        if options.get("sample_weight", "sample_weight") != "sample_weight":  # the name of a column
            options["X"] = features
        elif "validation" in script.options:
            options["sample_weight"] = script.get_validation_metadata().get("sample_weight", "")
        keywords = [f"{name}={source}" for name, source in options.items() if source]
        call = join_items("whyfit.diagnose_predictions(", [targets, "values", *keywords], ")", INDENT)
        return (
            "scored = {}\nfor name, values in (('fixed', fixed), ('your model', predicted)):\n"
            f"{INDENT}scored[name] = {call}.validation.value"
        )
