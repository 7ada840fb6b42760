"""`concept-drift`: the distribution of the target given the features has changed."""

from dataclasses import dataclass

from whyfit.checks.base import Check, CheckDescription, CheckResult, Stage
from whyfit.checks.case import Case
from whyfit.checks.precedence import GAP_CAUSES
from whyfit.checks.preconditions import HAS_DENSE_TABLE, HAS_PERIODS
from whyfit.checks.shift import decomposition, feature_dependence
from whyfit.checks.shift.time_extrapolation import find_time_extrapolation
from whyfit.results.codes import FindingCode
from whyfit.stats.significance import Decision, classify_effect

MAX_REPORTED_COLUMNS = 3


@dataclass(frozen=True)
class ConceptDriftEvidence:
    gap: decomposition.GapDecomposition | None = None  # None if the current rows do not score worse
    has_features: bool = True  # without them, covariate shift cannot be told from concept drift


def check_concept_drift(case: Case) -> CheckResult:
    """Test whether the current rows still score worse once both samples are reweighted to the same inputs."""
    pair = case.periods
    residual_columns = (
        case.compute_once(feature_dependence.find_residual_shift_columns) if pair.is_probably_worse else []
    )
    if not (pair.is_significantly_worse or residual_columns):
        return decomposition.make_no_gap_result(case, ConceptDriftEvidence())
    if extrapolation := case.compute_once(find_time_extrapolation):
        return CheckResult(Decision.RULED_OUT, extrapolation, columns=extrapolation.columns)
    gap = case.compute_once(decomposition.decompose_gap)
    evidence = ConceptDriftEvidence(gap, HAS_DENSE_TABLE.is_met(case))
    if not gap.has_overlap:
        return CheckResult(Decision.UNDECIDED, evidence)
    effect = pair.convert_to_metric(gap.concept_drift)
    if gap.is_covariate_shift_dominant and not gap.is_substantial(gap.concept_drift):
        min_effect_size = decomposition.MIN_SECONDARY_GAP_FRACTION * gap.total.value
        if classify_effect(gap.concept_drift, min_effect_size) == Decision.RULED_OUT:
            return CheckResult(Decision.RULED_OUT, evidence)
        return CheckResult(Decision.UNDECIDED, evidence, effect=effect)
    names = dict.fromkeys([*feature_dependence.find_fit_change_columns(pair), *residual_columns])
    return decomposition.make_shift_result(
        case,
        evidence,
        effect if gap.inputs_differ else pair.metric_gap,
        columns=tuple(name for name in names if name != feature_dependence.INTERCEPT)[:MAX_REPORTED_COLUMNS],
    )


CHECK = Check(
    code=FindingCode.CONCEPT_DRIFT,
    stage=Stage.SHIFT,
    description=CheckDescription(
        headline="Your {score} suffers because the rule from inputs to target has changed",
        meaning="The rule from inputs to target has changed.",
        test="The gap stays among like inputs.",
        action="Train on recent rows.",
        lesson="playbook",
    ),
    examine=check_concept_drift,
    preconditions=(HAS_PERIODS,),
    fault_kinds=("reweighted-gap", "residual-shift"),
    limits=(decomposition.CURRENT_ROW_LIMIT,),
    covered_by=(*GAP_CAUSES, FindingCode.LABEL_SHIFT),
)
