"""`whyfit.diff`, on changes of known cause and size."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import whyfit
from whyfit.cli import run_cli


def make_period(seed, row_count=2_000, *, shift=0.0, scale=1.0, slope=1.0):
    """Return features, targets `y` and predictions `p`. The noise grows with `b`, and `p` ignores `c`."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal([[5], [shift], [0]], 1, (3, row_count))
    y = 2 * a + slope * b + rng.normal(size=row_count) * np.exp(b / 3)
    return pd.DataFrame({"a": a * scale, "b": b, "c": c, "y": y, "p": 2 * a * scale + b})


def diff(before, after, **options):
    return whyfit.diff(before, after, target="y", prediction="p", **options)


def get_found_columns(result):
    return {finding.code: finding.columns for finding in result.findings if finding.status == "found"}


@pytest.mark.parametrize(
    ("change", "code", "column", "part_name"),
    [
        ({"scale": 2.54}, "preprocessing-mismatch", "a", "a broken column"),
        ({"shift": 1.0}, "covariate-shift", "b", "the mix of rows"),
        ({"slope": 2.5}, "concept-drift", "b", "the rule"),
    ],
)
def test_cause_is_found_and_parts_sum_to_the_change(change, code, column, part_name):
    before, after = make_period(0), make_period(1, **change)
    result = diff(before, after)
    rmse_before, rmse_after = (np.sqrt(((table["y"] - table["p"]) ** 2).mean()) for table in (before, after))
    assert result.is_worse
    assert list(get_found_columns(result)) == [code]
    assert get_found_columns(result)[code][0] == column
    assert max(result.parts, key=lambda part: part.value).name == part_name
    assert sum(part.value for part in result.parts) == pytest.approx(rmse_after - rmse_before)


def test_label_shift_is_found():
    rng = np.random.default_rng(0)

    def make_binary_period(positive_rate):
        y = (rng.random(3_000) < positive_rate).astype(int)
        x = rng.normal(1.5 * y)
        return pd.DataFrame({"x": x, "y": y, "p": expit(1.5 * x - 1.125 + np.log(1 / 9))})

    assert list(get_found_columns(diff(make_binary_period(0.1), make_binary_period(0.4)))) == ["label-shift"]


def test_period_indicator_does_not_mask_concept_drift():
    assert get_found_columns(
        diff(make_period(0).assign(year=2025), make_period(1, slope=2.5).assign(year=2026))
    ).keys() == {"concept-drift"}


def test_drift_without_a_loss_change_has_no_finding():
    result = diff(make_period(0), make_period(1).eval("c = 10 * c + 50"))
    assert not get_found_columns(result)
    assert not result.is_worse


def test_unused_column_is_not_reported_as_a_cause():
    for seed in range(5):
        result = diff(make_period(seed, 500), make_period(seed + 9, 500, slope=2.5).eval("c = 3 * c + 2"))
        assert not any("c" in columns for columns in get_found_columns(result).values())


def test_unlabeled_rows_get_an_expected_score_and_mismatched_columns():
    before, after = make_period(0), make_period(1, shift=1.0)
    result = diff(before, after.drop(columns="y"))
    assert result.is_expected
    assert result.after.value == pytest.approx(np.sqrt(((after["y"] - after["p"]) ** 2).mean()), rel=0.1)
    rescaled = make_period(1, scale=100).assign(y=np.nan)
    assert get_found_columns(diff(before, rescaled))["preprocessing-mismatch"] == ("a",)


def test_identical_rows_are_paired_by_id():
    old = make_period(0).assign(id=range(2_000))
    new = old.assign(p=old["p"] + 3 * (old["c"] > 1)).sample(frac=1, random_state=0)[:-10]
    result = diff(old, new, id="id")
    assert result.is_worse
    assert get_found_columns(result) == {"weak-subgroup": ("c",)}
    assert "Left out 10 rows that only the first table has." in result.notes
    with pytest.raises(whyfit.InputError, match="repeats"):
        diff(old, pd.concat([new, new]), id="id")


def test_diff_of_diagnoses_lists_new_and_resolved_findings():
    table = make_period(0)
    biased, unbiased = (whyfit.diagnose_predictions(table["y"], table["p"] + offset) for offset in (2, 0))
    assert [finding.code for finding in whyfit.diff(biased, unbiased).gone] == ["miscalibrated"]
    assert list(get_found_columns(whyfit.diff(unbiased, biased))) == ["miscalibrated"]


def test_result_round_trips_and_renders(tmp_path):
    result = diff(make_period(0), make_period(1, slope=2.5))
    result.save(tmp_path / "diff.json")
    assert str(whyfit.load(tmp_path / "diff.json")) == str(result)
    assert "<svg" in result._repr_html_()


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_fail_on_exits_with_1_for_a_decline_and_0_for_noise(tmp_path, extension):
    files = [str(tmp_path / f"{name}.{extension}") for name in ("old", "same", "worse")]
    for file, table in zip(files, (make_period(0), make_period(1), make_period(1, slope=2.5)), strict=True):
        getattr(table, f"to_{extension}")(file, index=False)
    columns = ["--target", "y", "--prediction", "p"]
    assert run_cli(["diff", files[0], files[1], *columns, "--fail-on", "worse"]) == 0
    assert run_cli(["diff", files[0], files[2], *columns, "--fail-on", "worse"]) == 1
    assert run_cli(["predictions", files[2], *columns, "--fail-on", "underfit"]) == 1
