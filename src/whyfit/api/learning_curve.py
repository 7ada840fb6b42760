"""`whyfit.learning_curve`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from whyfit.analysis.curves import Curve
from whyfit.analysis.curves.learning import compute_learning_curve
from whyfit.analysis.curves.scoring import CurveScorer
from whyfit.arrays import Estimator, Task
from whyfit.evaluation.options import Options, document_options
from whyfit.reporting.messages.analysis import describe_dropped_folds


@document_options
def learning_curve(
    model: Estimator,
    X: Any,
    y: Any,
    train_sizes: Sequence[float] | None = None,
    shuffle: bool = True,
    *,
    groups: Any = None,
    time: Any = None,
    series: Any = None,
    gap: int | str | None = None,
    cv: Any = None,
    validation: tuple[Any, ...] | None = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    scoring: Any = None,
    pos_label: Any = None,
    task: Task | None = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
    random_state: int = 0,
    shortcuts: bool = True,
) -> Curve:
    """Compute the scores of `model` against the number of training rows, to see whether more rows help.

    Parameters
    ----------
    model
        Any scikit-learn-compatible regressor or classifier. Only clones of it are fitted.
    X, y
        A frame, an array or a sparse matrix, and one target for each row.
    train_sizes
        Row counts, or fractions of the largest training set. By default eight, logarithmically spaced.
    shuffle
        Whether the nested subsets are drawn at random, and not from the first rows.

    Returns
    -------
    Curve
        The training and validation scores at each size, in each metric if `scoring` is a list.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> curve = learning_curve(Ridge(alpha=0.1), X, y, train_sizes=[20, 80, 320])
    >>> curve.to_frame()["validation"].is_monotonic_decreasing
    True
    """
    scorer = CurveScorer(model, X, y, Options.from_arguments(locals()))
    curve = compute_learning_curve(scorer, train_sizes, shuffle)
    min_train_size = min(len(split.train) for split in scorer.validator.splits)
    if curve.values[-1] <= min_train_size:
        return curve
    return replace(curve, notes=(*curve.notes, describe_dropped_folds(min_train_size)))
