"""Random options for a scenario: a metric, a splitter, sample weights and groups."""

from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from sklearn import model_selection
from sklearn.base import is_classifier

OPTION_PROBABILITY = 0.35  # that each option is passed
REGRESSION_SCORINGS = ("neg_mean_absolute_error", "r2", "neg_mean_squared_error")
LABEL_SCORINGS = ("accuracy", "f1_macro", "balanced_accuracy")
PROBABILITY_SCORINGS = ("neg_log_loss", "roc_auc_ovr", "average_precision")
SPLIT_OPTIONS = {"validation", "time", "groups", "cv"}
DEPENDENT_ROW_CODES = {"duplicates", "group-leak", "time-leak"}

# A uniform variate and not a metric, because the suitable metrics depend on a model that is sampled later.
_scoring_variate = ContextVar("scoring_variate", default=1.0)


@contextmanager
def use_random_scoring(rng):
    """Select the metric that `get_scoring` returns in this context, and that faults are verified in."""
    token = _scoring_variate.set(rng.random())
    try:
        yield
    finally:
        _scoring_variate.reset(token)


def get_scoring(model):
    """Return the name of the selected scorer among those that suit `model`, or None for the default."""
    if (variate := _scoring_variate.get()) >= OPTION_PROBABILITY:
        return None
    if not is_classifier(model):
        scorings = REGRESSION_SCORINGS
    else:
        scorings = (
            LABEL_SCORINGS + PROBABILITY_SCORINGS if hasattr(model, "predict_proba") else LABEL_SCORINGS
        )
    return scorings[int(variate / OPTION_PROBABILITY * len(scorings))]


def convert_score_to_loss(scoring, score):
    """Return the distance of `score` from the perfect value of the scikit-learn scorer named `scoring`."""
    return -score if scoring.startswith("neg_") else 1 - score


def add_random_options(rng, scenario):
    """Return `scenario` with the selected metric, and at random with weights, groups or a splitter.

    The weights and groups are independent of the target, so the expected findings still hold.
    """
    options, row_count = {}, len(scenario.y)
    if scoring := get_scoring(scenario.model):
        options["scoring"] = scoring
    if rng.random() < OPTION_PROBABILITY and "validation" not in scenario.options:
        options["sample_weight"] = rng.uniform(0.5, 1.5, row_count)
    if SPLIT_OPTIONS.isdisjoint(scenario.options):
        if rng.random() < OPTION_PROBABILITY / 2 and DEPENDENT_ROW_CODES.isdisjoint(scenario.expected):
            options["groups"] = rng.permutation(row_count) // 4
        elif rng.random() < OPTION_PROBABILITY:
            options["cv"] = _sample_splitter(rng, is_classifier(scenario.model))
    return replace(scenario, options={**scenario.options, **options})


def _sample_splitter(rng, is_stratified):
    """Return a k-fold, repeated k-fold or shuffle splitter, chosen at random."""
    k_fold, repeated_k_fold, shuffle_split = (
        (
            model_selection.StratifiedKFold,
            model_selection.RepeatedStratifiedKFold,
            model_selection.StratifiedShuffleSplit,
        )
        if is_stratified
        else (model_selection.KFold, model_selection.RepeatedKFold, model_selection.ShuffleSplit)
    )
    splitters = (
        k_fold(int(rng.choice([3, 10])), shuffle=True, random_state=0),
        repeated_k_fold(n_splits=4, n_repeats=2, random_state=0),
        shuffle_split(8, test_size=0.25, random_state=0),
    )
    return splitters[rng.integers(len(splitters))]
