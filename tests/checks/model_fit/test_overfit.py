from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor


def test_found_for_an_unpruned_tree(run_check, make_linear_data):
    assert run_check(DecisionTreeRegressor(), *make_linear_data(noise=3)).status == "found"


def test_clear_for_a_well_specified_linear_model(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data(2_000)).status == "clear"


def test_skipped_without_refits(run_check, make_linear_data):
    assert run_check(DecisionTreeRegressor(), *make_linear_data(), refits=False).status == "skipped"
