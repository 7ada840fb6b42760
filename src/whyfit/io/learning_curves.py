"""Reading a learning curve that was measured with another tool."""

import re
from pathlib import Path

import pandas as pd

from whyfit.errors import InputError
from whyfit.io.tables import ReadOptions, read_table

_SIZE_NAMES = (
    "size",
    "sizes",
    "train_size",
    "train_sizes",
    "training_size",
    "rows",
    "n",
    "n_train",
    "samples",
)


def read_learning_curve(path: Path, options: ReadOptions) -> tuple[dict[str, pd.Series], tuple[str, ...]]:
    """Return the table's columns, keyed by the parameter names of `forecast`, and the reader's notes."""
    table = read_table(path, _SIZE_NAMES, options)
    names = list(table.frame.select_dtypes("number"))
    size_names = [name for name in names if name.lower() in _SIZE_NAMES][:1]
    sd_names = [name for name in names if re.search(r"(\b|_)(sds?|std)(\b|_)", name.lower())]
    train_names = [name for name in names if "train" in name.lower() and name not in size_names + sd_names]
    other_names = [
        name for name in names if name not in (*size_names, *sd_names, *train_names, "low", "high")
    ]
    error_names = [name for name in other_names if re.match("error|val|test", name.lower())] or other_names
    for ambiguity in table.ambiguities:  # which columns have a role is known only once they are typed
        if ambiguity.column_name in (*error_names, *train_names, *sd_names):
            raise ambiguity.make_error()
    if not size_names or len(error_names) != 1:
        raise InputError(
            f"{path} needs a column of sizes and one of errors, both numbers, called "
            f"size and error; it has {list(table.frame)}."
        )
    names_by_parameter = {
        "sizes": size_names,
        "errors": error_names,
        "train_errors": train_names,
        "sds": [name for name in sd_names if "train" not in name.lower()],
    }
    columns = {
        parameter: table.frame[matches[0]] for parameter, matches in names_by_parameter.items() if matches
    }
    return columns, (*table.notes, f"The scores are those in `{error_names[0]}`.")
