"""Type aliases that every layer uses."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
IndexArray: TypeAlias = NDArray[np.intp]  # row indices into a dataset
BoolArray: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
Estimator: TypeAlias = Any  # anything with scikit-learn's estimator interface
Task: TypeAlias = Literal["regression", "classification"]
