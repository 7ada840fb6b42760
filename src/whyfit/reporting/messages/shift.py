"""The text of the checks that compare the reference rows with the current rows."""

from whyfit.checks.base import CheckRun
from whyfit.checks.shift import preprocessing_mismatch as mismatch
from whyfit.checks.shift.concept_drift import ConceptDriftEvidence
from whyfit.checks.shift.covariate_shift import MAX_REPORTED_COLUMNS, CovariateShiftEvidence
from whyfit.checks.shift.decomposition import GapDecomposition, ShiftOutcome
from whyfit.checks.shift.inverse_transforms import InverseTransform
from whyfit.checks.shift.label_shift import LabelShiftEvidence
from whyfit.checks.shift.lost_values import ConstantColumns, NewPlaceholder
from whyfit.checks.shift.refitted_transformer import RefittedTransformer, RefitTrace
from whyfit.checks.shift.time_extrapolation import TimeExtrapolation
from whyfit.reporting.messages.findings import FindingText, describe_evidence
from whyfit.results.charts import Axis, Bars, Chart
from whyfit.stats.estimate import Estimate, format_names, format_number
from whyfit.stats.significance import Decision

MAX_LISTED_MISMATCH_COLUMNS = 5
_MISMATCH_TEXTS = {
    mismatch.MismatchOutcome.COLUMN_ORDER: FindingText(
        "The validation table has its columns in another order, and your model reads them by position.",
        "Select them in the training order before predicting: `X_test[X.columns]`.",
        repair_label="with the columns in their training order",
    ),
    mismatch.MismatchOutcome.NO_MISMATCH: FindingText("No column's unit, coding or missingness differs."),
    mismatch.MismatchOutcome.NO_INVERSE_HELPS: FindingText(
        "Undoing no change of unit or coding restores the score."
    ),
}


_REFIT_TRACE_CLAUSES = {
    RefitTrace.ORTHOGONAL_COMPONENTS: (
        "the columns are exactly orthogonal within them, as the components of a PCA or an SVD are "
        "only on the rows that it was fitted on"
    ),
    RefitTrace.REORDERED_VOCABULARY: (
        "other columns are the frequent ones, and yet none is empty, as in a vocabulary fitted on them"
    ),
    RefitTrace.OTHER_FREQUENCIES: "other columns are the frequent ones",
    RefitTrace.OTHER_CORRELATIONS: (
        "the columns correlate in an unrelated pattern, and the predictions barely follow the targets"
    ),
    RefitTrace.MOST_COLUMNS_SHIFTED: (
        "most columns have another distribution, and the predictions barely follow the targets"
    ),
}


@describe_evidence.register
def _describe_shift_outcome(outcome: ShiftOutcome, run: CheckRun) -> FindingText:
    if outcome is ShiftOutcome.NO_SHIFTED_COLUMN:
        return FindingText("No column's distribution differs beyond chance.")
    return FindingText(f"{_format_score_change(run)}, which may be chance.")


@describe_evidence.register
def _describe_label_shift(evidence: LabelShiftEvidence, run: CheckRun) -> FindingText:
    if evidence.are_classes_unchanged is None:
        return FindingText("The classes' shares don't differ beyond chance.")
    label, gain = run.subject.metric.label, evidence.rescaling_gain
    change = (
        f"The class `{run.subject.dataset.classes[evidence.class_index]}` goes from "
        f"{evidence.reference_frequency:.0%} to {evidence.current_frequency:.0%} of {_name_current_rows(run)}"
    )
    if not evidence.are_classes_unchanged:
        return FindingText(
            f"{change}, but the classes themselves changed too, so that is another kind of shift."
        )
    if run.result.decision == Decision.RULED_OUT:
        return FindingText(f"{change}, but that costs your {label} nothing material.")
    return _make_shift_text(
        f"{change}, while each class looks as it did."
        + (f" Rescaling the probabilities to the new shares improves the {label} by {gain}." if gain else ""),
        "Train with class weights that match the new shares, or rescale the probabilities by them.",
    )


@describe_evidence.register
def _describe_covariate_shift(evidence: CovariateShiftEvidence, run: CheckRun) -> FindingText:
    gap, columns = evidence.gap, run.result.columns
    if gap is None or evidence.are_columns_unused:
        reason = "the model and its errors ignore that" if gap else "that costs nothing material"
        names = format_names(run.subject.periods.shifted_columns[:MAX_REPORTED_COLUMNS])
        return FindingText(f"{names} moved, but {reason}.")
    if not gap.inputs_differ:
        return FindingText("The inputs don't differ beyond chance.")
    change, fraction = _format_score_change(run), _format_gap_fraction(gap.covariate_shift, gap)
    if run.result.decision == Decision.RULED_OUT:
        return FindingText(
            f"{change}. The inputs differ, but explain only {fraction}. The rest is concept-drift."
        )
    location = f"most of all in {format_names(columns)}" if columns else "in how the columns go together"
    extent = (
        f"which explains {fraction}"
        if gap.has_overlap
        else "so much that a changed rule could hide behind it"
    )
    return _make_shift_text(
        f"{change}. Their inputs differ, {location}, {extent}.",
        "Collect training rows from that range, or weight the nearest ones up.",
        _build_decomposition_charts(gap, run) if gap.is_covariate_shift_dominant else (),
    )


