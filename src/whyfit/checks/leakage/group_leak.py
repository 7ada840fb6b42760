"""`group-leak`: rows of one entity are on both sides of the split, which makes the score optimistic."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from operator import attrgetter

import numpy as np

from whyfit.arrays import IndexArray
from whyfit.checks.base import Check, CheckDescription, CheckResult, Precondition, Stage
from whyfit.checks.case import Case
from whyfit.checks.leakage.duplicates import Oversampling, check_duplicates
from whyfit.checks.leakage.group_candidates import (
    GroupCandidate,
    compute_purity,
    iter_group_candidates,
    list_repeated_columns,
)
from whyfit.checks.leakage.group_repairs import (
    compute_group_overlap,
    find_dropped_rows,
    find_separated_groups,
    make_group_resplit,
)
from whyfit.checks.limits import limit_numeric_columns, limit_rows
from whyfit.checks.measurements.optimism import (
    Optimism,
    StrictSplitResult,
    evaluate_first_splits,
    evaluate_strict_split,
)
from whyfit.checks.measurements.rare_class import classify_ranking_loss
from whyfit.checks.measurements.series_index import detect_panel
from whyfit.checks.preconditions import HAS_DENSE_TABLE, HAS_REFITS
from whyfit.checks.repairs import DropColumns
from whyfit.checks.thresholds import MIN_OVERLAP_FRACTION
from whyfit.data import implied_groups
from whyfit.data.related_rows import find_entity_clusters
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Omission
from whyfit.stats.significance import Decision

# Of the loss on unseen groups to the user's loss. Grouping by any useful feature increases the loss a little,
# so this is above the usual minimum effect.
MIN_LOSS_RATIO = 1.15
MIN_LOSS_RATIO_FOR_FLOAT_COLUMN = 1.25  # fractional values are seldom IDs
MIN_LOSS_RATIO_FOR_LARGE_GROUPS = 2.0  # most categories have far more rows per level than they have levels
LARGE_GROUP_ROWS_PER_GROUP_COUNT = 10  # groups are large if their mean size is this many times their count
MIN_GROUP_OVERLAP = 0.2  # of the test rows; with less, the loss cannot increase by `MIN_LOSS_RATIO`
MAX_TESTED_COLUMNS = 8  # each costs one fit if it is ruled out, and otherwise a cross-validation
MAX_CLASSIFIED_COLUMNS = 40  # each costs a pass over the other columns
MIN_NESTED_PURITY = 0.9  # groups are nested in others if they determine these this well
# Clusters are the groups of a column if they determine its value this well. Those of an allowed category must
# not be much more numerous than its levels, or they are entities within the levels.
MIN_CLUSTER_PURITY, MAX_CLUSTERS_PER_LEVEL = 0.5, 5


class NoGroupLeak(Enum):
    """Why no grouped split had to be tested."""

    GROUPS_DISJOINT = auto()
    TOO_FEW_CONTINUOUS_COLUMNS = auto()
    NO_LEAKY_GROUPING = auto()


@dataclass(frozen=True, eq=False)
class DeclaredGroupOverlap:
    """A `fraction` of the test rows belong to a declared group that is also in their training set."""

    fraction: float
    test: StrictSplitResult


@dataclass(frozen=True, eq=False)
class ColumnGroupOverlap:
    """Rows with the same value of `column` are on both sides of the split."""

    column: str
    test: StrictSplitResult
    may_be_category: bool = False  # its values may recur in new rows, so the user has to decide
    is_due_to_duplicates: bool = False


@dataclass(frozen=True, eq=False)
class ClusterOverlap:
    """Rows of the same cluster in feature space are on both sides of the split."""

    cluster_count: int
    test: StrictSplitResult


def check_group_leak(case: Case) -> CheckResult:
    """Return whether the score of `case` gets worse on unseen groups: declared, in a column or clusters."""
    if case.design.groups is not None:
        return _check_declared_groups(case, case.design.groups)
    if panel := case.compute_once(detect_panel):
        return CheckResult(Decision.RULED_OUT, panel)
    columns = list_repeated_columns(case.dataset)
    candidates = list(iter_group_candidates(case.dataset, columns[:MAX_CLASSIFIED_COLUMNS]))
    untested = [candidate for candidate in candidates if candidate.name not in case.allowed_columns]
    untested.sort(key=lambda candidate: not candidate.is_entity)
    results: list[CheckResult] = []
    omissions = find_dropped_rows(case, "clusters")
    while untested and len(results) < MAX_TESTED_COLUMNS:
        candidate = untested.pop(0)
        omissions = omissions or find_separated_groups(case, candidate.labels, "id-column")
        if compute_group_overlap(case, candidate.labels) < MIN_GROUP_OVERLAP:
            continue
        results.append(_check_column(case, candidate))
        if results[-1].decision == Decision.DETECTED:
            return results[-1]
        # A split by this column has also separated the groups that are nested in its groups.
        untested = [
            other for other in untested if compute_purity(other.labels, candidate.labels) < MIN_NESTED_PURITY
        ]
    if skipped_count := len(untested) + len(columns[MAX_CLASSIFIED_COLUMNS:]):
        omissions += (Omission("candidates", len(columns) - skipped_count, len(columns), "id-column"),)
    # An open question about a column says more than one about clusters.
    undecided = [result for result in results if result.decision == Decision.UNDECIDED]
    result = min([*undecided, _check_clusters(case, candidates)], key=attrgetter("decision"))
    return replace(result, omissions=result.omissions + omissions)


def _check_declared_groups(case: Case, groups: IndexArray) -> CheckResult:
    """Return whether the user's `groups` leak, as they can from the training rows to validation rows."""
    fraction = compute_group_overlap(case, groups)
    if fraction < MIN_OVERLAP_FRACTION:
        return CheckResult(Decision.RULED_OUT, NoGroupLeak.GROUPS_DISJOINT)
    test = evaluate_strict_split(case, case.apply_repairs(make_group_resplit(case, groups)), MIN_LOSS_RATIO)
    return test.make_result(DeclaredGroupOverlap(fraction, test))


