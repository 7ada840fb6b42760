"""Hypotheses about how the current rows were preprocessed differently, each with its inverse transform."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from whyfit.arrays import BoolArray, FloatArray
from whyfit.checks.measurements.reference_current import ReferenceCurrentPair
from whyfit.checks.thresholds import MAX_DISCRETE_LEVELS
from whyfit.data.column_corrections import snap_to_reference, to_floats
from whyfit.stats.two_sample_tests import compute_ks_distance

KS_TOLERANCE = 0.04  # the Kolmogorov-Smirnov (KS) distance that an approximate inverse may leave
KS_CRITICAL_VALUE = 2.0  # of the scaled KS statistic, at p < 0.001
KS_SIMPLICITY_MARGIN = 1.0  # of the scaled KS statistic; a simpler map that is worse by less is preferred
MATCHING_QUANTILES = np.linspace(0.01, 0.99, 40)  # at which every pair of columns is compared
QUANTILES = np.linspace(0.05, 0.95, 19)
MIN_MISMATCH_DISTANCE = 0.3  # the KS distance of a column that evidently holds another column's values
# A population seldom changes by such a factor, or such a KS distance, and keeps its shape.
MIN_UNAMBIGUOUS_FACTOR, MIN_UNAMBIGUOUS_DISTANCE = 2.0, 0.85
SCALER_TOLERANCE = 1e-6  # the rounding error of float32
MAX_TIED_FRACTION = 0.1  # with more rows at one value, ranks cannot be matched


@dataclass(frozen=True, eq=False)
class InverseTransform:
    """A hypothesized preprocessing mismatch, and the parameters of its inverse."""

    kind: Literal["permutation", "separate_scaler", "joint_affine", "affine", "monotonic", "recoding"]
    columns: tuple[str, ...]
    corrections: dict[str, Any]  # the keyword arguments of `correct_columns`
    is_unambiguous: bool = True  # no real shift looks like this, so it counts even without a model to test it
    is_approximate: bool = False  # it leaves a difference in shape, which a monotonic map would remove


def propose_inverse_transforms(
    pair: ReferenceCurrentPair, full_table: pd.DataFrame, is_current_in_full: BoolArray
) -> Iterator[InverseTransform]:
    """Yield transforms that map each shifted column of `pair` back, the simplest first.

    Their parameters come from the rows of `pair`. Only the traces of a scaler need the `full_table`.
    """
    table, is_current = pair.features[pair.is_uniform], pair.is_current[pair.is_uniform]
    numeric = {
        name: values
        for name in pair.shifted_columns
        if table[name].dtype.kind in "iuf"
        and all(map(len, _split_finite(values := to_floats(table[name]), is_current)))
    }
    yield from _invert_permutation(numeric, is_current)
    yield from (
        inverse
        for inverse in _invert_separate_scaler(full_table, is_current_in_full)
        if set(inverse.columns) <= set(table)
    )
    affine = {
        name: inverse
        for name, values in numeric.items()
        if (inverse := _invert_affine(name, values, is_current))
    }
    if len(affine) > 2:  # as when a scaler was applied to one table only
        parameters = {name: each.corrections["scales_and_offsets"][name] for name, each in affine.items()}
        is_unambiguous = all(inverse.is_unambiguous for inverse in affine.values())
        yield InverseTransform(
            "joint_affine", tuple(affine), {"scales_and_offsets": parameters}, is_unambiguous
        )
    for name in pair.shifted_columns:
        if is_discrete := name not in numeric or table[name].nunique() <= MAX_DISCRETE_LEVELS:
            yield from _invert_recoding(name, table[name], is_current)
        if not is_discrete and (name not in affine or affine[name].is_approximate):
            yield from _invert_monotonic(name, numeric[name], is_current)
        if name in affine:
            yield affine[name]


def find_separately_scaled_columns(table: pd.DataFrame, is_current: BoolArray) -> list[str]:
    """Return the columns that are exactly min-max scaled or standardized within each of the two samples.

    That takes two separately fitted scalers. A single such column may be a coincidence, and is not returned.
    """
    masks = sorted((~is_current, is_current), key=np.count_nonzero)  # the smaller sample usually decides
    samples = [np.flatnonzero(mask) for mask in masks]

    def is_scaled_twice(column: pd.Series) -> bool:
        first = _identify_scalers(to_floats(column.take(samples[0])))
        return bool(first and first & _identify_scalers(to_floats(column.take(samples[1]))))

    names = [
        str(name)
        for name, column in table.items()
        if column.dtype.kind in "iuf"
        and is_scaled_twice(column)
        and len(np.unique(to_floats(column))) > MAX_DISCRETE_LEVELS
    ]
    return names if len(names) > 1 else []


def _identify_scalers(values: FloatArray) -> set[str]:
    """Return the scalers that `values` could be the exact output of."""
    if not len(values := _drop_non_finite(values)):
        return set()
    statistics = {"min-max": (values.min(), values.max()), "standard": (values.mean(), values.std())}
    return {
        name for name, (zero, one) in statistics.items() if max(abs(zero), abs(one - 1)) < SCALER_TOLERANCE
    }


def _invert_permutation(numeric: dict[str, FloatArray], is_current: BoolArray) -> Iterator[InverseTransform]:
    """Yield the reordering that assigns each column's reference values the most similar current column."""
    if len(names := list(numeric)) < 2:
        return
    references, currents = (
        [np.sort(_drop_non_finite(values[mask])) for values in numeric.values()]
        for mask in (~is_current, is_current)
    )
    # The KS distance of every pair of columns, evaluated only at the quantiles of the reference column.
    grid = np.array([np.quantile(values, MATCHING_QUANTILES, method="lower") for values in references])
    expected = np.array(
        [
            values.searchsorted(row, "right") / len(values)
            for values, row in zip(references, grid, strict=True)
        ]
    )
    distances = [
        np.abs(values.searchsorted(grid, "right") / len(values) - expected).max(axis=1) for values in currents
    ]
    _, assignment = linear_sum_assignment(np.transpose(distances))
    sources = {
        name: names[index] for name, index in zip(names, assignment, strict=True) if names[index] != name
    }
    matches = [
        _has_same_distribution(numeric[name][~is_current], numeric[source][is_current])
        for name, source in sources.items()
    ]
    if sum(matches) > len(matches) / 2:
        yield InverseTransform(
            "permutation",
            tuple(sources),
            {"sources": sources},
            is_unambiguous=max(map(compute_ks_distance, references, currents)) > MIN_MISMATCH_DISTANCE,
        )


