"""`not-converged`: training stops before the optimum that the model can reach."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn import clone

from whyfit.checks.base import Check, CheckDescription, CheckResult, Stage
from whyfit.checks.case import Case
from whyfit.checks.model_fit.causes import check_fit_cause
from whyfit.checks.precedence import EXPLAINED_BY_NO_SIGNAL
from whyfit.checks.preconditions import HAS_TRIALS
from whyfit.data.cv_design import CVDesign
from whyfit.data.subsets import make_nested_order
from whyfit.estimators import get_adapter, get_model_kind
from whyfit.estimators.composition import iter_layers
from whyfit.metrics.base import Metric
from whyfit.results.codes import FindingCode
from whyfit.stats.significance import Decision

MEMORIZATION_ROW_COUNT = 32
MIN_ROW_REPEATS = 20  # a healthy booster does not split fewer rows than its minimum leaf size
MAX_REPEATED_ROWS = 8_000  # keeps the memorization test as cheap as a screening fit
MAX_HEALTHY_LOSS_FRACTION = 0.5  # of the baseline's loss, on rows that the model was trained on
MAX_INITIAL_LOSS_RATIO = 3  # to the baseline's loss; with rare classes, a uniform prediction alone reaches 2


@dataclass(frozen=True)
class InitialLoss:
    """The scores of the untrained network and of the constant baseline."""

    metric: Metric
    untrained: float
    baseline: float
    is_abnormal: bool


@dataclass(frozen=True)
class ConvergenceEvidence:
    """The result of the tuner's trials, with two sanity tests of an iteratively trained model."""

    trial_result: CheckResult
    initial_loss: InitialLoss | None
    memorization_loss_fraction: float | None
    cannot_memorize: bool  # although no trial helped


def check_not_converged(case: Case) -> CheckResult:
    """Test whether more or better optimization helps, and whether a network or booster can learn at all."""
    result, model_kind = check_fit_cause(case, FindingCode.NOT_CONVERGED), get_model_kind(case.model)
    if case.tuner.stop_reason or model_kind not in ("network", "boosting"):
        return result
    context, initial_loss = case.tuner.context, _measure_initial_loss(case)
    evidently_learns = model_kind == "boosting" and context.relative_train_loss < MAX_HEALTHY_LOSS_FRACTION
    loss_fraction = None if evidently_learns else _measure_memorization_loss(case)
    cannot_memorize = (
        result.decision == Decision.RULED_OUT
        and loss_fraction is not None
        and loss_fraction > MAX_HEALTHY_LOSS_FRACTION
        and not context.uses_early_stopping(
            context.adapter
        )  # such a fit is meant to stop before it memorizes
    )
    evidence = ConvergenceEvidence(result, initial_loss, loss_fraction, cannot_memorize)
    return (
        CheckResult(Decision.UNDECIDED, evidence) if cannot_memorize else replace(result, evidence=evidence)
    )


def _measure_initial_loss(case: Case) -> InitialLoss | None:
    """Return the loss of the model before training, which should be near the baseline's, if it has one."""
    prefix, final_estimator = [*iter_layers(case.model)][-1]
    if (params := get_adapter(final_estimator).untrained_params) is None:
        return None
    model = clone(case.model).set_params(**{prefix + name: value for name, value in params.items()})
    (cv_result,) = case.study.evaluate_models([model], [0], "Scoring the untrained network")
    if cv_result.errors:
        return None
    metric = case.study.resolve_scoring("mse" if case.dataset.task == "regression" else "log_loss")
    untrained, baseline = (
        metric.score(cv_result.held_out),
        metric.score(case.baseline[case.baseline.folds == 0]),
    )
    return InitialLoss(metric, untrained, baseline, untrained > MAX_INITIAL_LOSS_RATIO * baseline)


def _measure_memorization_loss(case: Case) -> float | None:
    """Return the training loss on a few repeated rows as a fraction of the baseline's, or None on failure."""
    validator, loss = case.study, case.surrogate.loss
    order = make_nested_order(
        case.dataset, CVDesign(case.design.n_rows), validator.splits[0].train, validator.seed
    )
    rows = np.sort(order[:MEMORIZATION_ROW_COUNT])
    # A network gets as many steps as in its real training, in batches that hold different rows.
    is_network = get_model_kind(case.model) == "network"
    row_count = min(validator.max_train_size, MAX_REPEATED_ROWS) if is_network else 0
    train_rows = np.tile(rows, max(MIN_ROW_REPEATS, row_count // MEMORIZATION_ROW_COUNT))
    (cv_result,) = validator.run_fold_jobs(
        [{0: validator.make_job(case.model, train_rows, rows)}], "Fitting a small subset"
    )
    if cv_result.errors:
        return None
    return cv_result.held_out.compute_mean_loss(loss) / (case.baseline.compute_mean_loss(loss) or 1)


CHECK = Check(
    code=FindingCode.NOT_CONVERGED,
    stage=Stage.MODEL_FIT,
    description=CheckDescription(
        headline="Your model hasn't finished training",
        meaning="Training stopped short.",
        test="More or better steps lower both losses.",
        action="Raise the limit, change the rate, or scale the inputs.",
        lesson="learning-rate",
    ),
    examine=check_not_converged,
    preconditions=(HAS_TRIALS,),
    explained_by=(EXPLAINED_BY_NO_SIGNAL,),
)
