"""Detection of rows whose one-hot columns an oversampler has truncated to all zeros."""

import numpy as np
import pandas as pd

from whyfit.arrays import BoolArray, FloatArray, IndexArray

SAMPLE_ROWS = 3_000  # of a class, from which its constraints are estimated
MIN_ROWS_PER_COLUMN = 3  # fewer rows satisfy linear constraints by chance
MIN_VIOLATION = 0.01  # one missing 1 in a block of k columns violates its constraint by 1 / sqrt(k)
MIN_EIGENVALUE_RATIO = 0.02  # of the second most violated constraint to the first
CHUNK_ROWS = 20_000  # converted to floats at a time


def find_truncated_rows(table: pd.DataFrame, rows_by_class: list[IndexArray]) -> BoolArray:
    """Return a mask of the rows that violate a linear constraint that one class's indicator columns satisfy.

    One-hot columns sum to 1. SMOTE interpolates between two levels, and a cast to integers makes both 0.
    """
    sample = table.iloc[:: 1 + len(table) // SAMPLE_ROWS].select_dtypes(["number", "bool"])
    names = sample.columns[np.isin(sample.to_numpy(float, na_value=np.nan), (0, 1)).all(axis=0)]
    samples = [
        table.iloc[rows[:: 1 + len(rows) // SAMPLE_ROWS]][names].to_numpy(float, na_value=0)
        for rows in rows_by_class
        if min(len(rows), SAMPLE_ROWS / 2) >= MIN_ROWS_PER_COLUMN * len(names) > MIN_ROWS_PER_COLUMN
    ]
    if not samples:
        return np.zeros(len(table), dtype=bool)
    reference, constraints = max(
        ((s, _find_constraints(s)) for s in samples), key=lambda pair: pair[1].shape[1]
    )
    is_unseen, mean, masks = np.ptp(reference, axis=0) == 0, reference.mean(axis=0), []
    gram = np.zeros((constraints.shape[1],) * 2)
    for start in range(0, len(table), CHUNK_ROWS):
        offsets = table.iloc[start : start + CHUNK_ROWS][names].to_numpy(float, na_value=0) - mean
        violations = offsets[:, ~is_unseen] @ constraints
        # A level that the reference class lacks also leaves the known columns of its block at 0.
        masks.append(
            (np.linalg.norm(violations, axis=1) > MIN_VIOLATION) & ~offsets[:, is_unseen].any(axis=1)
        )
        gram += violations[masks[-1]].T @ violations[masks[-1]]
    # A category that is missing in one class violates one constraint, or several always together.
    eigenvalues = np.linalg.eigvalsh(gram)
    has_independent_violations = len(gram) > 1 and eigenvalues[-2] > MIN_EIGENVALUE_RATIO * eigenvalues[-1]
    return np.asarray(np.concatenate(masks) & has_independent_violations)


def _find_constraints(indicators: FloatArray) -> FloatArray:
    """Return an orthonormal basis of the constant combinations of the varying columns of `indicators`."""
    varying = indicators[:, np.ptp(indicators, axis=0) > 0]
    centered = varying - varying.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(centered.T @ centered)
    return np.asarray(eigenvectors[:, eigenvalues < 1e-6])
