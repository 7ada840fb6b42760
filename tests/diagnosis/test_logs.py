"""Diagnosis of training logs, in each supported format."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from logs import LOG_CODES, generate_log
from tensorboard.summary import Writer
from xgboost import XGBRegressor

import whyfit
from whyfit.results.charts import Chart

STEPS = np.arange(40)
TRAIN_LOSSES = 0.1 + np.exp(-STEPS / 6)
VALIDATION_LOSSES = TRAIN_LOSSES + 0.1 + 0.02 * np.maximum(STEPS - 15, 0)
BEST_STEP = int(VALIDATION_LOSSES.argmin())
ROWS = list(zip(STEPS.tolist(), TRAIN_LOSSES.tolist(), VALIDATION_LOSSES.tolist(), strict=True))
CONTENT_BY_FILENAME = {
    "keras.csv": "epoch,loss,val_loss\n"
    + "".join(f"{step},{train_loss},{val_loss}\n" for step, train_loss, val_loss in ROWS),
    "titled.csv": "my run\r\nepoch;loss;val_loss\r\n"
    + "".join(
        f"{step};{train_loss:.6f};{val_loss:.6f}\r\n".replace(".", ",") for step, train_loss, val_loss in ROWS
    ),
    "results.csv": "  epoch,  train/cls_loss,  val/cls_loss,  lr/pg0\n"
    + "".join(f"  {step},  {train_loss},  {val_loss},  0.1\n" for step, train_loss, val_loss in ROWS),
    "metrics.csv": "epoch,step,train_loss,val_loss\n"
    + "".join(
        f"{step},{9 * step},,{val_loss}\n{step},{9 * step},{train_loss},\n"
        for step, train_loss, val_loss in ROWS
    ),
    "long.csv": "epoch,split,loss\n"
    + "".join(f"{step},train,{train_loss}\n{step},val,{val_loss}\n" for step, train_loss, val_loss in ROWS),
    "running.csv": "epoch,loss,val_loss\n"
    + "".join(f"{step},{train_loss},{val_loss}\n" for step, train_loss, val_loss in ROWS)
    + "40,0.1012,0.",
    "running.jsonl": "".join(
        json.dumps({"step": step, "loss": train_loss, "eval": {"loss": val_loss}}) + "\n"
        for step, train_loss, val_loss in ROWS
    )
    + '{"step": 40, "lo',
    "printed.log": "".join(
        f"[{step}]\ttrain-rmse:{train_loss}\tvalid-rmse:{val_loss}\n" for step, train_loss, val_loss in ROWS
    ),
    "trainer_state.json": json.dumps(
        {
            "log_history": [
                row
                for step, train_loss, val_loss in ROWS
                for row in (
                    {"step": step, "epoch": step / 7, "loss": train_loss},
                    {"step": step, "eval_news_loss": val_loss, "eval_runtime": 1},
                )
            ]
        }
    ),
}


def is_expected_run(result):
    """Return whether `result` finds the fixture's overfitting, best step and paired training series."""
    monitored = result.series[0]
    return result.found[0].code == "overfit" and monitored.best_step == BEST_STEP and bool(monitored.train)


@pytest.mark.parametrize("name", CONTENT_BY_FILENAME)
def test_every_file_format_gives_the_same_diagnosis(name, tmp_path):
    (tmp_path / name).write_bytes(CONTENT_BY_FILENAME[name].encode())
    assert is_expected_run(whyfit.diagnose_log(tmp_path / name)) and is_expected_run(
        whyfit.diagnose_log(tmp_path)
    )


def test_event_files_in_keras_subdirectories(tmp_path):
    for subdirectory, values in (("train", TRAIN_LOSSES), ("validation", VALIDATION_LOSSES)):
        writer = Writer(str(tmp_path / subdirectory))
        for step, value in enumerate(values):
            writer.add_scalar("epoch_loss", value, step)
        writer.close()
    assert is_expected_run(whyfit.diagnose_log(tmp_path))


def test_charts_mark_a_nan_run_and_shorten_long_paths(tmp_path):
    paths = [tmp_path / name / "lightning_logs" / "metrics.csv" for name in ("baseline", "broken")]
    for path, values in zip(
        paths, (VALIDATION_LOSSES, np.where(STEPS < 1, VALIDATION_LOSSES, np.nan)), strict=True
    ):
        path.parent.mkdir(parents=True)
        pd.DataFrame({"epoch": STEPS, "val_loss": values}).to_csv(path, index=False)
    comparison = whyfit.compare_logs(paths)
    overlaid, broken = (
        next(block for block in result.build_page().blocks if isinstance(block, Chart))
        for result in (comparison, comparison.runs[1])
    )
    assert [(mark.label, mark.style) for mark in overlaid.marks] == [
        ("baseline", "line"),
        ("broken", "line+points"),
    ]
    assert [(mark.at, mark.to) for mark in broken.marks if mark.label == "not a number"] == [(0, 39)]


