import numpy as np
import pandas as pd

import whyfit

DAYS = pd.DataFrame({"day": pd.date_range("2021-03-01", periods=800)})


def test_linear_preset_does_not_extrapolate_a_season_from_part_of_a_year():
    y = np.random.default_rng(0).normal(size=(20, 120))
    errors = [
        whyfit.preset("linear", "regression").fit(DAYS[:120], each).predict(DAYS[200:300]) for each in y
    ]
    # A straight line alone has a variance of (1 + 190² / 35²) / 120 = 0.25 there.
    assert np.mean(np.square(errors)) < 0.5


def test_linear_preset_learns_a_season_from_a_whole_year():
    y = np.sin(2 * np.pi * DAYS.day.dt.month / 12)
    assert whyfit.preset("linear", "regression").fit(DAYS[:365], y[:365]).score(DAYS[365:], y[365:]) > 0.9


def test_encoder_that_was_pickled_without_date_spans_keeps_every_cycle():
    encoder = whyfit.TableEncoder().fit(DAYS[:120])
    del encoder.date_spans_
    assert np.ptp(encoder.transform(DAYS)[:, 1]) > 1
