import pytest
from sklearn.linear_model import LogisticRegression, Ridge


@pytest.fixture
def make_class_data(rng):
    def draw_sample(positive_fraction):
        y = rng.random(1_000) < positive_fraction
        return rng.normal(size=(1_000, 3)) + y[:, None], y

    return draw_sample


def test_found_when_the_class_prior_changes(run_check, make_class_data):
    assert (
        run_check(LogisticRegression(), *make_class_data(0.1), validation=make_class_data(0.6)).status
        == "found"
    )


def test_not_found_under_a_prior_invariant_metric(run_check, make_class_data):
    assert (
        run_check(
            LogisticRegression(), *make_class_data(0.1), validation=make_class_data(0.6), scoring="roc_auc"
        ).status
        != "found"
    )


def test_clear_when_the_class_prior_is_unchanged(run_check, make_class_data):
    assert (
        run_check(LogisticRegression(), *make_class_data(0.3), validation=make_class_data(0.3)).status
        == "clear"
    )


def test_skipped_in_regression(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data(), validation=make_linear_data()).status == "skipped"
