"""Reading table files: CSV, TSV, Parquet or Excel, compressed or not."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from whyfit.data.columns import ColumnKind, infer_column_kind
from whyfit.errors import InputError, UnreadableFileError, make_unknown_name_error
from whyfit.io import numbers, row_filters, totals, type_inference, workbooks
from whyfit.io.ambiguities import Ambiguity, ColumnRole, RoleLookup
from whyfit.io.column_names import make_role_lookup, make_unique_names
from whyfit.io.files import read_bytes, transcode_to_utf8, translate_read_errors, validate_file_size
from whyfit.io.layout import (
    HeaderPredicate,
    RawTable,
    normalize_name,
    parse_delimited_text,
    take_rows,
    validate_column_count,
)
from whyfit.io.raw_column import ReadOptions, SourceFile
from whyfit.stats.estimate import format_count

__all__ = ["ReadOptions", "TableFile", "find_column", "read_table", "read_tables"]
TargetNames = str | tuple[str, ...]  # the target column's name, or the names that it may have
MIN_NUMERIC_FRACTION_OF_DATA_ROW = 0.3  # a first row with so many numbers and no target is not a header


@dataclass(frozen=True)
class TableFile:
    """A parsed table file."""

    frame: pd.DataFrame
    notes: tuple[str, ...]  # sentences for the report, on what was read and how
    ambiguities: tuple[Ambiguity, ...] = ()  # in the columns without a role; `notes` describe them too

    def find_column(self, name: str) -> str:
        """Return the frame's column name that matches `name`, ignoring letter case and padding."""
        return find_column(name, list(self.frame.columns))


@dataclass(frozen=True)
class _UntypedFile:
    """The data rows of a file, as columns of strings."""

    source: SourceFile
    columns: dict[str, pa.ChunkedArray]
    description: str


def find_column(name: str, names: Sequence[str]) -> str:
    """Return the only entry of `names` that matches `name`, ignoring letter case and padding, or raise."""
    matches = (
        [name]
        if name in names
        else [other for other in names if normalize_name(other) == normalize_name(name)]
    )
    if len(matches) != 1:
        raise make_unknown_name_error("column", name, names)
    return matches[0]


def read_table(
    path: Path,
    target: TargetNames,
    options: ReadOptions | None = None,
    ignored_columns: Collection[str] = (),
    roles: Mapping[str, ColumnRole] | None = None,
) -> TableFile:
    """Read the table at `path`, whose header is the row with `target`. The `ignored_columns` stay strings."""
    return read_tables([path], target, options, ignored_columns, roles)[0]


def read_tables(
    paths: Sequence[Path],
    target: TargetNames,
    options: ReadOptions | None = None,
    ignored_columns: Collection[str] = (),
    roles: Mapping[str, ColumnRole] | None = None,
) -> list[TableFile]:
    """Read files with the same columns, such as a training and a validation set, and infer types jointly.

    Each column gets the first file's spelling of its name, and the same kind of values in every file.
    An ambiguous cell raises in `target` and in the columns of `roles`. Elsewhere it gets a note.
    """
    options = options or ReadOptions()
    if options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be . or , but is {options.decimal!r}.")
    target_names = [target] if isinstance(target, str) else target
    get_role = make_role_lookup({**(roles or {}), **dict.fromkeys(target_names, "target")})
    files = [_read_file(path, target, get_role, options) for path in paths]
    names = _get_column_names(files[0])
    files = [_align_column_names(file, names) for file in files]
    parquet_frames = [file.frame for file in files if isinstance(file, TableFile)]
    cells_by_file = {file.source: file.columns for file in files if isinstance(file, _UntypedFile)}
    first_file_names, ignored = set(names), set(map(normalize_name, ignored_columns))
    text_columns = (
        *(find_column(name, names) for name in options.text),
        # A column of strings in a Parquet file is text in the other files too.
        *(
            name
            for frame in parquet_frames
            for name in frame
            if pd.api.types.infer_dtype(frame[name]) == "string"
        ),
        *(
            name
            for columns in cells_by_file.values()
            for name in columns
            if name not in first_file_names or normalize_name(name) in ignored
        ),
    )
    for source in cells_by_file:
        source.options = replace(options, text=text_columns)
    with translate_read_errors(paths[0]):
        typed = type_inference.infer_column_types(cells_by_file, get_role)
    tables = [
        _make_table_file(
            path,
            pd.DataFrame(typed[file.source], copy=False),
            f", {file.description}",
            file.source.format_notes(),
            file.source.ambiguities,
        )
        if isinstance(file, _UntypedFile)
        else file
        for path, file in zip(paths, files, strict=True)
    ]
    for index, path in enumerate(paths[1:], 1):
        notes = _align_column_kinds(path, tables[index].frame, tables[0].frame, ignored, get_role)
        tables[index] = replace(tables[index], notes=(*tables[index].notes, *notes))
    del files, cells_by_file
    pa.default_memory_pool().release_unused()  # or the strings' memory stays allocated during all the fits
    return tables


