"""The adapter for CatBoost."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from whyfit.arrays import Array, Estimator
from whyfit.data.dataset import Dataset
from whyfit.estimators.base import EstimatorAdapter, format_early_stopping_note
from whyfit.estimators.holdout import EarlyStoppingHoldout
from whyfit.estimators.hyperparameters import (
    EstimatorFamily,
    Hyperparameter,
    define_boosting_params,
    define_max_depth,
)
from whyfit.metrics.losses import TrainingObjective
from whyfit.metrics.model_output import ModelOutput

_EARLY_STOPPING_PARAMS = ("early_stopping_rounds", "od_wait", "od_pval", "od_type", "use_best_model")
_SILENT_PARAMS = {"verbose": False, "silent": True, "logging_level": "Silent"}  # only one may be set
# With any of these set, CatBoost no longer derives the learning rate from the row count and `iterations`.
_PARAMS_THAT_FIX_LEARNING_RATE = (
    *("learning_rate", "eta", "l2_leaf_reg", "reg_lambda"),
    *("leaf_estimation_method", "leaf_estimation_iterations"),
)


class CatBoostAdapter(EstimatorAdapter):
    library = "catboost"
    families: ClassVar = {
        "CatBoost": EstimatorFamily(
            "boosting",
            define_boosting_params(
                "iterations",
                define_max_depth("depth", 6),
                # At 0, the multiclass solver fails.
                Hyperparameter("l2_leaf_reg", "penalty", 3, (0.3, 3.0, 30.0, 300.0)),
                default_rounds=1000,
                default_learning_rate=0.05,
            ),
        )
    }
    # CatBoost accepts other libraries' names, and rejects two names for the same parameter.
    param_aliases: ClassVar = {
        "iterations": ("n_estimators", "num_boost_round", "num_trees"),
        "depth": ("max_depth",),
        "l2_leaf_reg": ("reg_lambda",),
        "learning_rate": ("eta",),
        "loss_function": ("objective",),
    }
    # `output_borders` ignores `allow_writing_files` and rejects None. `plot` deletes `train_dir`'s logs.
    disabled_output_params: ClassVar = {
        **dict.fromkeys(("allow_writing_files", "save_snapshot", "plot"), False),
        "output_borders": os.devnull,
        **dict.fromkeys(("plot_file", "log_cout", "log_cerr")),
    }
    argmax_class_prefixes = ("CatBoost",)

    def make_refit_template(self) -> tuple[Estimator, str] | None:
        params = {name: _make_clonable(value) for name, value in self.get_effective_params().items()}
        if self.estimator.is_fitted():
            fitted_params, rounds = self.estimator.get_all_params(), self.count_fitted_rounds()
            if rounds < fitted_params["iterations"] or fitted_params.get("use_best_model"):
                params = {name: value for name, value in params.items() if name not in _EARLY_STOPPING_PARAMS}
                params |= {self.rounds_param: rounds, **self.get_derived_params()}
                return type(self.estimator)(**params), format_early_stopping_note(
                    rounds, fitted_params["iterations"]
                )
        return type(self.estimator)(**params), ""

    def configure_clone(self, seed: int) -> None:
        params = self.get_effective_params()
        silent = {name: value for name, value in _SILENT_PARAMS.items() if name in params} or {
            "verbose": False
        }
        outputs = {name: value for name, value in self.disabled_output_params.items() if name in params}
        self.estimator.set_params(thread_count=1, **silent, **{**outputs, "allow_writing_files": False})

    def needs_holdout(self, fit_params: Mapping[str, Any]) -> bool:
        params = {**self.get_effective_params(), **fit_params}
        # With an `eval_set`, `use_best_model` defaults to True.
        uses_best_round = "eval_set" in fit_params and params.get("use_best_model") is not False
        return uses_best_round or any(map(params.get, _EARLY_STOPPING_PARAMS))

    def needs_wrapper(self, labels: Array) -> bool:
        """Return whether the user's parameters order the classes: meta-estimators expect them sorted."""
        params = self.get_effective_params()
        return "class_names" in params or isinstance(params.get("class_weights"), dict)

    def fit(
        self, X: Any, y: Any, holdout: EarlyStoppingHoldout | None, fit_params: Mapping[str, Any]
    ) -> None:
        from catboost import Pool

        fit_params = {
            name: value for name, value in fit_params.items() if name not in (*_SILENT_PARAMS, "eval_set")
        }
        if holdout is not None:
            params = {**self.get_effective_params(), **fit_params}
            feature_types = {
                name: params.get(name) for name in ("cat_features", "text_features", "embedding_features")
            }
            fit_params["eval_set"] = Pool(
                holdout.X, holdout.y, weight=holdout.weights, thread_count=1, **feature_types
            )
        self.estimator.fit(X, y, **fit_params)

    def predict(self, X: Any, dataset: Dataset, **options: Any) -> ModelOutput:
        return super().predict(X, dataset, thread_count=1, **options)

    @property
    def derived_param_names(self) -> tuple[str, ...]:
        return (
            () if self.get_effective_params().keys() & _PARAMS_THAT_FIX_LEARNING_RATE else ("learning_rate",)
        )

    def get_derived_params(self) -> dict[str, Any]:
        return {name: round(self.estimator.get_all_params()[name], 6) for name in self.derived_param_names}

    @property
    def uses_accelerator(self) -> bool:
        return bool(self._get_param("task_type") == "GPU")

    def get_objective_metric(self) -> str | None:
        name, _, options = str(self._get_param("loss_function")).partition(":")
        values = dict(option.partition("=")[::2] for option in options.split(";"))
        return {
            "Quantile": f"pinball:{values.get('alpha', 0.5)}",
            "Tweedie": f"tweedie:{values.get('variance_power')}",
            "MAE": "mae",
            "MAPE": "mape",
            "Poisson": "poisson",
        }.get(name)

    def get_objective_params(self, objective: TrainingObjective) -> dict[str, Any] | None:
        names = {"squared": "RMSE", "absolute": "MAE", "quantile": f"Quantile:alpha={objective.quantile}"}
        return (
            {self.resolve_alias("loss_function"): names[objective.kind]} if objective.kind in names else None
        )

    @property
    def rounds_param(self) -> str:
        return self.resolve_alias("iterations")

    def count_fitted_rounds(self) -> int:
        return int(self.estimator.tree_count_)

    def _predict_staged(self, X: Any, dataset: Dataset, round_counts: Sequence[int]) -> Iterator[ModelOutput]:
        return (self.predict(X, dataset, ntree_end=count) for count in round_counts)


class _SharedDict(dict[Any, Any]):
    """A dict that `deepcopy` returns unchanged."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _make_clonable(value: Any) -> Any:
    """Return an equivalent of the parameter `value` that keeps its identity under `deepcopy`.

    CatBoost deep-copies its parameters, and `clone` rejects a constructor that does not keep them identical.
    """
    if isinstance(value, dict):
        return _SharedDict(value)
    if isinstance(value, str) or not np.iterable(value):
        return value.item() if isinstance(value, np.generic) else value
    return tuple(map(_make_clonable, value))
