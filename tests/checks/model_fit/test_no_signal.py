from sklearn.linear_model import LogisticRegression, Ridge


def test_found_for_a_permuted_target(run_check, make_linear_data, rng):
    X, y = make_linear_data(1_000)
    assert run_check(Ridge(), X, rng.permutation(y)).status == "found"


def test_not_found_on_too_few_rows(run_check, make_linear_data):
    assert "found" not in [run_check(Ridge(), *make_linear_data(25, noise=7)).status for _ in range(4)]


def test_clear_when_the_ranking_is_informative_but_accuracy_is_flat(run_check, make_linear_data):
    X, y = make_linear_data(1_000, noise=5)
    assert run_check(LogisticRegression(), X, y > 9, scoring="accuracy").status == "clear"


def test_skipped_without_refits(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data(), refits=False).status == "skipped"
