"""The properties of the user's model from which candidates are proposed."""

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.tuning.candidate import SearchContext


def test_target_std_applies_the_target_transformer_without_writing_to_its_cache(tmp_path):
    X, y = make_friedman1(100, random_state=0)
    transformer = make_pipeline(StandardScaler(), MinMaxScaler(), memory=str(tmp_path))
    model = TransformedTargetRegressor(Lasso(), transformer=transformer)
    context = SearchContext(build_cross_validator(model, X, y, Options(n_jobs=1)), model)
    assert context.target_std == pytest.approx(y.std() / np.ptp(y))
    assert not list(tmp_path.iterdir())
