"""`overfit`: the model fits noise in its training rows."""

from whyfit.checks.base import Check, CheckDescription, Stage
from whyfit.checks.model_fit.causes import check_fit_cause
from whyfit.checks.precedence import EXPLAINED_BY_DATA, EXPLAINED_BY_THRESHOLD
from whyfit.checks.preconditions import HAS_TRIALS
from whyfit.results.codes import FindingCode

CHECK = Check(
    code=FindingCode.OVERFIT,
    stage=Stage.MODEL_FIT,
    description=CheckDescription(
        headline="Your model overfits",
        meaning="The model fits noise.",
        test="Holding it back lowers the validation loss.",
        action="Simplify, penalize, average, or stop earlier.",
        lesson="overfitting",
    ),
    examine=lambda case: check_fit_cause(case, FindingCode.OVERFIT),
    preconditions=(HAS_TRIALS,),
    explained_by=(*EXPLAINED_BY_DATA, EXPLAINED_BY_THRESHOLD),
    min_training_fraction=0.1,  # overfitting on a smaller subsample says little about all the rows
)
