"""The lead paragraph of each page states the right conclusion on data with a known answer."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import whyfit
from whyfit.checks.measurements.slices import SliceFinder
from whyfit.reporting.charts import get_legend_entries
from whyfit.reporting.messages.model_fit import format_slice
from whyfit.reporting.views.common import make_parameter_axis
from whyfit.results.charts import PALETTE, Axis, Chart, Series
from whyfit.stats.estimate import Estimate

rng = np.random.default_rng(0)
X, NOISE = rng.normal(size=(600, 3)), rng.normal(size=600)
Y = pd.Series(X.sum(axis=1) + NOISE, name="rent")


def get_lead_text(result):
    return result.build_page().blocks[0].text


def test_more_rows_help_noiseless_knn_but_not_a_plateaued_linear_model(tmp_path):
    assert get_lead_text(whyfit.learning_curve(KNeighborsRegressor(), X, X.sum(axis=1), n_jobs=1)).startswith(
        "Yes"
    )
    plateaued = whyfit.learning_curve(LinearRegression(), X, Y, [8, 200, 480], n_jobs=1)
    assert get_lead_text(plateaued).startswith("No") and "flat since 200 rows" in get_lead_text(plateaued)
    scores = plateaued.to_frame().validation
    assert [gain.value for gain in plateaued.track().gains] == pytest.approx(list(scores[:2] - scores[2]))
    plateaued.save(tmp_path / "curve.json")
    assert get_lead_text(whyfit.load(tmp_path / "curve.json")) == get_lead_text(plateaued)


def test_sizes_without_a_doubling_are_inconclusive():
    assert "can't tell" in get_lead_text(
        whyfit.learning_curve(KNeighborsRegressor(), X, Y, [470, 480], n_jobs=1)
    )


def test_validation_curve_recommends_best_value():
    assert (
        get_lead_text(whyfit.validation_curve(Ridge(), X, Y, "alpha", [1, 1e5], n_jobs=1)) == "Use `alpha=1`."
    )


def test_variance_fraction_determines_recommendation():
    assert get_lead_text(whyfit.bias_variance(DecisionTreeRegressor(), X, Y, n_jobs=1)).startswith(
        "Steady the model"
    )
    assert "would gain little" in get_lead_text(whyfit.bias_variance(LinearRegression(), X, Y, n_jobs=1))


def test_a_comparison_names_a_model_unless_a_constant_does_as_well():
    models = {"stump": DecisionTreeRegressor(max_depth=1), "line": Ridge()}
    assert get_lead_text(whyfit.compare(models, X, Y, n_jobs=1)).startswith("Use `line`: it is clearly")
    assert get_lead_text(whyfit.compare(models, X, NOISE, n_jobs=1)).startswith("Use none")


def test_a_forecast_names_its_target():
    text = get_lead_text(whyfit.forecast(whyfit.learning_curve(LinearRegression(), X, Y, n_jobs=1)))
    assert text.startswith("Expect little") and "`rent`" in text


@pytest.mark.parametrize("power", [0.3, 0.5, 1.0])
def test_forecast_interval_of_power_law_covers_true_score_and_is_positive(power):
    sizes = np.geomspace(30, 800, 8)
    result = whyfit.forecast(sizes, 100 * sizes**-power, scoring="rmse")
    assert get_lead_text(result).startswith("More rows")
    for size, expected in zip(result.at, result.expected, strict=True):
        assert 0 < expected.low <= 100 * size**-power <= expected.high


def test_estimate_repr_has_value_and_interval():
    assert repr([Estimate(0.51234, 0.4, 0.6)]) == "[0.512 (0.400 to 0.600)]"


@pytest.mark.parametrize("column", [NOISE, NOISE[:60], 1987 + np.arange(40), 123_456 + NOISE])
def test_slice_threshold_equals_its_displayed_value(column):
    for condition in SliceFinder(pd.DataFrame({"x": column})).single_slices:
        _, sign, threshold_text = format_slice(condition).split()
        assert len(threshold_text.partition(".")[2]) <= 5
        assert np.array_equal(
            condition.mask, (column <= float(threshold_text.replace(",", ""))) == (sign == "≤")
        )


def test_wide_range_with_zero_gets_categorical_axis():
    axis, positions = make_parameter_axis("alpha", [10, 0, 0.001, 100_000])
    assert positions == [2, 0, 1, 3] and axis.names == ["0", "0.001", "10", "100,000"]
    assert make_parameter_axis("depth", [0, 1, 2, 3]) == (Axis("depth"), [0, 1, 2, 3])


def test_legend_entries_are_distinct_with_more_series_than_colours():
    lines = [Series([0, 1], [0, 1], f"run {index}", color) for index, color in enumerate(PALETTE * 3)]
    assert len({entry[1:] for entry in get_legend_entries(Chart("", "", Axis(""), Axis(""), lines))}) == len(
        lines
    )
