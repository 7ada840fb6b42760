"""The groups of rows that a dataset implies: copies, clusters, and equal values of an ID column."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from whyfit.arrays import IndexArray
from whyfit.data import implied_groups
from whyfit.data.dataset import Dataset
from whyfit.data.dataset_cache import cache_by_dataset
from whyfit.data.id_columns import find_repeated_columns, label_by_value, measure_group_effect, rank_target
from whyfit.data.implied_groups import label_exact_copies
from whyfit.data.near_duplicates import label_near_duplicates
from whyfit.data.oversampling import find_synthetic_rows
from whyfit.errors import InputError

MIN_ROWS_FOR_CLUSTERING = 60  # so that a row's twelve nearest neighbors are a small part of the table
MAX_SAMPLING_COLUMNS = 3  # merging the groups of more columns connects nearly all rows
MIN_RELATED_FRACTION = 0.02  # of the rows of some class; fewer related rows cannot change a score


@cache_by_dataset
def find_entity_clusters(dataset: Dataset) -> IndexArray | None:
    """Return a cluster label for each row, or None unless there are tight clusters whose targets differ."""
    if len(dataset) < MIN_ROWS_FOR_CLUSTERING or (probe := implied_groups.probe_clusters(dataset)) is None:
        return None
    if not measure_group_effect(probe.labels, rank_target(dataset, probe.rows)):
        return None
    return probe.label_all_rows()


def label_implied_groups(dataset: Dataset, name: str) -> IndexArray:
    """Return the labels that `groups=name` stands for, where `name` is "copies" or "clusters"."""
    if name == "copies":
        return implied_groups.merge_labelings(label_exact_copies(dataset), *_iter_inexact_copies(dataset))
    if (probe := implied_groups.probe_clusters(dataset)) is None:
        raise InputError("Clusters need at least three numeric columns that take many values.")
    return probe.label_all_rows()


def label_related_rows(dataset: Dataset, *, search_neighbors: bool) -> IndexArray | None:
    """Return labels for the small groups that a subsample has to keep whole, or None if there are few.

    Without `search_neighbors`, which is slow, only exact duplicates and ID columns are considered.
    """
    table, columns = pd.DataFrame(dataset.table), find_repeated_columns(dataset)[:MAX_SAMPLING_COLUMNS]
    labelings = [label_exact_copies(dataset), *(label_by_value(table[column.name]) for column in columns)]
    if search_neighbors:
        clusters = find_entity_clusters(dataset)
        labelings += [*_iter_inexact_copies(dataset), *([] if clusters is None else [clusters])]
    labels = np.arange(len(dataset))
    for other_labels in labelings:
        labels = implied_groups.merge_small_groups(labels, other_labels)
    is_related = pd.Series(np.bincount(labels)[labels] > 1)
    fraction = (
        is_related.mean() if dataset.task == "regression" else is_related.groupby(dataset.y).mean().max()
    )
    return labels if fraction >= MIN_RELATED_FRACTION else None


def _iter_inexact_copies(dataset: Dataset) -> Iterator[IndexArray]:
    """Yield the labels of near duplicates, and labels that join each synthetic row to a parent, if any."""
    if (labels := label_near_duplicates(dataset)) is not None:
        yield labels
    if synthetic := find_synthetic_rows(dataset):
        yield synthetic.parents[:, 0]
