"""The traces of imputation by class and of feature selection in a finished table."""

from dataclasses import dataclass, replace

import numpy as np

from whyfit.arrays import FloatArray
from whyfit.checks.leakage.target_profile import TargetProfile
from whyfit.evaluation.sources import PredictionSource
from whyfit.models.constants import ReplaceConstants
from whyfit.stats.leak_signatures import selection
from whyfit.stats.leak_signatures.imputation import find_class_imputed_values

# Selected noise can explain at most the sum of its z² over the row count. Below this fraction of the target's
# variance, which is a fifth of a material effect, the sample size alone proves a selection immaterial.
MIN_EXPLAINED_FRACTION = 0.01
# A selection is detected below the first p-value. Below the second it is possible, if no column is
# insignificant either.
MAX_SELECTION_P_VALUE, MAX_POSSIBLE_SELECTION_P_VALUE = 2e-3, 0.05
CUTOFF_QUANTILE = 0.2  # not the minimum, since some columns may have been kept without being selected


@dataclass(frozen=True, eq=False)
class UnifyImputedValues:
    """Replace the value that was imputed for each class with one value for all classes."""

    transformer: ReplaceConstants

    def apply_to_source(self, source: PredictionSource) -> PredictionSource:
        dataset = source.evaluation.problem
        return source.replace_dataset(replace(dataset, X=self.transformer.transform(dataset.X)))


@dataclass(frozen=True)
class SelectionTrace:
    """Columns that appear to have been selected for their association with the target."""

    columns: tuple[str, ...]
    is_significant: bool  # False if a leak-free table could have this trace by chance
    is_training_only: bool  # the validation rows took no part


def find_imputation_repair(profile: TargetProfile) -> UnifyImputedValues | None:
    """Return the repair of the columns that were imputed separately by class, or None if there are none."""
    if profile.case.dataset.task == "regression":
        return None
    y = profile.case.dataset.y
    rows_by_class = np.split(np.argsort(y, kind="stable"), np.cumsum(np.bincount(y))[:-1])
    replacements = {}
    for index, name in enumerate(profile.names):
        column = profile.get_column(index)
        if values := find_class_imputed_values(column, rows_by_class):
            replacements[name] = dict.fromkeys(values, float(np.nanmedian(column[~np.isin(column, values)])))
    return UnifyImputedValues(ReplaceConstants(replacements)) if replacements else None


def find_selection_trace(profile: TargetProfile) -> SelectionTrace | None:
    """Return the trace of a feature selection that could change the score materially, or None."""
    case = profile.case
    if len(profile.names) < selection.MIN_SELECTED_COLUMNS:
        return None
    profiles = [profile]
    if case.design.n_validation:
        profiles.append(TargetProfile.from_case(case, case.design.training_rows, profile.ignored_columns))
    # The cutoff of the z-scores is highest on the rows and on the scale that the selection used.
    fitted, components, z_scores = max(
        (
            (candidate, components, selection.compute_z_scores(components, max(components.shape[1] - 1, 1)))
            for candidate in profiles
            for components in _list_components(candidate)
        ),
        key=lambda entry: _estimate_cutoff(entry[2]),
    )
    # A ranking metric depends on the rows of the rarest class, however many the others have.
    class_sizes = np.bincount(case.dataset.y) if len(case.dataset.classes) else np.array([len(case.dataset)])
    min_squares = MIN_EXPLAINED_FRACTION * min(len(case.dataset), 4 * class_sizes[class_sizes > 0].min())
    squares = (components**2).sum(axis=1)
    if squares[z_scores < selection.MAX_WEAK_Z_SCORE].sum() < min_squares:
        return None
    is_selected, p_value = selection.find_selected_columns(fitted.sample[1], components, z_scores)
    is_possible = p_value < MAX_POSSIBLE_SELECTION_P_VALUE and z_scores.min() > selection.MIN_Z_BAND_START
    if not (p_value < MAX_SELECTION_P_VALUE or is_possible) or squares[is_selected].sum() < min_squares:
        return None
    columns = tuple(fitted.names[index] for index in np.flatnonzero(is_selected))
    return SelectionTrace(columns, p_value < MAX_SELECTION_P_VALUE, fitted is not profile)


def _list_components(profile: TargetProfile) -> list[FloatArray]:
    """Return, for each scale of the target, a matrix with a row of χ² components for each column."""
    z_scores, class_count = (
        profile.correlations * np.sqrt(len(profile.rows)),
        len(profile.case.dataset.classes),
    )
    if class_count <= 2:
        return [z_scores[:, [index]] for index in range(1 if class_count else z_scores.shape[1])]
    fractions = profile.targets[:, 1:].mean(axis=0)
    return [(z_scores[:, 1:] * np.sqrt(1 - fractions))[:, fractions > 0]]


def _estimate_cutoff(z_scores: FloatArray) -> float:
    """Return a low quantile of the `z_scores` that noise could reach, or 0 if there are none."""
    weak = z_scores[z_scores < selection.MAX_WEAK_Z_SCORE]
    return float(np.quantile(weak, CUTOFF_QUANTILE)) if len(weak) else 0.0
