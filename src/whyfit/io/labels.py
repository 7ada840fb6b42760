"""Parsing of categorical columns: merging the spellings of a label, and keeping NA where it is a region."""

import pandas as pd

from whyfit.io.numbers import NATIVE_NUMBER_PREFIX
from whyfit.io.patterns import match_pattern
from whyfit.io.raw_column import RawColumn
from whyfit.stats.estimate import format_count

MAX_DISTINCT_LABELS = 1_000  # a column with more holds names or free text, whose spelling is not normalized
# Maps a lowercase spelling to its pair of opposites and its boolean value.
_BOOLEAN_SPELLINGS = {
    **dict.fromkeys(("yes", "y"), ("yes/no", True)),
    **dict.fromkeys(("no", "n"), ("yes/no", False)),
    **dict.fromkeys(("true", "t"), ("true/false", True)),
    **dict.fromkeys(("false", "f"), ("true/false", False)),
    "1": ("1/0", True),
    "0": ("1/0", False),
}
_CASE_INSENSITIVE_LABELS = {"m", "f", "male", "female", *_BOOLEAN_SPELLINGS}
_DECOMPOSED_PATTERN = r"(?s:.*[\p{M}\x{1100}-\x{11FF}].*)"  # combining marks and Hangul jamo
_REGION_PATTERN = "(?:[A-Z]{2}|EMEA|APAC|LATAM|(?i:asia|europe|africa|oceania))"


def parse_label_column(column: RawColumn) -> pd.Series:
    """Return the distinct non-missing cells of `column`, as strings or as booleans."""
    labels = column.cells.text.str.removeprefix(NATIVE_NUMBER_PREFIX)
    labels = _unify_unicode_forms(column, labels[~column.is_missing | _find_na_labels(column)])
    if not column.is_forced_text and len(labels) <= MAX_DISTINCT_LABELS:
        labels = _unify_spellings(column, labels)
    if len(labels) and labels.str.fullmatch("(?i:true|false)").all():
        return (labels.str.lower() == "true").astype(bool)
    return labels.astype(object).infer_objects()


def _unify_unicode_forms(column: RawColumn, labels: pd.Series) -> pd.Series:
    """Return `labels` with a label that occurs in several Unicode normal forms in its composed form (NFC).

    A label that is always decomposed stays so, since the user's model may know it in that form.
    """
    decomposed = labels[match_pattern(labels, _DECOMPOSED_PATTERN)]
    if decomposed.empty:
        return labels
    composed = labels.mask(labels.index.isin(decomposed.index), decomposed.str.normalize("NFC"))
    is_respelled = (labels.groupby(composed).transform("nunique") > 1) & (composed != labels)
    if is_respelled.any():
        count = format_count(column.count_rows(is_respelled), "cell")
        column.add_note(f"has labels in two Unicode forms, which are read as one ({count} recomposed)")
    return labels.mask(is_respelled, composed)


def _find_na_labels(column: RawColumn) -> pd.Series:
    """Return a mask of the distinct cells in which "NA" is a region code rather than a missing value."""
    is_na, other_labels = column.cells.text == "NA", column.cells.text[~column.is_missing]
    if not is_na.any() or "NA" in column.options.missing or not _has_region_labels(other_labels):
        return is_na & False
    if not column.is_forced_text and not other_labels.str.fullmatch("[A-Z]{2}").all():
        if column.is_target:
            column.report_ambiguity(
                is_na, "could be a class or a missing value", "use --text or --missing NA", "it is a label"
            )
        count = format_count(column.count_rows(is_na), "cell")
        column.add_note(f"holds places, so NA ({count}) is one too; --missing NA makes it a missing value")
    return is_na


def _has_region_labels(labels: pd.Series) -> bool:
    """Return whether any label names a region. Next to DE, NA is Namibia; next to EU, it is North America."""
    return bool(
        (labels.str.fullmatch(_REGION_PATTERN) & ~labels.str.lower().isin(set(_BOOLEAN_SPELLINGS))).any()
    )


def _unify_spellings(column: RawColumn, labels: pd.Series) -> pd.Series:
    """Return `labels` with each one replaced by the most frequent of its equivalent spellings."""
    folded = labels.str.lower().str.replace("[\\s\u00a0]+", " ", regex=True)
    is_boolean = _is_boolean_set(labels)
    if folded.nunique() == labels.nunique() and not is_boolean:
        return labels
    keys = (
        folded.map(lambda key: _BOOLEAN_SPELLINGS[key][1]) if is_boolean else _make_label_keys(labels, folded)
    )
    cells = column.cells.loc[labels.index].assign(text=labels, key=keys)
    if column.is_target:
        column.report_ambiguity(
            keys.groupby(folded).transform("nunique") > 1,
            "is also written in another letter case",
            "correct it, or keep both with --text",
            "each spelling is a label",
        )
    # A feature that only another file spells differently is a mismatch for the diagnosis to report.
    scope = ["key"] if column.is_target or is_boolean else ["file", "key"]
    if not cells.drop_duplicates([*scope, "text"]).duplicated(scope).any():
        return labels
    row_counts = cells.groupby(["file", "text"]).row_count.transform("sum")
    by_frequency = cells.assign(order=-row_counts).sort_values(["file", "order"], kind="stable")
    unified = by_frequency.groupby("key").text.transform("first").reindex(labels.index)
    if not labels.str.fullmatch("(?i:true|false)").all():
        count = format_count(column.count_rows(unified != labels), "cell")
        column.add_note(
            f"spells some labels in several ways, which are read as one ({count} respelled); "
            "--text keeps them apart"
        )
    return unified


def _is_boolean_set(labels: pd.Series) -> bool:
    """Return whether every label is a boolean whose opposite is present. In Y, N, T the T is not."""
    entries = {_BOOLEAN_SPELLINGS.get(label.lower()) for label in labels}
    return bool(entries) and all(entry and (entry[0], not entry[1]) in entries for entry in entries)


def _make_label_keys(labels: pd.Series, folded: pd.Series) -> pd.Series:
    """Return a key that equivalent labels share: the case-folded text for words, the exact text for codes.

    Letter case may be significant in a code, such as Aa or x7Kq.
    """
    is_word = folded.str.contains("[^ -@]{3}") & ~folded.str.contains("[0-9]")
    is_camel_case = labels.str.contains("[a-z][A-Z]")
    return folded.where((is_word & ~is_camel_case) | folded.isin(_CASE_INSENSITIVE_LABELS).all(), labels)
