"""The toy datasets and polynomial models that the lessons share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import Legendre, legendre

from whyfit.arrays import FloatArray
from whyfit.errors import InputError
from whyfit.lessons.builder import make_series
from whyfit.results.charts import Axis, Series

MIN_ROWS, MAX_ROWS = 8, 2_000


@dataclass(frozen=True, eq=False)
class XYSample:
    """A sample of one feature `x` and a target `y`."""

    x: FloatArray
    y: FloatArray
    x_name: str = "x"
    y_name: str = "y"

    def __getitem__(self, rows: Any) -> "XYSample":
        return XYSample(self.x[rows], self.y[rows], self.x_name, self.y_name)

    @property
    def grid(self) -> FloatArray:
        return np.linspace(self.x.min(), self.x.max(), 120)

    @property
    def y_axis(self) -> Axis:
        padding = 0.4 * float(np.ptp(self.y))
        return Axis(self.y_name, limits=(float(self.y.min() - padding), float(self.y.max() + padding)))

    def to_scatter_series(self, label: str = "data") -> Series:
        """Return the first 300 rows as a series of points."""
        return make_series(self.x[:300], self.y[:300], label, "ink", "points")

    def compute_mse(self, predict: Any) -> float:
        """Return the mean squared error of the function `predict` on this sample."""
        return float(np.mean((predict(self.x) - self.y) ** 2))


EIGHT_POINTS = XYSample(np.arange(1.0, 9), np.array([2.1, 3.9, 6.2, 7.8, 10.1, 12.2, 13.8, 16.1]))


def parse_user_sample(x: Any, y: Any) -> XYSample:
    """Return the user's two columns as a sample of at most `MAX_ROWS` rows, without non-finite rows."""
    names = [str(getattr(column, "name", None) or default) for column, default in ((x, "x"), (y, "y"))]
    try:
        table = np.column_stack([np.asarray(column, dtype=float).ravel() for column in (x, y)])
    except (TypeError, ValueError):
        raise InputError(
            f"{names[0]!r} and {names[1]!r} must be two columns of numbers, equally long."
        ) from None
    table = table[np.isfinite(table).all(axis=1)]
    if len(table) > MAX_ROWS:
        table = np.random.default_rng(0).permutation(table)[:MAX_ROWS]
    if len(table) < MIN_ROWS or len(np.unique(table[:, 0])) < 3 or not np.ptp(table[:, 1]):
        raise InputError(f"A lesson needs {MIN_ROWS} full rows, with three values of x and two of y.")
    return XYSample(table[:, 0], table[:, 1], *names)


def compute_wave(x: FloatArray) -> FloatArray:
    """Return the nonlinear target function of the simulated lessons, 3·sin(1.3x) + 0.6x."""
    return np.asarray(3 * np.sin(1.3 * x) + 0.6 * x)


def make_train_test_samples(seed: int, noise: float, data: XYSample | None) -> tuple[XYSample, XYSample]:
    """Return 14 training rows spread over the range of x, and the remaining rows as a test set.

    If `data` is None, the rows are simulated from `compute_wave` with noise of standard deviation `noise`.
    """
    rng = np.random.default_rng(seed)
    if data is None:
        x = np.r_[np.linspace(-3, 3, 14) + rng.uniform(-0.1, 0.1, 14), rng.uniform(-2.9, 2.9, 500)]
        data = XYSample(x, compute_wave(x) + noise * rng.normal(size=len(x)))
        return data[:14], data[14:]
    shuffled_rows = rng.permutation(len(data.x))
    distinct_x_rows = shuffled_rows[np.unique(data.x[shuffled_rows], return_index=True)[1]]
    if len(distinct_x_rows) < 14 or len(shuffled_rows) < 20:
        raise InputError("This lesson needs 20 rows, with 14 different values of x.")
    train_rows = distinct_x_rows[np.linspace(0, len(distinct_x_rows) - 1, 14).round().astype(int)]
    return data[train_rows], data[np.setdiff1d(shuffled_rows, train_rows)]


def make_legendre_features(x: FloatArray, degree: int, domain: Any = (-3, 3)) -> FloatArray:
    """Return the Legendre polynomials of degrees 1 to `degree` at `x`, with `domain` mapped to [−1, 1].

    They span the same space as the powers of x, and stay well conditioned.
    """
    return np.asarray(legendre.legvander(2 * (x - domain[0]) / (domain[1] - domain[0]) - 1, degree)[..., 1:])


def fit_polynomial(sample: XYSample, degree: int) -> Legendre:
    """Return the least-squares polynomial of `degree` for `sample`."""
    # `full=True` suppresses the RankWarning of an ill-conditioned fit.
    fit: Legendre = Legendre.fit(sample.x, sample.y, degree, full=True)[0]
    return fit


def simulate_polynomial(
    true_function: Any, degree: int, noise: float, row_count: int, round_count: int, seed: int, x: FloatArray
) -> Any:
    """Return `whyfit.simulate` of a polynomial fit on inputs uniform in [−3, 3], evaluated at `x`."""
    from sklearn.linear_model import LinearRegression

    from whyfit.analysis.simulation import simulate

    return simulate(
        LinearRegression(),
        lambda X: true_function(3 * X[:, 0]),
        lambda rng, n_samples: make_legendre_features(rng.uniform(-3, 3, n_samples), degree),
        noise,
        row_count,
        round_count,
        make_legendre_features(x, degree),
        random_state=seed,
        n_jobs=1,
        progress=False,
    )
