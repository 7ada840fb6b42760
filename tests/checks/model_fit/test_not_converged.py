from sklearn.linear_model import LinearRegression, SGDRegressor


def test_found_for_a_tiny_learning_rate(run_check, make_linear_data):
    finding = run_check(
        SGDRegressor(learning_rate="constant", eta0=1e-6, max_iter=5, tol=None), *make_linear_data()
    )
    assert finding.status == "found" and "eta0" in finding.fix


def test_clear_for_a_converged_optimizer(run_check, make_linear_data):
    assert run_check(SGDRegressor(), *make_linear_data(2_000)).status == "clear"


def test_skipped_for_a_direct_solver(run_check, make_linear_data):
    assert run_check(LinearRegression(), *make_linear_data()).status == "skipped"
