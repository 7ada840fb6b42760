"""A run written in any supported format reads back equal or is rejected."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_formats import CONSOLE_TEMPLATES, LOG_FORMATS, TABLE_TEMPLATES, format_log

import whyfit
from whyfit.io.logs import console, parse_log_text
from whyfit.io.logs.pairing import select_series
from whyfit.io.tables import ReadOptions

STEPS = np.arange(1, 13)
TRAIN, VALIDATION = np.round(2 / STEPS, 4), np.round(2 / STEPS + 0.0123 * STEPS, 4)


def parse_curves(text, encoding="utf-8"):
    log = parse_log_text(text.encode(encoding), Path("run.log"), ReadOptions())
    primary = select_series(log, None, None, None).pairs[0]
    series = log.series[primary.monitored]
    return (
        series.get_steps("epoch").tolist(),
        log.series[primary.train].values.tolist(),
        series.values.tolist(),
    )


@pytest.mark.parametrize("spelling", LOG_FORMATS)
def test_every_log_format_is_parsed(spelling):
    text = format_log(spelling, STEPS, TRAIN, VALIDATION)
    assert parse_curves(text) == (STEPS.tolist(), TRAIN.tolist(), VALIDATION.tolist())


@settings(max_examples=200)
@given(
    spelling=st.sampled_from(LOG_FORMATS),
    seed=st.integers(0, 999),
    count=st.integers(3, 30),
    stride=st.sampled_from([1, 5, 250]),
    scale=st.sampled_from([1e-6, 1, 40, 1e5]),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_random_run_round_trips(spelling, seed, count, stride, scale, newline, encoding):
    rng = np.random.default_rng(seed)
    steps = stride * (np.arange(count) + seed % 2)
    train = np.array([float(f"{value:.5g}") for value in scale * np.sort(rng.uniform(0.1, 2, count))[::-1]])
    validation = np.array([float(f"{value:.5g}") for value in train * rng.uniform(1.1, 1.5, count)])
    text = format_log(spelling, steps, train, validation).replace("\n", newline)
    assert parse_curves(text, encoding) == (steps.tolist(), train.tolist(), validation.tolist())


@pytest.mark.parametrize("spelling", [*CONSOLE_TEMPLATES, *TABLE_TEMPLATES])
def test_truncated_log_yields_no_truncated_number(spelling):
    validation = np.round(np.round(VALIDATION, 3) + 0.0001221, 7)
    text = format_log(spelling, STEPS, TRAIN, validation)
    end = text.rindex(str(validation[-1])) + len(str(validation[-1]))
    for length in range(end - 14, end + 2):
        values = parse_curves(text[:length])[2]
        assert values[:-1] == validation[: len(values) - 1].tolist()
        # A progress bar that is truncated between two redraws shows its first value, which is 7.
        # A number that lacks only its last digit is indistinguishable from one that ends in 0.
        assert values[-1] in (pytest.approx(validation[len(values) - 1], abs=1e-6), 7), text[:length][-40:]


@pytest.mark.parametrize("spelling", CONSOLE_TEMPLATES)
def test_fields_are_merged_across_blocks(spelling, monkeypatch):
    monkeypatch.setattr(console, "BLOCK_BYTES", 300)
    assert parse_curves(format_log(spelling, STEPS, TRAIN, VALIDATION))[2] == VALIDATION.tolist()


CORRUPT_TOKENS = [
    "",
    "nan",
    "inf",
    "null",
    "1e308",
    "-1",
    "0",
    "lr",
    "fold",
    "epoch",
    "[]",
    "{}",
    '"',
    ",",
    "\n",
]


@settings(max_examples=150)
@given(
    spelling=st.sampled_from(LOG_FORMATS),
    edits=st.lists(st.tuples(st.integers(0, 999), st.sampled_from(CORRUPT_TOKENS)), min_size=1, max_size=4),
)
def test_corrupted_log_is_diagnosed_or_rejected(spelling, edits):
    tokens = re.findall(r"(?s)[\d.]+|\w+|.", format_log(spelling, STEPS[:5], TRAIN[:5], VALIDATION[:5]))
    for index, token in edits:
        tokens[index % len(tokens)] = token
    try:
        result = whyfit.diagnose_log(io.StringIO("".join(tokens)))
    except whyfit.InputError as error:
        assert error.__cause__ is None  # raised on purpose, and not translated from another exception
    else:
        assert f"`{result.series[0].name}`" in result.headline


def test_commas_are_parsed_as_thousands_separators_or_decimal_marks():
    steps, train, validation = parse_curves(
        "".join(f"step {1000 * step:,}: loss 0,{step}5, val loss 1,23{step}.5\n" for step in (1, 2, 3))
    )
    assert (steps, train, validation) == ([1000, 2000, 3000], [0.15, 0.25, 0.35], [1231.5, 1232.5, 1233.5])


def test_names_that_differ_only_in_digits_are_separate_series():
    log = console.parse_console_log(b"top1: 0.5\ntop5: 0.8\ntop1: 0.6\ntop5: 0.9\n")
    assert {name: series.values.tolist() for name, series in log.series.items()} == {
        "top1": [0.5, 0.6],
        "top5": [0.8, 0.9],
    }


def test_field_called_heading_is_an_ordinary_series():
    log = console.parse_console_log(b"heading: 12.5\nloss: 0.9\nheading: 13.5\nloss: 0.8\n")
    assert {name: series.values.tolist() for name, series in log.series.items()} == {
        "heading": [12.5, 13.5],
        "loss": [0.9, 0.8],
    }


def test_log_is_read_from_standard_input(command, monkeypatch):
    text = format_log("keras", STEPS, TRAIN, VALIDATION).encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    status, output, _ = command("log", "-")
    assert status == 0 and "`val_loss` is best at epoch 12" in " ".join(output.split())
