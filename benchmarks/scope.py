"""Whether the checks of the evaluation and the data see an injected fault at every size of table.

    python benchmarks/scope.py [--seed N] [--all-targets] [--only WORD ...] [--jobs N]

Each fault is injected at 1,000, 30,000 and 500,000 rows, in 10, 200 and 2,000 columns. The targets take
turns: raw, log and ranked numbers, balanced classes, and a class of 1 in 1,000 (or of 20 rows, if that is
more). A run counts only if plain scikit-learn fits show that the fault changes the loss by 15%. The status
must never be `clear`. Each shape is also run without a fault, which must give no finding. `--only` keeps
the runs whose names contain all of its words.
"""

import argparse
import secrets
import warnings
import zlib
from collections import Counter
from itertools import product
from time import process_time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import rankdata
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler, TargetEncoder
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor
from threadpoolctl import threadpool_limits

from whyfit.diagnosis.refits import build_requested_validator, fit_initial_state
from whyfit.diagnosis.resolver import resolve_statuses
from whyfit.diagnosis.stages import check_evaluation, run_stages
from whyfit.evaluation.options import Options

MAX_CELLS = 100_000_000  # 0.8 GB, of which a run holds several copies
SHAPES = [
    shape for shape in product((1_000, 30_000, 500_000), (10, 200, 2_000)) if np.prod(shape) <= MAX_CELLS
]
TARGETS = ("raw", "log", "ranked", "balanced", "rare")
MIN_LOSS_RATIO = 1.15
MAX_VERIFICATION_CELLS = 20_000_000  # the plain fits use only the leading columns of a larger table


class Scenario(NamedTuple):
    """The arguments of a diagnosis, and the train and test rows of the flawed and of a fair evaluation."""

    model: Any
    X: pd.DataFrame
    y: np.ndarray
    options: dict
    flawed: tuple
    fair: tuple


