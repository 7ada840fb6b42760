"""The traces of a vectorizer, encoder or decomposition that was fitted again on the current rows.

Each column then holds another token or component than in the reference rows.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from scipy import sparse
from scipy.stats import chi2

from whyfit.arrays import BoolArray, FloatArray
from whyfit.checks.case import Case
from whyfit.checks.measurements.reference_current import ReferenceCurrentPair
from whyfit.checks.thresholds import MAX_DISCRETE_LEVELS
from whyfit.data.columns import select_numeric_columns
from whyfit.metrics.predictions import Predictions

MAX_COMPARED_COLUMNS = 50  # those of the largest variance; a refit changes the leading components too
MAX_ORTHOGONALITY_P_VALUE = 1e-5  # that independent columns would be as nearly uncorrelated by chance
MAX_CENTERED_MEAN = 1e-4  # in standard deviations; chance gives 0.001 even on a million rows
MIN_VOCABULARY_SIZE, MAX_VOCABULARY_DENSITY = 20, 0.35  # of a matrix of token counts or one-hot columns
MIN_EMBEDDING_COLUMNS = 5  # with fewer, a real shift can change every correlation
# The correlation between the two samples' column frequencies, or column correlations. It is 1 without a
# shift, and a real shift leaves the frequent tokens frequent.
MAX_PROFILE_CORRELATION = 0.7
MIN_SIGNAL_TO_NOISE_RATIO = 2.0  # of the variance of a profile, for its correlation to be estimated
# The fraction of the correlation between predictions and targets that remains. Covariate shift keeps most.
MAX_REDUCED_SKILL, MAX_COLLAPSED_SKILL = 0.85, 0.5
MIN_REFERENCE_SKILL = 0.2  # a weaker correlation has no measurable fraction


class RefitTrace(Enum):
    ORTHOGONAL_COMPONENTS = auto()  # exactly uncorrelated within the current rows, as PCA leaves its output
    REORDERED_VOCABULARY = auto()  # other columns are frequent, and yet none is empty
    OTHER_FREQUENCIES = auto()  # other columns are frequent, and some are empty, as after a change of topic
    OTHER_CORRELATIONS = auto()
    MOST_COLUMNS_SHIFTED = auto()


@dataclass(frozen=True)
class RefittedTransformer:
    trace: RefitTrace

    @property
    def is_probable(self) -> bool:
        """Whether a refit explains the trace better than a real shift does."""
        return self.trace not in (RefitTrace.OTHER_FREQUENCIES, RefitTrace.MOST_COLUMNS_SHIFTED)


def find_refitted_decomposition(case: Case, is_current: BoolArray) -> RefittedTransformer | None:
    """Return evidence if the current rows score worse, and have columns that are orthogonal within them."""
    if not case.periods.is_probably_worse or case.dataset.table is None:
        return None
    X = case.table[_select_continuous_columns(case.periods)][is_current].dropna().to_numpy(float)
    X = X[:, X.std(axis=0) > 0] if len(X) else X[:, :0]
    is_centered = np.abs(X.sum(axis=0)) < MAX_CENTERED_MEAN * np.sqrt(len(X) * (X**2).sum(axis=0))
    # PCA centers its components, which tells them from other columns. A truncated SVD does not.
    if _are_columns_orthogonal(X[:, is_centered]) or _are_columns_orthogonal(X):
        return RefittedTransformer(RefitTrace.ORTHOGONAL_COMPONENTS)
    return None


def find_changed_column_meanings(case: Case, is_current: BoolArray) -> RefittedTransformer | None:
    """Return evidence if the predictions lose their skill, and the columns as a whole lose their pattern."""
    pair = case.periods
    if not pair.is_probably_worse:
        return None
    before, after = map(_compute_skill, pair.samples)
    if before < MIN_REFERENCE_SKILL or after > MAX_REDUCED_SKILL * before:
        return None
    trace, has_collapsed = _compare_vocabularies(case, is_current), after < MAX_COLLAPSED_SKILL * before
    if (
        trace is None
        and has_collapsed
        and len(names := _select_continuous_columns(pair)) >= MIN_EMBEDDING_COLUMNS
    ):
        if _have_correlations_changed(pair, names):
            trace = RefitTrace.OTHER_CORRELATIONS
        elif len(set(names) & set(pair.shifted_columns)) > len(names) / 2:
            trace = RefitTrace.MOST_COLUMNS_SHIFTED
    return RefittedTransformer(trace) if trace else None


def _compute_skill(sample: Predictions) -> float:
    """Return the weighted correlation of the predictions in `sample` with the targets, over all outputs."""
    y_true, y_pred = (
        np.sqrt(sample.weights)[:, None] * (values - np.average(values, axis=0, weights=sample.weights))
        for values in (sample.dataset.get_target_matrix(sample.rows), sample.predicted_means)
    )
    return float((y_true * y_pred).sum() / (np.linalg.norm(y_true) * np.linalg.norm(y_pred) or 1))


def _select_continuous_columns(pair: ReferenceCurrentPair) -> list[str]:
    """Return up to `MAX_COMPARED_COLUMNS` float columns with many values, by descending variance."""
    table = pair.features.select_dtypes("floating")
    table = table.loc[:, (table.nunique() > MAX_DISCRETE_LEVELS) & ~np.isinf(table).any()]
    return list(table.var().astype(float).nlargest(MAX_COMPARED_COLUMNS).index)


def _are_columns_orthogonal(X: FloatArray) -> bool:
    """Return whether the inner products of the columns of `X` are too near zero for chance."""
    if X.shape[1] < 2:
        return False
    X = X / np.linalg.norm(X, axis=0)
    upper = np.triu_indices(X.shape[1], 1)
    # Each product has its own variance, which is small for columns that are seldom nonzero together.
    products, variances = (X.T @ X)[upper], ((X**2).T @ X**2)[upper]
    squared_z = products[variances > 0] ** 2 / variances[variances > 0]
    return bool(chi2.cdf(squared_z.sum(), len(squared_z)) < MAX_ORTHOGONALITY_P_VALUE)


def _compare_vocabularies(case: Case, is_current: BoolArray) -> RefitTrace | None:
    """Return a trace if the features are mostly zero, and other columns are frequent in the current rows."""
    if (table := case.dataset.table) is not None:
        is_nonzero = table.select_dtypes(["number", "bool"]).ne(0).to_numpy(bool, na_value=False)
    elif sparse.issparse(case.dataset.X):
        is_nonzero = case.dataset.X != 0
    else:
        return None
    sizes = np.array([(~is_current).sum(), is_current.sum()])
    frequencies = np.array([np.ravel(is_nonzero[mask].sum(axis=0)) for mask in (~is_current, is_current)])
    frequencies = frequencies / sizes[:, None]
    # Zero columns at the end pad a smaller vocabulary. A column without zeros is no token.
    frequencies = frequencies[:, : min(len(np.trim_zeros(each, "b")) for each in frequencies)]
    frequencies = frequencies[:, frequencies.min(axis=0) < 1]
    if frequencies.shape[1] < MIN_VOCABULARY_SIZE or frequencies.mean() > MAX_VOCABULARY_DENSITY:
        return None
    # The root of a frequency has the variance 1 / 4n.
    if not _are_profiles_unrelated(np.sqrt(frequencies), 1 / (4 * sizes)):
        return None
    # A vocabulary has only tokens that occur in the rows that it was fitted on.
    return RefitTrace.REORDERED_VOCABULARY if frequencies.all() else RefitTrace.OTHER_FREQUENCIES


def _have_correlations_changed(pair: ReferenceCurrentPair, names: list[str]) -> bool:
    """Return whether the columns `names` correlate in both samples, but in unrelated patterns."""
    table, upper = select_numeric_columns(pair.features[names]), np.triu_indices(len(names), 1)
    masks = [pair.is_uniform & mask for mask in (~pair.is_current, pair.is_current)]
    ranks = (table[mask].rank(pct=True).fillna(0.5) for mask in masks)
    correlations = np.array([each.corr().fillna(0).to_numpy()[upper] for each in ranks])
    return _are_profiles_unrelated(correlations, 1 / np.sum(masks, axis=1))


def _are_profiles_unrelated(profiles: FloatArray, noise_variances: FloatArray) -> bool:
    """Return whether the two rows of `profiles` correlate little, after allowing for their sampling noise."""
    covariance = np.cov(profiles)
    signal_variances = np.diag(covariance) - noise_variances
    return bool(
        (signal_variances > MIN_SIGNAL_TO_NOISE_RATIO * noise_variances).all()
        and covariance[0, 1] < MAX_PROFILE_CORRELATION * np.sqrt(signal_variances.prod())
    )
