"""`label-shift`: the class frequencies have changed, and the class-conditional distributions have not."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whyfit.arrays import Array
from whyfit.checks.base import Check, CheckDescription, CheckResult, Limit, Stage
from whyfit.checks.case import Case
from whyfit.checks.measurements.reference_current import ReferenceCurrentPair
from whyfit.checks.precedence import GAP_CAUSES
from whyfit.checks.preconditions import HAS_CLASSES, HAS_PERIODS
from whyfit.checks.shift import decomposition
from whyfit.checks.thresholds import SIGNIFICANCE_LEVEL
from whyfit.metrics.differences import compute_mean_gap, compute_paired_gain
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.predictions import Predictions
from whyfit.results.codes import FindingCode
from whyfit.stats.estimate import Estimate
from whyfit.stats.intervals import compute_bonferroni_level
from whyfit.stats.significance import Decision, classify_effect
from whyfit.stats.two_sample_tests import compare_distributions

MAX_COMPARED_COLUMNS, MAX_COMPARED_CLASSES = 20, 10  # in the tests of the class-conditional distributions
MIN_UNCHANGED_P_VALUE = 0.05  # above it, those tests show no sign of a change


@dataclass(frozen=True)
class LabelShiftEvidence:
    """The frequencies of the class that grew most, and the tests that followed if it grew significantly."""

    class_index: int
    reference_frequency: float
    current_frequency: float
    are_classes_unchanged: bool | None = None  # None if the frequencies do not differ significantly
    rescaling_gain: Estimate | None = None  # of prior correction, if that is significant and material


def check_label_shift(case: Case) -> CheckResult:
    """Test whether only the class frequencies differ in the current rows, and whether that costs score."""
    pair, y_true = case.periods, case.dataset.y[case.periods.rows]
    before, after = map(_compute_class_frequencies, pair.samples)
    class_index = int(np.argmax(np.sqrt(after) - np.sqrt(before)))  # roots have equal variances
    evidence = LabelShiftEvidence(class_index, before[class_index], after[class_index])
    level = compute_bonferroni_level(len(case.dataset.classes) - 1, 1 - SIGNIFICANCE_LEVEL)
    if compute_mean_gap(*pair.samples, (y_true == class_index).astype(float), level).low <= 0:
        return CheckResult(Decision.RULED_OUT, evidence)
    evidence = replace(evidence, are_classes_unchanged=_are_classes_unchanged(pair, y_true))
    if not evidence.are_classes_unchanged:
        return CheckResult(Decision.RULED_OUT, evidence)
    if (proba := pair.current.said.proba) is not None:
        rescaled = proba * after / before
        output = ModelOutput.from_probabilities(rescaled / rescaled.sum(axis=1, keepdims=True))
        gain = compute_paired_gain(pair.current, pair.current.with_output(output), case.metric)
        if classify_effect(gain, case.compute_min_effect_size(pair.current)) == Decision.DETECTED:
            return decomposition.make_shift_result(case, replace(evidence, rescaling_gain=gain), gain)
    if pair.is_significantly_worse or (
        pair.is_gap_visible_in_metric
        and pair.is_probably_worse
        and pair.compute_composition_effect(y_true).low > 0
    ):
        return decomposition.make_shift_result(case, evidence, pair.metric_gap)
    return decomposition.make_no_gap_result(case, evidence)


def _compute_class_frequencies(sample: Predictions) -> Array:
    """Return the weighted class frequencies of `sample`, smoothed by half a row so that none is zero."""
    weights = sample.weights / sample.weights.mean()
    counts = np.bincount(sample.y_true, weights, len(sample.dataset.classes)) + 0.5
    return np.asarray(counts / counts.sum())


def _are_classes_unchanged(pair: ReferenceCurrentPair, y_true: Array) -> bool:
    """Return whether the features and predictions show no shift within classes, unlike across them."""
    output, class_counts = (
        ModelOutput.from_parts([sample.said for sample in pair.samples]),
        np.bincount(y_true),
    )
    columns = [
        *(pair.features[name] for name in pair.shifted_columns[:MAX_COMPARED_COLUMNS]),
        pd.Series(output.value if output.proba is None else output.proba[:, class_counts.argmax()]),
    ]
    marginal_p_value = min(pair.compare_column(column)[1] for column in columns)
    p_values = [
        compare_distributions(column[y_true == class_index], pair.is_current[y_true == class_index])[1]
        for class_index in np.argsort(-class_counts)[:MAX_COMPARED_CLASSES]
        for column in columns
    ]
    conditional_p_value = min(p_values) * len(p_values)  # the Bonferroni correction
    return bool(conditional_p_value > max(SIGNIFICANCE_LEVEL, min(marginal_p_value, MIN_UNCHANGED_P_VALUE)))


CHECK = Check(
    code=FindingCode.LABEL_SHIFT,
    stage=Stage.SHIFT,
    description=CheckDescription(
        headline="Your {score} suffers because the classes have different shares in the rows it is tested on",
        meaning="The classes' shares have changed.",
        test="Each class still looks as it did.",
        action="Rescale the probabilities by the new shares.",
        lesson="playbook",
    ),
    examine=check_label_shift,
    preconditions=(HAS_CLASSES, HAS_PERIODS),
    fault_kinds=("class-frequencies", "class-conditionals"),
    limits=(
        decomposition.CURRENT_ROW_LIMIT,
        # Only a change that these tests find rules label shift out, so skipping some cannot hide it.
        Limit(
            "columns", MAX_COMPARED_COLUMNS, decomposition.count_shifted_columns, "class-conditionals", False
        ),
        Limit(
            "classes",
            MAX_COMPARED_CLASSES,
            lambda case: len(case.dataset.classes),
            "class-conditionals",
            False,
        ),
    ),
    covered_by=GAP_CAUSES,
)