def _check_column(case: Case, candidate: GroupCandidate) -> CheckResult:
    """Return whether the score of `case` gets worse on unseen values of the column `candidate`."""
    name, labels = candidate.name, candidate.labels
    if candidate.is_entity and len(labels) > LARGE_GROUP_ROWS_PER_GROUP_COUNT * (labels.max() + 1) ** 2:
        min_loss_ratio = MIN_LOSS_RATIO_FOR_LARGE_GROUPS
    else:
        min_loss_ratio = MIN_LOSS_RATIO_FOR_FLOAT_COLUMN if candidate.has_fractions else MIN_LOSS_RATIO
    resplit = make_group_resplit(case, labels, name)
    strict = case.apply_repairs(resplit)
    # The column stays, or a lost predictor would count as leakage, unless the model fails on its new values.
    if evaluate_first_splits(strict).errors:
        strict = case.apply_repairs(DropColumns((name,)), resplit)
    test = evaluate_strict_split(case, strict, min_loss_ratio)
    if test.optimism:
        test = replace(
            test, decision=min(test.decision, classify_ranking_loss(test.optimism, min_loss_ratio))
        )
    optimism = test.detected_optimism
    if optimism and _is_due_to_duplicates(case, optimism, min_loss_ratio):
        return CheckResult(Decision.RULED_OUT, ColumnGroupOverlap(name, test, is_due_to_duplicates=True))
    if optimism and not candidate.is_entity:
        evidence = ColumnGroupOverlap(name, test, may_be_category=True)
        return CheckResult(Decision.UNDECIDED, evidence, columns=(name,))
    return test.make_result(ColumnGroupOverlap(name, test), columns=(name,))


def _is_due_to_duplicates(case: Case, optimism: Optimism, min_loss_ratio: float) -> bool:
    """Return whether duplicate rows explain `optimism`: grouping by any column keeps duplicates together."""
    deduplicated = case.compute_once(check_duplicates).repaired
    return deduplicated is not None and (
        optimism.loss_ratio < min_loss_ratio * Optimism.from_repair(case, deduplicated).loss_ratio
        or case.design.n_validation > 0
    )


def _check_clusters(case: Case, candidates: list[GroupCandidate]) -> CheckResult:
    """Return whether the score of `case` gets worse on unseen clusters that none of `candidates` names."""
    if len(implied_groups.select_continuous_columns(case.dataset)) < implied_groups.MIN_DIMENSIONS:
        return CheckResult(Decision.RULED_OUT, NoGroupLeak.TOO_FEW_CONTINUOUS_COLUMNS)
    no_leak = CheckResult(Decision.RULED_OUT, NoGroupLeak.NO_LEAKY_GROUPING)
    if "clusters" in case.allowed_columns or (labels := find_entity_clusters(case.dataset)) is None:
        return no_leak
    cluster_count = int((np.bincount(labels) > 1).sum())
    is_named = any(
        compute_purity(labels, candidate.labels) >= MIN_CLUSTER_PURITY
        and (
            candidate.is_entity
            or candidate.name not in case.allowed_columns
            or cluster_count <= MAX_CLUSTERS_PER_LEVEL * candidate.labels.max()
        )
        for candidate in candidates
        if candidate.name in case.allowed_columns or not candidate.is_entity
    )
    if is_named:
        return no_leak
    # Duplicates and synthetic rows form the tightest clusters, and have a separate check.
    duplicates = case.compute_once(check_duplicates)
    if duplicates.decision == Decision.DETECTED or isinstance(duplicates.evidence, Oversampling):
        return no_leak
    omissions = find_separated_groups(case, labels, "clusters")
    if compute_group_overlap(case, labels) < MIN_GROUP_OVERLAP:
        return replace(no_leak, omissions=omissions)
    strict = case.apply_repairs(make_group_resplit(case, labels, "clusters"))
    test = evaluate_strict_split(case, strict, MIN_LOSS_RATIO)
    return replace(test.make_result(ClusterOverlap(cluster_count, test)), omissions=omissions)


CHECK = Check(
    code=FindingCode.GROUP_LEAK,
    stage=Stage.EVALUATION,
    description=CheckDescription(
        headline="Your {score} is flattered by related rows on both sides of the split",
        meaning="The model recognizes entities that it has met.",
        test="The score gets worse on entities that training never saw.",
        action="Split by the entity.",
        lesson="cross-validation",
    ),
    examine=check_group_leak,
    preconditions=(
        HAS_REFITS,
        Precondition(
            lambda case: case.design.groups is not None or HAS_DENSE_TABLE.is_met(case),
            HAS_DENSE_TABLE.requirement,
        ),
        Precondition(
            lambda case: case.design.groups is not None or case.design.time is None,
            "a split that is not by time, where the same entities may well be met again",
        ),
    ),
    fault_kinds=("declared-groups", "id-column", "clusters"),
    limits=(
        # Entities that cover enough rows to matter show in the probed regions, and then all rows are used.
        limit_rows(implied_groups.MAX_BLOCK_ROWS, "clusters", can_hide_fault=False),
        # All columns are screened: see `select_continuous_columns`.
        limit_numeric_columns(implied_groups.MAX_DIMENSIONS, "clusters", can_hide_fault=False),
    ),
)
