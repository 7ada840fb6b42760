"""Measure how often a diagnosis detects a common mistake that was injected into a real table.

python benchmarks/mistakes.py [--runs 3] [--seed N] [--only WORD ...] [--jobs N] [--list | --unmodified]

A mistake counts once plain refits show that it adds or hides 10% of the loss. It is detected if its code is
among the first two findings, with its column. To replay a run, with benchmarks/ on the path:

    call, diagnosis = mistakes.replay_run("values: mistyped inputs", 7)
"""

import argparse
import hashlib
import secrets
import tempfile
import warnings
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import sklearn
from holdout_tables import MODEL_FACTORIES, build_pipeline, list_table_names, load_holdout_table
from joblib import Parallel, delayed
from real_data_faults import INJECTOR_BY_VARIANT
from scorecard import format_rate
from threadpoolctl import threadpool_limits

import whyfit

MAX_ATTEMPTS = 150  # some variants have a material effect on few tables, and with one model family
# These findings are false positives on the unmodified tables.
FALSE_POSITIVE_CODES = {
    *("target-leak", "duplicates", "group-leak", "time-leak", "fitted-before-split"),
    *("bad-split", "no-signal"),
}


def _sample_call(variant, seed, attempt):
    return INJECTOR_BY_VARIANT[variant](np.random.default_rng([seed, attempt, zlib.crc32(variant.encode())]))


def _find_verified_attempt(variant, seed):
    """Return the index of the first attempt whose fault has a material effect, or None."""
    for attempt in range(MAX_ATTEMPTS):
        call = _sample_call(variant, seed, attempt)
        if call is not None and call.has_material_effect():
            return attempt
    return None


def _get_cache_directory():
    """Return a directory that is specific to the injectors' source and to the library versions."""
    root = Path(__file__).parent
    paths = root / "holdout_tables.py", *sorted(root.glob("real_data_faults/*.py"))
    key = repr(([path.read_bytes() for path in paths], MAX_ATTEMPTS, sklearn.__version__, np.__version__))
    return Path(tempfile.gettempdir()) / "whyfit-mistakes" / hashlib.sha256(key.encode()).hexdigest()[:16]


def inject_fault(variant, seed):
    """Return the verified `FaultyCall` of `variant` and `seed`, or None if no attempt has a material effect.

    The index of the verified attempt is cached on disk.
    """
    cache_path = _get_cache_directory() / f"{zlib.crc32(variant.encode())}-{seed}"
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        if not cache_path.exists():
            attempt = _find_verified_attempt(variant, seed)
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            cache_path.write_text("" if attempt is None else str(attempt))
        cached_attempt = cache_path.read_text()
        return _sample_call(variant, seed, int(cached_attempt)) if cached_attempt else None


def diagnose_serially(model, X, y, **options):
    with threadpool_limits(1):
        return whyfit.diagnose(model, X, y, n_jobs=1, progress=False, **options)


def replay_run(variant, seed):
    """Return the `FaultyCall` and the diagnosis of one run."""
    call = inject_fault(variant, seed)
    if call is None:
        raise LookupError(f"No attempt of {variant!r} has a material effect with seed {seed}.")
    return call, diagnose_serially(call.model, call.X, call.y, **call.options)


def is_detected(call, diagnosis):
    """Return whether one of the first two findings has the code of `call` and one of its columns."""
    return any(
        finding.code == call.code and (not call.columns or set(call.columns) & set(finding.columns))
        for finding in diagnosis.found[:2]
    )


def format_findings(findings):
    """Return the code and the columns of each of `findings`, on one line."""
    return ", ".join(f"{finding.code}{list(finding.columns) or ''}" for finding in findings) or "nothing"


