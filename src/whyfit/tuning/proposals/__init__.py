"""The candidates to screen. Each module proposes those of one kind that apply to the user's model."""

from collections.abc import Mapping, Sequence

from whyfit.arrays import Estimator
from whyfit.tuning.candidate import Candidate, CandidateLevel, SearchContext
from whyfit.tuning.proposals import data_transforms, feature_transforms, hyperparameters, model_families


def propose_candidates(
    context: SearchContext, user_models: Mapping[str, Estimator], important_columns: Sequence[str] = ()
) -> list[Candidate]:
    """Return a candidate for each of `user_models`, followed by all built-in candidates that apply.

    `important_columns` are in descending order of permutation importance.
    """
    return [
        *(_make_replacement_candidate(str(name), model) for name, model in user_models.items()),
        *hyperparameters.propose_hyperparameters(context),
        *hyperparameters.propose_objective(context),
        *feature_transforms.propose_feature_transforms(context),
        *model_families.propose_bagging(context),
        *model_families.propose_model_families(context),
        *data_transforms.propose_data_transforms(context, important_columns),
    ]


def _make_replacement_candidate(name: str, model: Estimator) -> Candidate:
    """Return a candidate that replaces the user's model with `model`."""
    return Candidate(name, lambda _: model, CandidateLevel.FAMILY, "underfit", is_users=True)
