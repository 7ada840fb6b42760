"""`covariate-shift`: the distribution of the features has moved to a region where the model is weak."""

from dataclasses import dataclass

from whyfit.checks.base import Check, CheckDescription, CheckResult, Stage
from whyfit.checks.case import Case
from whyfit.checks.precedence import GAP_CAUSES
from whyfit.checks.preconditions import HAS_DENSE_TABLE, HAS_PERIODS
from whyfit.checks.shift import decomposition
from whyfit.checks.shift.feature_dependence import is_feature_used
from whyfit.checks.shift.time_extrapolation import find_time_extrapolation
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Omission
from whyfit.stats.significance import Decision

MAX_REPORTED_COLUMNS = 3
MIN_FRACTION_OF_TOP_CONTRIBUTION = 0.4  # a column with a smaller composition effect is not reported


@dataclass(frozen=True)
class CovariateShiftEvidence:
    gap: decomposition.GapDecomposition | None = None  # None if the current rows do not score worse
    are_columns_unused: bool = False  # neither the predictions nor the loss depend on the shifted columns


def check_covariate_shift(case: Case) -> CheckResult:
    """Test whether the changed distribution of the features explains a worse score on the current rows."""
    pair = case.periods
    # The pair's fits on early rows extrapolate further than the user's do, so only validation rows count.
    if (
        pair.is_significantly_worse
        and pair.current_source == "validation"
        and (extrapolation := case.compute_once(find_time_extrapolation))
    ):
        return decomposition.make_shift_result(
            case, extrapolation, pair.metric_gap, columns=extrapolation.columns
        )
    if not (pair.is_significantly_worse or decomposition.has_significant_composition_effect(pair)):
        if not pair.shifted_columns:
            return CheckResult(Decision.RULED_OUT, decomposition.ShiftOutcome.NO_SHIFTED_COLUMN)
        return decomposition.make_no_gap_result(case, CovariateShiftEvidence())
    gap = case.compute_once(decomposition.decompose_gap)
    if not (gap.is_covariate_shift_dominant or gap.is_substantial(gap.covariate_shift)):
        # The gap is real, and the columns outside the propensity model might explain it.
        omission = Omission("columns", decomposition.MAX_CLASSIFIER_COLUMNS, pair.features.shape[1], "joint")
        omissions = (omission,) if omission.examined < omission.total else ()
        return CheckResult(Decision.RULED_OUT, CovariateShiftEvidence(gap), omissions=omissions)
    effects = pair.composition_effects
    if effects and not any(effect.low > 0 or is_feature_used(pair, name) for name, effect in effects.items()):
        return CheckResult(Decision.RULED_OUT, CovariateShiftEvidence(gap, are_columns_unused=True))
    top_effect = max((effect.value for effect in effects.values()), default=0)
    min_effect = min(
        MIN_FRACTION_OF_TOP_CONTRIBUTION * top_effect, top_effect
    )  # `top_effect` may be negative
    is_identifiable = gap.has_overlap and gap.covariate_shift.low > 0
    return decomposition.make_shift_result(
        case,
        CovariateShiftEvidence(gap),
        pair.convert_to_metric(gap.covariate_shift) if is_identifiable else pair.metric_gap,
        columns=tuple(name for name in effects if effects[name].value >= min_effect)[:MAX_REPORTED_COLUMNS],
        rank=0 if gap.is_covariate_shift_dominant else 1,
    )


CHECK = Check(
    code=FindingCode.COVARIATE_SHIFT,
    stage=Stage.SHIFT,
    description=CheckDescription(
        headline="Your {score} suffers because the rows it is tested on have different inputs",
        meaning="The inputs have moved to where the model is weak.",
        test="The gap closes among like inputs.",
        action="Train on rows from there.",
        lesson="playbook",
    ),
    examine=check_covariate_shift,
    preconditions=(HAS_PERIODS, HAS_DENSE_TABLE),
    fault_kinds=("marginal", "joint"),
    limits=(decomposition.CURRENT_ROW_LIMIT,),
    covered_by=(*GAP_CAUSES, FindingCode.LABEL_SHIFT),
)
