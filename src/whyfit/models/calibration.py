"""Probability calibration for grouped or time-ordered rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GroupKFold

from whyfit.arrays import Array, Estimator, FloatArray
from whyfit.errors import InputError
from whyfit.estimators import has_class_keyed_params


class GroupCalibrated(ClassifierMixin, BaseEstimator):
    """`CalibratedClassifierCV` with inner folds that never split a group.

    `fit` requires `groups`: each row's entity or time block.

    Parameters
    ----------
    estimator
        The classifier to calibrate.
    method
        "sigmoid" or "isotonic".
    cv
        The number of inner folds.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = make_classification(random_state=0)
    >>> GroupCalibrated(GaussianNB()).fit(X, y, groups=np.arange(100) // 5).predict_proba(X).shape
    (100, 2)
    """

    requires_groups = True  # read by whyfit's refits

    def __init__(self, estimator: Estimator, method: str = "sigmoid", cv: int = 3) -> None:
        self.estimator = estimator
        self.method = method
        self.cv = cv

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **fit_params: Any) -> Self:
        if groups is None or (group_count := len(np.unique(groups))) < 2:
            raise InputError(
                "GroupCalibrated needs at least two groups, as in fit(X, y, groups=...): each row's entity "
                "or time block. For independent rows, use CalibratedClassifierCV."
            )
        folds = GroupKFold(min(self.cv, group_count)).split(X, y, groups)
        # Without an ensemble, scikit-learn label-encodes the classes for the inner fits.
        calibrated = CalibratedClassifierCV(
            self.estimator,
            method=self.method,
            cv=list(folds),
            ensemble=has_class_keyed_params(self.estimator),
        )
        self.calibrated_ = calibrated.fit(X, y, sample_weight=sample_weight, **fit_params)
        self.classes_ = self.calibrated_.classes_
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        return np.asarray(self.calibrated_.predict_proba(X))

    def predict(self, X: Any) -> Array:
        return np.asarray(self.calibrated_.predict(X))
