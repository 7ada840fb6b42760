import pytest
from sklearn.linear_model import Ridge


def test_found_for_a_missing_interaction(run_check, make_linear_data):
    X, y = make_linear_data()
    finding = run_check(Ridge(), X, y + X.a * X.b)
    assert (finding.status, finding.fix) == ("found", "interactions")
    assert finding.effect.value == pytest.approx(2**0.5 - 1, abs=0.12)


def test_clear_when_the_gain_is_significant_but_immaterial(run_check, make_linear_data):
    X, y = make_linear_data(8_000)
    finding = run_check(Ridge(), X, y + 0.17 * X.a * X.b)
    assert finding.status == "clear" and finding.effect.low > 0


def test_residual_model_is_used_without_refits(run_check, make_linear_data):
    X, y = make_linear_data()
    assert run_check(Ridge(), X, y, refits=False).status == "clear"
    assert run_check(Ridge(), X, y + 2 * X["c"] ** 2, refits=False).columns[0] == "c"
