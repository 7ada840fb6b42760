from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor


def test_found_and_names_the_shifted_column(run_check, make_linear_data):
    X, y = make_linear_data()
    finding = run_check(KNeighborsRegressor(), *make_linear_data(), validation=(X.assign(a=X.a + 2), y + 4))
    assert (finding.status, finding.columns) == ("found", ("a",))


def test_clear_when_the_model_extrapolates_correctly(run_check, make_linear_data):
    X, y = make_linear_data(3_000)
    finding = run_check(Ridge(), *make_linear_data(3_000), validation=(X.assign(a=X.a + 2), y + 4))
    assert finding.status == "clear" and "`a` moved" in finding.message


def test_no_false_positive_among_many_unshifted_columns(run_check, rng):
    X = rng.normal(size=(600, 400))
    finding = run_check(Ridge(100), X[:300], X[:300, 0], validation=(X[300:], X[300:, 0]))
    assert finding.message == "No column's distribution differs beyond chance."


def test_skipped_without_validation_rows_or_time(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data()).status == "skipped"


def test_repair_keeps_the_reference_and_current_rows_for_later_checks(run_check, make_linear_data):
    X, y = make_linear_data()
    finding = run_check(KNeighborsRegressor(), *make_linear_data(), validation=(X.assign(a=X.a + 2), y + 4))
    repaired = finding.result.repaired
    assert repaired.held_out.rows.max() < 600
    assert repaired.periods.compute_loss_gap() == finding.result.evidence.gap.total
