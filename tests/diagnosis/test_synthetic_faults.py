"""One seeded scenario of each variant. benchmarks/scorecard.py measures the rates on other seeds."""

import numpy as np
import pytest
from scorecard import MAX_ATTEMPTS, diagnose_scenario
from sklearn.ensemble import RandomForestRegressor
from synthetic_faults import BUILDER_BY_VARIANT

import whyfit

# The excluded variant often has overlapping clusters, so it has a separate test below.
VARIANTS = [variant for variant in BUILDER_BY_VARIANT if variant != "leaks: entities in some columns"]
MAX_ROWS = 2_500


@pytest.mark.parametrize("variant", VARIANTS)
def test_injected_fault_is_found_and_healthy_scenario_has_no_finding(variant):
    rng = np.random.default_rng(0)
    attempts = (BUILDER_BY_VARIANT[variant](rng) for _ in range(4 * MAX_ATTEMPTS))
    scenario = next(attempt for attempt in attempts if attempt and len(attempt.y) <= MAX_ROWS)
    result = diagnose_scenario(scenario, scenario.y)
    top_findings = {finding.code: finding for finding in result.found[:2]}
    assert top_findings.keys() >= scenario.expected.keys() and bool(top_findings) == bool(scenario.expected)
    for code, columns in scenario.expected.items():
        assert set(columns) <= set(top_findings[code].columns)
    assert result.headline in " ".join(str(result).split())


def test_groups_are_found_in_a_subset_of_the_columns():
    rng, groups = np.random.default_rng(0), np.arange(800) % 50
    X = np.hstack(
        [rng.normal(size=(50, 4))[groups] + 0.1 * rng.normal(size=(800, 4)), rng.normal(size=(800, 4))]
    )
    y = X[:, -1] + 2 * rng.normal(size=50)[groups] + 0.5 * rng.normal(size=800)
    result = whyfit.diagnose(RandomForestRegressor(15), X, y, n_jobs=1)
    assert result.found[0].repair.flag == "--groups clusters"
