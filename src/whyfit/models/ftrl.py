"""Online logistic regression for high-dimensional sparse features."""

from math import inf
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from whyfit.arrays import Array, FloatArray
from whyfit.errors import InputError
from whyfit.models import ftrl_update

# With fewer nonzero values in total, the interpreted loop finishes before numba has loaded.
MIN_NONZEROS_FOR_JIT = 50_000


class FTRLClassifier(ClassifierMixin, BaseEstimator):
    """Logistic regression by FTRL-Proximal, with per-coordinate learning rates and exactly sparse weights.

    `partial_fit` makes one pass and continues from the current state. Multiclass targets use a softmax.

    `progressive_loss_` is the mean log loss of each row, predicted just before the update on that row, so
    it needs no holdout. Passes after the first are excluded, since they repeat rows.

    Parameters
    ----------
    alpha, beta
        A coordinate's learning rate is `alpha / (beta + sqrt(its summed squared gradients))`.
    l1, l2
        The penalty strengths, relative to the loss summed over rows.
    max_iter
        The number of passes that `fit` makes.
    fit_intercept
        Whether to learn an intercept.
    shuffle, random_state
        Whether `fit` shuffles the rows before each pass, and the seed for that.

    Examples
    --------
    >>> X, y = np.tile(np.eye(2), (50, 1)), np.tile([0, 1], 50)
    >>> FTRLClassifier().fit(X, y).predict(np.eye(2)).tolist()
    [0, 1]
    """

    def __init__(
        self,
        alpha: float = 0.1,
        *,
        beta: float = 1.0,
        l1: float = 1.0,
        l2: float = 1.0,
        max_iter: int = 1,
        fit_intercept: bool = True,
        shuffle: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.l1 = l1
        self.l2 = l2
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
        self.shuffle = shuffle
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._validate_inputs(X, y, reset=True)
        self._initialize_state(np.unique(y))
        rng = check_random_state(self.random_state)
        for epoch in range(self.max_iter):
            if self.shuffle:
                order = rng.permutation(len(y))
                X, y = X[order], y[order]
            self._run_epoch(X, y, updates_loss=epoch == 0)
        self.n_iter_ = self.max_iter
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Make one pass over `X` and `y`. The first call needs `classes`: every label in the stream."""
        is_first_call = not self.__sklearn_is_fitted__()
        if is_first_call and classes is None:
            raise InputError("The first call of partial_fit needs classes: every label the stream can hold.")
        X, y = self._validate_inputs(X, y, reset=is_first_call)
        if is_first_call:
            self._initialize_state(np.unique(classes))
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"classes must stay {self.classes_.tolist()}, as on the first call.")
        self._run_epoch(X, y, updates_loss=True)
        self.n_iter_ = 1
        return self

    @property
    def coef_(self) -> FloatArray:
        return self._compute_weights(slice(-1), self.l1, self.l2)

    @property
    def intercept_(self) -> FloatArray:
        return self._compute_weights(-1, 0.0, 0.0)

    def decision_function(self, X: Any) -> FloatArray:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        scores: FloatArray = X @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> FloatArray:
        return np.asarray(softmax(self._compute_logits(X), axis=1))

    def predict(self, X: Any) -> Array:
        class_indices = self._compute_logits(X).argmax(axis=1)
        return np.asarray(self.classes_[class_indices])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "z_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _compute_logits(self, X: Any) -> FloatArray:
        """Return one logit per row and class. In the binary case, the first class has a logit of 0."""
        scores = self.decision_function(X)
        return np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores

    def _compute_weights(self, columns: int | slice, l1: float, l2: float) -> FloatArray:
        """Return the weights that the state implies for `columns`. The last column is the intercept."""
        check_is_fitted(self)
        return np.asarray(
            ftrl_update.compute_weight(
                self.z_[:, columns], self.root_[:, columns], self.alpha, self.beta, l1, l2
            )
        )

    def _validate_inputs(self, X: Any, y: Any, reset: bool) -> tuple[Any, Array]:
        """Validate the hyperparameters and the data, and return `X` as canonical CSR, with `y`."""
        for name, zero_allowed in {"alpha": False, "beta": False, "l1": True, "l2": True}.items():
            value = getattr(self, name)
            if not isinstance(value, Real) or not (0 < float(value) < inf or (zero_allowed and value == 0)):
                requirement = "zero or more" if zero_allowed else "above zero"
                raise InputError(f"{name} must be a finite number, {requirement}, but is {value!r}.")
        if not isinstance(self.max_iter, Integral) or self.max_iter < 1:
            raise InputError(f"max_iter must be a whole number, 1 or more, but is {self.max_iter!r}.")
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=[np.float64, np.float32], reset=reset)
        check_classification_targets(y)
        X = X if sparse.issparse(X) else sparse.csr_array(X)
        if not X.has_canonical_format:  # a duplicate entry would be updated twice
            X = X.copy()
            X.sum_duplicates()
        return X, y

    def _initialize_state(self, classes: Array) -> None:
        if len(classes) < 2:
            raise InputError("Classification needs two classes or more, but there is only one class.")
        self.classes_ = classes
        shape = (1 if len(classes) == 2 else len(classes), self.n_features_in_ + 1)
        self.z_, self.root_ = np.zeros(shape), np.zeros(shape)
        self.n_samples_seen_, self.progressive_loss_, self._cells_seen = 0, 0.0, 0

    def _run_epoch(self, X: Any, y: Array, updates_loss: bool) -> None:
        """Update the state on each row in order. With `updates_loss`, also update `progressive_loss_`."""
        if not (is_known := np.isin(y, self.classes_)).all():
            raise InputError(
                f"y holds {y[~is_known].tolist()[0]!r}, which is not in {self.classes_.tolist()}."
            )
        self._cells_seen += X.nnz + len(y)
        is_large = self._cells_seen >= MIN_NONZEROS_FOR_JIT
        run_epoch = ftrl_update.get_compiled_epoch_runner() if is_large else ftrl_update.run_epoch_interpreted
        # A model that was loaded as a memory map may be read-only.
        self.z_, self.root_ = (np.require(state, requirements="W") for state in (self.z_, self.root_))
        loss = run_epoch(
            (X.indptr, X.indices, X.data),
            np.searchsorted(self.classes_, y),
            self.z_,
            self.root_,
            len(self.classes_),
            (float(self.alpha), float(self.beta), float(self.l1), float(self.l2)),
            bool(self.fit_intercept),
        )
        if updates_loss:
            self.n_samples_seen_ += len(y)
            self.progressive_loss_ += (loss - len(y) * self.progressive_loss_) / self.n_samples_seen_
