"""Loads the user's model or function from a file or an import path."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from runpy import run_path
from typing import Any

from whyfit.arrays import Estimator
from whyfit.errors import InputError, describe_exception, make_unknown_name_error

PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
# In addition to skops's defaults: the components of fitted estimators, and plain containers.
_TRUSTED_PREFIXES = (
    "sklearn.",
    "whyfit.models.",
    "numpy.dtype",
    "collections.OrderedDict",
    "lightgbm.",
    "xgboost.",
)
_UNTRUSTED_PREFIXES = (
    "sklearn.datasets",
    "sklearn.externals",
    "sklearn.utils._testing",
    "whyfit.models.loading",
)


def is_user_source(source: str) -> bool:
    """Return whether `source` is a model file or an import path, as opposed to the name of a preset."""
    return ":" in source or source.endswith((".skops", *PICKLE_SUFFIXES))


def load_model(source: str, trust_pickle: bool = False) -> Estimator:
    """Load an estimator from any source that `--model` accepts.

    Parameters
    ----------
    source
        A skops file, a pickle, `file.py:name` or `module:name`. The name may be an estimator, its class, or
        a function that returns one.
    trust_pickle
        Must be True to load a pickle, because loading one can run arbitrary code.

    Returns
    -------
    estimator
        The loaded estimator, fitted if it was saved fitted.

    Examples
    --------
    >>> load_model("sklearn.linear_model:Ridge")
    Ridge()
    """
    with _convert_load_errors(f"the model {source}"):
        if source.endswith(".skops"):
            model = _load_skops(source)
        elif source.endswith(PICKLE_SUFFIXES):
            model = _load_pickle(source, trust_pickle)
        else:
            model = _import_model(source)
    if not hasattr(model, "fit"):
        raise InputError(f"{source} is a {type(model).__name__}, not an estimator.")
    return model


@contextmanager
def _convert_load_errors(description: str) -> Iterator[None]:
    """Convert any exception from the user's code to an `InputError` that names `description`."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"Can't load {description} ({describe_exception(error)}).") from error


def _load_skops(path: str) -> Estimator:
    """Return the model in the skops file `path`. Raise `InputError` if it contains an untrusted type."""
    try:
        from skops import io
    except ImportError:
        raise InputError("A skops file needs skops: pip install 'whyfit[skops]'.") from None
    type_names = io.get_untrusted_types(file=path)
    for name in type_names:
        if not name.startswith(_TRUSTED_PREFIXES) or name.startswith(_UNTRUSTED_PREFIXES):
            raise InputError(
                f"{path} holds a {name}, which could run code; if you trust it, load it in a file.py:name."
            )
    return io.load(path, trusted=type_names)


def _load_pickle(path: str, trust_pickle: bool) -> Estimator:
    import joblib

    if not trust_pickle:
        raise InputError(f"Opening the pickle {path} can run any code; if you trust it, add --trust-pickle.")
    return joblib.load(path)


def load_function(source: str) -> Any:
    """Return the callable that `source` names, as `file.py:name` or `module:name`."""
    with _convert_load_errors(f"{source} as file.py:function"):
        function = _import_object(source)
    if not callable(function):
        raise InputError(f"{source} is a {type(function).__name__}, not a function.")
    return function


def _import_model(source: str) -> Estimator:
    """Return the estimator that `source` names, calling it first if it is a class or a factory."""
    target = _import_object(source)
    return (
        target() if isinstance(target, type) or (callable(target) and not hasattr(target, "fit")) else target
    )


def _import_object(source: str) -> Any:
    """Return the object that `source` names, as `file.py:name` or `module:name`."""
    location, _, name = source.rpartition(":")
    # As when Python runs a script, modules in its directory can be imported.
    directory = str(Path(location).resolve().parent) if location.endswith(".py") else os.getcwd()
    if directory not in sys.path:
        sys.path.append(directory)
    # `run_path` registers no module, so the file's classes are pickled by value for worker processes.
    namespace = (
        run_path(location, run_name="whyfit_model")
        if location.endswith(".py")
        else vars(resolve_name(location))
    )
    if name not in namespace:
        raise make_unknown_name_error(
            f"name in {location} called", name, [key for key in namespace if not key.startswith("_")]
        )
    return namespace[name]