def _make_table_file(
    path: Path,
    frame: pd.DataFrame,
    description: str = "",
    notes: Sequence[str] = (),
    ambiguities: Sequence[Ambiguity] = (),
) -> TableFile:
    """Return `frame` with a first note that gives its shape and `path`, followed by `notes`."""
    shape = f"{format_count(len(frame), 'row')} and {format_count(frame.shape[1], 'column')}"
    return TableFile(frame, (f"Read {shape} from {path.name}{description}.", *notes), tuple(ambiguities))


def _make_target_predicate(target: TargetNames) -> HeaderPredicate:
    """Return a function that tests whether a row contains one of the names in `target`."""
    names = set(map(normalize_name, [target] if isinstance(target, str) else target))
    return lambda row: any(normalize_name(cell) in names for cell in row)


def _read_file(
    path: Path, target: TargetNames, get_role: RoleLookup, options: ReadOptions
) -> TableFile | _UntypedFile:
    """Return a typed table for Parquet, and the data rows as strings for any other format."""
    has_target = _make_target_predicate(target)
    with translate_read_errors(path):
        if path.is_dir():
            return _read_parquet_directory(path)
        data = read_bytes(path)
        if data.startswith(b"PAR1"):
            return _parse_parquet(path, data, get_role)
        if data.startswith(workbooks.FILE_SIGNATURES):
            table = workbooks.parse_workbook(path, data, has_target, get_role, options)
        else:
            table = parse_delimited_text(
                transcode_to_utf8(data, path, options.encoding),
                _parse_separator(options.sep),
                is_header=(lambda row: False) if options.no_header else has_target,
                has_header=not options.no_header,
                text_columns=options.text,
            )
        _validate_header(path, table, target, options)
        target_index = next(index for index, name in enumerate(table.names) if has_target([name]))
        return _keep_data_rows(path, table, target_index, get_role, options)


def _parse_separator(sep: str | None) -> str | None:
    """Return the character that the value of `--sep` stands for, or raise if it is not a valid separator."""
    if sep in ("\\t", "tab"):
        return "\t"
    if sep is not None and (len(sep) != 1 or not sep.isascii() or sep in '"\r\n'):
        raise InputError(f"--sep must be one character, but is {sep!r}.")
    return sep


def _parse_parquet(path: Path, data: bytes, get_role: RoleLookup) -> TableFile:
    """Return the Parquet file `data` as a table, after checking its metadata against the size limits."""
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    metadata = file.metadata
    byte_count = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    validate_file_size(path, max(byte_count, 4 * metadata.num_rows * metadata.num_columns))
    validate_column_count(metadata.num_columns)
    names, notes = make_unique_names(path, file.schema_arrow.names, get_role)
    # pandas can't read a file that repeats a name.
    frame = file.read().rename_columns(names).to_pandas() if notes else pd.read_parquet(pa.BufferReader(data))
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True).rename(columns=str)
    # An index that is also kept as a column is stored twice.
    return _make_table_file(path, frame.loc[:, ~frame.columns.duplicated(keep="last")], notes=notes)


def _read_parquet_directory(path: Path) -> TableFile:
    """Return all rows of the Parquet files in the directory `path`, after checking the size limits."""
    from whyfit.io.parquet_table import LazyParquetTable

    table = LazyParquetTable(path)
    validate_column_count(len(table.column_names))
    validate_file_size(path, 4 * table.row_count * len(table.column_names))
    return _make_table_file(
        path, table.read_rows(np.arange(table.row_count), table.column_names), notes=table.notes
    )


