"""The findings, statuses and advice for logs with summaries, NaNs, spikes and repeated evaluations."""

import numpy as np
import pandas as pd
import pytest

import whyfit

EPOCHS = np.arange(40)
LOSS = 0.1 + np.exp(-EPOCHS / 6)
VAL_LOSS = LOSS + 0.1 + 0.02 * np.maximum(EPOCHS - 15, 0)
TRAINER_SUMMARY = {"train_runtime": 9.0, "train_loss": 0.4, "total_flos": 1e9, "epoch": 4.0, "step": 400}


def get_found_codes(log):
    return [finding.code for finding in (log if hasattr(log, "found") else whyfit.diagnose_log(log)).found]


def get_statuses(log):
    return {finding.code: finding.status for finding in whyfit.diagnose_log(log).findings}


def make_trainer_rows(loss=LOSS, validation=VAL_LOSS, norm=np.ones(40)):  # noqa: B008
    rows = []
    for epoch in range(40):
        counters = {"epoch": (epoch + 1) / 10, "step": 10 * (epoch + 1)}
        rows.append({"loss": loss[epoch], "grad_norm": norm[epoch], **counters})
        rows += (
            [] if validation is None else [{"eval_loss": validation[epoch], "eval_runtime": 1.0, **counters}]
        )
    return rows


@pytest.mark.parametrize("container_type", [list, pd.DataFrame])
def test_trainer_run_with_nan_gradients_is_diverged_and_ranks_last(container_type):
    dead = container_type(
        make_trainer_rows(np.where(EPOCHS < 20, LOSS, 0), None, np.where(EPOCHS < 20, 1, np.nan))
    )
    assert get_found_codes(dead) == ["diverged"]
    comparison = whyfit.compare_logs({"dead": dead, "alive": make_trainer_rows(LOSS + 0.5, None)})
    assert [run.source for run in comparison.runs] == [
        "alive",
        "dead",
    ] and "`dead` diverged" in comparison.headline


def test_isolated_nan_norm_and_loss_rounded_to_zero_are_not_divergence():
    assert get_found_codes(make_trainer_rows(norm=np.where((EPOCHS == 7) | (EPOCHS == 39), np.nan, 1))) == [
        "overfit"
    ]
    assert get_found_codes({"loss": np.round(np.exp(-EPOCHS / 3), 4)}) == ["plateau"]


@pytest.mark.parametrize("container_type", [list, pd.DataFrame])
def test_trainer_summary_and_later_rows_are_ignored(container_type):
    result = whyfit.diagnose_log(
        container_type(
            [*make_trainer_rows(), TRAINER_SUMMARY, {"eval_loss": 0.01, "epoch": 4.0, "step": 400}]
        )
    )
    assert (get_found_codes(result), result.best_step, result.series[0].train) == (["overfit"], 160, "loss")


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("tail", [12, 39])
def test_nans_saved_as_empty_cells_are_divergence(diagnose_text, tail, index):
    frame = pd.DataFrame({"loss": LOSS, "val_loss": VAL_LOSS})
    frame[tail:] = np.nan
    assert (
        get_found_codes(frame)
        == get_found_codes(diagnose_text(frame.to_csv(index=index)))
        == get_found_codes(diagnose_text(frame.to_json()))
        == ["diverged"]
    )


def test_trailing_test_row_and_blank_rows_are_not_nans(diagnose_text):
    text = "epoch,loss,val_loss,test_acc\n" + "".join(
        f"{epoch},{LOSS[epoch]},{VAL_LOSS[epoch]},\n" for epoch in EPOCHS
    )
    assert (
        get_found_codes(diagnose_text(text + "40,,,0.9\n"))
        == get_found_codes(diagnose_text(text + ",,,\n,,,\n"))
        == ["overfit"]
    )