@describe_evidence.register
def _describe_concept_drift(evidence: ConceptDriftEvidence, run: CheckRun) -> FindingText:
    gap, change, columns = evidence.gap, _format_score_change(run), run.result.columns
    if gap is None:
        return FindingText(
            f"On {_name_current_rows(run)} the model does about as well as on rows like its own."
        )
    if not gap.has_overlap:
        return FindingText(f"{change}, but the inputs overlap too little to compare the rule.")
    if run.result.decision == Decision.RULED_OUT:
        return FindingText(f"{change}, but covariate-shift explains that.")
    if run.result.decision == Decision.UNDECIDED:
        return FindingText(f"{change}, and on like inputs some of that may remain.")
    cause = (
        "the rule from inputs to target has changed"
        if evidence.has_features
        else "the rule or the inputs have changed"
    )
    location = f", most of all along {format_names(columns)}" if columns else ""
    return _make_shift_text(
        f"{change}, and {_format_gap_fraction(gap.concept_drift, gap)} remains on like inputs: "
        f"{cause}{location}.",
        "Train on recent rows, and check how the target is recorded.",
        () if gap.is_covariate_shift_dominant else _build_decomposition_charts(gap, run),
    )


@describe_evidence.register
def _describe_time_extrapolation(evidence: TimeExtrapolation, run: CheckRun) -> FindingText:
    names = format_names(evidence.columns)
    return _make_shift_text(
        f"{_format_score_change(run)}, but only because the model extrapolates in {names}: "
        "with values from the range that it was fitted on, the gap closes.",
        f"Train without {names}, or with only the parts that recur, such as the weekday.",
    )


@describe_evidence.register
def _describe_mismatch_outcome(outcome: mismatch.MismatchOutcome, run: CheckRun) -> FindingText:
    return _MISMATCH_TEXTS[outcome]


@describe_evidence.register
def _describe_inverted_mismatches(evidence: mismatch.InvertedMismatches, run: CheckRun) -> FindingText:
    columns = run.result.columns
    names = format_names(columns[:MAX_LISTED_MISMATCH_COLUMNS])
    repaired = names if len(columns) <= MAX_LISTED_MISMATCH_COLUMNS else f"{len(columns)} columns"
    return FindingText(
        f"In {_name_current_rows(run)} {'; '.join(map(_format_inverse, evidence.inverses))}. "
        f"Undoing that improves the {run.subject.metric.label} by {evidence.gain}.",
        f"Prepare {names} in the same way in both tables.",
        repair_label=f"with {repaired} prepared as in training",
    )


@describe_evidence.register
def _describe_unproven_mismatch(evidence: mismatch.UnprovenMismatch, run: CheckRun) -> FindingText:
    return FindingText(
        f"In {_name_current_rows(run)} {_format_inverse(evidence.inverse)}, but undoing that is not shown to "
        f"restore the {run.subject.metric.label}.",
        f"Check how both tables prepare {format_names(run.result.columns[:MAX_LISTED_MISMATCH_COLUMNS])}.",
    )


@describe_evidence.register
def _describe_refitted_transformer(refit: RefittedTransformer, run: CheckRun) -> FindingText:
    message = f"{_format_score_change(run)}: {_REFIT_TRACE_CLAUSES[refit.trace]}. "
    advice = (
        f"Fit each vectorizer, encoder and decomposition on the training rows only, and call `transform`, "
        f"not `fit_transform`, on {_name_current_rows(run)}."
    )
    if refit.trace == RefitTrace.ORTHOGONAL_COMPONENTS:
        return _make_shift_text(f"{message}So they are not the components that the model learned.", advice)
    cause = "a vectorizer, encoder or embedding was refitted on them, so each column means something else"
    alternative = "those rows really come from another population"
    return _make_shift_text(
        message
        + (
            f"Probably {cause}; otherwise {alternative}."
            if refit.is_probable
            else f"Either {cause}, or {alternative}."
        ),
        f"{advice} If the score recovers, it was the refit; if not, the shift is real.",
    )


@describe_evidence.register
def _describe_untested_inverse(inverse: InverseTransform, run: CheckRun) -> FindingText:
    return _make_shift_text(
        f"In {_name_current_rows(run)} {_format_inverse(inverse)}. {_format_score_change(run)}.",
        f"Prepare {format_names(run.result.columns[:MAX_LISTED_MISMATCH_COLUMNS])} as before.",
    )


@describe_evidence.register
def _describe_constant_columns(evidence: ConstantColumns, run: CheckRun) -> FindingText:
    faults = "; ".join(
        f"`{name}` is {'empty' if is_missing else 'stuck at one value'}"
        for name, is_missing in evidence.is_missing_by_column.items()
    )
    consequence = (
        f"which costs {evidence.cost} of the {run.subject.metric.label}"
        if evidence.cost.value > 0
        else "and the model uses that"
    )
    return _make_shift_text(
        f"In {_name_current_rows(run)} {faults}, {consequence}.",
        f"Find out where the values of {format_names(run.result.columns)} are lost, or train without them.",
    )


