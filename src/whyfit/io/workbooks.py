"""Locating the table in an Excel or OpenDocument workbook."""

import io
import re
from collections import Counter
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import numpy as np
import pyarrow as pa

from whyfit.errors import UnreadableFileError, make_unknown_name_error
from whyfit.io.ambiguities import RoleLookup
from whyfit.io.files import validate_file_size
from whyfit.io.layout import (
    HEAD_ROWS,
    HeaderPredicate,
    RawTable,
    TextRows,
    count_nonblank_cells,
    find_header_index,
    normalize_name,
)
from whyfit.io.numbers import NATIVE_NUMBER_PREFIX
from whyfit.io.raw_column import ReadOptions
from whyfit.stats.estimate import format_count, format_names

FILE_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # zip and OLE containers
_RECALCULATE = "open the workbook in a spreadsheet program and save it"
_ODS_ROW_SPAN = re.compile(rb'number-rows-spanned="(?!1")')
_XLSX_FORMULA_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"([^>]*)><f\b[^<]*(?:</f>)?(?:<v>([^<]*))?')


def parse_workbook(
    path: Path, data: bytes, has_target: HeaderPredicate, get_role: RoleLookup, options: ReadOptions
) -> RawTable:
    """Return the table on `options.sheet` of the workbook `data`, or on the sheet that has the target."""
    from python_calamine import CalamineError, CalamineWorkbook

    archive = ZipFile(io.BytesIO(data)) if is_zipfile(io.BytesIO(data)) else None
    if archive:
        validate_file_size(path, sum(member.file_size for member in archive.infolist()))
    ods_xml = archive.read("content.xml") if archive and "content.xml" in archive.namelist() else b""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=not ods_xml)
            for name in book.sheet_names
            if normalize_name(name) == normalize_name(options.sheet or name)
        }
        if not sheets:
            raise make_unknown_name_error("sheet", options.sheet, book.sheet_names)
        rows_by_sheet = {
            name: [list(map(_format_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
            for name, sheet in sheets.items()
        }
    except CalamineError as error:
        raise UnreadableFileError("it is not a workbook that can be opened") from error
    sheet_name = _select_sheet(rows_by_sheet, has_target)
    rows = rows_by_sheet[sheet_name]
    header_index = find_header_index(
        rows[:HEAD_ROWS], (lambda row: False) if options.no_header else has_target
    )
    names = [
        str(index) if options.no_header else cell.removeprefix(NATIVE_NUMBER_PREFIX).strip()
        for index, cell in enumerate(rows[header_index])
    ]
    start = header_index if options.no_header else header_index + 1
    notes = _clear_unevaluated_formulas(archive, rows, start, names, get_role) if archive else []
    if _ODS_ROW_SPAN.search(ods_xml):
        notes += _report_ods_merged_cells(rows[start:], names, get_role)
    # A merged cell stores its value once, but the value applies to each of its rows.
    for (top, left), (bottom, _) in () if ods_xml else sheets[sheet_name].merged_cell_ranges:
        if top >= start and left < len(names):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    columns = [
        pa.chunked_array([[row[index] for row in rows[start:]]], pa.string()) for index in range(len(names))
    ]
    return RawTable(
        names, columns, start, np.arange(start, len(rows)) + 1, f"sheet `{sheet_name}`", notes=tuple(notes)
    )


def _format_cell(cell: object) -> str:
    """Return a workbook cell as a string, with `NATIVE_NUMBER_PREFIX` before a non-integer number."""
    if not isinstance(cell, float) or not np.isfinite(cell):
        return str(cell)
    return str(int(cell)) if cell.is_integer() else f"{NATIVE_NUMBER_PREFIX}{cell}"


def _select_sheet(rows_by_sheet: dict[str, TextRows], has_target: HeaderPredicate) -> str:
    """Return the name of the only sheet whose header has the target, or of the longest sheet if none does."""
    heads = {
        name: rows[:HEAD_ROWS]
        for name, rows in rows_by_sheet.items()
        if any(map(count_nonblank_cells, rows[:HEAD_ROWS]))
    }
    if not heads:
        raise UnreadableFileError("it is empty")
    matches = [
        name
        for name in heads
        if any(has_target(row) and count_nonblank_cells(row) > 1 for row in heads[name])
    ]
    if len(matches) > 1:
        raise UnreadableFileError(f"the sheets {matches} all hold the target; choose one with --sheet")
    return matches[0] if matches else max(heads, key=lambda name: len(rows_by_sheet[name]))


def _report_ods_merged_cells(rows: TextRows, names: list[str], get_role: RoleLookup) -> list[str]:
    """Return a note on the empty cells that may belong to merged ones. Raises if their column has a role."""
    filled_rows = filter(count_nonblank_cells, rows)
    counts = Counter(
        name for row in filled_rows for name, cell in zip(names, row, strict=True) if name and not cell
    )
    if any(map(get_role, counts)):
        raise UnreadableFileError("it has merged cells, which only Excel's formats show; save it as .xlsx")
    note = (
        f"Merged cells may account for {format_count(counts.total(), 'missing value')} in "
        f"{format_names(list(counts))}; to fill them in, save the workbook as .xlsx."
    )
    return [note] if counts else []


def _clear_unevaluated_formulas(
    archive: ZipFile, rows: TextRows, first_data_row: int, names: list[str], get_role: RoleLookup
) -> list[str]:
    """Empty the formulas in `rows` that were never evaluated, and return a note. Raises if one has a role.

    Libraries write formulas with no cached value, or all with 0, and leave evaluation to the spreadsheet.
    calamine returns those as ordinary cells, so they are looked up in the worksheet's XML.
    """
    counts: Counter[str] = Counter()
    for member in archive.namelist():
        formulas = (
            _XLSX_FORMULA_CELL.findall(archive.read(member)) if member.startswith("xl/worksheets/") else []
        )
        if any(value not in (b"", b"0") or b't="str"' in attributes for _, _, attributes, value in formulas):
            continue
        for letters, row_number, _, value in formulas:
            row = int(row_number) - 1
            column = sum((code - ord("A") + 1) * 26**power for power, code in enumerate(letters[::-1])) - 1
            is_in_table = first_data_row <= row < len(rows) and column < len(rows[row])
            if is_in_table and count_nonblank_cells(rows[row]) and rows[row][column] == value.decode():
                if get_role(names[column]):
                    raise UnreadableFileError(
                        f"the formula in {letters.decode()}{row + 1} was never calculated; {_RECALCULATE}"
                    )
                rows[row][column] = ""
                counts[names[column] or f"column {column + 1}"] += 1
    note = (
        f"Formulas in {format_names(list(counts))} were never calculated "
        f"({format_count(counts.total(), 'cell')}), so they are read as missing values; "
        f"to change that, {_RECALCULATE}."
    )
    return [note] if counts else []
