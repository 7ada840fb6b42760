"""Record the statuses, scores and fixes of a fixed set of runs, or compare them with the recording.

    python benchmarks/behavior.py [--record] [--only WORD ...]

The runs cover the public tables, the public logs and one seed of each scorecard. A refactoring must change
none of them. Record again only in a commit that is meant to change behavior, and review the difference.
"""

import argparse
import json
import math
import sys
import warnings
from pathlib import Path

import changes
import holdout_tables
import logs
import mistakes
import numpy as np
import scorecard
import tables
from joblib import Parallel, delayed
from real_data_faults import INJECTOR_BY_VARIANT
from synthetic_faults import BUILDER_BY_VARIANT
from synthetic_faults.options import use_random_scoring
from threadpoolctl import threadpool_limits

import whyfit

RECORDING_PATH = Path(__file__).with_suffix(".jsonl")
SEED = 21
MAX_TABLE_ROWS = 6_000  # the leading rows, which keep a table's order and bound the run time
RELATIVE_TOLERANCE = 1e-6  # allows for another BLAS kernel
SERIAL = {"n_jobs": 1, "progress": False}


def make_table_calls(name):
    X, y, task = tables.load_table(name)
    for preset in ("linear", "boosting"):
        arguments = (whyfit.preset(preset, task), X[:MAX_TABLE_ROWS], y[:MAX_TABLE_ROWS])
        yield preset, "diagnose", arguments, SERIAL


def make_public_log_calls(name):
    yield "", "diagnose_log", (tables.DATA_DIRECTORY / name,), {}


def make_generated_log_calls(code):
    rng = np.random.default_rng([SEED, logs.LOG_CODES.index(code)])
    for index in range(10):
        yield str(index), "diagnose_log", (logs.generate_log(code, rng),), {}


def make_scorecard_calls(variant):
    rng = scorecard.make_variant_rng(variant, (SEED, 0))
    with use_random_scoring(rng):
        scenario = scorecard.sample_scenario(variant, rng)
    if scenario is not None:
        yield "", "diagnose", (scenario.model, scenario.X, scenario.y), {**SERIAL, **scenario.options}


def make_mistake_calls(variant):
    if (call := mistakes.inject_fault(variant, SEED)) is not None:
        yield "", "diagnose", (call.model, call.X, call.y), {**SERIAL, **call.options}


def make_change_calls(name):
    for index, (change_name, _, before, after, columns) in enumerate(
        changes.generate_table_pairs(name, SEED)
    ):
        yield change_name, "diff", (before, after, "truth", columns), {}
        if index == 0:
            features = after.drop(columns=["truth", *columns])
            yield "predictions", "diagnose_predictions", (after["truth"], after[columns], features), {}


def list_groups():
    """Return the generator of calls and its argument, by the name of each group of runs."""
    log_names = [
        str(path.relative_to(tables.DATA_DIRECTORY))
        for path in sorted(tables.DATA_DIRECTORY.glob("*logs/*/"))
    ]
    suites = {
        "table": (make_table_calls, tables.TABLES),
        "public log": (make_public_log_calls, log_names),
        "generated log": (make_generated_log_calls, logs.LOG_CODES),
        "scorecard": (make_scorecard_calls, BUILDER_BY_VARIANT),
        "mistake": (make_mistake_calls, INJECTOR_BY_VARIANT),
        "change": (make_change_calls, holdout_tables.list_table_names()),
    }
    return {f"{suite} {key}": (make, key) for suite, (make, keys) in suites.items() for key in keys}


def summarize_result(saved):
    """Return the statuses, scores and fixes in a result's `to_dict()`, without text or timings."""
    score_names = ("validation", "repaired", "baseline", "before", "after", "best_step", "best_value")
    return {
        **{name: saved[name] for name in score_names if name in saved},
        "statuses": {finding["code"]: finding["status"] for finding in saved["findings"]},
        "found": [
            [finding["code"], finding["columns"], finding["effect"] and finding["effect"]["value"]]
            for finding in saved["findings"]
            if finding["status"] == "found"
        ],
        "fixes": [[fix["name"], fix["status"], fix["gain"]["value"]] for fix in saved.get("fixes", ())],
    }


def run_group(group_name, make_calls, key):
    """Return the summary of each of the group's runs, by the run's name."""
    summaries = {}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for suffix, function_name, arguments, keywords in make_calls(key):
            try:
                summary = summarize_result(getattr(whyfit, function_name)(*arguments, **keywords).to_dict())
            except whyfit.InputError:
                summary = {"refused": True}
            summaries[f"{group_name} {suffix}".strip()] = summary
    return summaries


def find_differences(actual, expected, path=""):
    """Yield a line for each value that differs between two JSON documents."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        for key in sorted(actual.keys() | expected.keys()):
            yield from find_differences(actual.get(key), expected.get(key), f"{path}.{key}")
    elif isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            yield from find_differences(*pair, f"{path}[{index}]")
    elif actual != expected and not (
        isinstance(actual, float)
        and isinstance(expected, float)
        and math.isclose(actual, expected, rel_tol=RELATIVE_TOLERANCE, abs_tol=1e-12)
    ):
        yield f"{path}: {actual!r}, expected {expected!r}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--record", action="store_true", help="replace the recording of the selected runs")
    parser.add_argument("--only", nargs="+", default=[""], help="groups whose names contain one of these")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    recording = dict(map(json.loads, RECORDING_PATH.read_text().splitlines()))
    calls = (
        delayed(run_group)(name, *group)
        for name, group in list_groups().items()
        if any(word in name for word in arguments.only)
    )
    actual = {name: summary for group in Parallel(arguments.jobs)(calls) for name, summary in group.items()}
    differences = list(find_differences(actual, {name: recording.get(name) for name in actual}))
    print(*differences, f"{len(actual)} runs, {len(differences)} differences", sep="\n")
    if arguments.record:
        RECORDING_PATH.write_text("".join(json.dumps(item) + "\n" for item in (recording | actual).items()))
    sys.exit(bool(differences) and not arguments.record)


if __name__ == "__main__":
    main()
