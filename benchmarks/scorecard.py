"""Measure the detection rate, the false positive rate and the coverage of gains on generated scenarios.

python benchmarks/scorecard.py [--runs 5] [--seed N] [--only WORD ...]
"""

import argparse
import secrets
import zlib
from collections import Counter
from dataclasses import dataclass
from time import process_time

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import is_classifier
from synthetic_faults import BUILDER_BY_VARIANT
from synthetic_faults.losses import TEST_ROW_COUNT, compute_test_loss
from synthetic_faults.options import add_random_options, use_random_scoring
from threadpoolctl import threadpool_limits

import whyfit
from whyfit.checks import load_checks

MAX_ATTEMPTS = 25  # to sample a scenario that passes its verification
# The fits of these models are equivariant under a rescaling of the target.
SCALE_INVARIANT_VARIANTS = (
    *("fit: heavy ridge", "fit: line through a curve", "fit: stump", "fit: unpruned tree"),
    *("fit: one neighbour", "healthy_fit: correct line"),
)
TARGET_SCALES = (1e-4, 1e6)


@dataclass(frozen=True)
class RunResult:
    variant: str
    seed: tuple[int, int]
    row_count: int
    seconds: float
    options: list[str]
    found_codes: list[str]
    is_detected: dict[str, bool]  # by expected code; empty for a healthy scenario
    spurious_codes: list[str]
    is_gain_covered: bool | None
    is_scale_invariant: list[bool]  # for each of `TARGET_SCALES`; empty if the model's fit is not

    @property
    def is_correct(self):
        has_expected_findings = all(self.is_detected.values()) if self.is_detected else not self.found_codes
        return (
            has_expected_findings
            and not self.spurious_codes
            and self.is_gain_covered is not False
            and all(self.is_scale_invariant)
        )


def make_variant_rng(variant, seed):
    """Return the random generator of the run of `variant` with `seed`, a pair of integers."""
    return np.random.default_rng([*seed, zlib.crc32(variant.encode())])


def sample_scenario(variant, rng):
    """Return the first verified scenario of `variant` with random options, or None after `MAX_ATTEMPTS`."""
    scenario = next(filter(None, (BUILDER_BY_VARIANT[variant](rng) for _ in range(MAX_ATTEMPTS))), None)
    return scenario and add_random_options(rng, scenario)


def diagnose_scenario(scenario, y):
    """Return the diagnosis of `scenario` with `y` as its target."""
    return whyfit.diagnose(scenario.model, scenario.X, y, n_jobs=1, progress=False, **scenario.options)


def get_found_codes(diagnosis):
    return [finding.code for finding in diagnosis.found]


def run_variant(variant, seed):
    """Return the `RunResult` of one scenario of `variant`, or None if no scenario passed its verification."""
    rng = make_variant_rng(variant, seed)
    with threadpool_limits(1), use_random_scoring(rng):
        if (scenario := sample_scenario(variant, rng)) is None:
            return None
        start_time = process_time()
        diagnosis = diagnose_scenario(scenario, scenario.y)
        seconds = process_time() - start_time
        columns_by_top_code = {finding.code: finding.columns for finding in diagnosis.found[:2]}
        is_rescaled = variant in SCALE_INVARIANT_VARIANTS and not is_classifier(scenario.model)
        return RunResult(
            variant,
            seed,
            len(scenario.y),
            seconds,
            options=[
                f"{name}={value}" if name in ("scoring", "cv") else name
                for name, value in scenario.options.items()
            ],
            found_codes=get_found_codes(diagnosis),
            is_detected={
                code: code in columns_by_top_code and set(columns) <= set(columns_by_top_code[code])
                for code, columns in scenario.expected.items()
            },
            spurious_codes=find_spurious_codes(scenario, diagnosis),
            is_gain_covered=is_true_gain_covered(scenario, diagnosis),
            is_scale_invariant=[
                get_found_codes(diagnose_scenario(scenario, scenario.y * scale)) == get_found_codes(diagnosis)
                for scale in (TARGET_SCALES if is_rescaled else ())
            ],
        )


