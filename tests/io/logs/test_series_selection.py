"""Selection of the primary series, its direction and its steps."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

import whyfit
from whyfit.io.logs.series_names import parse_series_name

EPOCHS = np.arange(40)
LOSS = 0.1 + np.exp(-EPOCHS / 6)
VAL_LOSS = LOSS + 0.1 + 0.02 * np.maximum(EPOCHS - 15, 0)


def get_codes_and_best_step(log, **options):
    result = log if hasattr(log, "headline") else whyfit.diagnose_log(log, **options)
    return [finding.code for finding in result.found], result.best_step


OVERFIT_AT_STEP_15 = (["overfit"], 15)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "names",
    [
        ("valid_0", "valid_1"),
        ("valid_1", "valid_0"),
        ("validation_1", "validation_0"),
        ("dtrain", "dvalid"),
        ("fit", "watch"),
    ],
)
def test_roles_of_numbered_sets_are_inferred_from_values(names, order):
    splits = list(zip(names, ({"rmse": list(LOSS)}, {"rmse": list(VAL_LOSS)}), strict=True))[::order]
    result = whyfit.diagnose_log(dict(splits))
    assert get_codes_and_best_step(result) == OVERFIT_AT_STEP_15 and f"`{names[1]}/rmse`" in result.headline


def test_worse_of_two_catboost_eval_sets_is_validation():
    splits = {"learn": LOSS, "validation_0": LOSS, "validation_1": VAL_LOSS}
    assert (
        get_codes_and_best_step({name: {"MultiClass": list(values)} for name, values in splits.items()})
        == OVERFIT_AT_STEP_15
    )


@pytest.mark.parametrize(
    "name", ["valloss", "vloss", "heldout_loss", "val_norm_loss", "ValLoss", "val_count_loss", "unseen_loss"]
)
def test_validation_loss_is_recognized_under_other_names(name):
    assert get_codes_and_best_step({"loss": LOSS, name: VAL_LOSS}) == OVERFIT_AT_STEP_15


def test_loss_components_are_not_validation_series():
    for components in ({"loss": VAL_LOSS, "ce_loss": LOSS}, {"g_loss": VAL_LOSS, "d_loss": LOSS}):
        assert whyfit.diagnose_log(components).series[0].role == "train"


def test_possible_validation_loss_raises():
    with pytest.raises(whyfit.InputError, match=r"'loss', 'other_loss'.*--validation"):
        whyfit.diagnose_log({"loss": LOSS, "other_loss": 9 * VAL_LOSS})


@pytest.mark.parametrize(
    ("name", "higher_is_better"),
    [
        *(
            (name, True)
            for name in ("val_terrain_acc", "val_berry_iou", "TotalF1", "eval_spearmanr", "R2", "top5")
        ),
        *((name, False) for name in ("MultiClass", "tweedie", "l2", "binary_logloss", "val_top1_err")),
        *((name, None) for name in ("loss_scale", "valid_loss_best", "grad_norm", "eval_samples_per_second")),
    ],
)
def test_directions_come_from_whole_words(name, higher_is_better):
    assert parse_series_name(name).higher_is_better is higher_is_better


@pytest.mark.parametrize("sign", [1, -1])
def test_direction_of_an_unknown_metric_follows_the_training_trend(sign):
    result = whyfit.diagnose_log({"train_zeta": sign * LOSS, "val_zeta": sign * VAL_LOSS})
    assert get_codes_and_best_step(result) == OVERFIT_AT_STEP_15 and result.series[0].higher_is_better == (
        sign < 0
    )
    with pytest.raises(whyfit.InputError, match="--higher-is-better"):
        whyfit.diagnose_log({"val_zeta": VAL_LOSS})


def test_constant_series_is_not_the_primary_series():
    result = whyfit.diagnose_log({"loss": LOSS, "val_cls_loss": 0 * EPOCHS, "val_box_loss": VAL_LOSS})
    assert get_codes_and_best_step(result) == OVERFIT_AT_STEP_15
    assert get_codes_and_best_step({"loss": 0 * EPOCHS + 0.7, "val_loss": 0 * EPOCHS + 0.7})[0] == [
        "not-learning"
    ]


def test_history_is_read_from_keras_and_skorch_models():
    history = SimpleNamespace(history={"loss": list(LOSS), "val_loss": list(VAL_LOSS)}, epoch=list(EPOCHS))
    assert get_codes_and_best_step(SimpleNamespace(history=history, fit=None)) == OVERFIT_AT_STEP_15
    rows = [
        {
            "batches": [{"train_loss": 9}],
            "epoch": epoch,
            "train_loss": train_loss,
            "valid_loss": valid_loss,
            "valid_loss_best": epoch < 16,
        }
        for epoch, train_loss, valid_loss in zip(range(40), LOSS, VAL_LOSS, strict=True)
    ]
    result = whyfit.diagnose_log(SimpleNamespace(history=rows, fit=None))
    assert get_codes_and_best_step(result) == OVERFIT_AT_STEP_15 and [
        entry.name for entry in result.series
    ] == ["valid_loss", "train_loss"]


def test_shorter_lists_and_reordered_rows_are_aligned(diagnose_text):
    assert get_codes_and_best_step({"loss": LOSS, "val_loss": VAL_LOSS[::3]}) == OVERFIT_AT_STEP_15
    assert (
        get_codes_and_best_step(
            {"steps": EPOCHS, "loss": LOSS, "val_steps": EPOCHS[::5], "val_loss": VAL_LOSS[::5]}
        )
        == OVERFIT_AT_STEP_15
    )
    frame = pd.DataFrame({"epoch": EPOCHS, "loss": LOSS, "val_loss": VAL_LOSS})
    for order in (frame[::-1], frame.sort_values("val_loss")):
        assert get_codes_and_best_step(diagnose_text(order.to_csv(index=False))) == OVERFIT_AT_STEP_15


@pytest.mark.parametrize(("column", "labels"), [("run", ["a", "b"]), ("fold", [0, 1])])
def test_several_runs_in_one_table_raise(diagnose_text, column, labels):
    runs = [
        pd.DataFrame({column: label, "epoch": EPOCHS, "loss": LOSS, "val_loss": VAL_LOSS}) for label in labels
    ]
    text = pd.concat(runs).sort_values("epoch", kind="stable").to_csv(index=False)
    with pytest.raises(whyfit.InputError, match="several runs") as raised:
        diagnose_text(text)
    assert (
        get_codes_and_best_step(diagnose_text(text, validation=str(raised.value).split("'")[-2]))
        == OVERFIT_AT_STEP_15
    )


@pytest.mark.parametrize("epochs", [1, 5])
def test_loop_of_short_fits_is_one_run(epochs):
    assert (
        get_codes_and_best_step({"epoch": EPOCHS % epochs, "loss": LOSS, "val_loss": VAL_LOSS})
        == OVERFIT_AT_STEP_15
    )


def test_per_epoch_batch_counter_becomes_cumulative(diagnose_text):
    lines = (
        f"Epoch [{epoch // 10 + 1}/4], Step [{epoch % 10 + 1}00/1000], Loss: {2 - epoch / 30:.4f}\n"
        for epoch in EPOCHS
    )
    assert get_codes_and_best_step(diagnose_text("".join(lines))) == (["still-improving"], 4000)


def test_counter_may_restart_for_validation_batches(diagnose_text):
    line = "Epoch {} step {} {} loss: {:.4f}\n".format
    splits = (("train", LOSS, 9), ("val", VAL_LOSS, 3))
    text = "".join(
        line(epoch, i, name, entry[epoch])
        for epoch in EPOCHS
        for name, entry, count in splits
        for i in range(count)
    )
    assert get_codes_and_best_step(diagnose_text(text))[0] == ["overfit"]


def test_two_spellings_of_a_split_are_merged(diagnose_text):
    rows = (
        f"{epoch},train,{LOSS[epoch]}\n{epoch},{'val' if epoch < 9 else 'Val.'},{VAL_LOSS[epoch]}\n"
        for epoch in EPOCHS
    )
    assert diagnose_text("epoch,split,loss\n" + "".join(rows)).series[0].points == 40


def test_console_lines_without_a_split_or_metric_name(diagnose_text):
    result = diagnose_text(
        "".join(f"Epoch {epoch} loss: {LOSS[epoch]:.4f} | loss: {VAL_LOSS[epoch]:.4f}\n" for epoch in EPOCHS)
    )
    assert get_codes_and_best_step(result) == OVERFIT_AT_STEP_15 and "taken for validation" in result.notes[0]
    auc = 1 - VAL_LOSS / 3
    lines = (
        f"{epoch}:\ttest: {auc[epoch]}\tbest: {auc[: epoch + 1].max()} (0)\ttotal: 5ms\tremaining: 1s\n"
        for epoch in EPOCHS
    )
    assert get_codes_and_best_step(diagnose_text("".join(lines))) == OVERFIT_AT_STEP_15
    with pytest.raises(whyfit.InputError, match="--higher-is-better"):
        diagnose_text("".join(f"epoch {epoch} val: {auc[epoch]}\n" for epoch in EPOCHS))


def test_each_single_epoch_keras_bar_is_one_step(diagnose_text):
    bar = "\r1/4 ━━ 0s 2ms/step - loss: 9.0\b\r4/4 ━━ 0s 3ms/step - loss: {} - val_loss: {}\n"
    assert (
        get_codes_and_best_step(diagnose_text("".join(map(bar.format, LOSS, VAL_LOSS)))) == OVERFIT_AT_STEP_15
    )


def test_catboost_metric_period_keeps_iteration_numbers(tmp_path):
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = CatBoostRegressor(
        iterations=43, depth=2, metric_period=5, train_dir=str(tmp_path), thread_count=1
    )
    model.fit(X, X[:, 0], eval_set=(X[:50], X[:50, 0]), verbose=0)
    for source in (model, tmp_path, tmp_path / "test_error.tsv"):
        assert whyfit.diagnose_log(source).best_step == model.best_iteration_ == 42


def test_mlflow_run_is_found_from_any_of_its_paths(tmp_path):
    def write_run(run):
        (run / "metrics" / "val").mkdir(parents=True)
        (run / "meta.yaml").touch()
        for name, values in (("loss", LOSS), ("val/loss", VAL_LOSS)):
            (run / "metrics" / name).write_text(
                "".join(f"17{epoch} {values[epoch]} {epoch}\n" for epoch in EPOCHS)
            )
        return run

    run = write_run(tmp_path / "0" / "abc")
    for path in (tmp_path, run, run / "metrics", run / "metrics" / "loss"):
        assert get_codes_and_best_step(path) == OVERFIT_AT_STEP_15
    write_run(tmp_path / "0" / "def")
    with pytest.raises(whyfit.InputError, match="several logs"):
        whyfit.diagnose_log(tmp_path)


def test_mmengine_validation_records_are_recognized(diagnose_text):
    rows = [
        row
        for epoch in range(40)
        for row in (
            {
                "lr": 0.1,
                "data_time": 1,
                "loss": LOSS[epoch],
                "epoch": epoch,
                "iter": 9 * epoch,
                "step": 9 * epoch,
            },
            {"accuracy/top1": 100 - 50 * VAL_LOSS[epoch], "data_time": 1, "step": epoch},
        )
    ]
    assert (
        get_codes_and_best_step(diagnose_text("".join(json.dumps(row) + "\n" for row in rows)))
        == OVERFIT_AT_STEP_15
    )


def write_events(directory, series, steps=EPOCHS, file_number=1, purge_step=None):
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / f"events.out.tfevents.{file_number}").open("wb") as file:
        events = (
            [] if purge_step is None else [Event(step=purge_step, session_log=SessionLog(status="START"))]
        )
        for step in steps:
            values = [Summary.Value(tag=tag, simple_value=entry[step]) for tag, entry in series.items()]
            events.append(Event(step=step, summary=Summary(value=values)))
        for event in events:
            RecordWriter(file).write(event.SerializeToString())


def test_add_scalars_directories_are_paired(tmp_path):
    tag = "Training vs. Validation Loss"
    for line, values in (("Training", LOSS), ("Validation", VAL_LOSS)):
        write_events(tmp_path / f"{tag}_{line}", {tag: values})
    assert get_codes_and_best_step(tmp_path) == OVERFIT_AT_STEP_15


def test_sole_validation_directory_gives_the_role(tmp_path):
    write_events(tmp_path / "validation", {"epoch_loss": VAL_LOSS, "evaluation_loss_vs_iterations": VAL_LOSS})
    assert (
        get_codes_and_best_step(tmp_path)
        == get_codes_and_best_step(tmp_path / "validation")
        == OVERFIT_AT_STEP_15
    )


def test_several_runs_in_one_directory_raise(tmp_path):
    for run in ("lr0.1", "test_2"):
        write_events(tmp_path / run / "train", {"epoch_loss": LOSS})
        write_events(tmp_path / run / "validation", {"epoch_loss": VAL_LOSS})
    with pytest.raises(whyfit.InputError, match=r"several runs \('lr0.1', 'test_2'\)"):
        whyfit.diagnose_log(tmp_path)
    result = whyfit.diagnose_log(tmp_path, validation="lr0.1/validation/epoch_loss")
    assert result.series[0].train == "lr0.1/train/epoch_loss"


@pytest.mark.parametrize("purge_step", [20, None])
def test_resumed_run_is_one_run(tmp_path, purge_step):
    series = {"Loss/train": LOSS, "Loss/val": VAL_LOSS}
    write_events(tmp_path, series, EPOCHS[:27])
    write_events(tmp_path, series, EPOCHS[20:], 2, purge_step)
    result = whyfit.diagnose_log(tmp_path)
    assert get_codes_and_best_step(result) == OVERFIT_AT_STEP_15 and result.series[0].points == 40
    assert any("resumed" in note for note in result.notes) == (purge_step is None)
