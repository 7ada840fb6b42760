"""The typed results that a diagnosis of predictions accumulates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from whyfit.analysis.outlook import Outlook
from whyfit.arrays import Estimator
from whyfit.checks.base import CheckFailure, CheckRun
from whyfit.checks.case import Case
from whyfit.checks.measurements.importance import FeatureImportance
from whyfit.checks.precedence import SHIFT_CODES
from whyfit.checks.repairs import ReorderColumns
from whyfit.diagnosis.pipeline import get_detections
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.metrics.predictions import Predictions
from whyfit.results.finding import Finding
from whyfit.tuning.successive_halving import SuccessiveHalving
from whyfit.tuning.trial import EvaluatedFix, PairedComparison

UserCheck = Callable[[Case], Finding]
StageFunction = Callable[["DiagnosisState"], Iterator["DiagnosisState"]]


@dataclass(frozen=True)
class DiagnosisState:
    """The inputs of a diagnosis and its results so far. It is immutable, so an interrupt loses nothing."""

    original: Case  # the user's evaluation
    case: Case  # the evaluation after the repairs so far, on which the model is judged
    requested: CrossValidator | None = None  # with refits: the user's splits, before any subsampling
    candidates: Mapping[str, Estimator] = field(default_factory=dict)
    user_checks: Sequence[UserCheck] = ()
    on_detection: Callable[[CheckRun], None] = lambda run: None

    runs: tuple[CheckRun, ...] = ()
    importances: tuple[FeatureImportance, ...] = ()
    standalone_comparisons: tuple[PairedComparison, ...] = ()  # of candidates outside successive halving
    ensemble: EvaluatedFix | None = None
    shifted_tuner: SuccessiveHalving | None = None  # the candidates, tested on shifted validation rows
    outlook: Outlook | None = None
    user_results: tuple[tuple[str, Finding | CheckFailure], ...] = ()  # each with its function's name
    stop_reason: str = ""
    unfinished_stages: tuple[StageFunction, ...] = ()

    @property
    def repairing_runs(self) -> list[CheckRun]:
        """The runs that repaired the evaluation, in order."""
        return [run for run in self.runs if run.result.repaired]

    @property
    def shift_run(self) -> CheckRun | None:
        """The run that moved the evaluation from shifted validation rows into the training rows, if any."""
        runs = [
            run
            for run in self.repairing_runs
            if run.result.explains_gap and run.subject.can_refit and run.subject.design.tests_validation_rows
        ]
        return runs[-1] if runs and not get_detections(self.runs).keys().isdisjoint(SHIFT_CODES) else None

    @property
    def original_predictions(self) -> Predictions:
        """The predictions that the user's own code makes."""
        reorderings = [repair for repair in self.case.repairs if isinstance(repair, ReorderColumns)]
        return reorderings[0].original_predictions if reorderings else self.original.held_out

    @property
    def training_fraction(self) -> float:
        """The fraction of the user's training rows that the model was fitted on."""
        return self.original.study.max_train_size / self.requested.max_train_size if self.requested else 1.0