def _invert_separate_scaler(table: pd.DataFrame, is_current: BoolArray) -> Iterator[InverseTransform]:
    """Yield the linear maps that align the central quantiles of separately scaled columns.

    The two scalers differ only by sampling error in the extremes, so this inverts the second one.
    """
    parameters = {}
    for name in find_separately_scaled_columns(table, is_current):
        samples = _split_finite(to_floats(table[name]), is_current)
        reference, current = (np.quantile(sample, QUANTILES) for sample in samples)
        if np.ptp(current) and np.ptp(reference):
            slope, intercept = np.polyfit(current, reference, 1)
            parameters[name] = _round_parameters(1 / slope, -intercept / slope)
    if parameters:
        yield InverseTransform("separate_scaler", tuple(parameters), {"scales_and_offsets": parameters})


def _round_parameters(scale: float, offset: float) -> tuple[float, float]:
    """Return `scale` and `offset` with 10 significant digits, which even a timestamp's offset keeps."""
    return float(f"{scale:.10g}"), float(f"{offset:.10g}")


def _invert_affine(name: str, values: FloatArray, is_current: BoolArray) -> InverseTransform | None:
    """Return the simplest scale, offset, or both, whose inverse makes the two distributions equal, if any."""
    reference, current = _split_finite(values, is_current)
    spreads = [np.ptp(np.quantile(sample, [0.1, 0.9])) for sample in (reference, current)]
    if not all(spreads):
        return None
    spread_ratio, magnitude_ratio = spreads[1] / spreads[0], np.abs(current).mean() / np.abs(reference).mean()
    # With ties, most quantiles are the same underlying value in both samples, so their ratio is exact.
    before, after = (
        np.quantile(np.abs(sample), QUANTILES, method="lower") for sample in (reference, current)
    )
    exact_ratio = (before.any() and np.median(after[before > 0] / before[before > 0])) or magnitude_ratio
    has_ties = np.unique(reference, return_counts=True)[1].max() > KS_TOLERANCE * len(reference)
    # A symmetric column matches its own negation, so the sign is changed only if the scale alone fails.
    may_be_negated = not _has_same_distribution(
        reference, snap_to_reference(current / magnitude_ratio, reference)
    )
    candidates = [
        *([(exact_ratio, 0.0)] if has_ties and exact_ratio != 1 else []),
        (magnitude_ratio, 0.0),
        *([(-magnitude_ratio, 0.0)] if may_be_negated else []),
        (1.0, current.mean() - reference.mean()),
        (spread_ratio, np.median(current) - spread_ratio * np.median(reference)),
    ]
    distances = np.array(
        [
            compute_ks_distance(reference, snap_to_reference((current - offset) / scale, reference))
            for scale, offset in candidates
        ]
    )
    error = math.sqrt(1 / len(reference) + 1 / len(current))
    is_match = (distances < KS_TOLERANCE + KS_CRITICAL_VALUE * error) & (
        distances <= distances.min() + KS_SIMPLICITY_MARGIN * error
    )
    if not is_match.any():
        return None
    scale, offset = candidates[index := int(is_match.argmax())]
    return InverseTransform(
        "affine",
        (name,),
        {"scales_and_offsets": {name: _round_parameters(scale, offset)}},
        is_unambiguous=not 1 / MIN_UNAMBIGUOUS_FACTOR < scale < MIN_UNAMBIGUOUS_FACTOR
        or compute_ks_distance(reference, current) > MIN_UNAMBIGUOUS_DISTANCE,
        is_approximate=bool(distances[index] > KS_TOLERANCE + error),
    )


