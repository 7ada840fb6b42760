"""The adapter for LightGBM's scikit-learn API."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax
from sklearn import clone
from sklearn.utils.validation import has_fit_parameter

from whyfit.arrays import Estimator
from whyfit.data.dataset import Dataset
from whyfit.estimators.base import EstimatorAdapter, format_early_stopping_note
from whyfit.estimators.holdout import EarlyStoppingHoldout
from whyfit.estimators.hyperparameters import (
    UNLIMITED_DEPTH,
    EstimatorFamily,
    define_boosting_params,
    define_l2_penalty,
    define_max_leaves,
    define_min_leaf_size,
    define_optional_penalty,
)
from whyfit.metrics.model_output import ModelOutput

_PATIENCE_PARAMS = ("early_stopping_round", "early_stopping", "n_iter_no_change", "early_stopping_rounds")


class LightGBMAdapter(EstimatorAdapter):
    library = "lightgbm"
    families: ClassVar = {
        "LGBMModel": EstimatorFamily(
            "boosting",
            define_boosting_params(
                "n_estimators",
                define_max_leaves("num_leaves"),
                UNLIMITED_DEPTH,
                define_min_leaf_size("min_child_samples", 20),
                define_l2_penalty("reg_lambda", 0),
                define_optional_penalty("reg_alpha"),
                define_optional_penalty("min_split_gain"),
            ),
        )
    }
    # The aliases that override the constructor's parameter, in LightGBM's order of precedence: the primary
    # name, then the shortest. It ignores the others, such as `eta` beside `learning_rate`.
    param_aliases: ClassVar = {
        "n_estimators": (
            *("num_iterations", "n_iter", "nrounds", "max_iter", "num_tree", "num_round", "num_trees"),
            *("num_rounds", "num_iteration", "num_boost_round"),
        ),
        "min_child_samples": ("min_data_in_leaf", "min_data", "min_samples_leaf"),
        "reg_lambda": ("lambda_l2", "lambda"),
        "reg_alpha": ("lambda_l1",),
        "min_split_gain": ("min_gain_to_split",),
        "boosting_type": ("boosting", "boost"),
        "objective": ("app", "loss", "application", "objective_type"),
    }
    objective_names: ClassVar = {
        "squared": "l2",
        "absolute": "l1",
        "quantile": "quantile",
        "poisson": "poisson",
        "gamma": "gamma",
    }
    argmax_class_prefixes = ("LGBM",)
    unlimited_value = -1
    requires_encoded_labels = True  # LightGBM 4.7 encodes `y`, but not `eval_y`
    releases_gil = True

    def compute_max_leaves(self, n_samples: int) -> float:
        max_depth, min_leaf_size = self.estimator.max_depth, max(self._get_param("min_child_samples"), 1)
        return float(min(2**max_depth if max_depth > 0 else n_samples, n_samples / min_leaf_size))

    def get_objective_metric(self) -> str | None:
        match str(self._get_param("objective")).lower():
            case "quantile":
                return f"pinball:{self._get_param('alpha') or 0.9}"
            case "tweedie":
                return f"tweedie:{self._get_param('tweedie_variance_power') or 1.5}"
            case "regression_l1" | "l1" | "mean_absolute_error" | "mae":
                return "mae"
            case "mape" | "mean_absolute_percentage_error":
                return "mape"
            case "poisson" | "gamma" as name:
                return name
        return None

    def make_refit_template(self) -> tuple[Estimator, str] | None:
        if not self.estimator.__sklearn_is_fitted__() or not (rounds := self.estimator.best_iteration_):
            return None
        params = {
            name: value for name, value in self.get_effective_params().items() if name not in _PATIENCE_PARAMS
        }
        template = type(self.estimator)(**{**params, self.resolve_alias("n_estimators"): rounds})
        return clone(template), format_early_stopping_note(rounds, self._get_param("n_estimators"))

    def configure_clone(self, seed: int) -> None:
        # An alias would override `n_jobs` or `verbose`.
        aliases = {"num_threads": 1, "nthread": 1, "nthreads": 1, "num_thread": 1, "verbosity": -1}
        params = self.get_effective_params()
        self.estimator.set_params(
            n_jobs=1, verbose=-1, **{name: value for name, value in aliases.items() if name in params}
        )

    def needs_holdout(self, fit_params: Mapping[str, Any]) -> bool:
        params = self.get_effective_params()
        has_callback = any(
            hasattr(callback, "stopping_rounds") for callback in fit_params.get("callbacks") or ()
        )
        return has_callback or any((params.get(name) or 0) > 0 for name in _PATIENCE_PARAMS)

    def fit(
        self, X: Any, y: Any, holdout: EarlyStoppingHoldout | None, fit_params: Mapping[str, Any]
    ) -> None:
        fit_params = {
            name: value
            for name, value in fit_params.items()
            if name == "eval_metric" or not name.startswith("eval_")
        }
        fit_params["callbacks"] = deepcopy(fit_params.get("callbacks"))  # they store the best score so far
        if holdout is not None:
            if has_fit_parameter(self.estimator, "eval_X"):  # from LightGBM 4.7
                fit_params |= {"eval_X": holdout.X, "eval_y": holdout.y}
            else:
                fit_params["eval_set"] = [(holdout.X, holdout.y)]
            if holdout.weights is not None:
                fit_params["eval_sample_weight"] = [holdout.weights]
        self.estimator.fit(X, y, **fit_params)

    @property
    def uses_accelerator(self) -> bool:
        return any(self._get_param(name) in ("gpu", "cuda") for name in ("device", "device_type"))

    @property
    def rounds_param(self) -> str | None:
        # DART rescales its earlier trees in every round.
        return None if self._get_param("boosting_type") == "dart" else self.resolve_alias("n_estimators")

    def get_prefix_key(self) -> Hashable | None:
        is_standard = self._is_library_class("LGBM") and self._get_param("boosting_type") == "gbdt"
        return self._fingerprint_without_rounds(_PATIENCE_PARAMS) if is_standard else None

    def count_fitted_rounds(self) -> int:
        return int(self.estimator.booster_.current_iteration())

    def _predict_staged(self, X: Any, dataset: Dataset, round_counts: Sequence[int]) -> Iterator[ModelOutput]:
        has_custom_link = any(map(self._get_param, ("objective", "sigmoid", "reg_sqrt")))
        if has_custom_link or self._get_param("boosting_type") != "gbdt":
            yield from (self.predict(X, dataset, num_iteration=count) for count in round_counts)
            return
        # With the default objective the raw score is a sum over trees, so each tree is evaluated only once.
        start, raw_scores = 0, np.zeros(1)
        for stop in round_counts:
            if stop > start:
                raw_scores = raw_scores + self.estimator.predict(
                    X, raw_score=True, start_iteration=start, num_iteration=stop - start
                )
            start = stop
            if dataset.task == "regression":
                yield self._make_output(raw_scores, dataset)
            else:
                logits = (
                    np.column_stack([np.zeros_like(raw_scores), raw_scores])
                    if raw_scores.ndim == 1
                    else raw_scores
                )
                yield self._make_output(softmax(logits, axis=1), dataset)
