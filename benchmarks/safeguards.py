"""Mutation test of the statistical safeguards: disabling any of them must make a test fail.

    python benchmarks/safeguards.py [WORD ...]

A control run first shows that the same tests pass on an unmodified copy.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parents[1]
INTERVALS = "metrics/test_intervals.py::test_"
HALVING = "tuning/test_successive_halving.py::test_"
USER_METRIC = "diagnosis/test_metric_and_split_options.py::test_"


class Mutation(NamedTuple):
    path: str  # within the package
    original: str
    replacement: str
    test_id: str  # within tests/


MUTATIONS = {
    "the winner is selected on its own test rows": Mutation(
        "stats/selection.py",
        "keepdims=True) - fold_losses",
        "keepdims=True) - 0 * fold_losses",
        HALVING + "best_of_equivalent_candidates_is_scored_without_selection_bias",
    ),
    "screening rows are tested again": Mutation(
        "tuning/successive_halving.py",
        "~np.isin(held_out.rows, self.screening_folds.test_rows)",
        "held_out.rows >= 0",
        HALVING + "screening_rows_are_excluded_from_the_final_test_under_repeated_folds",
    ),
    "no Holm correction": Mutation(
        "stats/two_sample_tests.py",
        " * (len(ordered) - rank)",
        "",
        "checks/shift/test_covariate_shift.py::test_no_false_positive_among_many_unshifted_columns",
    ),
    "AUC intervals are 100 times too narrow": Mutation(
        "metrics/classification.py",
        "sample.weights * (np.mean(gradients",
        "sample.weights / 100 * (np.mean(gradients",
        "metrics/test_metrics.py::test_influence_is_the_derivative_with_respect_to_row_weight",
    ),
    "repeated rows count as new rows": Mutation(
        "stats/intervals.py",
        "_compute_cluster_error(influence, clusters.units, unit_count)",
        "_compute_cluster_error(influence, np.arange(len(influence)), len(influence))",
        INTERVALS + "row_tested_ten_times_counts_once",
    ),
    "groups count as rows": Mutation(
        "data/cv_design.py",
        "return self.groups[rows]\n",
        "return rows\n",
        INTERVALS + "duplicates_within_a_group_do_not_narrow_the_interval",
    ),
    "z replaces t": Mutation(
        "stats/intervals.py",
        "stdtrit(degrees_of_freedom,",
        "stdtrit(1e9,",
        INTERVALS + "few_groups_give_the_t_interval_of_their_means",
    ),
    "few groups may agree by chance": Mutation(
        "stats/intervals.py",
        "max(unit_error.value, row_error.value)",
        "unit_error.value",
        INTERVALS + "equal_group_means_do_not_narrow_the_interval",
    ),
    "unstable fits are ignored": Mutation(
        "stats/intervals.py",
        "StandardError(excess_fold_error,",
        "StandardError(0,",
        INTERVALS + "variance_between_folds_widens_the_interval",
    ),
    "folds are independent": Mutation(
        "stats/intervals.py",
        "math.sqrt(variance_inflation)",
        "1.0",
        INTERVALS + "row_tested_ten_times_counts_once",
    ),
    "a count of errors has no floor": Mutation(
        "stats/intervals.py",
        "inflation, error_floor / scale",
        "inflation, 0",
        INTERVALS + "identical_labels_keep_an_error_floor_of_one_row",
    ),
    "winsorizing raises the gain": Mutation(
        "metrics/differences.py",
        "np.minimum(gains, cap)",
        "np.clip(gains, 0, abs(cap) + 1)",
        INTERVALS + "outlier_row_neither_hides_nor_creates_a_significant_gain",
    ),
    "found without significance": Mutation(
        "stats/significance.py", "effect.low > 0 and ", "", INTERVALS + "decision_needs_evidence"
    ),
    "found although immaterial": Mutation(
        "stats/significance.py",
        "MIN_RELATIVE_EFFECT = 0.05",
        "MIN_RELATIVE_EFFECT = 0.005",
        "checks/model_fit/test_underfit.py::test_clear_when_the_gain_is_significant_but_immaterial",
    ),
    "clear without ruling it out": Mutation(
        "stats/significance.py",
        "if effect.high < min_effect_size",
        "if effect.value < min_effect_size",
        INTERVALS + "decision_needs_evidence",
    ),
    "no signal from too few rows": Mutation(
        "checks/model_fit/no_signal.py",
        "classify_effect(gain, min_effect_size) == Decision.RULED_OUT",
        "True",
        "checks/model_fit/test_no_signal.py::test_not_found_on_too_few_rows",
    ),
    "tiny folds are averaged": Mutation(
        "metrics/base.py",
        "if not self._needs_pooling(predictions):",
        "if True:",
        USER_METRIC + "folds_too_small_for_the_metric_are_pooled",
    ),
    "compare ignores that it selects the best": Mutation(
        "analysis/comparison.py",
        "compute_bonferroni_level(math.comb(len(results) - len(failed), 2))",
        "0.95",
        USER_METRIC + "comparison_corrects_for_selecting_the_best",
    ),
    "the surrogate loss decides, not the metric": Mutation(
        "tuning/trial.py",
        "metric or self.validator.metric, level",
        "metric or self.validator.surrogate, level",
        "checks/model_fit/test_over_regularized.py::"
        "test_not_found_under_a_metric_that_is_invariant_to_the_penalty",
    ),
    "a repair may improve the score": Mutation(
        "checks/measurements/optimism.py",
        " or not self.is_materially_worse(1)",
        "",
        "checks/leakage/test_time_leak.py::"
        "test_inconclusive_when_later_rows_are_easier_despite_a_paired_loss",
    ),
    "a paired loss contradicts the reported scores": Mutation(
        "checks/leakage/time_leak.py",
        "Decision.UNDECIDED if paired_decision == Decision.DETECTED else paired_decision",
        "paired_decision",
        "checks/leakage/test_time_leak.py::"
        "test_inconclusive_when_later_rows_are_easier_despite_a_paired_loss",
    ),
    "a failed split clears": Mutation(
        "checks/measurements/optimism.py",
        "StrictSplitResult(Decision.UNDECIDED, error=",
        "StrictSplitResult(Decision.RULED_OUT, error=",
        "checks/leakage/test_group_leak.py::test_inconclusive_when_grouped_refit_fails",
    ),
    "a slice is tested on the rows that selected it": Mutation(
        "checks/model_fit/weak_subgroup.py",
        "mask & is_train, mask & ~is_train",
        "mask & is_train, mask & is_train",
        "checks/model_fit/test_weak_subgroup.py",
    ),
    "rows of negligible weight count in full": Mutation(
        "data/dataset.py",
        "MIN_RELATIVE_WEIGHT = 1e-3",
        "MIN_RELATIVE_WEIGHT = 0",
        USER_METRIC + "rows_of_negligible_weight_are_dropped",
    ),
    "the last class is the positive one": Mutation(
        "data/input_validation.py",
        "int(2 * y.sum() <= len(y))",
        "1",
        USER_METRIC + "positive_class_is_one_or_else_the_rarer",
    ),
}


def run_tests(test_ids, mutation=None):
    """Return pytest's exit code for `test_ids` on a copy of the package, with `mutation` applied if given."""
    with TemporaryDirectory() as directory:
        package = shutil.copytree(ROOT / "src" / "whyfit", Path(directory, "whyfit"))
        if mutation:
            source = (package / mutation.path).read_text()
            if mutation.original not in source:
                sys.exit(f"{mutation.path} does not contain {mutation.original!r}")
            (package / mutation.path).write_text(source.replace(mutation.original, mutation.replacement, 1))
        command = [sys.executable, "-m", "pytest", "-qx", *(f"tests/{test_id}" for test_id in test_ids)]
        environment = {**os.environ, "PYTHONPATH": directory}
        return subprocess.run(command, env=environment, capture_output=True, cwd=ROOT).returncode


def main():
    words = sys.argv[1:] or [""]
    mutations = {name: entry for name, entry in MUTATIONS.items() if any(word in name for word in words)}
    if run_tests(sorted({mutation.test_id for mutation in mutations.values()})) != pytest.ExitCode.OK:
        sys.exit("control run: the tests fail without any mutation")
    print("control run: the tests pass without a mutation", flush=True)
    survivors = [
        name
        for name, mutation in mutations.items()
        if run_tests([mutation.test_id], mutation) != pytest.ExitCode.TESTS_FAILED
    ]
    for name in survivors:
        print("not detected:", name)
    print(f"{len(mutations) - len(survivors)} of {len(mutations)} disabled safeguards fail a test")
    sys.exit(bool(survivors))


if __name__ == "__main__":
    main()
