"""The kinds of `fit_params`: per-row values, validation data, and arguments that no refit can honor."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from whyfit.data.containers import make_indexable
from whyfit.errors import InputError

ValidationRole = Literal["X", "y", "weights", "pairs"]

# The arguments through which the libraries receive validation data, by what they hold.
_VALIDATION_PATTERNS: dict[ValidationRole, re.Pattern[str]] = {
    "X": re.compile(r"[xX]_val(id(ation)?)?|(eval|val|valid)_[xX]"),
    "y": re.compile(r"[yY]_val(id(ation)?)?|(eval|val|valid)_[yY]"),
    "weights": re.compile(r"sample_weight_(val(id(ation)?)?|eval_set)|(eval|val|valid)_sample_weight"),
    "pairs": re.compile(r"eval_set|validation_data"),
}
_INITIAL_MODEL_PARAMS = ("init_model", "xgb_model")
_OFFSET_PARAMS = ("init_score", "base_margin", "baseline")


def get_validation_role(path: str) -> ValidationRole | None:
    """Return the part of a validation set that the `fit` argument `path` holds, or None."""
    name = path.rpartition("__")[2]
    return next((role for role, pattern in _VALIDATION_PATTERNS.items() if pattern.fullmatch(name)), None)


def validate_fit_params(fit_params: Mapping[str, Any]) -> None:
    """Raise `InputError` if `fit_params` is no mapping, or would make the score of a refit wrong."""
    if not isinstance(fit_params, Mapping):
        raise InputError('fit_params must map names to values, as in {"verbose": False}.')
    for name in (str(path).rpartition("__")[2] for path, value in fit_params.items() if value is not None):
        if name in _INITIAL_MODEL_PARAMS:
            raise InputError(
                f"fit_params has {name!r}, a model that may have been trained on the test rows; remove it, "
                "or score the fitted model on new rows with FrozenEstimator(model)."
            )
        if name in _OFFSET_PARAMS:
            raise InputError(
                f"fit_params has {name!r}, an offset that the predictions for the test rows would lack; "
                "make it a column of X, and apply it to both fit and predict in whyfit.from_function."
            )


def select_per_row_params(fit_params: Mapping[str, Any], n_rows: int) -> dict[str, Any]:
    """Return the `fit_params` that have a value for each of `n_rows` rows, in indexable containers."""
    return {
        name: make_indexable(value, name)
        for name, value in fit_params.items()
        if ((len(value),) if isinstance(value, list) else getattr(value, "shape", ())[:1]) == (n_rows,)
        and get_validation_role(name) is None
    }
