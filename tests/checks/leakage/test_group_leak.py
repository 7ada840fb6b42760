import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

from whyfit import TableEncoder
from whyfit.checks.case import Case
from whyfit.checks.leakage.group_leak import CHECK
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.evaluation.sources import RefitSource
from whyfit.stats.estimate import format_number
from whyfit.stats.significance import Decision


@pytest.fixture
def patient_visits(rng):
    patient_id = rng.permutation(np.repeat(np.arange(60), 8))
    X = pd.DataFrame(
        rng.normal(size=(60, 4))[patient_id] + 0.1 * rng.normal(size=(480, 4)), columns=list("abcd")
    )
    return X, X.a + rng.normal(size=60)[patient_id] + 0.3 * rng.normal(size=480), patient_id


def test_detects_id_column_and_repaired_score_matches_group_kfold(run_check, patient_visits):
    X, y, patient_id = patient_visits
    model = make_pipeline(make_column_transformer(("passthrough", list(X))), KNeighborsRegressor())
    finding = run_check(model, X.assign(patient_id=patient_id), y, scoring="mae")
    assert (finding.status, finding.columns) == ("found", ("patient_id",))
    expected_mae = -cross_val_score(
        model, X, y, groups=patient_id, cv=GroupKFold(), scoring="neg_mean_absolute_error"
    ).mean()
    assert finding.result.repaired.metric.score(finding.result.repaired.held_out) == pytest.approx(
        expected_mae, rel=0.15
    )


def test_detects_declared_groups_shared_with_validation_rows(run_check, patient_visits):
    X, y, patient_id = patient_visits
    validation = (X[300:], y[300:], {"groups": patient_id[300:]})
    assert (
        run_check(
            KNeighborsRegressor(3), X[:300], y[:300], groups=patient_id[:300], validation=validation
        ).status
        == "found"
    )


def test_clear_for_grouped_folds(run_check, patient_visits):
    X, y, patient_id = patient_visits
    assert run_check(KNeighborsRegressor(), X, y, groups=patient_id).status == "clear"


def test_inconclusive_when_grouped_refit_fails(run_check, patient_visits):
    class MinGroupCountRegressor(KNeighborsRegressor):
        def fit(self, X, y):
            if len(np.unique(patient_id[X.index])) < 55:
                raise ValueError("too few patients")
            return super().fit(X, y)

    X, y, patient_id = patient_visits
    finding = run_check(MinGroupCountRegressor(), X, y)
    assert finding.status == "inconclusive" and "too few patients" in finding.message


def test_skipped_for_time_split(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data(), time="row-order").status == "skipped"


def test_finding_gives_the_score_under_both_assumptions(run_check, patient_visits):
    X, y, patient_id = patient_visits
    finding = run_check(KNeighborsRegressor(), X.assign(patient_id=patient_id), y)
    known_score, new_score = map(format_number, finding.result.evidence.test.optimism.scores)
    assert f"{known_score} for known values of `patient_id` and {new_score} for new ones" in finding.message
    assert "assume new ones" in finding.message and "allow=['patient_id']" in finding.advice


def test_repair_keeps_the_id_column(run_check, patient_visits):
    X, y, patient_id = patient_visits
    table = X.assign(patient_id=patient_id)
    repaired = run_check(KNeighborsRegressor(), table, y).result.repaired
    assert repaired.dataset.table.equals(table)


@pytest.mark.parametrize("allowed", ["patient_id", "clusters"])
def test_allowed_entities_are_not_found_as_clusters(patient_visits, allowed):
    X, y, patient_id = patient_visits
    table, model = X if allowed == "clusters" else X.assign(patient_id=patient_id), KNeighborsRegressor()
    source = RefitSource(build_cross_validator(model, table, y, Options(n_jobs=1)), model)
    assert CHECK.run(Case(source)).decision == Decision.DETECTED
    assert CHECK.run(Case(source, allowed_columns=frozenset([allowed]))).decision == Decision.RULED_OUT


def test_recurring_category_is_a_question_with_both_scores(run_check, rng):
    district = rng.choice(25, 1_500, p=rng.dirichlet(np.full(25, 3)))
    X = pd.DataFrame({"district": district, "area": rng.normal(size=1_500)})
    X["year"] = rng.normal(size=25)[district] + 0.4 * rng.normal(size=1_500)
    y = rng.normal(size=25)[district] + 0.3 * X.area + 0.3 * rng.normal(size=1_500)
    finding = run_check(KNeighborsRegressor(), X, y)
    assert (finding.status, finding.columns, finding.result.repaired) == ("inconclusive", ("district",), None)
    assert "assume known ones" in finding.message and "groups='district'" in finding.advice


