"""The adapter for PyTorch networks wrapped by skorch."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from inspect import Parameter
from numbers import Integral, Real
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np

from whyfit.arrays import Array, Estimator
from whyfit.data.dataset import Dataset
from whyfit.errors import InputError
from whyfit.estimators.base import EstimatorAdapter, get_base_class_names
from whyfit.estimators.fingerprint import get_default_params
from whyfit.estimators.holdout import EarlyStoppingHoldout
from whyfit.estimators.hyperparameters import (
    EstimatorFamily,
    Hyperparameter,
    define_epochs,
    define_layer_width,
    define_learning_rate,
)
from whyfit.estimators.seeding import seed_global_rngs
from whyfit.estimators.skorch_callbacks import isolate_callbacks
from whyfit.metrics.model_output import ModelOutput

VALID_SPLIT_FOLDS = 5  # skorch's default: one of these folds is held out


class SkorchAdapter(EstimatorAdapter):
    library = "skorch"
    param_aliases: ClassVar = {"lr": ("optimizer__lr",), "batch_size": ("iterator_train__batch_size",)}
    epochs_param = "max_epochs"
    untrained_params: ClassVar = {"max_epochs": 0}
    argmax_class_prefixes = ("NeuralNet",)
    requires_encoded_labels = True
    uses_global_rng = True
    requires_original_target = True
    has_fixed_inputs = True

    @cached_property
    def family(self) -> EstimatorFamily:
        hyperparameters = [
            define_learning_rate("lr"),
            define_epochs("max_epochs"),
            # Smaller batches make more optimizer steps.
            Hyperparameter("batch_size", "epochs", 32, (32,), n_larger=0, is_inverse=True),
            Hyperparameter("optimizer__weight_decay", "penalty", 0.01, (0.0, 0.01, 0.1, 1.0), n_larger=2),
        ]
        # The user names the module's arguments, so they are recognized by their conventional names.
        for name, value in self.get_effective_params().items():
            if not name.startswith("module__") or isinstance(value, bool):
                continue
            if "drop" in name and isinstance(value, Real):
                hyperparameters.append(
                    Hyperparameter(name, "penalty", 0.2, (0.0, 0.2, 0.5), n_larger=2, n_smaller=2)
                )
            elif (
                re.search("hidden|units|width|neurons|filters", name)
                and "layer" not in name
                and isinstance(value, Integral)
            ):
                hyperparameters.append(define_layer_width(name))
        return EstimatorFamily("network", tuple(hyperparameters))

    def get_effective_params(self) -> dict[str, Any]:
        defaults = {
            f"{component}__{name}": default
            for component in ("module", "optimizer")
            # An instance is already built, and setting one of its arguments would replace it.
            if isinstance(component_class := getattr(self.estimator, component), type)
            for name, default in get_default_params(component_class).items()
            if default is not Parameter.empty and name != "lr"
        }
        return defaults | super().get_effective_params()

    def find_param_name(self, hyperparameter: Hyperparameter) -> str | None:
        name = self.resolve_alias(hyperparameter.name)
        return name if name in self.get_effective_params() else None

    def get_objective_metric(self) -> str | None:
        criterion = self.estimator.criterion
        name = getattr(criterion, "__name__", type(criterion).__name__)
        # With `log_input`, the default, the network predicts the logarithm of the mean.
        log_input = getattr(self.estimator, "criterion__log_input", getattr(criterion, "log_input", True))
        return {"L1Loss": "mae", "PoissonNLLLoss": None if log_input else "poisson"}.get(name)

    def make_refit_template(self) -> None:
        if self.estimator.initialized_ and self.estimator.module_ is self.estimator.module:
            raise InputError(
                "This network was trained in place, so copies of it would start from weights that have "
                "seen the rows; give a net that is not fitted yet, or its module's class, or judge it "
                "as it is with diagnose(FrozenEstimator(model), X, y)."
            )

    @property
    def _callback_entries(self) -> list[Any]:
        """The entries of the `callbacks` parameter: callbacks, or (name, callback) pairs."""
        return list(self.estimator.callbacks) if isinstance(self.estimator.callbacks, list | tuple) else []

    def configure_clone(self, seed: int) -> None:
        net = self.estimator
        net.verbose = 0
        if net.max_epochs == 0:  # `load_best` would find no checkpoint
            net.callbacks = None
        if self._has_predefined_split and not self._callback_entries:  # nothing reads the validation loss
            net.train_split = None

    @property
    def _has_predefined_split(self) -> bool:
        """Whether `train_split` brings its own validation rows, which may include those that are scored."""
        return "valid_ds" in getattr(self.estimator.train_split, "keywords", ())

    def needs_holdout(self, fit_params: Mapping[str, Any]) -> bool:
        return self._has_predefined_split and bool(self._callback_entries)

    def get_builtin_holdout_fraction(self, fit_params: Mapping[str, Any], n_samples: int) -> float:
        splitter = self.estimator.train_split
        if type(splitter).__name__ != "ValidSplit" or not self._callback_entries:
            return 0.0
        cv = splitter.cv or VALID_SPLIT_FOLDS
        return 0.0 if not isinstance(cv, Real) else float(cv) if cv < 1 else 1 / float(cv)

    def needs_wrapper(self, labels: Array) -> bool:
        """Return True, since a skorch fit needs a `RefitWrapper` whatever its `labels` are."""
        return True

    def fit(
        self, X: Any, y: Any, holdout: EarlyStoppingHoldout | None, fit_params: Mapping[str, Any]
    ) -> None:
        from skorch.helper import predefined_split

        net = self.estimator
        if getattr(net.train_split, "stratified", False) and np.bincount(y).max() < VALID_SPLIT_FOLDS:
            net.train_split.stratified = False  # the smallest sizes of a learning curve cannot be stratified
        with TemporaryDirectory(prefix="whyfit-") as output_directory:
            isolate_callbacks(net, output_directory)  # first, since initializing them creates directories
            if holdout is not None:
                y_holdout = self._convert_target(holdout.X, np.asarray(holdout.y))
                net.train_split = predefined_split(net.get_dataset(holdout.X, y_holdout))
            net.fit(X, self._convert_target(X, np.asarray(y)), **fit_params)

    def _convert_target(self, X: Any, y: Array) -> Array:
        """Return `y` in the dtype that the criterion expects.

        A float64 target was not prepared for a network, so it also gets the shape of the network's output.
        """
        if "NeuralNetBinaryClassifier" in get_base_class_names(self.estimator):
            return y.astype(np.float32)
        if y.dtype != np.float64:
            return y
        with seed_global_rngs(0):
            y_pred = self.estimator.initialize().predict(X[:2])
        return y.astype(y_pred.dtype).reshape(len(y), *y_pred.shape[1:])

    def predict(self, X: Any, dataset: Dataset, **options: Any) -> ModelOutput:
        with seed_global_rngs(0):  # the data loader draws a random number, which would shift later draws
            return super().predict(X, dataset, **options)

    def uses_early_stopping(self, n_samples: int) -> bool:
        callbacks = (entry[1] if isinstance(entry, tuple) else entry for entry in self._callback_entries)
        return any(type(callback).__name__ == "EarlyStopping" for callback in callbacks)

    def add_epoch_callback(self, callback: Callable[[], None]) -> None:
        from skorch.callbacks import Callback

        class EpochCallback(Callback):
            def on_epoch_end(self, net: Estimator, **_: Any) -> None:
                callback()

        # It goes first, because a later callback may end the fit.
        self.estimator.callbacks = [("whyfit", EpochCallback()), *self._callback_entries]

    def count_fitted_rounds(self) -> int:
        return len(self.estimator.history)

    @property
    def uses_accelerator(self) -> bool:
        return str(self.estimator.device) not in ("cpu", "None")