def run_variant(variant, seed):
    """Return `variant`, whether its fault was detected (None if unverified), and a message if it was not."""
    call = inject_fault(variant, seed)
    if call is None:
        return variant, None, f"UNVERIFIED ({variant!r}, {seed})"
    prefix = f"MISS replay_run({variant!r}, {seed}) | {call.description} | expected {format_findings([call])}"
    try:
        diagnosis = diagnose_serially(call.model, call.X, call.y, **call.options)
    except Exception as error:  # an exception counts as a miss, and must not stop the other runs
        return variant, False, f"{prefix} | raised {error!r}"
    if is_detected(call, diagnosis):
        return variant, True, ""
    outcome_by_code = {finding.code: f"{finding.status}: {finding.message}" for finding in diagnosis.findings}
    outcome = " ".join(outcome_by_code.get(call.code, "no such check").split())
    return variant, False, f"{prefix} | found {format_findings(diagnosis.found)} | {outcome}"


def print_detection_rates(variants, seeds, parallel):
    hits_by_variant = {variant: [] for variant in variants}
    calls = (delayed(run_variant)(variant, seed) for seed in seeds for variant in variants)
    for variant, is_hit, message in parallel(calls):
        hits_by_variant[variant].append(is_hit)
        if message:
            print(message, flush=True)
    print()
    for variant, hits in hits_by_variant.items():
        print(f"{variant:66}{format_rate(hits):>18}")
    print(
        "\namong the first two findings:",
        format_rate(hit for hits in hits_by_variant.values() for hit in hits),
    )


def describe_run(variant, seed):
    """Return a line that describes the injected fault of one run."""
    call = inject_fault(variant, seed)
    return f"({variant!r}, {seed}) | {'UNVERIFIED' if call is None else call.description}"


def diagnose_unmodified(table_name, family):
    """Return the diagnosis of a model of `family` on a table without an injected fault."""
    table = load_holdout_table(table_name)
    return diagnose_serially(build_pipeline(family, table.task, table.X), table.X, table.y)


def print_false_positive_rate(runs, parallel):
    has_false_positive, code_counts = [], Counter()
    for run, diagnosis in zip(
        runs, parallel(delayed(diagnose_unmodified)(*run) for run in runs), strict=True
    ):
        code_counts.update(finding.code for finding in diagnosis.found)
        false_positives = [finding for finding in diagnosis.found if finding.code in FALSE_POSITIVE_CODES]
        has_false_positive.append(bool(false_positives))
        for finding in false_positives:
            details = f"{format_findings([finding])} | {finding.message}"
            print(f"FALSE POSITIVE diagnose_unmodified{run} | {details}", flush=True)
    print(
        "\nall findings:", ", ".join(f"{code} {count}" for code, count in code_counts.most_common()) or "none"
    )
    print("runs that report a leak, a bad split or no signal:", format_rate(has_false_positive))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=3, help="of each variant, with consecutive seeds")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="random by default")
    parser.add_argument(
        "--only", nargs="+", default=[""], help="variants, or tables and models, with these words"
    )
    parser.add_argument("--jobs", type=int, default=-1)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--list", action="store_true", help="verify and list the faults without diagnosing")
    mode.add_argument("--unmodified", action="store_true", help="count false positives without any fault")
    arguments = parser.parse_args()
    parallel = Parallel(arguments.jobs, return_as="generator")

    def is_selected(name):
        return any(word in name for word in arguments.only)

    if arguments.unmodified:
        runs = [(name, family) for name in list_table_names() for family in MODEL_FACTORIES]
        print_false_positive_rate([run for run in runs if is_selected(" ".join(run))], parallel)
        return
    print("seed", arguments.seed)
    variants = list(filter(is_selected, INJECTOR_BY_VARIANT))
    seeds = range(arguments.seed, arguments.seed + arguments.runs)
    if arguments.list:
        for line in parallel(delayed(describe_run)(variant, seed) for seed in seeds for variant in variants):
            print(line, flush=True)
    else:
        print_detection_rates(variants, seeds, parallel)


if __name__ == "__main__":
    main()