def _validate_header(path: Path, table: RawTable, target: TargetNames, options: ReadOptions) -> None:
    """Raise if the header of `table` looks like a data row or lacks `target`."""
    has_target = _make_target_predicate(target)
    names = [name for name in table.names if name]
    numeric_names = list(filter(numbers.is_number, names))
    has_named_target = has_target([name for name in names if not numbers.is_number(name)])
    # Consecutive integers are years, or pandas' default column names.
    start = int(numeric_names[0]) if len(numeric_names) > 1 and numeric_names[0].isdigit() else None
    is_range = start is not None and numeric_names == list(map(str, range(start, start + len(numeric_names))))
    is_numeric = len(numeric_names) >= MIN_NUMERIC_FRACTION_OF_DATA_ROW * len(names)
    if is_numeric and not (options.no_header or has_named_target or is_range):
        raise InputError(
            f"{path} seems to have no header, since line {table.first_data_row} holds numbers; "
            f"with --no-header its columns are called 0 to {len(table.names) - 1}."
        )
    if not has_target(table.names):
        raise make_unknown_name_error("column", target if isinstance(target, str) else target[0], names)


def _keep_data_rows(
    path: Path, table: RawTable, target_index: int, get_role: RoleLookup, options: ReadOptions
) -> _UntypedFile:
    """Return `table` without its non-data rows, and without columns that are both unnamed and empty."""
    unique_names, notes = make_unique_names(path, table.names, get_role)
    rows, skipped_counts = row_filters.find_data_rows(table, target_index, not options.no_header)
    if not len(rows):
        raise UnreadableFileError("it has a header but no rows")
    skipped_counts["title line"] = table.first_data_row - (not options.no_header)
    data_columns = (take_rows(cells, rows) for cells in table.columns)
    columns = {
        unique_name: cells
        for name, unique_name, cells in zip(table.names, unique_names, data_columns, strict=True)
        if name or not row_filters.is_blank(cells).all()
    }
    skipped = [format_count(count, kind) for kind, count in skipped_counts.items() if count]
    description = f"{table.description}, skipping {' and '.join(skipped)}" if skipped else table.description
    notes += [
        f"Line {table.line_numbers[row]:,} is named like a total but doesn't add up, so it is read as data."
        for row in totals.find_trailing_summaries(table, rows)
    ]
    source = SourceFile(path, options, table.line_numbers[rows], table.sep, [*table.notes, *notes])
    return _UntypedFile(source, columns, description)


def _get_column_names(file: TableFile | _UntypedFile) -> list[str]:
    return list(file.frame if isinstance(file, TableFile) else file.columns)


def _align_column_names(file: TableFile | _UntypedFile, names: list[str]) -> TableFile | _UntypedFile:
    """Return `file` with each column renamed to the entry of `names` that differs only in case or padding."""
    expected, actual = set(names), dict.fromkeys(_get_column_names(file))
    spellings = {normalize_name(name): name for name in names if name not in actual}
    new_names = {
        name: name if name in expected else spellings.pop(normalize_name(name), name) for name in actual
    }
    if isinstance(file, _UntypedFile):
        return replace(file, columns={new_names[name]: cells for name, cells in file.columns.items()})
    return replace(file, frame=file.frame.rename(columns=new_names))


def _align_column_kinds(
    path: Path, frame: pd.DataFrame, reference: pd.DataFrame, ignored: set[str], get_role: RoleLookup
) -> list[str]:
    """Convert the columns of `frame` in place to their kinds in `reference`, and return notes on that.

    They can differ only because a Parquet file stores its types. Raises if a column with a role would lose
    values.
    """
    notes = []
    for name in frame.columns.intersection(reference.columns):
        column = frame[name]
        actual, expected = infer_column_kind(column), infer_column_kind(reference[name])
        if actual == expected or normalize_name(name) in ignored:
            continue
        if column.isna().all():
            frame[name] = reference[name].iloc[:0].reindex(frame.index)
            continue
        frame[name] = _convert_to_kind(column, expected, reference[name])
        if (actual, expected) == ("numeric", "categorical"):
            continue
        unconverted_count = column.count() - frame[name].count()
        if unconverted_count and get_role(name):
            raise InputError(f"The column {name!r} is {expected} in the first file, but {actual} in {path}.")
        notes.append(
            f"`{name}` is {expected} in the first file but {actual} in {path.name}, so it is converted; "
            f"that makes {format_count(unconverted_count, 'cell')} missing, and --drop leaves it out."
        )
    return notes


def _convert_to_kind(column: pd.Series, kind: ColumnKind, reference: pd.Series) -> pd.Series:
    """Return `column` as values of `kind` like `reference`, with a missing value where that fails."""
    if kind == "numeric" and column.dtype.kind == "b":
        return column.astype(float)
    text = column.astype(object).map(lambda value: str(value).removesuffix(".0"), na_action="ignore")
    if kind == "numeric":
        return pd.to_numeric(text, errors="coerce")
    if kind == "date":
        dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        return dates.dt.tz_convert(getattr(reference.dtype, "tz", None))
    return text
