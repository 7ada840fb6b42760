import gzip
import os
import resource
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whyfit import InputError
from whyfit.io.tables import ReadOptions, read_table

CLEAN = pd.DataFrame(
    {
        "when": pd.to_datetime(["2024-01-02", "2024-03-25", "2023-12-01", "2024-07-13"]).as_unit("us"),
        "land": ["NA", "DE", "FR", "DE"],
        "café": ["thé, vert", "noir", "crème", "noir"],
        "size": [1234.5, np.nan, -0.25, 7.0],
        "y": [1, 20, 3000, 4],
    }
)


def write_and_read(tmp_path, content, name="t.csv", target="y", roles=None, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, target, ReadOptions(**options), roles=roles)


@given(
    sep=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    thousands=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_ending=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "Report for y\n\n", "y\n"]),
    missing_marker=st.sampled_from(["", "NA", "?", "#DIV/0!", "n/a", "-"]),
    date_format=st.sampled_from(
        ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d", "%d-%b-%y"]
    ),
    padding=st.sampled_from(["", " "]),
)
def test_regional_csv_formats_give_the_clean_table(
    tmp_path_factory,
    sep,
    decimal,
    thousands,
    encoding,
    line_ending,
    title,
    missing_marker,
    date_format,
    padding,
):
    def format_cell(value):
        text = format(value, "," if thousands else "") if value == value else missing_marker
        return text.translate(str.maketrans(".,", ",.")) if decimal == "," else text

    cells = CLEAN.assign(
        when=CLEAN.when.dt.strftime(date_format),
        size=CLEAN["size"].map(format_cell),
        y=CLEAN.y.map(format_cell),
    )
    text = (
        title
        + cells.map(lambda cell: f"{padding}{cell}{padding}").to_csv(
            sep=sep, index=False, lineterminator="\n"
        )
        + "\n"
        + sep * 4
        + "\n"
    )
    table = write_and_read(
        tmp_path_factory.mktemp("t"), text.replace("\n", line_ending).encode(encoding), target="Y"
    )
    pd.testing.assert_frame_equal(table.frame, CLEAN, check_dtype=False)
    assert "2 empty rows" in table.notes[0]


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.bz2", "t.csv.xz", "t.zip", "t.parquet", "t.xlsx"])
def test_compressed_and_binary_formats_give_the_clean_table(tmp_path, name):
    path = tmp_path / name
    if name.endswith("xlsx"):
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"notes": ["read me"]}).to_excel(book, sheet_name="about")
            CLEAN.to_excel(book, sheet_name="data", index=False, startrow=2)
    else:
        (CLEAN.to_parquet if name.endswith("parquet") else CLEAN.to_csv)(path, index=False)
    pd.testing.assert_frame_equal(read_table(path, "y").frame, CLEAN, check_dtype=False)


@pytest.mark.parametrize(
    ("text", "message_pattern", "options", "expected_first"),
    [
        ('a,y\n"1,234",1\n"2,345",2\n', "line 2.*--decimal", {"decimal": "."}, 1234),
        (
            "a,y\n01/02/2024,1\n03/04/2024,2\n",
            "line 2.*--date-format",
            {"date_format": "%d/%m/%Y"},
            pd.Timestamp("2024-02-01"),
        ),
        (
            "a,y\n" + "".join(f"{i},1\n" for i in range(1, 30)) + "unknown,2\n",
            "line 31.*--missing",
            {"missing": ("unknown",)},
            1,
        ),
        ("a,y\nkg,7\n1,2\n3,4\n5,6\n", "line 2.*units", None, None),
        ("1.5,2\n3.5,4\n", "--no-header", None, None),
        ("a,a,y\n1,2,3\n", "columns 1 and 2", None, None),
        ("a,y\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells", None, None),
        ('a,y\n1,"2\n3,4\n5,6\n7,8\n', "quotation", None, None),
        ("a,why\n1,2\n", "no column 'y'", None, None),
        ("a,y\n", "no rows", None, None),
        ("", "empty", None, None),
    ],
)
def test_ambiguous_or_malformed_file_raises_with_the_cause(
    tmp_path, text, message_pattern, options, expected_first
):
    with pytest.raises(InputError, match=message_pattern):
        write_and_read(tmp_path, text, roles={"a": "value"})
    if options:
        assert write_and_read(tmp_path, text, **options).frame.a[0] == expected_first


def test_short_rows_are_padded_in_order_and_counted(tmp_path):
    table = write_and_read(tmp_path, "y,a,b\n1,2,3\n4,5\n6,7,8\n")
    assert table.frame.y.tolist() == [1, 4, 6] and table.frame.b.isna().tolist() == [False, True, False]
    assert "1 short row" in table.notes[0]


def test_too_many_columns_are_rejected(tmp_path):
    with pytest.raises(InputError, match="20,000 columns"):
        write_and_read(
            tmp_path, "y," + ",".join(f"c{i}" for i in range(20_001)) + "\n" + "1," * 20_001 + "1\n"
        )


def test_file_that_decompresses_beyond_the_limit_is_rejected_under_a_memory_cap(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**22) * 140)
    process = subprocess.run(
        [sys.executable, "-m", "whyfit", "diagnose", tmp_path / "t.csv.gz", "--target", "y"],
        capture_output=True,
        text=True,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # each thread reserves memory of its own
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
    )
    assert process.returncode == 2 and "limit of 2 GiB" in process.stderr