def test_python_histories_and_scores():
    history = {"loss": list(TRAIN_LOSSES), "val_loss": list(VALIDATION_LOSSES)}
    scores = {"accuracy": 1 - TRAIN_LOSSES / 2, "val_accuracy": 1 - VALIDATION_LOSSES / 2}
    for source in (
        history,
        scores,
        pd.DataFrame(history),
        SimpleNamespace(history=history, epoch=list(STEPS)),
    ):
        assert is_expected_run(whyfit.diagnose_log(source))
    every_third = pd.DataFrame(history).assign(val_loss=np.where(STEPS % 3 == 1, VALIDATION_LOSSES, np.nan))
    assert whyfit.diagnose_log(every_third).found[0].code == "overfit"


def test_fitted_boosters_and_catboost_directory(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 4))
    y = X[:, 0] + X[:, 3]
    train, validation = (X[:100, :3], y[:100]), (X[100:, :3], y[100:])
    xgboost = XGBRegressor(n_estimators=20, n_jobs=1).fit(*train, eval_set=[train, validation], verbose=False)
    assert whyfit.diagnose_log(xgboost).best_value == min(xgboost.evals_result()["validation_1"]["rmse"])
    lightgbm = LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1).fit(*train, eval_set=[validation])
    assert whyfit.diagnose_log(lightgbm).best_value == min(lightgbm.evals_result_["valid_0"]["l2"])
    catboost = CatBoostRegressor(iterations=30, train_dir=str(tmp_path), verbose=False).fit(
        *train, eval_set=validation
    )
    for source in (catboost, tmp_path, tmp_path / "test_error.tsv"):
        assert whyfit.diagnose_log(source).best_step == catboost.best_iteration_


@pytest.mark.parametrize("kind", LOG_CODES)
def test_generated_runs_get_their_finding(kind):
    rng = np.random.default_rng(1)
    assert sum(whyfit.diagnose_log(generate_log(kind, rng)).findings[0].code == kind for _ in range(8)) >= 7


def test_expected_gain_interval_covers_the_true_gain():
    losses = 0.2 + np.exp(-np.arange(200) / 60) + 0.002 * np.random.default_rng(0).normal(size=200)
    gain = whyfit.diagnose_log({"loss": losses[:100], "val_loss": losses[:100] + 0.05}).found[0].effect
    assert gain.low < losses[99] - losses[199] < gain.high


def test_ambiguous_series_need_options_that_also_apply_to_comparisons(command, tmp_path):
    path, worse_path = tmp_path / "a.csv", tmp_path / "b.csv"
    pd.DataFrame({"p": TRAIN_LOSSES, "q": VALIDATION_LOSSES}).to_csv(path, index=False)
    pd.DataFrame({"p": TRAIN_LOSSES, "q": VALIDATION_LOSSES + 1}).to_csv(worse_path, index=False)
    status, _, error = command("log", path)
    assert status == 2 and "'p', 'q'" in error and "--validation" in error
    series_options = ("--train", "p", "--validation", "q")
    assert "--higher-is-better" in command("log", path, "--validation", "q")[2]
    assert command("log", path, *series_options, "--lower-is-better", "--fail-on", "overfit")[0] == 1
    runs = json.loads(
        command("log", worse_path, path, *series_options, "--lower-is-better", "--json", "-")[1]
    )["runs"]
    assert [run["source"] for run in runs] == [str(path), str(worse_path)]


@pytest.mark.parametrize(
    "content",
    [b"", b"\x00\x01\x02\xff" * 50, b'{"a": [1, ', b"just some words\n", b"{}", b"1,2\n3,4\n", b"[[1]]"],
)
@pytest.mark.parametrize("name", ["log.csv", "events.out.tfevents.1"])
def test_corrupt_file_gives_a_one_line_error(command, tmp_path, content, name):
    (tmp_path / name).write_bytes(content)
    status, _, error = command("log", tmp_path / name)
    assert status == 2 and error.count("\n") == 1


def test_scope_counts_the_last_run_and_is_absent_from_skipped_checks():
    history = pd.DataFrame({"epoch": STEPS, "loss": TRAIN_LOSSES, "val_loss": VALIDATION_LOSSES})
    scope = whyfit.diagnose_log(pd.concat([history, history.head(25)])).found[0].scope
    assert (scope.row_count, scope.column_count) == (25, 2)
    findings = {finding.code: finding for finding in whyfit.diagnose_log({"loss": TRAIN_LOSSES}).findings}
    assert findings["diverged"].scope.column_count == 1
    assert findings["overfit"].status == "skipped" and findings["overfit"].scope is None


def test_compare_logs_rejects_a_misspelled_option():
    with pytest.raises(TypeError, match=r"compare_logs.*'valdation'"):
        whyfit.compare_logs([{"loss": TRAIN_LOSSES}] * 2, valdation="loss")


def test_diagnosing_a_log_does_not_import_scikit_learn():
    script = (
        "import sys, whyfit; whyfit.diagnose_log({'loss': [5, 3, 2, 1]}); print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
