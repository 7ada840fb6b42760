"""The options of the commands that read a table."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from whyfit.cli.file_options import FileOptions
from whyfit.cli.output import OutputOptions
from whyfit.errors import InputError

if TYPE_CHECKING:
    from whyfit.cli.inputs import CommandInputs
    from whyfit.io.ambiguities import ColumnRole

ModelName = Annotated[
    str,
    Parameter(
        help=(
            "A preset (linear, tree, forest, boosting, knn, svm, mlp), "
            "file.py:name, module:name or a .skops file."
        )
    ),
]


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    # The columns' roles and the metric. Where the help depends on the command, each subclass gives it.
    target: str = ""
    task: Literal["regression", "classification"] | None = None
    "Override the inferred task."
    groups: str | None = None
    time: str | None = None
    series: str | None = None
    "With --time: the column that says which series a row belongs to."
    gap: str | None = None
    weights: str | None = None
    "The column of sample weights."
    drop: list[str] = field(default_factory=list)
    "Leave a column out. Repeatable."
    scoring: str | None = None
    "Such as rmse, mae, r2, mape, pinball:0.9, brier, log_loss, accuracy, auc, ap, f1, or a scorer's name."
    positive: str | None = None
    file_options: FileOptions = FileOptions()

    def get_columns_by_role(self) -> dict[str, str]:
        """Return the column names that the user gave, keyed by the library's parameter for each role."""
        names = {
            "groups": self.groups,
            "time": self.time,
            "series": self.series,
            "sample_weight": self.weights,
        }
        return {role: name for role, name in names.items() if name}

    def get_reader_roles(self) -> dict[str, "ColumnRole"]:
        """Return the role of each column that the user named, keyed by that name, for the table reader."""
        roles: list[tuple[str | None, ColumnRole]] = [
            (self.groups, "key"),
            (self.series, "key"),
            (self.weights, "value"),
            (self.time, "value"),
            (self.target, "target"),
        ]
        return {name: role for name, role in roles if name}

    def get_metric_keywords(self) -> dict[str, Any]:
        """Return the library's keyword arguments for the task, the metric and the time gap."""
        gap = int(self.gap) if self.gap and self.gap.isdigit() else self.gap
        return {"scoring": self.scoring, "pos_label": self.positive, "task": self.task, "gap": gap}


@Parameter(name="*", group="Table and evaluation")
@dataclass(frozen=True, kw_only=True)
class TableOptions(ColumnOptions):
    """The options of the commands that refit a model on a table.

    Parameters
    ----------
    target
        The column to predict. Required.
    groups
        Keep rows that share this column's value on one side of every split; or copies, or clusters.
    time
        Always predict later rows from earlier ones, by this column; or row-order.
    gap
        With --time: what to leave out between training and tested rows, as a count of periods or as 7D.
    positive
        The class that F1, precision, recall and average precision are about.
    """

    set: list[str] = field(default_factory=list)
    "Change a parameter of the model, as NAME=VALUE. Repeatable."
    validation: Path | None = None
    "Score on the rows of this file instead of cross-validating."
    cv: int | None = None
    "The number of folds (5 if not given)."
    seed: int = 0
    "The same seed gives the same answer."
    n_jobs: int = -1
    "Cores to use; -1 is all."
    shortcuts: Annotated[bool, Parameter(negative="--no-shortcuts")] = True
    "Share work between refits where that gives the same numbers."
    trust_pickle: bool = False
    "Open a pickled model, which can run any code."
    cluster: str | None = None
    "Refit on the Dask cluster whose scheduler has this address."

    @contextmanager
    def open_inputs(self, file: Path, output: OutputOptions, *model_names: str) -> Iterator["CommandInputs"]:
        """Validate `output`, load `file` and the models, and connect to any cluster for the block."""
        if not self.target:
            raise InputError("Name the column to predict with --target.")
        model_paths = [Path(name.rpartition(":")[0] or name) for name in model_names]
        with output.guard_outputs(file, self.validation, *filter(Path.is_file, model_paths)):
            from whyfit.cli.inputs import load_inputs
            from whyfit.execution import dask_backend, joblib_backend

            inputs = load_inputs(self, file, model_names)
            try:
                with dask_backend.connect_to_cluster(self.cluster):
                    yield inputs
            finally:
                joblib_backend.ProcessPool.stop_workers()  # a worker that is still starting delays the exit