def _invert_monotonic(name: str, values: FloatArray, is_current: BoolArray) -> Iterator[InverseTransform]:
    """Yield the quantile mapping of the current `values`, which inverts any increasing transform."""
    if pd.Series(values[is_current]).value_counts(normalize=True).max() < MAX_TIED_FRACTION:
        reference, current = _split_finite(values, is_current)
        yield InverseTransform(
            "monotonic",
            (name,),
            {"quantile_matched": [name]},
            is_unambiguous=compute_ks_distance(reference, current) > MIN_UNAMBIGUOUS_DISTANCE,
        )


def _invert_recoding(name: str, column: pd.Series, is_current: BoolArray) -> Iterator[InverseTransform]:
    """Yield the distinct maps of current to reference levels: by spelling, frequency, and sort order."""
    level_counts = (column[mask].value_counts() for mask in (~is_current, is_current))
    reference, current = (counts[counts > 0].index for counts in level_counts)
    level_by_spelling = {str(level).strip().casefold(): level for level in reference}
    mappings = [{level: level_by_spelling.get(str(level).strip().casefold(), level) for level in current}]
    if len(current) <= len(reference) <= MAX_DISCRETE_LEVELS:
        mappings += [
            dict(zip(current, reference, strict=False)),
            dict(zip(sorted(current, key=str), sorted(reference, key=str), strict=False)),
        ]
    for index, mapping in enumerate(mappings):
        changed_levels = {new: old for new, old in mapping.items() if new != old}
        if changed_levels and mapping not in mappings[:index]:
            yield InverseTransform(
                "recoding",
                (name,),
                {"levels": {name: changed_levels}},
                is_unambiguous=not set(current) <= set(reference),
            )


def _drop_non_finite(values: FloatArray) -> FloatArray:
    return values[np.isfinite(values)]


def _split_finite(values: FloatArray, is_current: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return the finite `values` of the reference rows, and those of the current rows."""
    return _drop_non_finite(values[~is_current]), _drop_non_finite(values[is_current])


def _has_same_distribution(first: FloatArray, second: FloatArray) -> bool:
    """Return whether the KS distance of two samples is within `KS_TOLERANCE` plus sampling error."""
    sampling_error = KS_CRITICAL_VALUE * math.sqrt(1 / len(first) + 1 / len(second))
    return (
        compute_ks_distance(_drop_non_finite(first), _drop_non_finite(second)) < KS_TOLERANCE + sampling_error
    )
