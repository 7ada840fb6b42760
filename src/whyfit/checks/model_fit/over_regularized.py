"""`over-regularized`: the regularization penalty is too strong."""

from whyfit.checks.base import Check, CheckDescription, Stage
from whyfit.checks.model_fit.causes import check_fit_cause
from whyfit.checks.precedence import EXPLAINED_BY_NO_SIGNAL
from whyfit.checks.preconditions import HAS_TRIALS
from whyfit.results.codes import FindingCode

CHECK = Check(
    code=FindingCode.OVER_REGULARIZED,
    stage=Stage.MODEL_FIT,
    description=CheckDescription(
        headline="Your model is penalized too hard",
        meaning="The penalty holds the model back.",
        test="A weaker one lowers the validation loss.",
        action="Weaken it.",
        lesson="regularization",
    ),
    examine=lambda case: check_fit_cause(case, FindingCode.OVER_REGULARIZED),
    preconditions=(HAS_TRIALS,),
    explained_by=(EXPLAINED_BY_NO_SIGNAL,),
)
