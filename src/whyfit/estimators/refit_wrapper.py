"""The meta-estimator that replaces an estimator whose refit needs more than `fit(X, y)`."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from whyfit.arrays import Array, BoolArray, Estimator, FloatArray, IndexArray
from whyfit.data.containers import make_indexable, take_rows
from whyfit.data.cv_design import CVDesign, Split
from whyfit.estimators import get_adapter
from whyfit.estimators.base import EstimatorAdapter
from whyfit.estimators.composition import get_nested_estimators
from whyfit.estimators.holdout import HOLDOUT_FRACTION, EarlyStoppingHoldout, split_holdout
from whyfit.estimators.inner_folds import restrict_design
from whyfit.estimators.seeding import seed_global_rngs

# The per-row arguments that whyfit adds to a fit: each row's index in the design of the training rows, and
# whether it was kept from a sampler in order to be held out.
ROW_METADATA = ("row_ids", "is_holdout")


class RefitWrapper(BaseEstimator):
    """Provides an early-stopping holdout, encoded labels and seeded generators, as the adapter requires.

    It exists only during a refit. Meta-estimators and searches treat it as `estimator` itself, so a booster
    also stops early in each of their inner fits. `fit_params` are passed to every fit. `design` has the
    groups and times of the training rows. With `replaces_builtin_holdout`, an estimator that would draw its
    own holdout at random receives one instead.
    """

    def __init__(
        self,
        estimator: Estimator,
        seed: int,
        fit_params: Mapping[str, Any],
        design: CVDesign | None = None,
        replaces_builtin_holdout: bool = False,
    ) -> None:
        self.estimator, self.seed, self.fit_params = estimator, seed, fit_params
        self.design, self.replaces_builtin_holdout = design, replaces_builtin_holdout

    def set_params(self, **params: Any) -> Self:
        self.estimator.set_params(
            **{name.removeprefix("estimator__"): value for name, value in params.items()}
        )
        return self

    def get_holdout_fraction(self, n_samples: int) -> float:
        """Return the fraction of `n_samples` training rows to hold out, which is 0 if none are needed."""
        adapter = get_adapter(self.estimator)
        if adapter.needs_holdout(self.fit_params):
            return HOLDOUT_FRACTION
        return self.replaces_builtin_holdout * adapter.get_builtin_holdout_fraction(
            self.fit_params, n_samples
        )

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        row_ids: IndexArray | None = None,
        is_holdout: BoolArray | None = None,
        **row_params: Any,
    ) -> Self:
        """Fit `estimator`, with a holdout if it needs one. See `ROW_METADATA` for the optional arguments."""
        adapter, holdout = get_adapter(self.estimator), None
        if sample_weight is not None:
            row_params["sample_weight"] = np.asarray(sample_weight)
        if self.get_holdout_fraction(len(y)):
            X, y = make_indexable(X), make_indexable(y)
            split = self.split_holdout(y, row_ids, is_holdout)
            weights = None if sample_weight is None else row_params["sample_weight"][split.test]
            holdout = EarlyStoppingHoldout(take_rows(X, split.test), take_rows(y, split.test), weights)
            X, y = take_rows(X, split.train), take_rows(y, split.train)
            row_params = {name: take_rows(values, split.train) for name, values in row_params.items()}
        self.encodes_labels_ = is_classifier(self.estimator) and adapter.requires_encoded_labels
        if is_classifier(self.estimator):
            self.classes_ = np.unique(y)
        if self.encodes_labels_:
            y = self.classes_.searchsorted(np.ravel(y))
            holdout = holdout and holdout._replace(y=self.classes_.searchsorted(np.ravel(holdout.y)))
            if isinstance(class_weight := vars(self.estimator).get("class_weight"), dict):
                labels = self.classes_.tolist()
                self.estimator.class_weight = {
                    labels.index(key): value for key, value in class_weight.items()
                }
        with self._seed_rngs():
            adapter.fit(X, y, holdout, {**self.fit_params, **row_params})
        return self

    def _seed_rngs(self) -> AbstractContextManager[None]:
        """Return a context in which the global generators are seeded, if the estimator uses them."""
        return seed_global_rngs(self.seed) if get_adapter(self.estimator).uses_global_rng else nullcontext()

    def split_holdout(self, y: Any, row_ids: IndexArray | None, is_holdout: BoolArray | None = None) -> Split:
        """Return the indices of the rows to train on and to hold out: those of `is_holdout` if possible."""
        is_classification = is_classifier(self.estimator)
        classes = (
            np.unique(np.ravel(y), return_inverse=True)[1] if is_classification else np.zeros(len(y), int)
        )
        if is_holdout is not None:
            is_holdout = is_holdout & np.isin(classes, classes[~is_holdout])
            if is_holdout.any():
                return Split(np.flatnonzero(~is_holdout), np.flatnonzero(is_holdout))
        design = (
            restrict_design(self.design, row_ids) if self.design and row_ids is not None else CVDesign(len(y))
        )
        return split_holdout(
            design, classes, self.get_holdout_fraction(len(y)) or HOLDOUT_FRACTION, self.seed
        )

    @property
    def adapter(self) -> EstimatorAdapter:
        """The adapter of the fitted estimator, set to predict the original class labels."""
        adapter = get_adapter(self.estimator)
        adapter.decoded_classes = self.classes_ if self.encodes_labels_ else None
        return adapter

    def predict(self, X: Any) -> Array:
        with self._seed_rngs():
            y_pred = np.ravel(self.estimator.predict(X))
        return np.asarray(self.classes_[y_pred.astype(int)]) if self.encodes_labels_ else y_pred

    @available_if(lambda self: is_classifier(self.estimator) and hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> FloatArray:
        order = np.arange(len(self.classes_)) if self.encodes_labels_ else np.argsort(self.estimator.classes_)
        with self._seed_rngs():
            proba = np.asarray(self.estimator.predict_proba(X), dtype=float)[:, order]
        return np.asarray(proba / proba.sum(axis=1, keepdims=True))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> FloatArray:
        return np.asarray(self.estimator.decision_function(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = accuracy_score if is_classifier(self.estimator) else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __getattr__(self, name: str) -> Any:
        """Return a fitted attribute of `estimator`, such as the importances that a feature selector reads."""
        if not name.endswith("_") or name.startswith("_") or "encodes_labels_" not in vars(self):
            raise AttributeError(name)
        return getattr(self.estimator, name)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)


def find_holdout_wrapper(model: Estimator, n_samples: int) -> RefitWrapper | None:
    """Return the first `RefitWrapper` in `model` that holds out some of `n_samples` rows, or None."""
    wrappers = (layer for layer in get_nested_estimators(model).values() if isinstance(layer, RefitWrapper))
    return next((wrapper for wrapper in wrappers if wrapper.get_holdout_fraction(n_samples)), None)
