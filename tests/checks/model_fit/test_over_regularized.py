from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge


def test_found_for_a_large_penalty(run_check, make_linear_data):
    finding = run_check(Ridge(3e3), *make_linear_data())
    assert finding.status == "found" and finding.repair.flag.startswith("--set alpha=")


def test_not_found_under_a_metric_that_is_invariant_to_the_penalty(run_check, make_linear_data):
    X, y = make_linear_data()
    assert run_check(LogisticRegression(C=1e-3), X, y > 0).status == "found"
    assert run_check(LogisticRegression(C=1e-3), X, y > 0, scoring="roc_auc").status != "found"


def test_clear_for_a_small_penalty(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data()).status == "clear"


def test_skipped_without_a_penalty(run_check, make_linear_data):
    assert run_check(LinearRegression(), *make_linear_data()).status == "skipped"
