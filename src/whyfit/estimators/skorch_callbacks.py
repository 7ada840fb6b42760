"""Keeps the callbacks of a cloned skorch net away from the user's files and experiment trackers."""

import os
import re
from collections.abc import Iterator
from typing import Any

from whyfit.arrays import Estimator
from whyfit.estimators.base import get_base_class_names

# Callbacks that only report, and one that would resume from weights trained on the validation rows.
_DISABLED_CALLBACK_PATTERN = re.compile("PrintLog|ProgressBar|TensorBoard|.*Logger|LoadInitState")


def isolate_callbacks(net: Estimator, output_directory: str) -> None:
    """Disable the loggers of `net` and redirect its checkpoints to `output_directory`, in place.

    Checkpoints are still written, because `load_best=True` reads them back when training ends.
    """
    from skorch.callbacks import Checkpoint, TrainEndCheckpoint
    from skorch.utils import noop

    filenames: dict[str, str] = {}
    for attribute, callback in _resolve_callbacks(net):
        if any(map(_DISABLED_CALLBACK_PATTERN.fullmatch, get_base_class_names(callback))):
            callback = None
        elif isinstance(callback, Checkpoint | TrainEndCheckpoint):
            callback.set_params(f_pickle=None, sink=noop)  # training reads neither back
            _make_targets_relative(callback, filenames)
        if hasattr(callback, "dirname"):
            callback.dirname = output_directory
        setattr(net, attribute, callback)


def _resolve_callbacks(net: Estimator) -> Iterator[tuple[str, Any]]:
    """Yield each `callbacks__<name>` attribute and its callback instance, default callbacks included.

    The `callbacks__<name>__<parameter>` overrides are applied and removed from `net`. Otherwise skorch
    would apply them again at the start of the fit, and restore the user's paths.
    """
    if net.callbacks == "disable":
        return
    for name, listed_callback in net._uniquely_named_callbacks():
        attribute = f"callbacks__{name}"
        callback = getattr(net, attribute, listed_callback)
        overrides = net.get_params_for(attribute)
        for parameter in overrides:
            delattr(net, f"{attribute}__{parameter}")
        if isinstance(callback, type):
            callback = callback(**overrides)
        elif callback is not None:
            callback.set_params(**overrides)
        yield attribute, callback


def _make_targets_relative(checkpoint: Any, filenames: dict[str, str]) -> None:
    """Replace each `f_*` path or file object with a bare filename, which skorch joins to `dirname`.

    `filenames` maps original targets to their replacements, so checkpoints that shared a file still do.
    """
    for parameter, target in checkpoint.get_params().items():
        if parameter.startswith("f_") and target is not None:
            original = os.path.abspath(os.path.join(checkpoint.dirname, f"{checkpoint.fn_prefix}{target}"))
            setattr(checkpoint, parameter, filenames.setdefault(original, f"checkpoint-{len(filenames)}"))
    checkpoint.fn_prefix = ""
