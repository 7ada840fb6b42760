"""Executes the code of a plan, and compares its score with the promised one."""

from whyfit.diagnosis.result import Diagnosis


def execute_plan(result: Diagnosis, **variables):
    """Return the namespace after running `result.plan.code` with `variables`, such as model, X and y."""
    namespace = dict(variables)
    exec(result.plan.code, namespace)
    return namespace


def assert_plan_reproduces_score(result: Diagnosis, **variables):
    """Assert that the plan's code scores `fixed` within the promised interval, and return its namespace."""
    namespace = execute_plan(result, **variables)
    assert "scored" in namespace, result.plan.code
    scored, promised = namespace["scored"], result.plan.estimate
    scores = (
        scored if isinstance(scored, dict) else {entry.name: entry.score.value for entry in scored.entries}
    )
    assert promised.value == result.plan.score
    assert promised.low - 1e-9 <= scores["fixed"] <= promised.high + 1e-9, (
        scores,
        promised,
        result.plan.code,
    )
    assert "your model" in scores
    return namespace