def find_spurious_codes(scenario, diagnosis):
    """Return the codes that were found beside the injected faults and are known to be wrong.

    The evaluation has no fault but the injected one. The model can have others, so a further finding about
    the model is spurious only if its fix gains nothing on a test set.
    """
    fix_by_name = {fix.name: fix for fix in diagnosis.fixes}
    has_test_set = scenario.sample_rows is not None

    def is_spurious(finding):
        if not finding.fix:
            return finding.code != "weak-subgroup" or has_test_set
        return has_test_set and compute_true_gain(scenario, fix_by_name[finding.fix]) <= 0

    return [
        finding.code
        for finding in diagnosis.found
        if scenario.expected and finding.code not in scenario.expected and is_spurious(finding)
    ]


def compute_true_gain(scenario, fix):
    """Return the gain of `fix` on a new test set, in the diagnosis' metric, after fitting on all rows."""
    test_set = scenario.sample_rows(5 * TEST_ROW_COUNT)
    before, after = (
        compute_test_loss(model, (scenario.X, scenario.y), test_set, scenario.model)
        for model in (scenario.model, fix.estimator)
    )
    is_rmse = not is_classifier(scenario.model) and "scoring" not in scenario.options
    return np.sqrt(before) - np.sqrt(after) if is_rmse else before - after


def is_true_gain_covered(scenario, diagnosis):
    """Return whether the first fix's interval contains its true gain, or None if that cannot be measured."""
    if scenario.sample_rows is None or not diagnosis.fixes or diagnosis.repaired:
        return None
    fix = diagnosis.fixes[0]
    return bool(fix.gain.low <= compute_true_gain(scenario, fix) <= fix.gain.high)


def format_rate(outcomes):
    """Return the rate of true values among the `outcomes` that are not None, such as "3/4 = 75.0%"."""
    outcomes = [outcome for outcome in outcomes if outcome is not None]
    return f"{sum(outcomes)}/{len(outcomes)} = {np.mean(outcomes):.1%}" if outcomes else "none"


def print_report(runs):
    faulty, healthy = [run for run in runs if run.is_detected], [run for run in runs if not run.is_detected]
    false_positives = Counter(code for run in healthy for code in run.found_codes)
    print(f"\n{'code':24}{'detected':>20}{'false positives':>20}")
    for code in load_checks():
        detection_rate = format_rate(run.is_detected.get(code) for run in faulty)
        print(f"{code:24}{detection_rate:>20}{f'{false_positives[code]}/{len(healthy)}':>20}")
    outcomes_by_label = {
        "\ninjected faults among the first two findings": [
            hit for run in faulty for hit in run.is_detected.values()
        ],
        "healthy runs with any finding": [bool(run.found_codes) for run in healthy],
        "faulty runs with a spurious finding": [bool(run.spurious_codes) for run in faulty],
        "first fix's interval covers its true gain": [run.is_gain_covered for run in runs],
        "findings unchanged by the target's units": [same for run in runs for same in run.is_scale_invariant],
    }
    for label, outcomes in outcomes_by_label.items():
        print(f"{label}: {format_rate(outcomes)}")
    print(f"{min(run.row_count for run in runs):,} to {max(run.row_count for run in runs):,} rows")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="of each variant")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="random by default")
    parser.add_argument("--only", nargs="*", default=[""], help="variants whose names contain one of these")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    print("seed", arguments.seed)
    calls = (
        delayed(run_variant)(variant, (arguments.seed, index))
        for index in range(arguments.runs)
        for variant in BUILDER_BY_VARIANT
        if any(word in variant for word in arguments.only)
    )
    runs = []
    for run in filter(None, Parallel(arguments.jobs, return_as="generator")(calls)):
        runs.append(run)
        if not run.is_correct:
            print(run)
    print_report(runs)


if __name__ == "__main__":
    main()
