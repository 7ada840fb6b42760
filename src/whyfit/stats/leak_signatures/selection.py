"""The signature of feature selection: the columns are more equally significant than sampling allows."""

from typing import NamedTuple

import numpy as np
from scipy.stats import chi2, norm

from whyfit.arrays import BoolArray, FloatArray, IndexArray

# Noise features that were selected on the target have |z| within a narrow band, which starts in this range.
Z_BAND_WIDTH, MIN_Z_BAND_START, MAX_Z_BAND_START = 0.6, 1.6, 5.5
MAX_WEAK_Z_SCORE = MAX_Z_BAND_START + Z_BAND_WIDTH  # not even the best of a billion noise columns exceeds it
# Chance puts a quarter of equally predictive columns into one band, and spreads |z| by a standard deviation
# of about 1. Columns that are not more alike than these values need no simulation.
MIN_BAND_FRACTION, MAX_Z_SPREAD = 0.3, 0.75
MIN_MEAN_Z_SCORE = 1.1  # that of unselected noise is 0.8
MIN_SELECTED_COLUMNS, NULL_SIMULATION_COUNT = 5, 4_000
MAX_SIMULATED_COLUMNS = 200  # at evenly spaced ranks of z, so they have the distribution of all the columns


class SelectionTest(NamedTuple):
    is_selected: BoolArray  # by column
    p_value: float


def compute_z_scores(components: FloatArray, degrees_of_freedom: int) -> FloatArray:
    """Return each column's |z| for its association with the target, from its row of `components`.

    A row's squares sum to a χ² statistic, as that of a one-way ANOVA does.
    """
    squares = (components**2).sum(axis=1)
    if degrees_of_freedom == 1:
        return np.asarray(np.sqrt(squares))
    return np.asarray(norm.isf(np.maximum(chi2.sf(squares, degrees_of_freedom), 1e-300) / 2))


def find_selected_columns(X: FloatArray, components: FloatArray, z_scores: FloatArray) -> SelectionTest:
    """Return the columns that are most likely to have been selected for their `z_scores`, and a p-value.

    Selection from many noise columns leaves z-scores just above a cutoff. Sampling alone spreads z-scores by
    about 1, even if all columns are equally predictive. It spreads those of correlated columns less, so the
    null distribution is simulated from the correlations in `X`, which is a sample of the rows.
    """
    tests = [SelectionTest(np.zeros(len(z_scores), dtype=bool), 1.0)]
    # Copies of a column, and words that occur once, have equal z-scores without any selection.
    representatives = np.unique(z_scores.round(6), return_index=True)[1]
    weak = representatives[z_scores[representatives] < MAX_WEAK_Z_SCORE + 2 * Z_BAND_WIDTH]
    if len(weak) < MIN_SELECTED_COLUMNS:
        return tests[0]
    (band_count,), (band_start,) = _find_densest_band(
        z_scores[None, weak], MIN_Z_BAND_START, MAX_Z_BAND_START
    )
    is_near_band = np.abs(z_scores - band_start) < 3 * Z_BAND_WIDTH  # plausibly as predictive as the band
    near_band = weak[is_near_band[weak]]
    if band_count >= max(MIN_SELECTED_COLUMNS, MIN_BAND_FRACTION * len(near_band)):
        columns = _thin_columns(near_band)
        null_counts = _find_densest_band(_simulate_errors(X, components, columns), -np.inf, np.inf)[0]
        p_value = (null_counts / len(columns) >= band_count / len(near_band)).mean()
        tests.append(SelectionTest(is_near_band & (z_scores >= band_start - 1e-6), float(p_value)))
    # A lenient cutoff, or a selection by another score or on another scale of the target, blurs the band.
    columns = _thin_columns(weak[z_scores[weak] < MAX_WEAK_Z_SCORE])
    if (
        len(columns) >= MIN_SELECTED_COLUMNS
        and z_scores[columns].mean() > MIN_MEAN_Z_SCORE
        and z_scores[columns].std() < MAX_Z_SPREAD
    ):
        common_effect = np.sqrt(np.mean(z_scores[columns] ** 2) - 1)
        null_spreads = np.abs(common_effect + _simulate_errors(X, components, columns)).std(axis=1)
        p_value = (null_spreads <= z_scores[columns].std()).mean()
        tests.append(SelectionTest(z_scores < MAX_WEAK_Z_SCORE, float(p_value)))
    return min(tests, key=lambda test: test.p_value)


def _thin_columns(columns: IndexArray) -> IndexArray:
    """Return at most `MAX_SIMULATED_COLUMNS` evenly spaced entries of `columns`."""
    return columns[:: 1 + len(columns) // (MAX_SIMULATED_COLUMNS + 1)]


def _simulate_errors(X: FloatArray, components: FloatArray, columns: IndexArray) -> FloatArray:
    """Return draws of the sampling errors of the z-scores of `columns`, with one draw in each row."""
    centered, directions = X[:, columns] - X[:, columns].mean(axis=0), components[columns]
    centered = centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-300)
    directions = directions / np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-300)
    correlations = (centered.T @ centered) * (directions @ directions.T)
    np.fill_diagonal(correlations, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    square_root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T
    return np.asarray(
        np.random.default_rng(0).normal(size=(NULL_SIMULATION_COUNT, len(columns))) @ square_root
    )


def _find_densest_band(
    values: FloatArray, min_start: float, max_start: float
) -> tuple[IndexArray, FloatArray]:
    """Return, per row of `values`, the largest count in any band of `Z_BAND_WIDTH`, and that band's start."""
    ordered = np.sort(values, axis=1)
    # The rows are shifted into disjoint ranges, so that one search covers them all.
    shifted = ordered + np.arange(len(values))[:, None] * (np.ptp(ordered) + 2 * Z_BAND_WIDTH)
    flat = shifted.ravel()
    band_counts = (flat.searchsorted(flat + Z_BAND_WIDTH) - np.arange(len(flat))).reshape(values.shape)
    band_counts = band_counts * ((ordered >= min_start) & (ordered <= max_start))
    return band_counts.max(axis=1), ordered[np.arange(len(values)), band_counts.argmax(axis=1)]