@pytest.mark.parametrize("tail", [{"figure": {"path": "a.png"}, "epoch": 40}, {}])
def test_trailing_row_without_metrics_is_not_divergence(diagnose_text, tail):
    rows = [
        {"_step": epoch, "_runtime": epoch, "epoch": epoch, "loss": LOSS[epoch], "val_loss": VAL_LOSS[epoch]}
        for epoch in range(40)
    ]
    frame = pd.DataFrame([*rows, {"_step": 40, "_runtime": 40, **tail}])
    assert get_found_codes(frame) == get_found_codes(diagnose_text(frame.to_csv())) == ["overfit"]


@pytest.mark.parametrize("step", [15, 39, 40])
def test_reevaluation_of_the_best_checkpoint_is_ignored(step):
    rows = [{"epoch": epoch, "loss": LOSS[epoch], "val_loss": VAL_LOSS[epoch]} for epoch in range(40)]
    result = whyfit.diagnose_log([*rows, {"epoch": step, "val_loss": VAL_LOSS[15]}])
    assert (get_found_codes(result), result.series[0].last_value) == (["overfit"], VAL_LOSS[-1])


def test_printed_trainer_summary_is_not_a_series(diagnose_text):
    rows = [
        {name: float(value) for name, value in row.items()} for row in (*make_trainer_rows(), TRAINER_SUMMARY)
    ]
    assert [series.name for series in diagnose_text("".join(f"{row}\n" for row in rows)).series] == [
        "eval_loss",
        "loss",
    ]


def test_repeated_best_round_of_lightgbm_is_ignored(diagnose_text):
    lines = [
        f"[{epoch + 1}]\ttraining's l2: {LOSS[epoch]}\tvalid_1's l2: {VAL_LOSS[epoch]}\n" for epoch in EPOCHS
    ]
    result = diagnose_text("".join([*lines, "Early stopping, best iteration is:\n", lines[15]]))
    assert (get_found_codes(result), result.best_step) == (["overfit"], 16)


def test_early_minimum_after_a_large_first_value_is_overfitting():
    validation = np.r_[5.98, 0.89, 1.84, 2.49, 3.13, np.full(35, 3.5)]
    for log in ({"val_loss": validation}, {"loss": LOSS, "val_loss": validation}):
        result = whyfit.diagnose_log(log)
        assert (get_found_codes(result), result.best_step) == (["overfit"], 1)


@pytest.mark.parametrize("first_value", [30, 1e6])
def test_large_first_value_does_not_set_the_scale(first_value):
    for values, code in (
        (VAL_LOSS, "overfit"),
        (1 - EPOCHS / 100, "still-improving"),
        ((1 - EPOCHS / 20)[:8], "still-improving"),
    ):
        assert get_found_codes({"val_loss": np.r_[first_value, values]}) == [code]


@pytest.mark.parametrize(
    "losses",
    [
        [0.9, 0.5, 0.4, 0.37, 0.36],
        [2.3, 0.4, 0.2, 0.15, 0.14],
        [1.2, 0.21, 0.0152, 0.0078, 0.0062, 0.0055],
        [2.1, 1.2, 0.6, 0.21, 0.05, 0.0152, 0.0078, 0.0062, 0.0055],
    ],
)
def test_short_decreasing_series_is_not_a_plateau(losses):
    result = whyfit.diagnose_log({"val_loss": losses})
    assert get_found_codes(result) == ["still-improving"] or "too short to tell" in result.headline


def test_statuses_need_evidence():
    assert get_statuses({"val_loss": [0.9, 0.5, 0.6]})["overfit"] == "skipped"
    assert get_statuses({"val_loss": [0.9, 0.5, 0.6, 0.5, 0.55]})["overfit"] == "inconclusive"
    assert get_statuses({"loss": LOSS})["overfit"] == "skipped"
    flat_run = get_statuses({"val_loss": 0.3 + np.exp(-EPOCHS / 3)})
    assert (flat_run["plateau"], flat_run["overfit"], flat_run["still-improving"]) == (
        "found",
        "clear",
        "clear",
    )


def test_slowly_decreasing_tail_is_still_improving():
    assert get_found_codes(
        {"val_rmse": 4 + 11.5 * np.exp(-np.arange(100) / 7) + 50 / (np.arange(100) + 20)}
    ) == ["still-improving"]


