from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import whyfit.reporting.diagnosis  # noqa: F401 (it registers the text of every check's evidence)
from whyfit.checks import load_checks
from whyfit.checks.base import CheckResult, CheckRun, Stage
from whyfit.checks.case import Case
from whyfit.diagnosis.resolver import resolve_statuses
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.evaluation.sources import RefitSource, StoredSource
from whyfit.reporting.messages.findings import FindingText, build_finding, describe_run
from whyfit.results.finding import Finding
from whyfit.tuning.candidate import SearchContext
from whyfit.tuning.proposals import propose_candidates
from whyfit.tuning.successive_halving import SuccessiveHalving


@dataclass(frozen=True, kw_only=True, repr=False)
class FindingWithResult(Finding):
    """A finding, with the typed result and the text that it was built from."""

    result: CheckResult
    text: FindingText


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def make_linear_data(rng):
    """Return a function that draws features a to d, and a noisy linear target."""

    def draw_sample(row_count=600, noise=1.0):
        X = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=list("abcd"))
        return X, X @ [2, 1.5, 1, 0.5] + noise * rng.normal(size=row_count)

    return draw_sample


@pytest.fixture
def run_check(request):
    """Return a function that runs only the check that the test file is named after.

    With `refits=False`, the check gets stored predictions and no model.
    """
    check = load_checks()[request.path.stem.removeprefix("test_").replace("_", "-")]

    def run_on_data(model, X, y, refits=True, **options):
        validator = build_cross_validator(model, X, y, Options(n_jobs=1, **options))
        source, tuner = RefitSource(validator, model), None
        held_out = source.held_out
        if refits:
            context = SearchContext(validator, model)
            candidates = propose_candidates(context, {}) if check.stage == Stage.MODEL_FIT else []
            tuner = SuccessiveHalving.from_context(context).run_rounds(candidates)
        else:
            baseline = validator.baseline_predictions
            source = StoredSource(held_out, baseline, validator.design, validator.metric, validator.surrogate)
        case = Case(source, optional_tuner=tuner)
        run = CheckRun(check, case, check.run(case))
        (resolution,) = resolve_statuses([run])
        finding = FindingWithResult(
            **vars(build_finding(resolution)), result=run.result, text=describe_run(run)
        )
        assert not finding.is_lost, finding.message
        assert finding.status != "found" or finding.effect is None or finding.effect.low > 0
        return finding

    return run_on_data
