"""Loading the tables of predictions that a command's `PredictionColumnOptions` describe."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from whyfit.api.diff import diff, diff_tables
from whyfit.cli.predictions import PredictionColumnOptions
from whyfit.errors import InputError
from whyfit.evaluation.options import Options
from whyfit.evaluation.prediction_table import PredictionTable
from whyfit.io.composite_cells import convert_cells_to_text
from whyfit.io.parquet_table import LazyParquetTable
from whyfit.io.tables import find_column, read_tables


def load_prediction_tables(
    options: PredictionColumnOptions, paths: Sequence[Path]
) -> tuple[list[PredictionTable], tuple[str, ...]]:
    """Return a table for each of `paths`, and the reader's notes. Parquet features load lazily."""
    if all(path.is_dir() or path.suffix == ".parquet" for path in paths):
        return _open_parquet_tables(options, paths)
    frames, notes = _read_frames(options, paths)
    target, prediction_columns, keywords = _resolve_columns(options, list(frames[0].columns))
    for path, frame in zip(paths, frames, strict=True):
        if missing := [name for name in prediction_columns if name not in frame]:
            raise InputError(f"{path} has no column {missing[0]!r}.")
    return [
        PredictionTable.from_frame(frame, target, prediction_columns, Options(**keywords)) for frame in frames
    ], notes


def diff_files(options: PredictionColumnOptions, paths: Sequence[Path], id_column: str | None) -> Any:
    """Return the diff of two files of predictions: of two models if `id_column` pairs their rows."""
    if id_column is None:
        tables, notes = load_prediction_tables(options, paths)
        result = diff_tables(*tables)
    else:
        (before, after), notes = _read_frames(options, paths, id_column)
        names = list(before.columns)
        target, prediction_columns, keywords = _resolve_columns(options, names)
        result = diff(before, after, target, prediction_columns, find_column(id_column, names), **keywords)
    return replace(result, notes=(*result.notes, *notes))


def _validate_required(options: PredictionColumnOptions) -> None:
    if not options.target or not options.prediction:
        raise InputError("Name the columns with --target and --prediction.")


def _resolve_columns(options: PredictionColumnOptions, names: Sequence[str]) -> tuple[str, list[str], Any]:
    """Return the target, the prediction columns and the library's keywords, spelled as in `names`."""
    requested = [
        name for text in options.prediction for name in ([text] if text in names else text.split(","))
    ]
    return (
        find_column(options.target, names),
        [find_column(name, names) for name in requested],
        options.get_metric_keywords()
        | {role: find_column(name, names) for role, name in options.get_columns_by_role().items()},
    )


def _read_frames(
    options: PredictionColumnOptions, paths: Sequence[Path], id_column: str | None = None
) -> tuple[list[pd.DataFrame], tuple[str, ...]]:
    """Return the files at `paths`, jointly typed and without the dropped columns, and the reader's notes."""
    _validate_required(options)
    # A later file may have no targets yet, so the header is identified by the first prediction column.
    header_name = options.prediction[0].split(",")[0]
    roles = options.get_reader_roles()
    roles |= {name: "target" for text in options.prediction for name in (text, *text.split(","))}
    if id_column:
        roles[id_column] = "key"
    tables = read_tables(paths, header_name, options.file_options.to_read_options(), options.drop, roles)
    dropped = [tables[0].find_column(name) for name in options.drop]
    frames = [table.frame.drop(columns=dropped, errors="ignore") for table in tables]
    notes = tuple(note for table in tables for note in table.notes)
    for frame in frames:
        notes += convert_cells_to_text(frame, list(frame))
    return frames, notes


def _open_parquet_tables(
    options: PredictionColumnOptions, paths: Sequence[Path]
) -> tuple[list[PredictionTable], tuple[str, ...]]:
    """Return a table for each of `paths`, whose features are read on demand, and the reader's notes."""
    _validate_required(options)
    files, tables = [LazyParquetTable(path) for path in paths], []
    target, prediction_columns, keywords = _resolve_columns(options, files[0].column_names)
    columns_by_role = {role: keywords[role] for role in options.get_columns_by_role()}
    non_features = {
        target,
        *prediction_columns,
        *(find_column(name, files[0].column_names) for name in options.drop),
        *(name for role, name in columns_by_role.items() if role != "series"),
    }
    for file in files:
        columns = {
            name: file.read_column(find_column(name, file.column_names))
            for name in (*prediction_columns, *columns_by_role.values())
        }
        y = (
            file.read_column(target)
            if target in file.column_names
            else pd.Series(float("nan"), range(file.row_count), name=target)
        )
        features = [name for name in file.column_names if name not in non_features]
        tables.append(
            PredictionTable(
                y,
                pd.DataFrame({name: columns[name] for name in prediction_columns}, copy=False),
                {role: columns[name] for role, name in columns_by_role.items()},
                partial(file.read_rows, names=features) if features else None,
                Options(**keywords),
            )
        )
    return tables, tuple(
        note for path, file in zip(paths, files, strict=True) for note in (f"Read {path.name}.", *file.notes)
    )
