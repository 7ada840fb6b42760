import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

import whyfit
from whyfit import FTRLClassifier, HashedCrosses, InputError
from whyfit.models import ftrl, ftrl_update


def make_sparse_stream(row_count=400, columns=30):
    rng = np.random.default_rng(0)
    X = sparse.random_array(
        (row_count, columns), density=0.2, rng=rng, data_sampler=rng.standard_normal
    ).tocsr()
    true_coefficients = np.where(np.arange(columns) < 5, 2.0, 0.0)
    return X, (rng.random(row_count) < expit(X @ true_coefficients)).astype(int)


def make_interaction_table(row_count=1500):
    """Return a table whose label depends on the pair (a, b), and on neither column alone."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(list("pqrs"), row_count) for name in "abc"})
    return X, (rng.random(row_count) < np.where(X.a.isin(["p", "q"]) == X.b.isin(["p", "q"]), 0.9, 0.1)) * 1


def test_passes_the_estimator_checks():
    check_estimator(FTRLClassifier(), on_skip=None)


@pytest.mark.parametrize("l1", [0.0, 1.5])
def test_matches_river_on_the_same_stream(l1):
    optim = pytest.importorskip("river.optim")
    X, y = make_sparse_stream()
    river = optim.FTRLProximal(alpha=0.3, beta=0.7, l1=l1, l2=0.5)

    def read_river_weights(columns):
        # river refreshes weights only inside a step, so a step of zero reads them without learning.
        return river.step(dict.fromkeys(columns, 0.0), dict.fromkeys(columns, 0.0))

    probabilities = []
    for row, label in zip(X.toarray(), y, strict=True):
        weights = read_river_weights(np.flatnonzero(row).tolist())
        probabilities.append(expit(sum(weights[i] * row[i] for i in weights)))
        river.step(weights, {i: (probabilities[-1] - label) * row[i] for i in weights})

    model = FTRLClassifier(0.3, beta=0.7, l1=l1, l2=0.5, fit_intercept=False).fit(X, y)
    expected = np.array(list(read_river_weights(range(30)).values()))
    np.testing.assert_allclose(model.coef_[0], expected, atol=1e-12)
    assert np.array_equal(model.coef_[0] == 0, expected == 0)
    assert (expected == 0).any() == (l1 > 0)
    assert model.progressive_loss_ == pytest.approx(log_loss(y, probabilities), abs=1e-12)


def test_compiled_and_interpreted_agree(monkeypatch):
    pytest.importorskip("numba")
    X, y = make_sparse_stream()
    interpreted = FTRLClassifier().fit(X, y + (np.arange(400) % 5 == 0))
    monkeypatch.setattr(ftrl, "MIN_NONZEROS_FOR_JIT", 0)
    compiled = FTRLClassifier().fit(X, y + (np.arange(400) % 5 == 0))
    assert ftrl_update.get_compiled_epoch_runner().signatures
    np.testing.assert_allclose(compiled.z_, interpreted.z_, atol=1e-12)
    assert compiled.progressive_loss_ == pytest.approx(interpreted.progressive_loss_)


def test_partial_fit_matches_one_pass_and_progressive_loss_ignores_later_passes():
    X, y = make_sparse_stream()
    single_fit, incremental_fit = FTRLClassifier().fit(X, y), FTRLClassifier()
    for start in range(0, 400, 70):
        incremental_fit = pickle.loads(pickle.dumps(incremental_fit))
        incremental_fit.partial_fit(X[start : start + 70], y[start : start + 70], classes=[0, 1])
    assert np.array_equal(incremental_fit.coef_, single_fit.coef_)
    assert incremental_fit.progressive_loss_ == pytest.approx(single_fit.progressive_loss_)
    assert FTRLClassifier(max_iter=3).fit(X, y).progressive_loss_ == single_fit.progressive_loss_


def test_multiclass_fit_converges_to_batch_logistic_regression():
    X, y = load_iris(return_X_y=True)
    X = scale(X[:, :2])
    model = FTRLClassifier(1.0, l1=0, l2=0, max_iter=40, shuffle=True, random_state=0).fit(X, y)
    reference = LogisticRegression(C=1e4, max_iter=1000).fit(X, y)
    assert log_loss(y, model.predict_proba(X)) == pytest.approx(
        log_loss(y, reference.predict_proba(X)), abs=0.03
    )


def test_duplicate_sparse_entries_are_summed():
    X_with_duplicates = sparse.csr_array(([1.0, 1.0, 3.0], [0, 0, 1], [0, 2, 3]), shape=(2, 2))
    model = FTRLClassifier(l1=0).fit(X_with_duplicates, [0, 1])
    assert np.array_equal(model.coef_, FTRLClassifier(l1=0).fit([[2, 0], [0, 3]], [0, 1]).coef_)
    assert X_with_duplicates.nnz == 3


def test_memory_does_not_grow_with_the_stream():
    X, y = make_sparse_stream(100)
    model = FTRLClassifier().partial_fit(X, y, classes=[0, 1])
    tracemalloc.start()
    for _ in range(10):
        model.partial_fit(X, y)
    retained_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert retained_bytes < 10 * X.data.nbytes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: FTRLClassifier(alpha=0).fit(X, y), "alpha must be"),
        (lambda X, y: FTRLClassifier(l1=-1).fit(X, y), "l1 must be"),
        (lambda X, y: FTRLClassifier(max_iter=0).fit(X, y), "max_iter must be"),
        (lambda X, y: FTRLClassifier().partial_fit(X, y), "needs classes"),
        (lambda X, y: FTRLClassifier().fit(X, y).partial_fit(X, y + 1), "y holds 2"),
    ],
)
def test_invalid_input_raises_descriptive_error(call, message):
    with pytest.raises(InputError, match=message):
        call(*make_sparse_stream(20))


def test_crosses_capture_interaction_that_one_hot_features_miss():
    X, y = make_interaction_table()
    crossed = make_pipeline(HashedCrosses(n_features=2**10), FTRLClassifier()).fit(X, y)
    assert crossed.score(X, y) > 0.85
    assert FTRLClassifier().fit(pd.get_dummies(X), y).score(pd.get_dummies(X), y) < 0.6


def test_category_hash_is_stable_across_batches():
    crosses = HashedCrosses(n_features=2**12, singles=True)
    first_batch = crosses.transform(pd.DataFrame({"shop": [3, 4], "day": ["mon", "tue"]}))
    second_batch = crosses.transform(pd.DataFrame({"day": ["mon", None], "shop": [3, np.nan]}))
    assert np.array_equal(first_batch[0].indices, second_batch[0].indices)
    assert first_batch.sum(axis=1).tolist() == second_batch.sum(axis=1).tolist() == [[3], [3]]
    assert not set(first_batch[1].indices) & set(second_batch[1].indices)


def test_crosses_report_missing_column():
    X, _ = make_interaction_table(20)
    with pytest.raises(InputError, match="no column 'c'"):
        HashedCrosses().fit(X).transform(X[["a", "b"]])


def test_works_with_every_curve_and_with_diagnose():
    X, y = make_interaction_table(300)
    X = HashedCrosses(n_features=64).transform(X)
    model, options = FTRLClassifier(l1=200.0), {"cv": 3, "n_jobs": 1, "scoring": "log_loss"}
    sweep = whyfit.validation_curve(model, X, y, param_name="l1", param_range=[0.0, 200.0], **options)
    assert sweep.to_frame().validation.is_monotonic_increasing
    size_curve = whyfit.learning_curve(FTRLClassifier(), X, y, train_sizes=[30, 190], **options)
    assert size_curve.to_frame().validation.is_monotonic_decreasing
    epoch_curve = whyfit.optimization_curve(FTRLClassifier(max_iter=4), X, y, **options)
    assert epoch_curve.to_frame().train.is_monotonic_decreasing
    assert "over-regularized" in [finding.code for finding in whyfit.diagnose(model, X, y, **options).found]
