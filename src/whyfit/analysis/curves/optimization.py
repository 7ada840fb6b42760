"""`whyfit.optimization_curve`: the score as a function of the number of epochs or boosting rounds."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from whyfit.analysis.batching import run_in_batches, validate_integer
from whyfit.analysis.curves.result import Curve, MetricCurve
from whyfit.analysis.curves.scoring import CurveScorer
from whyfit.analysis.curves.step_plan import OutputsByStep, StepPlan, plan_steps
from whyfit.arrays import Estimator, IndexArray, Task
from whyfit.data.subsets import sample_rows
from whyfit.errors import InputError
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.evaluation.options import Options, document_options
from whyfit.stats.curve_classification import classify_training_history

MAX_SCORED_TRAIN_ROWS = 5_000  # per fold and step


@document_options
def optimization_curve(
    model: Estimator,
    X: Any,
    y: Any,
    steps: int | None = None,
    *,
    groups: Any = None,
    time: Any = None,
    series: Any = None,
    gap: int | str | None = None,
    cv: Any = None,
    validation: tuple[Any, ...] | None = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    scoring: Any = None,
    pos_label: Any = None,
    task: Task | None = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
    random_state: int = 0,
    shortcuts: bool = True,
) -> Curve:
    """Compute the scores of `model` after each epoch or boosting round, to find when to stop training.

    It takes any model that counts its rounds or epochs, or has `partial_fit`. If a short fit equals the
    start of a long one, each fold is fitted once. Otherwise the model is refitted, at fewer points.

    Parameters
    ----------
    model
        Any scikit-learn-compatible regressor or classifier. Only clones of it are fitted.
    X, y
        A frame, an array or a sparse matrix, and one target for each row.
    steps
        The number of steps to run: by default the model's own count, or `max_iter` epochs, from 20 to 200.

    Returns
    -------
    Curve
        The training and validation scores at each step, in each metric if `scoring` is a list. `best` is the
        best step, and `simplest` the earliest within one standard error of it.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import HistGradientBoostingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> optimization_curve(HistGradientBoostingRegressor(), X, y, steps=80).best < 50
    True
    """
    scorer = CurveScorer(model, X, y, Options.from_arguments(locals()))
    if scorer.validator.scorers:
        raise InputError(
            "A curve over steps needs a scorer that uses only the predictions for the rows it is given."
        )
    step_count = None if steps is None else validate_integer("steps", steps, 1, 10**6)
    plan = plan_steps(scorer.validator, scorer.model, step_count)
    fold_runs = list(_run_plan(scorer.validator, plan))
    reached_steps = sorted({step for _, _, outputs_by_step in fold_runs for step in outputs_by_step})
    for fold, train_rows, outputs_by_step in fold_runs:
        outputs = outputs_by_step[min(outputs_by_step)]
        for index, step in enumerate(reached_steps):
            outputs = outputs_by_step.get(step, outputs)  # a fold that stopped early keeps its last outputs
            scorer.add_fit(index, fold, train_rows, *outputs)
    metric_curves, shapes = zip(
        *(_build_classified_curve(scorer, name, reached_steps) for name in scorer.metrics), strict=True
    )
    return scorer.build_curve(
        axis="step", axis_label=plan.unit, values=reached_steps, tracks=metric_curves, shape=shapes[0]
    )


def _build_classified_curve(
    scorer: CurveScorer, metric_name: str, steps: list[int]
) -> tuple[MetricCurve, str]:
    """Return the curve in `metric_name` over `steps`, and its shape as classified for a training log."""
    points = scorer.compute_points(metric_name, len(steps))
    curve = scorer.build_metric_curve(metric_name, points, simplicity=[-step for step in steps])
    train_scores = [point.train for point in points if point and point.train is not None]
    classification = classify_training_history(
        steps,
        [point.validation.value for point in points if point],
        train_scores if len(train_scores) == len(steps) else None,
        curve.higher_is_better,
    )
    peak_step = classification.double_descent_step
    peak = None if peak_step is None else steps.index(round(peak_step))
    return replace(curve, peak=peak), classification.shape


def _run_plan(validator: CrossValidator, plan: StepPlan) -> Iterator[tuple[int, IndexArray, OutputsByStep]]:
    """Yield each fold that could be fitted, its scored training rows, and its predictions at each step."""
    row_sets = (
        (split.train, split.test, sample_rows(split.train, MAX_SCORED_TRAIN_ROWS, validator.seed))
        for split in validator.splits
    )
    fold_jobs = enumerate(
        [validator.make_job(model, *rows, inspector=plan.inspector) for model in plan.models.values()]
        for rows in row_sets
    )
    for fold, jobs, results in run_in_batches(validator, fold_jobs, "Fitting step by step"):
        outputs_by_step: OutputsByStep = {}
        for step, result in zip(plan.models, results, strict=True):
            if not result.error:
                outputs_by_step |= result.inspection if plan.inspector else {step: result.predictions}
        if outputs_by_step:
            yield fold, jobs[0].predict_rows[1], outputs_by_step
