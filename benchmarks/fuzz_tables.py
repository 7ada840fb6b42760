"""Fuzz the table reader. Every input must be read, or rejected with one sentence, within the timeout.

pip install atheris
python benchmarks/fuzz_tables.py files|cells -max_total_time=600 -timeout=20

`files` mutates whole text files. `cells` mutates the cells of a well-formed table and of its validation file,
which is text or a workbook.
"""

import sys
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris
import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

with atheris.instrument_imports(include=["whyfit.io"]):
    from whyfit.errors import InputError, UnreadableFileError
    from whyfit.io.tables import ReadOptions, read_tables

READ_OPTIONS = [
    *[ReadOptions()] * 4,
    ReadOptions(decimal=","),
    ReadOptions(date_format="%d/%m/%y"),
    ReadOptions(missing=("0",), text=("a",)),
    ReadOptions(no_header=True),
]
SEED_INPUTS = {
    "files": [
        'Title\n\na,b,y\n,kg,m\n"x\ny",1.5,2\nz,NA,3\na,b,y\nq,2.5\nTotal,4,5\nSource: us\n',
        "a;y\r\n1.005;24-01-05\r\n990,5;25/03/2024 10:15\r\n45%;5 Jan 24\r\n",
        "\ty\n" + "".join(f"{i}\t{i}\n" for i in range(9)) + "\t36\n",
    ],
    "cells": [
        "1.005|990|(1,5)|$4|45%|1e5|-inf|01|2A|1234567890123456789|7 kg",
        "24-01-05|25/03/2024 10:15 PM|01.02.2024|5-Jan-55|2024-01-31T10:00+02:00",
        "Yes|yes |TRUE|NA|EU|Asia|#REF!|Total|Mean|",
    ],
}


def assert_read_or_rejected(paths, options_index):
    options = READ_OPTIONS[options_index % len(READ_OPTIONS)]
    try:
        tables = read_tables(paths, "0" if options.no_header else "y", options)
    except InputError as error:
        assert not isinstance(error, UnreadableFileError) and str(error).endswith((".", "?"))
        assert error.__cause__ is None, "the message quotes a library's exception instead of naming the cause"
    else:
        assert all(len(table.frame) for table in tables)


def fuzz_file(directory, data):
    (path := directory / "train.csv").write_bytes(data)
    assert_read_or_rejected([path], len(data))


def fuzz_cells(directory, data):
    all_cells = ILLEGAL_CHARACTERS_RE.sub("", data.decode(errors="ignore")).split("|")
    paths = [
        directory / "train.csv",
        directory / ("validation.xlsx" if len(data) % 5 == 0 else "validation.csv"),
    ]
    for path, cells in zip(paths, (all_cells, all_cells[::2]), strict=True):
        targets = cells[::-1] if len(data) % 3 else map(str, range(len(cells)))
        rows = [("a", "y"), *zip(cells, targets, strict=True)]
        if path.suffix == ".csv":
            lines = (";".join('"' + cell.replace('"', '""') + '"' for cell in row) for row in rows)
            path.write_text("\n".join(lines), encoding="utf-8")
        else:
            workbook = openpyxl.Workbook()
            for row in rows:
                workbook.active.append([convert_to_workbook_value(cell) for cell in row])
            workbook.save(path)
    assert_read_or_rejected(paths, len(data))


def convert_to_workbook_value(cell):
    """Return the text `cell` as a float if it parses as one, and otherwise its printable characters."""
    with suppress(ValueError):
        return float(cell)
    return "".join(filter(str.isprintable, cell))


def main():
    warnings.simplefilter("error")
    mode, *fuzzer_options = sys.argv[1:]
    fuzz_target = {"files": fuzz_file, "cells": fuzz_cells}[mode]
    with TemporaryDirectory() as directory:
        (corpus := Path(directory, "corpus")).mkdir()
        for index, text in enumerate(SEED_INPUTS[mode]):
            (corpus / str(index)).write_text(text)
        atheris.Setup([sys.argv[0], str(corpus), *fuzzer_options], partial(fuzz_target, Path(directory)))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