@pytest.mark.parametrize("epochs", [2.5, 3, 4])
@pytest.mark.parametrize("has_epochs", [True, False])
def test_stepwise_drops_at_epoch_boundaries_are_still_improving(epochs, has_epochs):
    epoch = np.arange(1, 100 * epochs + 1) / 100
    loss = (
        0.7 ** np.ceil(epoch) + np.exp(-30 * epoch) + 0.01 * np.random.default_rng(0).normal(size=len(epoch))
    )
    assert get_found_codes({"loss": loss} | ({"epoch": epoch} if has_epochs else {})) == ["still-improving"]


def test_noisy_batches_alone_are_not_unstable():
    noise = np.random.default_rng(0).gamma(5, 0.2, size=2000)
    assert get_found_codes({"loss": (0.5 + 0.5 * np.exp(-np.arange(2000) / 150)) * noise}) == ["plateau"]


def test_isolated_spikes_are_detected_in_a_long_run():
    steps = np.arange(200_000)
    loss = 1 + np.exp(-steps / 9_000) + 0.05 * np.random.default_rng(0).normal(size=len(steps))
    assert get_found_codes({"loss": loss}) == ["plateau"]
    assert get_found_codes({"loss": loss + 2 * (steps % 60_000 == 59_999)})[0] == "unstable"


def test_collapse_to_chance_level_is_divergence():
    for seed in range(5):
        loss = np.where(EPOCHS < 20, LOSS, 1.1) + 0.003 * np.random.default_rng(seed).normal(size=40)
        assert get_found_codes({"loss": loss, "val_loss": loss + 0.1}) == ["diverged"]


def test_advice_depends_on_the_kind_of_run():
    def get_advice(log):
        return whyfit.diagnose_log(log).found[0].advice

    assert "validation" in get_advice({"loss": 2 - EPOCHS / 30})
    assert "dropout" in get_advice({"loss": LOSS, "val_loss": VAL_LOSS})
    assert "trees" in get_advice({"train": {"rmse": LOSS}, "valid": {"rmse": VAL_LOSS}})
    flat_run = {"loss": 0.3 + np.exp(-EPOCHS / 3), "val_loss": 0.32 + np.exp(-EPOCHS / 3)}
    assert "longer schedule" in get_advice(
        {**flat_run, "lr": 1 - EPOCHS / 39}
    ) and "lower learning rate" in get_advice(flat_run)


def test_drop_after_a_learning_rate_decay_is_not_a_second_descent():
    steps = np.arange(90)
    validation = (
        0.6 + np.exp(-steps / 5) + np.where(steps < 60, 0.004 * steps, 0.24 * np.exp(-(steps - 60) / 2) - 0.1)
    )
    for rate, is_second_descent in ((np.where(steps < 60, 0.1, 0.01), False), (np.full(90, 0.1), True)):
        notes = " ".join(whyfit.diagnose_log({"val_loss": validation, "lr": rate}).notes)
        assert ("second descent" in notes, "schedule" in notes) == (is_second_descent, not is_second_descent)


def test_spikes_are_attributed_to_logged_causes():
    steps = np.arange(200)
    smooth, warmup_rate = 0.3 + np.exp(-steps / 15), np.minimum(steps + 1, 40) / 40

    def diagnose_spikes(spikes, **extra_series):
        result = whyfit.diagnose_log({"loss": smooth + 2 * np.isin(steps, spikes), **extra_series})
        return get_found_codes(result), " ".join(
            [*(finding.message for finding in result.found), *result.notes]
        )

    assert (
        "warm-up" in diagnose_spikes([30], lr=warmup_rate)[1]
        and "warm-up" not in diagnose_spikes([120], lr=warmup_rate)[1]
    )
    assert "warm-up" not in diagnose_spikes([], lr=warmup_rate)[1]
    assert "gradient norm" in diagnose_spikes([100, 150], grad_norm=1 + 50 * np.isin(steps, [100, 150]))[1]
    assert (
        "unstable" in diagnose_spikes([50, 100, 150])[0]
        and "unstable" not in diagnose_spikes([50, 100, 150], lr=1 - steps % 50 / 50)[0]
    )
