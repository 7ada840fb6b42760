"""`whyfit.diagnose`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

from sklearn.frozen import FrozenEstimator

from whyfit.api.predictions import diagnose_without_refits, validate_user_checks
from whyfit.arrays import Estimator, Task
from whyfit.data.dataset import Dataset
from whyfit.data.preparation import apply_preparation
from whyfit.diagnosis import refits
from whyfit.diagnosis.deployed import build_frozen_case
from whyfit.diagnosis.result import Diagnosis
from whyfit.diagnosis.stages import STAGES_WITH_REFITS, run_stages
from whyfit.diagnosis.state import UserCheck
from whyfit.errors import make_unknown_name_error
from whyfit.estimators.fitting import prepare_for_refit
from whyfit.evaluation.options import Options, document_options
from whyfit.execution.isolation import limit_to_one_thread
from whyfit.execution.warning_capture import capture_warnings
from whyfit.reporting.code_generation.script import Script
from whyfit.reporting.diagnosis import announce_detection, build_refit_diagnosis


@document_options
def diagnose(
    model: Estimator,
    X: Any,
    y: Any,
    budget: float | None = None,
    *,
    candidates: Mapping[str, Estimator] | None = None,
    allow: Collection[str] = (),
    checks: Sequence[UserCheck] = (),
    prepare: Callable[[Any, Any], Any] | None = None,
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
) -> Diagnosis:
    """Find out why `model` scores as it does on `X` and `y`, and test what would help.

    The evaluation is checked first, and the model is judged on the repaired one. Neither `model` nor
    the data is changed.

    Parameters
    ----------
    model
        Any scikit-learn-compatible regressor or classifier. Only clones of it are fitted, and a
        `FrozenEstimator` is not fitted at all.
    X, y
        A pandas or polars frame, an array or a sparse matrix, and one target for each row.
    candidates
        Models of your own to test as fixes, by name.
    allow
        Columns that look like a leak but are known at prediction time, or whose values recur in new rows.
        "clusters" says that of the clusters that `group-leak` finds.
    checks
        Functions of your own, each from a `Case` to a `Finding`.
    prepare
        What you ran on the whole table before splitting it, as `prepare(X, y)`. It returns the new `X`, or
        `(X, y)` if it resamples. It is rerun with other targets, to prove which columns depend on them.

    Returns
    -------
    Diagnosis
        The headline, the findings, the tested fixes and the plan.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> result = diagnose(Ridge(alpha=10), X, y)
    >>> result.found[0].code
    'over-regularized'
    >>> better = result.best.estimator.fit(X, y)
    """
    options, start_time, preparation = Options.from_arguments(locals()), perf_counter(), None
    validate_user_checks(checks)
    if prepare is not None:
        X, y, validation, preparation = apply_preparation(prepare, X, y, validation)
        options = replace(options, validation=validation)
    if isinstance(model, FrozenEstimator):
        case = build_frozen_case(model.estimator, X, y, options)
        case = replace(case, allowed_columns=_validate_allowed_columns(allow, case.dataset))
        script = Script(case, options, len(y), uses_prepare=prepare is not None)
        return diagnose_without_refits(case, script, checks, start_time, frozen_model=model.estimator)
    unfitted_model, model_notes = prepare_for_refit(model, fit_params)
    requested = refits.build_requested_validator(unfitted_model, X, y, options)
    allowed_columns = _validate_allowed_columns(allow, requested.problem)
    search_score = refits.get_search_score(model, requested)
    candidates = refits.prepare_candidates({} if candidates is None else candidates, requested.problem.task)
    # The checks' own small models have no warnings for the user, and some set BLAS threads in ways that race.
    with capture_warnings(), limit_to_one_thread():
        state = refits.fit_initial_state(
            requested,
            unfitted_model,
            allowed_columns=allowed_columns,
            preparation=preparation,
            search_score=search_score,
        )
        state = replace(state, candidates=candidates, user_checks=checks, on_detection=announce_detection)
        state = run_stages(state, STAGES_WITH_REFITS)
        script = Script(state.original, options, len(y), uses_prepare=prepare is not None)
        return build_refit_diagnosis(state, requested, script, model, model_notes)


def _validate_allowed_columns(allow: Collection[str], dataset: Dataset) -> frozenset[str]:
    """Return the names in `allow`, or raise `InputError` if one is not a column of `dataset`."""
    names = [allow] if isinstance(allow, str) else [str(name) for name in allow]
    for name in names:
        if dataset.table is not None and name not in (*dataset.table.columns, "clusters"):
            raise make_unknown_name_error("column to allow named", name, dataset.table.columns)
    return frozenset(names)