def test_mileage_is_no_group_id(run_check, rng):
    listing = rng.integers(150, size=900)
    mileages = rng.choice(np.unique(rng.lognormal(10, 1.2, 400).round()), 150, replace=False)
    X = pd.DataFrame({"mileage": mileages[listing], "age": rng.normal(size=900)})
    y = rng.normal(size=150)[listing] + 0.3 * rng.normal(size=900)
    assert run_check(KNeighborsRegressor(3), X, y).status == "clear"
    model = make_pipeline(TableEncoder(), KNeighborsRegressor(3))
    assert run_check(model, X.assign(mileage=X.mileage.map("{:,.0f} km".format)), y).status == "clear"
    assert run_check(KNeighborsRegressor(3), X.assign(mileage=10 * listing), y).status == "found"


def test_detects_id_and_its_attributes_after_many_other_columns(run_check, rng):
    subject = rng.integers(30, size=450)
    noise = pd.DataFrame(0.01 * rng.normal(size=(450, 120))).add_prefix("noise")
    X = noise.assign(subject=subject, height=rng.normal(size=30)[subject] + 0.1 * rng.normal(size=450))
    finding = run_check(KNeighborsRegressor(3), X, rng.normal(size=30)[subject] + 0.3 * rng.normal(size=450))
    assert (finding.status, finding.columns) == ("found", ("subject",))


def test_detects_clusters_in_a_few_of_many_columns(run_check, patient_visits, rng):
    X, y, _ = patient_visits
    noise = pd.DataFrame(0.01 * rng.normal(size=(len(X), 150))).add_prefix("noise")
    assert run_check(KNeighborsRegressor(3), pd.concat([noise, X], axis=1), y).status == "found"


def test_inconclusive_when_a_subsample_separates_the_groups(rng):
    person = np.repeat(np.arange(3_000), 2)
    X, y = pd.DataFrame({"person": person}), rng.normal(size=3_000)[person] + 0.3 * rng.normal(size=6_000)
    model = KNeighborsRegressor(1)
    validator = build_cross_validator(model, X, y, Options(n_jobs=1)).subsample_splits(400, 400)
    result = CHECK.run(Case(RefitSource(validator, model)))
    assert any(omission.can_hide_fault for omission in result.scope.omissions)


@pytest.mark.parametrize("seed", [0, 1])
def test_concrete_mixes_are_found_in_any_order_of_rows_and_columns(run_check, shared, seed):
    table = pd.read_csv(shared / "tables" / "concrete.csv").sample(frac=1, random_state=seed)
    y, X = table.pop("strength"), table.sample(frac=1, axis=1, random_state=seed)
    finding = run_check(ExtraTreesRegressor(10, random_state=0), X, y)
    assert (finding.status, finding.columns) == ("found", ("fineagg",))


def test_long_tailed_product_names_are_a_question(run_check, rng):
    product = pd.factorize(rng.choice(3_000, 1_200, p=rng.dirichlet(np.full(3_000, 2.0))))[0]
    product[rng.choice(1_200, 60, replace=False)] = np.arange(60) % 4
    X = pd.DataFrame({"product": rng.permutation(1_200)[product], "age": 0.01 * rng.normal(size=1_200)})
    finding = run_check(
        KNeighborsRegressor(1), X, rng.normal(size=1_200)[product] + 0.2 * rng.normal(size=1_200)
    )
    assert finding.status == "inconclusive" and "assume known ones" in finding.message


def test_detects_groups_that_share_a_rare_class(run_check, rng):
    encoder = make_column_transformer((TargetEncoder(), ["customer"]), remainder="passthrough")
    model, statuses = make_pipeline(encoder, StandardScaler(), LogisticRegression()), []
    for _ in range(6):
        customer = rng.permutation(4_000) // 4
        risk = rng.normal(size=1_000)[customer] + 0.3 * rng.normal(size=4_000)
        X = pd.DataFrame({"customer": customer, "a": rng.normal(size=4_000)})
        statuses.append(run_check(model, X, risk > np.quantile(risk, 0.99)).status)
    assert "clear" not in statuses and statuses.count("found") >= 4
