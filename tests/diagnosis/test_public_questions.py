"""Small inputs modelled on public questions, whose causes were confirmed with plain scikit-learn."""

import runpy

import pytest

import whyfit
from whyfit.diagnosis.stages import check_evaluation

FIRST_CODE_BY_CASE = {
    "sorted_rows_unshuffled_kfold": "bad-split",
    "selection_before_cv": "fitted-before-split",
    "selection_before_cv_with_test": "fitted-before-split",
    "leave_one_out_encoding": "fitted-before-split",
    "test_rows_are_training_rows": "duplicates",
    "smote_before_cv_no_test": "duplicates",
    "tiny_lucky_test_set": "bad-split",
    "test_columns_reordered": "preprocessing-mismatch",
    "test_columns_reordered_arrays": "preprocessing-mismatch",
    "scaler_refitted_on_test": "preprocessing-mismatch",
    "outliers_in_target": "bad-labels",
    "sentinel_in_column": "bad-values",
    "column_empty_in_validation": "preprocessing-mismatch",
}


@pytest.fixture(scope="module")
def case_builders(shared):
    """Return the function that builds each case, by name."""
    return runpy.run_path(shared.parent / "cases.py")["CASES"]


@pytest.fixture
def evaluation_stage_only(monkeypatch):
    """Restrict `whyfit.diagnose` to the checks of the evaluation."""
    monkeypatch.setattr("whyfit.api.diagnose.STAGES_WITH_REFITS", (check_evaluation,))


def diagnose_case(case):
    return whyfit.diagnose(case["model"], case["X"], case["y"], n_jobs=1, **case["options"])


@pytest.mark.parametrize(("name", "code"), FIRST_CODE_BY_CASE.items())
def test_evaluation_fault_is_the_first_finding(case_builders, name, code, evaluation_stage_only):
    assert diagnose_case(case_builders[name]()).found[0].code == code


def test_refitted_scaler_is_found_with_another_seed(case_builders, evaluation_stage_only):
    assert (
        diagnose_case(case_builders["scaler_refitted_on_test"](seed=4)).found[0].code
        == "preprocessing-mismatch"
    )


def test_integer_coded_category_is_named_with_a_one_hot_fix(case_builders):
    finding = diagnose_case(case_builders["integer_coded_categories"]()).found[0]
    assert (finding.code, finding.columns[0]) == ("underfit", "zone") and "one-hot" in finding.message


def test_headline_names_a_class_that_is_never_predicted(case_builders):
    assert "predicts the class" in diagnose_case(case_builders["accuracy_on_rare_class"]()).headline


def test_healthy_model_with_a_custom_scorer_has_no_finding(case_builders):
    assert not diagnose_case(case_builders["custom_metric_text_labels"]()).found
