import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

import whyfit
from whyfit.stats.estimate import format_number

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(80, 2)), columns=["a", "b"])
Y = (X.a + X.b + RNG.normal(size=80)).rename("price")


class WarningRidge(Ridge):
    def fit(self, X, y):
        warnings.warn("this argument will be renamed", FutureWarning, stacklevel=1)
        warnings.warn(f"the loss broadcasts over {len(y)} rows", stacklevel=1)
        return super().fit(X, y)


def diagnose_r2(X, y, cv):
    """Return the diagnosis of a ridge regression, and its mean R² in scikit-learn."""
    result = whyfit.diagnose(Ridge(), X, y, cv=cv, scoring="r2", n_jobs=1)
    return result, cross_val_score(Ridge(), X, y, cv=cv).mean()


def test_headline_gives_the_size_and_the_mean_of_tiny_folds(tmp_path):
    pairs = [(np.delete(np.arange(24), [row, row + 1]), [row, row + 1]) for row in range(0, 24, 2)]
    result, fold_mean = diagnose_r2(X[:24], Y[:24], pairs)
    assert result.headline.startswith("Each fold tests only 2 rows")
    assert format_number(fold_mean) in result.headline
    result.save(tmp_path / "result.json")
    assert whyfit.load(tmp_path / "result.json").score_notes[0].other_score == pytest.approx(fold_mean)


def test_headline_gives_the_unshuffled_score_of_sorted_rows():
    result, unshuffled_score = diagnose_r2(X.iloc[Y.argsort()], Y.iloc[Y.argsort()], 5)
    assert "sorted by `price`" in result.headline and format_number(unshuffled_score) in result.headline
    assert " ".join(str(result).split()).count("sorted by `price`") == 1


def test_a_warning_of_every_fit_follows_the_headline():
    result = whyfit.diagnose(WarningRidge(), X[:79], Y[:79], n_jobs=1)
    assert [note.kind for note in result.score_notes] == ["warning"]
    for full in (False, True):
        assert "every fit: UserWarning: the loss broadcasts" in result.build_page(full).blocks[1].text


def test_headline_counts_the_checks_if_most_were_skipped():
    result = whyfit.diagnose_predictions(Y, X.a + X.b)
    examined_count = sum(finding.status != "skipped" for finding in result.findings)
    assert f"by the {examined_count} of {len(result.findings)} checks" in result.headline
    assert not result.score_notes


def test_no_fault_never_heads_a_score_that_a_constant_beats():
    y = Y > -1
    result = whyfit.diagnose_predictions(y, y & (np.arange(80) % 5 > 0), scoring="recall")
    assert not result.found and result.headline.startswith("Your recall")
