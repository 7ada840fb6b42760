"""The adapter for scikit-learn's estimators, and for others that subclass its base classes."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import accumulate, islice
from typing import Any

import numpy as np
from joblib import Memory
from scipy import sparse
from sklearn import clone
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder

from whyfit.arrays import Estimator
from whyfit.data.dataset import Dataset
from whyfit.estimators.base import EstimatorAdapter, get_base_class_names
from whyfit.estimators.holdout import EarlyStoppingHoldout, has_validation_data, replace_validation_data
from whyfit.estimators.hyperparameters import Hyperparameter, ParamChoice
from whyfit.estimators.scikit_learn_families import SCIKIT_LEARN_FAMILIES
from whyfit.metrics.losses import TrainingObjective
from whyfit.metrics.model_output import ModelOutput

_FOREST_PREFIXES = ("RandomForest", "ExtraTrees")
_ENSEMBLE_PREFIXES = (*_FOREST_PREFIXES, "GradientBoosting", "HistGradientBoosting")
_LOSS_BY_CLASS = {
    "QuantileRegressor": "quantile",
    "PoissonRegressor": "poisson",
    "GammaRegressor": "gamma",
    "TweedieRegressor": "tweedie",
}
AUTO_EARLY_STOPPING_ROW_THRESHOLD = 10_000  # above this, histogram boosting stops early by default
MAX_C_FOR_UNBOUNDED_KERNEL = 2  # with a larger C, a linear or polynomial SVM can run for hours


class ScikitLearnAdapter(EstimatorAdapter):
    library = "sklearn"
    families = SCIKIT_LEARN_FAMILIES
    argmax_class_prefixes = (*_ENSEMBLE_PREFIXES, "KNeighbors")

    def find_param_name(self, hyperparameter: Hyperparameter) -> str | None:
        has_fixed_vocabulary = getattr(self.estimator, "vocabulary", None) is not None
        return None if has_fixed_vocabulary else super().find_param_name(hyperparameter)

    def is_active(self, hyperparameter: Hyperparameter) -> bool:
        params = self.get_effective_params()
        if hyperparameter.name == "alpha" and params.get("C", "deprecated") != "deprecated":
            return False  # LogisticRegression uses `C` wherever that is set
        if hyperparameter.unit == "kernel":
            return params["kernel"] not in ("linear", "precomputed")
        if hyperparameter.name == "eta0":
            return params.get("learning_rate") != "optimal"
        if hyperparameter.name == "learning_rate_init":
            return bool(params["solver"] != "lbfgs")
        return hyperparameter.role != "penalty" or params.get("penalty", "l2") is not None

    def get_max_multiple(self, hyperparameter: Hyperparameter) -> float:
        is_unbounded_kernel = getattr(self.estimator, "kernel", None) in ("linear", "poly")
        return MAX_C_FOR_UNBOUNDED_KERNEL if hyperparameter.name == "C" and is_unbounded_kernel else np.inf

    @property
    def early_stopping_params(self) -> Mapping[str, Any]:
        return {} if getattr(self.estimator, "solver", None) == "lbfgs" else super().early_stopping_params

    def get_param_choices(self) -> Sequence[ParamChoice]:
        """Return a vectorizer's alternative terms: word bigrams, word unigrams or character n-grams."""
        analyzer = getattr(self.estimator, "analyzer", None)
        if not isinstance(analyzer, str) or getattr(self.estimator, "vocabulary", None) is not None:
            return ()
        if analyzer != "word":
            return [ParamChoice({"analyzer": "word", "ngram_range": (1, 1)}, "terms")]
        return [
            ParamChoice(
                {"ngram_range": (1, 2) if tuple(self.estimator.ngram_range) == (1, 1) else (1, 1)}, "terms"
            ),
            ParamChoice({"analyzer": "char_wb", "ngram_range": (2, 4)}, "terms"),
        ]

    def compute_max_leaves(self, n_samples: int) -> float:
        max_depth, min_leaf_size = self.estimator.max_depth, self.estimator.min_samples_leaf
        limit_by_size = n_samples / min_leaf_size if min_leaf_size >= 1 else 1 / min_leaf_size
        return float(min(2**max_depth if max_depth else n_samples, limit_by_size))

    def make_refit_template(self) -> tuple[Estimator, str] | None:
        # An unfitted stack exposes its prediction methods only if `final_estimator` is explicit.
        stack = self.estimator
        if not isinstance(stack, StackingClassifier | StackingRegressor) or stack.final_estimator is not None:
            return None
        final_estimator = LogisticRegression() if isinstance(stack, StackingClassifier) else RidgeCV()
        return clone(stack).set_params(final_estimator=final_estimator), ""

    @property
    def disabled_output_params(self) -> Mapping[str, Any]:
        # A string is a cache directory only in the classes that document it as one.
        has_cache = isinstance(vars(self.estimator).get("memory"), Memory) or any(
            name in ("Pipeline", "AgglomerativeClustering", "OPTICS")
            for name in get_base_class_names(self.estimator)
        )
        return {"memory": Memory(None)} if has_cache else {}

    def configure_clone(self, seed: int) -> None:
        estimator = self.estimator
        if vars(estimator).get("memory") is not None and self.disabled_output_params:
            estimator.memory = Memory(None)
        # TargetEncoder shuffles its folds, and from scikit-learn 1.9 takes a seed only through a splitter.
        if (
            type(estimator) is TargetEncoder
            and isinstance(estimator.cv, int)
            and getattr(estimator, "shuffle", True)
            and not isinstance(getattr(estimator, "random_state", None), int)
        ):
            estimator.set_params(cv=KFold(estimator.cv, shuffle=True, random_state=seed))

    @property
    def _accepts_holdout(self) -> bool:
        """Whether it is histogram boosting, which takes a validation set from scikit-learn 1.7."""
        is_histogram = "BaseHistGradientBoosting" in get_base_class_names(self.estimator)
        return is_histogram and self.accepts_fit_param("X_val")

    def needs_holdout(self, fit_params: Mapping[str, Any]) -> bool:
        if not has_validation_data(fit_params):
            return False
        return not self._accepts_holdout or self.estimator.validation_fraction is None

    def get_builtin_holdout_fraction(self, fit_params: Mapping[str, Any], n_samples: int) -> float:
        # A model that merely has the default, "auto", is refitted exactly as `fit(X, y)` would.
        is_requested = vars(self.estimator).get("early_stopping") is True or has_validation_data(fit_params)
        if not (is_requested and self._accepts_holdout and self.uses_early_stopping(n_samples)):
            return 0.0
        size = self.estimator.validation_fraction or 0.0
        return float(size if size < 1 else size / n_samples)

    def fit(
        self, X: Any, y: Any, holdout: EarlyStoppingHoldout | None, fit_params: Mapping[str, Any]
    ) -> None:
        if holdout is None or not self._accepts_holdout:
            return super().fit(X, y, holdout, fit_params)
        self.estimator.early_stopping = True  # "auto" would count only the rows outside the holdout
        validation = {"X_val": holdout.X, "y_val": holdout.y, "sample_weight_val": holdout.weights}
        self.estimator.fit(X, y, **replace_validation_data(fit_params, None), **validation)

    @property
    def releases_gil(self) -> bool:
        # liblinear, and libsvm with `probability=True`, use one random generator that threads would share.
        shares_rng = (
            self.class_name.startswith("LinearSV")
            or getattr(self.estimator, "solver", "") == "liblinear"
            or getattr(self.estimator, "probability", False) is True
        )
        return self.family is not None and self.family.kind not in ("boosting", "network") and not shares_rng

    def get_objective_metric(self) -> str | None:
        params, class_names = vars(self.estimator), get_base_class_names(self.estimator)
        loss = next(
            (_LOSS_BY_CLASS[name] for name in class_names if name in _LOSS_BY_CLASS),
            params.get("loss", params.get("criterion")),
        )
        match loss:
            case "quantile":
                return f"pinball:{params.get('quantile', params.get('alpha'))}"
            case "tweedie":
                return f"tweedie:{params['power']}"
            case "poisson" | "gamma":
                return str(loss)
            case "absolute_error":
                return "mae"
        return None

    def get_objective_params(self, objective: TrainingObjective) -> dict[str, Any] | None:
        loss_names = {"squared": "squared_error", "absolute": "absolute_error", "quantile": "quantile"}
        if is_histogram := self.class_name == "HistGradientBoostingRegressor":
            loss_names |= {"poisson": "poisson", "gamma": "gamma"}
        if (
            not (is_histogram or self.class_name == "GradientBoostingRegressor")
            or objective.kind not in loss_names
        ):
            return None
        quantile = {"quantile" if is_histogram else "alpha": objective.quantile} if objective.quantile else {}
        return {"loss": loss_names[objective.kind], **quantile}

    @property
    def rounds_param(self) -> str | None:
        if not (hasattr(self.estimator, "staged_predict") or self._is_library_class(*_FOREST_PREFIXES)):
            return None
        return "n_estimators" if hasattr(self.estimator, "n_estimators") else "max_iter"

    def get_prefix_key(self) -> Hashable | None:
        # Histogram boosting keeps every round until it stops, so early stopping preserves its prefixes.
        incompatible_params = ("n_iter_no_change", "oob_score") if self.rounds_param == "n_estimators" else ()
        return (
            self._fingerprint_without_rounds(incompatible_params)
            if self._is_library_class(*_ENSEMBLE_PREFIXES)
            else None
        )

    def uses_early_stopping(self, n_samples: int) -> bool:
        if (early_stopping := getattr(self.estimator, "early_stopping", None)) is None:
            return self._is_library_class("GradientBoosting") and self.estimator.n_iter_no_change is not None
        return (
            n_samples > AUTO_EARLY_STOPPING_ROW_THRESHOLD
            if early_stopping == "auto"
            else bool(early_stopping)
        )

    def count_fitted_rounds(self) -> int:
        return (
            len(self.estimator.estimators_)
            if hasattr(self.estimator, "estimators_")
            else int(self.estimator.n_iter_)
        )

    def _predict_staged(self, X: Any, dataset: Dataset, round_counts: Sequence[int]) -> Iterator[ModelOutput]:
        method = "predict" if dataset.task == "regression" else "predict_proba"
        staged_method = getattr(self.estimator, f"staged_{method}", None)
        stages = staged_method(X) if staged_method else self._iter_forest_means(X, method)
        consumed_count, predictions = 0, None
        for count in round_counts:
            if count > consumed_count:
                predictions = np.array(next(islice(stages, count - consumed_count - 1, None)))
                consumed_count = count
            yield self._make_output(predictions, dataset)

    def _iter_forest_means(self, X: Any, method: str) -> Iterator[Any]:
        """Yield the mean result of `method` over the forest's first tree, first two trees, and so on."""
        X = X.tocsr().astype(np.float32) if sparse.issparse(X) else np.asarray(X, dtype=np.float32)
        totals = accumulate(getattr(tree, method)(X) for tree in self.estimator.estimators_)
        return (total / tree_count for tree_count, total in enumerate(totals, 1))