@describe_evidence.register
def _describe_new_placeholder(placeholder: NewPlaceholder, run: CheckRun) -> FindingText:
    return _make_shift_text(
        f"{_format_placeholder(placeholder, _name_current_rows(run))}, and those rows carry the extra loss.",
        f"Find out where the values of `{placeholder.column}` are lost, or train without it.",
    )


@describe_evidence.register
def _describe_unlabeled_mismatches(evidence: mismatch.UnlabeledMismatches, run: CheckRun) -> FindingText:
    if not (columns := run.result.columns):
        return FindingText("No column that the predictions depend on is broken.")
    faults = dict.fromkeys(map(_format_column_fault, columns, evidence.faults))
    return FindingText(
        f"In {_name_current_rows(run)} {'; '.join(faults)}. No expected score allows for that.",
        f"Prepare {format_names(columns[:MAX_LISTED_MISMATCH_COLUMNS])} as before.",
    )


def _format_column_fault(name: str, fault: InverseTransform | NewPlaceholder | None) -> str:
    """Return a clause that states the `fault` of the column `name`. None stands for a constant column."""
    if isinstance(fault, InverseTransform):
        return _format_inverse(fault)
    return _format_placeholder(fault, "the rows") if fault else f"`{name}` is stuck at one value"


def _format_inverse(inverse: InverseTransform) -> str:
    """Return a clause that states the mismatch that `inverse` inverts."""
    names = list(inverse.columns)
    if inverse.kind == "affine":
        scale, offset = inverse.corrections["scales_and_offsets"][names[0]]
        changes = [f"{format_number(scale)} times as large"] if scale != 1 else []
        changes += [f"offset by {format_number(offset)}"] if offset else []
        return f"`{names[0]}` is {' and '.join(changes)}"
    if inverse.kind == "recoding":
        current, reference = next(iter(inverse.corrections["levels"][names[0]].items()))
        return f"`{names[0]}` is coded differently (`{current}` for `{reference}`)"
    return {
        "permutation": f"{format_names(names)} seem to have changed places"
        if len(names) <= 3
        else f"{len(names)} columns seem to be in another order",
        "separate_scaler": f"{len(names)} columns were scaled by a second scaler, fitted to those rows",
        "joint_affine": f"{len(names)} columns are on another scale",
        "monotonic": f"`{names[0]}` has been through some transform",
    }[inverse.kind]


def _format_placeholder(placeholder: NewPlaceholder, rows_name: str) -> str:
    """Return a clause that compares the frequency of `placeholder` in `rows_name` with its earlier one."""
    value = (
        f"exactly {placeholder.value:g}"
        if placeholder.kind == "mode"
        else {"missing": "missing", "unseen_level": "a value never seen in training"}[placeholder.kind]
    )
    return (
        f"`{placeholder.column}` is {value} in {placeholder.current_fraction:.0%} of {rows_name}, "
        f"against {placeholder.reference_fraction:.0%} before"
    )


def _make_shift_text(message: str, advice: str, charts: tuple[Chart, ...] = ()) -> FindingText:
    """Return the text of a detection whose repair, if it has one, is to score on the training rows' folds."""
    return FindingText(message, advice, charts=charts, repair_label="on rows like its training rows")


def _name_current_rows(run: CheckRun) -> str:
    """Return "the validation rows" or "the later rows", whichever `run` compared with the reference."""
    return f"the {run.subject.periods.current_source} rows"


def _format_score_change(run: CheckRun) -> str:
    """Return a clause with the scores of the reference rows and of the current rows that `run` compared."""
    pair = run.subject.periods
    before, after = (format_number(pair.metric.score(sample)) for sample in pair.samples)
    return f"On {_name_current_rows(run)} the {pair.metric.label} goes from {before} to {after}"


def _format_gap_fraction(component: Estimate, gap: GapDecomposition) -> str:
    """Return `component` as a percentage of the total `gap`, clipped to the range from 0 to 100."""
    return f"{min(max(component.value / gap.total.value, 0), 1):.0%} of that"


def _build_decomposition_charts(gap: GapDecomposition, run: CheckRun) -> tuple[Chart, ...]:
    """Return a chart of the two components of `gap` in the user's metric, or none if they are inseparable."""
    if not (gap.inputs_differ and gap.has_overlap):
        return ()
    shift, drift = map(run.subject.periods.convert_to_metric, (gap.covariate_shift, gap.concept_drift))
    return (
        Chart(
            "What the gap is made of",
            "Each dot is the part of the gap that one kind of shift explains, with its 95% interval.",
            Axis(f"{run.subject.metric.label} lost on {_name_current_rows(run)}"),
            Axis("", names=["other inputs", "another rule"]),
            [
                Bars(
                    [0, 1],
                    (shift.value, drift.value),
                    low=(shift.low, drift.low),
                    high=(shift.high, drift.high),
                )
            ],
        ),
    )
