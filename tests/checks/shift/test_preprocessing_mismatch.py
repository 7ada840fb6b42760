import numpy as np
import pandas as pd
import pytest
from plan_execution import assert_plan_reproduces_score
from scipy.special import expit
from scipy.stats import ortho_group
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import minmax_scale

import whyfit


def test_rescaled_column_is_found_and_repaired(run_check, make_linear_data):
    X, y = make_linear_data()
    finding = run_check(Ridge(), *make_linear_data(), validation=(X.assign(b=X.b * 100), y))
    assert (finding.status, finding.columns) == ("found", ("b",))
    assert finding.result.repaired.metric.score(finding.result.repaired.held_out) == pytest.approx(1, abs=0.1)
    (inverse,) = finding.result.evidence.inverses
    assert inverse.corrections == {"scales_and_offsets": {"b": (pytest.approx(100, rel=0.1), 0)}}


def test_clear_on_identically_distributed_rows(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data(), validation=make_linear_data()).status == "clear"


def test_skipped_without_validation_rows(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data()).status == "skipped"


def test_found_behind_many_columns_that_shifted_more(run_check, rng):
    X = rng.normal(size=(1_600, 20))
    y = 3 * X[:, 19] + rng.normal(size=1_600)
    X[800:, :12] = np.exp(X[800:, :12] + 3)
    X[800:, 19] *= 3
    finding = run_check(Ridge(), X[:800], y[:800], validation=(X[800:], y[800:]))
    assert finding.status == "found" and "x19" in finding.columns


def test_found_when_the_brier_score_of_a_rare_class_barely_changes(run_check, rng):
    X = rng.normal(size=(60_000, 2)) + np.array([10, 0])
    y = rng.random(60_000) < expit(-(X[:, 0] - 10) - 7)
    X[30_000:, 0] *= 100
    finding = run_check(LogisticRegression(), X[:30_000], y[:30_000], validation=(X[30_000:], y[30_000:]))
    assert (finding.status, finding.columns) == ("found", ("x0",))


def test_clear_on_a_large_validation_table(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data(), validation=make_linear_data(11_000)).status == "clear"


def test_order_of_more_than_forty_columns_is_restored(run_check, rng):
    X = rng.normal(size=(600, 60)) + np.arange(60)
    y = X @ rng.normal(size=60) + rng.normal(size=600)
    finding = run_check(Ridge(), X[:300], y[:300], validation=(X[300:, ::-1], y[300:]))
    assert [(each.kind, len(each.columns)) for each in finding.result.evidence.inverses] == [
        ("permutation", 60)
    ]


def draw_documents(rng, count):
    """Return documents of Zipf-distributed words, and labels that make every tenth word more frequent."""
    y, words = (
        rng.random(count) < 0.5,
        np.random.default_rng(1).permutation(np.arange(1_000, 1_600)).astype(str),
    )
    odds = np.array([1 / np.arange(5, 605), np.where(np.arange(600) % 10, 1, 6) / np.arange(5, 605)])
    return [" ".join(rng.choice(words, 25, p=odds[int(label)] / odds[int(label)].sum())) for label in y], y


@pytest.mark.parametrize(
    ("vectorizer_class", "is_dense"), [(TfidfVectorizer, False), (CountVectorizer, True)]
)
@pytest.mark.parametrize("is_refitted", [True, False])
def test_vectorizer_is_found_only_if_refitted(run_check, rng, vectorizer_class, is_dense, is_refitted):
    (text, y), (test_text, y_test) = draw_documents(rng, 400), draw_documents(rng, 200)
    X = (vectorizer := vectorizer_class(max_features=100)).fit_transform(text)
    X_test = vectorizer.fit_transform(test_text) if is_refitted else vectorizer.transform(test_text)
    X, X_test = (matrix.toarray() if is_dense else matrix for matrix in (X, X_test))
    finding = run_check(LogisticRegression(), X, y, validation=(X_test, y_test))
    assert (finding.status == "found") == is_refitted == ("vocabulary" in finding.message)


@pytest.mark.parametrize("decomposition_class", [PCA, TruncatedSVD])
@pytest.mark.parametrize("is_refitted", [True, False])
def test_decomposition_is_found_only_if_refitted(run_check, rng, decomposition_class, is_refitted):
    X = rng.normal(size=(700, 6))
    y = X.sum(axis=1) + 0.3 * rng.normal(size=700) + 2 * (np.arange(700) >= 400) * X[:, 0]
    components = (decomposition := decomposition_class(5, random_state=0)).fit_transform(X[:400])
    X_test = decomposition.fit_transform(X[400:]) if is_refitted else decomposition.transform(X[400:])
    finding = run_check(Ridge(), components, y[:400], validation=(X_test, y[400:]))
    assert (finding.status == "found") == is_refitted == ("orthogonal" in finding.message)


def test_rotated_embedding_names_both_causes_and_the_experiment(run_check, rng):
    X = rng.normal(size=(800, 12)) * np.geomspace(3, 0.3, 12)
    y = X[:, :4].sum(axis=1) + rng.normal(size=800)
    first, second = ortho_group.rvs(12, 2, rng)
    finding = run_check(Ridge(), X[:400] @ first, y[:400], validation=(X[400:] @ second, y[400:]))
    assert finding.status == "found" and "another population" in finding.message
    assert "If the score recovers" in finding.text.advice


CORRUPTIONS = {
    "affine": lambda X: X.assign(a=1.8 * X.a + 32),
    "permutation": lambda X: X.assign(a=X.b, b=X.a),
    "monotonic": lambda X: X.assign(a=np.exp(X.a)),
    "recoding": lambda X: X.assign(site=X.site.str.upper().astype("category")),
    "joint_affine": lambda X: X.assign(a=10 * X.a, b=X.b / 10, c=100 * X.c),
}


@pytest.mark.parametrize("kind", CORRUPTIONS)
def test_code_of_each_inverse_transform_gives_the_promised_score(rng, kind):
    X = pd.DataFrame(rng.normal(size=(500, 3)) + np.array([5, 30, 10]), columns=list("abc"))
    X["site"] = pd.Categorical(rng.choice(["north", "south"], 500))
    y = X.a - X.b + X.c + 4 * (X.site == "north") + 0.5 * rng.normal(size=500)
    model = FrozenEstimator(whyfit.preset("linear", "regression").fit(X[:250], y[:250]))
    arguments = {
        "model": model,
        "X": X[:250],
        "y": y[:250],
        "validation": (CORRUPTIONS[kind](X[250:]), y[250:]),
    }
    result = whyfit.diagnose(**arguments, n_jobs=1)
    assert result.found[0].code == "preprocessing-mismatch" and result.plan.score < 0.7
    assert_plan_reproduces_score(result, **arguments)


def test_separate_scalers_are_inverted(run_check, rng):
    X = rng.lognormal(size=(600, 3))
    y = X.sum(axis=1) + 0.1 * rng.normal(size=600)
    finding = run_check(
        Ridge(1e-6), minmax_scale(X[:450]), y[:450], validation=(minmax_scale(X[450:]), y[450:])
    )
    assert finding.result.evidence.inverses[0].kind == "separate_scaler"


def test_not_clear_when_a_changed_unit_silences_an_overfitted_model(run_check, rng):
    X = rng.normal(size=(1_500, 60)) + 10
    y = rng.random(1_500) < expit(X[:, 0] - 13.5)
    X[300:, 0] /= 100
    finding = run_check(LogisticRegression(), X[:300], y[:300], validation=(X[300:], y[300:]))
    assert finding.status != "clear" and finding.columns == ("x0",)
