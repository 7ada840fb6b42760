"""Loaders for the public tables, which are stored outside the repository."""

from pathlib import Path

from whyfit.data.input_validation import infer_task
from whyfit.io.tables import ReadOptions, read_table

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"

# The target of each file, followed by the columns that leak it.
TABLES = {
    "titanic3.csv": ("survived", "boat", "body"),
    "titanic_seaborn.csv": ("survived", "alive"),
    "bike_hour.csv.gz": ("cnt", "casual", "registered"),
    "bank_additional.csv": ("y",),
    "taxis.csv.gz": ("total", "fare", "tip", "tolls"),
    "parkinsons_updrs.csv.gz": ("total_UPDRS", "motor_UPDRS"),
    "chickweight.csv": ("weight",),
    "winequality_white.csv": ("quality",),
    "mammography.csv.gz": ("6",),
    "elec2.csv.gz": ("class",),
    "flights.csv.gz": ("arr_delay",),
    "concrete.csv": ("strength",),
    "mcycle.csv": ("accel",),
    "adult.csv.gz": ("income",),
    "pima.csv": ("diabetes",),
    "penguins.csv": ("species",),
    "diamonds.csv.gz": ("price",),
    "california_housing.csv.gz": ("median_house_value",),
    "abalone.csv": ("rings",),
    "breast_cancer.csv": ("diagnosis",),
}


def get_leaky_columns(name):
    return TABLES[name][1:]


def load_table(name, dropped_columns=()):
    """Return X, y and the task of the table `name`, without the rows that have no target."""
    target = TABLES[name][0]
    frame = read_table(
        DATA_DIRECTORY / "tables" / name, target, ReadOptions(no_header=target.isdigit())
    ).frame
    frame = frame.dropna(subset=target).reset_index(drop=True)
    return frame.drop(columns=[target, *dropped_columns]), frame[target], infer_task(frame[target])


def load_leak_free_sample(name, max_rows):
    """Return X, y and the task of at most `max_rows` random rows of `name`, without its leaky columns."""
    X, y, task = load_table(name, get_leaky_columns(name))
    index = X.sample(min(max_rows, len(X)), random_state=0).index
    return X.loc[index], y.loc[index], task
