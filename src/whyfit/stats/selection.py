"""Model selection without selection bias."""

import numpy as np

from whyfit.arrays import FloatArray, IndexArray


def select_out_of_fold(losses: FloatArray, fold_codes: IndexArray) -> IndexArray:
    """Return, for each row, the index of the candidate with the lowest loss on all the other folds.

    `losses` has shape (candidates, rows). No row affects which candidate predicts it, so the gain of the
    selected predictions estimates the gain of the selection on new rows.
    """
    fold_losses = np.array([np.bincount(fold_codes, candidate_losses) for candidate_losses in losses])
    out_of_fold_losses = fold_losses.sum(axis=1, keepdims=True) - fold_losses
    return np.asarray(out_of_fold_losses.argmin(axis=0)[fold_codes])
