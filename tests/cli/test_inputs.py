"""How the commands interpret a table after reading it: roles, task and metric."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris, load_wine

from whyfit import InputError
from whyfit.cli.output import OutputOptions
from whyfit.cli.table_options import TableOptions
from whyfit.cli.task_inference import infer_preset_task


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_for_json(command, *arguments):
    status, stdout, stderr = command(*arguments, "--json", "-")
    assert status == 0, stderr
    return json.loads(stdout)


def test_jointly_typed_files_cause_no_mismatch_finding(command):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"flag": rng.choice(["TRUE", "FALSE"], 300), "code": rng.choice(["01", "02"], 300)})
    frame.loc[0, "flag"], frame.loc[1:9, "code"] = None, "2A"
    frame["y"] = 6 * (frame.flag == "TRUE") + 6 * (frame.code == "01") + rng.normal(size=300)
    frame[:200].to_csv("t.csv", index=False)
    frame[200:].to_csv("v.csv", index=False)
    arguments = ("t.csv", "--target", "y", "--validation", "v.csv", "--model", "linear", "--n-jobs", "1")
    saved = run_for_json(command, "diagnose", *arguments)
    assert saved["validation"]["value"] == pytest.approx(1, abs=0.2)
    assert not [finding["code"] for finding in saved["findings"] if finding["status"] == "found"]


@pytest.mark.parametrize(
    "encode_dates",
    [
        lambda days: (days - pd.Timestamp("1899-12-30")).days,
        lambda days: days.strftime("%Y%m%d"),
        lambda days: days.as_unit("ns").astype("int64"),
    ],
)
def test_numeric_time_column_is_converted_to_dates(tmp_path, encode_dates):
    days = pd.date_range("2024-01-20", periods=30)
    frame = pd.DataFrame({"day": encode_dates(days), "w": range(1, 31), "y": np.arange(30) ** 2})
    frame[:20].to_csv("t.csv", index=False)
    frame[20:].to_csv("v.csv", index=False)
    options = TableOptions(target="y", time="day", weights="w", validation=tmp_path / "v.csv")
    with options.open_inputs(tmp_path / "t.csv", OutputOptions(), "linear") as inputs:
        X, _, validation_roles = inputs.keywords["validation"]
        assert [*inputs.keywords["time"], *validation_roles["time"]] == [*inputs.X.day, *X.day] == list(days)
        assert validation_roles["sample_weight"].tolist() == list(range(21, 31))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", ["poisson", "uniform"])
def test_count_target_requires_a_task_or_a_metric(seed, shape):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(300, 3)))
    uniform = pd.qcut(X[0] + rng.normal(size=300), 9, labels=False)
    y = pd.Series(rng.poisson(3, 300).clip(0, 8) if shape == "poisson" else uniform, name="visits")
    with pytest.raises(InputError, match=r"'visits' runs from 0 to 8.*--task regression"):
        infer_preset_task(X, y, None, False)
    assert [infer_preset_task(X, y, name, False) for name in ("mae", "accuracy")] == [
        "regression",
        "classification",
    ]


@pytest.mark.parametrize("load_dataset", [load_digits, load_iris, load_wine])
def test_class_codes_are_inferred_as_classification(load_dataset):
    assert infer_preset_task(*load_dataset(return_X_y=True, as_frame=True), None, False) == "classification"


@pytest.mark.parametrize(
    ("name", "metric"), [("val_accuracy", "accuracy"), ("Test AUC", "ROC AUC"), ("val_f1_score", "F1")]
)
def test_forecast_infers_its_metric_from_the_column_name(command, tmp_path, name, metric):
    (tmp_path / "c.csv").write_text(f"size,{name}\n100,0.7\n200,0.78\n400,0.83\n")
    saved = run_for_json(command, "forecast", "c.csv")
    assert saved["metric"] == metric and saved["expected"][-1]["value"] > 0.83


@pytest.mark.parametrize("name", ["val_score", "val_loss", "error"])
def test_forecast_requires_scoring_for_an_ambiguous_column(command, tmp_path, name):
    (tmp_path / "c.csv").write_text(f"size,{name}\n100,0.7\n200,0.78\n400,0.83\n")
    status, _, stderr = command("forecast", "c.csv")
    assert status == 2 and "--scoring" in stderr
    assert run_for_json(command, "forecast", "c.csv", "--scoring", "r2")["higher_is_better"]


def test_drop_accepts_a_leading_hyphen_and_scoring_accepts_mape(command):
    pd.DataFrame({"a": range(30), "-b": 1, "y": np.arange(30) ** 2 + 1}).to_csv("t.csv", index=False)
    arguments = (
        "compare",
        "t.csv",
        "--target",
        "y",
        "--model",
        "linear",
        "--n-jobs",
        "1",
        "--scoring",
        "mape",
    )
    saved = run_for_json(command, *arguments, "--drop=-b")
    assert (saved["metric"], saved["data"]["numeric"]) == ("MAPE", ["a"])


def make_prediction_frame():
    rng = np.random.default_rng(0)
    months = pd.date_range("2005-01-01", periods=60, freq="MS")
    y = rng.normal(size=60)
    return pd.DataFrame(
        {
            "row": range(60),
            "month": months.strftime("%b-%y"),
            "age": [*map(str, range(1, 60)), "ask"],
            "y": y,
            "p": y + rng.normal(size=60),
        }
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ("compare", "t.csv", "--model", "linear", "--n-jobs", "1"),
        ("predictions", "t.csv", "--prediction", "p"),
        ("diff", "t.csv", "t.csv", "--prediction", "p", "--id", "row"),
    ],
)
def test_commands_reject_a_word_among_numbers_only_in_a_column_with_a_role(command, arguments):
    make_prediction_frame().to_csv("t.csv", index=False)
    assert "'ask' on line 61" in str(
        run_for_json(command, *arguments, "--target", "y", "--time", "month")
    ).replace("\\", "")
    for role in (("--target", "age"), ("--target", "y", "--weights", "age")):
        status, _, stderr = command(*arguments, *role)
        assert status == 2 and "line 61, 'ask'" in stderr


def test_presets_accept_lists_bytes_and_distant_dates(command):
    make_prediction_frame().assign(
        tags=[["a"], ["a", "b"], None] * 20,
        digest=[b"\xff", b"a"] * 30,
        valid_until=np.array(["9999-12-31", "2024-01-01"] * 30, "datetime64[us]"),
    ).to_parquet("t.parquet")
    saved = run_for_json(
        command, "compare", "t.parquet", "--target", "y", "--model", "linear", "--n-jobs", "1"
    )
    assert "`tags` has lists or records in 40 cells" in " ".join(saved["data"]["source"])
