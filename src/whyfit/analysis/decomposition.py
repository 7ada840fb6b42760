"""The results of `bias_variance`, on real data, and of `simulate`, on a known true function."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import pandas as pd

from whyfit.analysis.noise_floor import NoiseFloor
from whyfit.analysis.parameter_sweep import to_serializable, to_value_series
from whyfit.data.dataset import DataSummary
from whyfit.execution.executor import RunSummary
from whyfit.results.base import Result
from whyfit.stats.estimate import Estimate

COMPONENT_NAMES = ("loss", "variance", "bias2_plus_noise", "bias2", "noise")
ResamplingMethod = Literal["halves", "bootstrap"]


@dataclass(frozen=True, repr=False)
class LossComponents:
    """loss = variance + bias2_plus_noise. For error rate and absolute error, `variance` can be negative."""

    loss: Estimate
    variance: Estimate
    bias2_plus_noise: Estimate
    bias2: Estimate | None  # this and `noise` are set only if the noise is known or can be estimated
    noise: Estimate | None

    @property
    def row(self) -> list[float]:
        """The point estimates in the order of `COMPONENT_NAMES`, with NaN for a missing one."""
        return [estimate.value if (estimate := getattr(self, name)) else math.nan for name in COMPONENT_NAMES]


def find_lowest_loss_index(candidates: Sequence[LossComponents | None]) -> int:
    """Return the index of the candidate with the lowest loss. None counts as an infinite loss."""
    losses = [components.loss.value if components else math.inf for components in candidates]
    return min(range(len(losses)), key=losses.__getitem__)


@dataclass(frozen=True)
class DecompositionSweep:
    """The loss components at each value of a hyperparameter."""

    param_name: str
    values: tuple[Any, ...]
    parts: tuple[LossComponents | None, ...]  # None where the fits failed
    best: int  # the index of the lowest loss

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", to_serializable(self.values))  # JSON loads tuples as lists


@dataclass(frozen=True, repr=False)
class Decomposition(LossComponents, Result):
    """A model's loss components. With a sweep, they are those of the best value."""

    loss_name: str
    model: str
    rounds: int
    n_train: int  # the mean number of rows per fit
    sweep: DecompositionSweep | None
    run: RunSummary

    def to_frame(self) -> pd.DataFrame:
        """Return the components as one row, or as one row for each value of the swept hyperparameter."""
        if self.sweep is None:
            return pd.DataFrame([self.row], columns=COMPONENT_NAMES)
        missing_row = [math.nan] * len(COMPONENT_NAMES)
        rows = [components.row if components else missing_row for components in self.sweep.parts]
        frame = pd.DataFrame(rows, columns=COMPONENT_NAMES)
        frame.insert(0, "value", to_value_series(self.sweep.values))
        return frame


@dataclass(frozen=True)
class EnsembleSummary:
    """A forest or a bagging ensemble, whose variance is member_variance × (ρ + (1 − ρ) / members)."""

    members: int
    member_variance: float
    correlation: float  # ρ, between two members, over training sets
    diversity: float  # the mean loss of the members minus the loss of the ensemble
    variance_floor: float  # with infinitely many members
    loss_floor: float


@dataclass(frozen=True, repr=False)
class RowDecomposition:
    """The loss and the variance of each test row."""

    row: tuple[int, ...]  # indices in the input; validation rows follow the training rows
    loss: tuple[float, ...]
    variance: tuple[float, ...]


@dataclass(frozen=True, repr=False)
class BiasVariance(Decomposition):
    """The result of `bias_variance`."""

    kind: ClassVar[str] = "bias-variance"

    method: ResamplingMethod
    centre: str  # a label for the central prediction, around which the variance is measured
    exact: bool  # False for error rate and absolute error
    noise_floor: NoiseFloor
    ensemble: EnsembleSummary | None
    rows: RowDecomposition
    scheme: str
    data: DataSummary
    notes: tuple[str, ...] = ()

    def per_row(self) -> pd.DataFrame:
        """Return the components of each test row. A row's bias2_plus_noise is noisy, and can be negative."""
        frame = pd.DataFrame(vars(self.rows)).set_index("row")
        return frame.assign(bias2_plus_noise=frame["loss"] - frame["variance"])


@dataclass(frozen=True, repr=False)
class PointwiseDecomposition:
    """The true function, the mean fit and the loss components at each evaluation input."""

    x: tuple[float, ...] | None  # None unless an input is a single number
    truth: tuple[float, ...]
    mean: tuple[float, ...]  # of the fits
    bias2: tuple[float, ...]  # corrected for the finite number of rounds, so it can be slightly negative
    variance: tuple[float, ...]
    noise: tuple[float, ...]


@dataclass(frozen=True, repr=False)
class Simulation(Decomposition):
    """The result of `simulate`."""

    kind: ClassVar[str] = "simulation"

    bias2: Estimate
    noise: Estimate
    measured: Estimate  # the loss on new noisy targets, which the components should add up to
    along: PointwiseDecomposition
    fits: tuple[tuple[float, ...], ...]  # the predictions of the first few fits, at the same inputs

    def along_x(self) -> pd.DataFrame:
        """Return the true function, the mean fit, bias², variance and noise at each evaluation input."""
        return pd.DataFrame({name: values for name, values in vars(self.along).items() if values is not None})