class Table:
    """Normal features, of which the first four give a latent score, and a target that is made from that."""

    def __init__(self, rng, row_count, column_count, target):
        self.rng, self.target, self.is_classification = rng, target, target in ("balanced", "rare")
        self.X = pd.DataFrame(rng.normal(size=(row_count, column_count)), copy=False).add_prefix("x")
        self.signal = self.X.iloc[:, :4].to_numpy() @ [0.6, 0.5, -0.4, 0.3]
        self.latent = self.signal + 0.7 * rng.normal(size=row_count)
        self.is_train = rng.random(row_count) < 0.8

    def make_amount(self, latent=None):
        """Return the positive, skewed quantity behind the target, such as a price."""
        return 200 * np.exp(0.4 * (self.latent if latent is None else latent))

    def make_target(self, latent=None):
        """Return the target for the latent scores, in this table's form."""
        amount = self.make_amount(latent)
        if self.is_classification:
            prevalence = 0.5 if self.target == "balanced" else max(1e-3, 20 / len(amount))
            return (amount > np.quantile(amount, 1 - prevalence)).astype(int)
        return {"raw": np.asarray, "log": np.log1p, "ranked": rankdata}[self.target](amount)

    def make_linear_model(self, *steps):
        """Return a scaled linear model after `steps`, with a penalty that grows with the column count."""
        penalty = self.X.shape[1] / 10
        estimator = LogisticRegression(C=1 / penalty) if self.is_classification else Ridge(penalty)
        return make_pipeline(*steps, StandardScaler(), estimator)

    def split_rows(self, X, y, is_train=None):
        """Return the training features and target, and then the test features and target."""
        is_train = self.is_train if is_train is None else is_train
        X = X.iloc[:, : max(MAX_VERIFICATION_CELLS // len(X), 10)]
        return X[is_train], y[is_train], X[~is_train], y[~is_train]

    def replace_columns(self, y, **columns):
        """Return the scenario in which `columns` have flawed values. Without them, the table is fair."""
        X = self.X.assign(**columns)
        return Scenario(self.make_linear_model(), X, y, {}, self.split_rows(X, y), self.split_rows(self.X, y))


def inject_target_copy(table):
    """A column that is recorded after the outcome."""
    y = table.make_target()
    value = y * table.rng.uniform(20, 80, len(y)) if table.is_classification else table.make_amount().round()
    return table.replace_columns(y, x7=value)


def inject_difference(table):
    """Two columns that are uninformative alone, and differ by the amount."""
    start = table.rng.normal(5_000, 400, len(table.X))
    return table.replace_columns(table.make_target(), x6=start, x8=start + table.make_amount())


def inject_ratio(table):
    """The amount per unit of a legitimate size."""
    size = np.exp(4 + 0.25 * table.X["x0"])
    return table.replace_columns(table.make_target(), x0=size, x8=(table.make_amount() / size).round(3))


def inject_mean_encoding(table):
    """The target's mean by a category of three rows on average, taken over all rows."""
    y, category = table.make_target(), table.rng.integers(len(table.X) // 3, size=len(table.X))
    return table.replace_columns(y, x5=pd.Series(y).groupby(category).transform("mean"))


def inject_class_fill(table):
    """Missing values that were filled with the median of their class."""
    if not table.is_classification:
        return None
    y, column = table.make_target(), table.X["x0"].mask(table.rng.random(len(table.X)) < 0.6)
    scenario = table.replace_columns(y, x0=column.fillna(column.groupby(y).transform("median")))
    fair = table.split_rows(table.X.assign(x0=column.fillna(column.median())), y)
    return scenario._replace(fair=fair)


def inject_selection(table):
    """Columns that were selected from 20 times as many noise columns, on all rows."""
    (row_count, column_count), y = table.X.shape, table.make_target()
    if 20 * row_count * column_count > MAX_CELLS:
        return None
    noise = table.rng.normal(size=(row_count, 20 * column_count))
    X = pd.DataFrame(SelectKBest(f_regression, k=column_count).fit_transform(noise, y)).add_prefix("x")
    selector = SelectKBest(f_regression, k=column_count).fit(noise[table.is_train], y[table.is_train])
    fair = table.split_rows(pd.DataFrame(selector.transform(noise)), y)
    return Scenario(table.make_linear_model(), X, y, {}, table.split_rows(X, y), fair)


def inject_duplicates(table):
    """Half of the rows are copies of others."""
    sources = table.rng.permutation(len(table.X)) % (len(table.X) // 2)
    X, y = table.X.iloc[sources].reset_index(drop=True), table.make_target(table.latent[sources])
    model = (ExtraTreeClassifier if table.is_classification else ExtraTreeRegressor)(max_features="sqrt")
    return Scenario(model, X, y, {}, table.split_rows(X, y), table.split_rows(X, y, table.is_train[sources]))


def inject_groups(table):
    """Four shuffled rows for each customer, whose id the model encodes."""
    customer = table.rng.permutation(len(table.X)) // 4
    y = table.make_target(0.3 * table.latent + table.rng.normal(size=len(table.X))[customer])
    X = table.X.assign(x4=customer)
    encoder = TargetEncoder(target_type="binary" if table.is_classification else "continuous")
    model = table.make_linear_model(make_column_transformer((encoder, ["x4"]), remainder="passthrough"))
    return Scenario(model, X, y, {}, table.split_rows(X, y), table.split_rows(X, y, table.is_train[customer]))


def inject_time_dependence(table):
    """A level that wanders from day to day, which the model interpolates."""
    day = np.arange(len(table.X)) * 500 // len(table.X)
    level = np.interp(day, np.linspace(0, 500, 21), 1.5 * table.rng.permutation(np.linspace(-1, 1, 21)))
    X, y = table.X.assign(x4=day), table.make_target(0.5 * table.latent + level)
    splines = make_column_transformer((SplineTransformer(21, 1), ["x4"]), remainder="passthrough")
    fair = table.split_rows(X, y, day < 350)
    return Scenario(table.make_linear_model(splines), X, y, {}, table.split_rows(X, y), fair)


def inject_sorted_rows(table):
    """Rows that are sorted by the target, in folds that are not shuffled."""
    order = np.argsort(table.latent)
    X, y = table.X.iloc[order].reset_index(drop=True), table.make_target(table.latent[order])
    flawed = table.split_rows(X, y, np.arange(len(y)) < 0.8 * len(y))
    return Scenario(table.make_linear_model(), X, y, {"cv": KFold(5)}, flawed, table.split_rows(X, y))


def inject_placeholders(table):
    """-999 in 3% of the two strongest columns."""
    columns = {name: table.X[name].mask(table.rng.random(len(table.X)) < 0.03, -999) for name in ("x0", "x1")}
    return table.replace_columns(table.make_target(), **columns)


def inject_bad_labels(table):
    """Targets with a slipped decimal point or, where that is impossible, a stretch that is off by one row."""
    clean_y, row_count = table.make_target(), len(table.X)
    y = clean_y.copy()
    if table.target in ("raw", "log"):
        y[table.rng.choice(row_count, max(row_count // 2_000, 5), replace=False)] *= 100
    else:
        stretch = slice(row_count // 2, row_count * 85 // 100)
        y[stretch] = np.roll(y[stretch], 1)
    return table.replace_columns(y)._replace(fair=table.split_rows(table.X, clean_y))


def inject_unit_change(table):
    """A column that has another unit in the validation rows."""
    X, y, is_train = table.X.assign(x0=10 + table.X["x0"]), table.make_target(), table.is_train
    flawed_X = X.assign(x0=X["x0"].where(is_train, 2.54 * X["x0"]))
    options = {"validation": (flawed_X[~is_train], y[~is_train])}
    evaluations = table.split_rows(flawed_X, y), table.split_rows(X, y)
    return Scenario(table.make_linear_model(), X[is_train], y[is_train], options, *evaluations)


def inject_nothing(table):
    """The control."""
    return table.replace_columns(table.make_target())


CODE_BY_INJECTOR = {
    inject_target_copy: "target-leak",
    inject_difference: "target-leak",
    inject_ratio: "target-leak",
    inject_mean_encoding: "fitted-before-split",
    inject_class_fill: "fitted-before-split",
    inject_selection: "fitted-before-split",
    inject_duplicates: "duplicates",
    inject_groups: "group-leak",
    inject_time_dependence: "time-leak",
    inject_sorted_rows: "bad-split",
    inject_placeholders: "bad-values",
    inject_bad_labels: "bad-labels",
    inject_unit_change: "preprocessing-mismatch",
    inject_nothing: None,
}


def compute_test_loss(model, X_train, y_train, X_test, y_test):
    """Return the squared error or Brier score of a plain fit; infinite if the training rows lack a class."""
    if len(np.unique(y_train)) < 2:
        return np.inf
    model = clone(model).fit(X_train, y_train)
    y_pred = model.predict_proba(X_test)[:, 1] if is_classifier(model) else model.predict(X_test)
    return np.mean((y_pred - y_test) ** 2)


def run_evaluation_checks(model, X, y, options):
    """Return the status of each check of the evaluation and the data, which no later stage changes."""
    validator = build_requested_validator(model, X, y, Options(n_jobs=1, progress=False, **options))
    state = run_stages(fit_initial_state(validator, model), [check_evaluation])
    runs = [run for run in state.runs if not run.check.explained_by]  # the others depend on later stages
    return {resolution.run.check.code: resolution.status for resolution in resolve_statuses(runs)}


def run_scenario(name, injector, shape, target, seed):
    """Return `name`, the outcome (None if the fault is not material there), and a line that describes it."""
    rng, code = np.random.default_rng([seed, zlib.crc32(name.encode())]), CODE_BY_INJECTOR[injector]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        if (scenario := injector(Table(rng, *shape, target))) is None:
            return name, None, "not applicable"
        model, X, y, options, *evaluations = scenario
        losses = sorted(compute_test_loss(model, *evaluation) for evaluation in evaluations) if code else ()
        if code and losses[1] < MIN_LOSS_RATIO * losses[0]:
            return name, None, "not material"
        del scenario, evaluations
        start_time = process_time()
        X = X.iloc[:, rng.permutation(shape[1])]  # the fault may be in any column
        if "validation" in options:
            options = {"validation": (options["validation"][0][X.columns], options["validation"][1])}
        statuses = run_evaluation_checks(model, X, y, options)
    others = {str(other): status for other, status in statuses.items() if other != code}
    flagged = {other: status for other, status in others.items() if status in ("found", "inconclusive")}
    outcome = statuses[code] if code else "false alarm" if "found" in others.values() else "healthy"
    return name, outcome, f"{outcome} in {process_time() - start_time:.0f} s {flagged or ''}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="fresh if not given")
    parser.add_argument("--all-targets", action="store_true", help="run every target on every shape")
    parser.add_argument("--only", nargs="+", default=[])
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    print("seed", arguments.seed)
    calls = []
    for (shape_index, shape), (index, injector) in product(enumerate(SHAPES), enumerate(CODE_BY_INJECTOR)):
        turn = TARGETS[(shape_index + index + arguments.seed) % len(TARGETS)]
        for target in TARGETS if arguments.all_targets else [turn]:
            name = f"{injector.__name__.removeprefix('inject_')} [{shape[0]}x{shape[1]}] {target}"
            if all(word in name for word in arguments.only):
                calls.append(delayed(run_scenario)(name, injector, shape, target, arguments.seed))
    outcomes = Counter()
    for name, outcome, line in Parallel(arguments.jobs, return_as="generator_unordered")(calls):
        print(f"{name:45}{line}", flush=True)
        outcomes[outcome or "not counted"] += 1
    print(dict(outcomes))


if __name__ == "__main__":
    main()
