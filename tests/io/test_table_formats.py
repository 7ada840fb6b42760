"""A table in a real-world format gives the clean table, or an error that names the cause."""

import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from whyfit import InputError
from whyfit.io.tables import ReadOptions, read_table, read_tables

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "shop": RNG.choice(["north", "south", "Average"], 60),
        "year": RNG.integers(2015, 2020, 60),
        "area": RNG.uniform(20, 90, 60).round(1),
        "y": RNG.normal(50, 9, 60).round(2),
    }
)
HEADER, *LINES = CLEAN.to_csv(index=False, lineterminator="\n").splitlines()


def format_total_row(name, rows=CLEAN, aggregation="sum"):
    return f"{name},,{rows.area.agg(aggregation):.1f},{rows.y.agg(aggregation):.2f}"


@pytest.fixture
def read_lines(tmp_path):
    def read_lines(*lines, target="y", roles=None, **options):
        (tmp_path / "t.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return read_table(tmp_path / "t.csv", target, ReadOptions(**options), roles=roles)

    return read_lines


@pytest.fixture
def read_column(read_lines):
    """Return a function that reads its arguments as the cells of one column next to a target."""

    def read_column(*cells, sep=",", **options):
        return read_lines(f"a{sep}y", *(f"{cell}{sep}1" for cell in cells), **options).frame.a

    return read_column


@pytest.mark.parametrize(
    ("lines", "expected_note"),
    [
        ([*LINES, format_total_row("Total")], "1 total row"),
        (
            [*LINES, "", format_total_row("Grand total:"), format_total_row("Mean", aggregation="mean")],
            "2 total rows",
        ),
        ([*LINES, format_total_row("")], "1 total row"),
        (
            [*LINES, format_total_row("Summe").replace(",,", f",{CLEAN.year.sum()},"), "Source: our books"],
            "1 footnote",
        ),
        ([format_total_row("TOTAL"), *LINES], "1 total row"),
        (
            [
                *LINES[:25],
                format_total_row("Subtotal", CLEAN[:25]),
                *LINES[25:],
                format_total_row("Subtotal", CLEAN[25:]),
                format_total_row("Total"),
            ],
            "3 total rows",
        ),
        ([*LINES[:9], HEADER, *LINES[9:30], f"\ufeff{HEADER}", *LINES[30:]], "2 repeated headers"),
        ([*LINES[:9], ",,,", "South region,,,", HEADER, *LINES[9:]], "1 section title"),
        ([*LINES[:9], "Part 2", "Region:,south", HEADER, *LINES[9:]], "2 section titles"),
        ([*LINES, "```"], "commas, skipping 1 separator line"),
        (["----,----,----,----", *LINES[:30], "=" * 20, *LINES[30:]], "2 separator lines"),
        ([*LINES, "", "Staff", "name,born,height,team", "Ann,1980,170,3"], "3 later-table rows"),
        ([*LINES, "(60 rows)"], "1 footnote"),
        ([",,m2,", *LINES], "1 line of units"),
        ([",,m2,EUR", *LINES], "1 line of units"),
        (["name,-,[m²],(%)", *LINES], "1 line of units"),
    ],
)
def test_non_data_rows_are_skipped_and_counted(read_lines, lines, expected_note):
    table = read_lines(HEADER, *lines)
    pd.testing.assert_frame_equal(table.frame, CLEAN, check_dtype=False)
    assert expected_note in table.notes[0]


@pytest.mark.parametrize(
    ("lines", "message_pattern"),
    [
        ([*LINES, "Total,,1,2"], "line 62 is named like a total"),
        (
            [*LINES[:9], "shop,year,y,area", *LINES[9:]],
            "line 11 is a header with the columns in another order",
        ),
        ([*LINES, "", "shop,y,floor,rooms", "a,1,2,3"], "line 63 is a header with other columns"),
        ([",,,EUR", *LINES], "line 2.*units"),
        ([*LINES[:9], '"big,2016,1,2', *LINES[9:49], '12",2016,1,2', *LINES[49:]], "line 11 opens.* 41 rows"),
        ([*LINES[:9], '"big,2016,1,2', *LINES[9:49], 'a,2016,12",2', *LINES[49:]], "line 11 opens"),
        ([*LINES[:9], '"big,2016,1,2', '12",2016,1,2', *LINES[9:]], "line 11 opens"),
        ([*LINES[:9], 'big,2016,1,"2', *LINES[9:]], "line 11 opens"),
        (['"two\nlines",2016,1,2', *LINES, "a,2016,oops,2"], "line 64, 'oops'"),
    ],
)
def test_ambiguous_rows_raise_with_their_line_number(read_lines, lines, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        read_lines(HEADER, *lines, roles={"area": "value"})


@pytest.mark.parametrize(
    "lines",
    [
        [*LINES[:30], "Total,2016,33.0,41.5", *LINES[30:]],
        [*LINES, "Total Recall,2017,55.0,50.0"],
        [*LINES, "-,-,-,-"],
        [*LINES, "Average,2017,55.0,50.0"],
        ['"Dear all,\nsee below, please\nAnn",2016,1,2', '12" pipe,2016,1,2', *LINES],
    ],
)
def test_data_rows_that_resemble_totals_or_stray_quotes_are_kept(read_lines, lines):
    assert len(read_lines(HEADER, *lines).frame) == len(lines)


@pytest.mark.parametrize("targets", [[1, -2, 1, 0, 2, -1, 1], [1, 1, 2, 4, 8, 16, 32]])
def test_last_row_that_equals_the_sum_by_chance_is_kept(read_lines, targets):
    assert read_lines("a,y", *(f"{i},{y}" for i, y in enumerate(targets))).frame.y.tolist() == targets


@pytest.mark.parametrize("index", [range(100), [f"m{i}" for i in range(100)]])
@pytest.mark.parametrize("titles", [[], ["spam"], ["Target,spam", ""]])
@pytest.mark.parametrize("first_spam", [90, 99])
def test_label_equal_to_the_target_name_is_not_the_header(read_lines, index, titles, first_spam):
    frame = pd.DataFrame({"text": "hi", "spam": ["ham"] * first_spam + ["spam"] * (100 - first_spam)}, index)
    frame["text"] += pd.Series(range(100), index).astype(str)
    assert read_lines(*titles, frame.to_csv(), target="spam").frame.spam.tolist() == frame.spam.tolist()


def test_label_is_not_accepted_as_a_column_name(read_lines):
    with pytest.raises(InputError, match="no column 'spam'"):
        read_lines(
            "text,label", *(f"hi {i},{'ham' if i < 90 else 'spam'}" for i in range(100)), target="spam"
        )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["990", "1.005", "12,5"], [990, 1005, 12.5]),
        (["990", "1.005", "1.200.000"], [990, 1005, 1_200_000]),
        (["45%", "0", "7.5 %"], [0.45, 0, 0.075]),
        (["$5", "6", "USD 7"], [5, 6, 7]),
        (["5 kg", "6.5 kg"], [5, 6.5]),
        (["01", "02", "10"], [1, 2, 10]),
        (["01234", "1234", "77"], None),
        (["77"] * 300 + ["01234", "1234"], None),
        (["77"] * 300 + ["0x1F"] * 200, None),
        ([str(10**18 + i) for i in range(60)], None),
        ([str(10**21 + i) for i in range(60)], None),
        ([f"{i:02}" for i in range(1, 96)] + ["2A"], None),
        (["EU", "Asia", "NA"], None),
        (["YES", "NO", "NA"], ["YES", "NO", np.nan]),
        (["MALE", "FEMALE", "NA", "#REF!"], ["MALE", "FEMALE", np.nan, np.nan]),
        (["TRUE", "false", "NA"], [True, False, np.nan]),
        (["New York", "new  york", "New York", "Oslo"], ["New York", "New York", "New York", "Oslo"]),
        (["Yes", "yes ", "Y", "Yes", "No"], ["Yes", "Yes", "Yes", "Yes", "No"]),
        (["Y", "N", "T", "0"], None),
        (["AA", "Aa", "aa", "x7Kq", "x7kq"], None),
        (["10.15.30", "09.05.12", "23.59.01"], None),
    ],
)
def test_cells_are_converted_to_the_expected_values(read_column, cells, expected):
    assert read_column(*cells, sep=";").tolist() == pytest.approx(expected or cells, nan_ok=True)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["13.01.24", "28.02.24", "05.01.24"], "2024-01-05"),
        (["25/03/24", "14/07/23", "05/01/24"], "2024-01-05"),
        (["99-12-25", "24-01-05"], "2024-01-05"),
        (["01.02.2024", "01.03.2024"], "2024-03-01"),
        (["25/03/99", "05/01/55"], "1955-01-05"),
        (["5-Jan-55"], "1955-01-05"),
        (["3/25/2024 1:05 PM", "1/5/2024 11:30 PM"], "2024-01-05 23:30"),
    ],
)
def test_date_field_order_is_inferred(read_column, cells, expected):
    assert read_column(*cells).iloc[-1] == pd.Timestamp(expected)


@pytest.mark.parametrize(
    ("cells", "message_pattern", "options", "expected_last"),
    [
        (["990", "1.005"], "line 3.*--decimal", {"decimal": ","}, 1005),
        (["2.500", "1.005"], "line 2.*--decimal", {"decimal": "."}, 1.005),
        (["45%", "46%", "50"], "line 4.*another unit", {"text": ("a",)}, "50"),
        (["$5", "$6", "€7"], "line 4.*another unit", {"text": ("a",)}, "€7"),
        (["5 kg", "6 kg", "7 lb"], "line 4.*another unit", {"text": ("a",)}, "7 lb"),
        (["24-03-25", "24-01-05"], "--date-format", {"date_format": "%y-%m-%d"}, pd.Timestamp("2024-01-05")),
        (
            [f"{month:02}.01.2024" for month in range(1, 13)],
            "--date-format",
            {"date_format": "%m.%d.%Y"},
            pd.Timestamp("2024-12-01"),
        ),
        (["25/03/2024", "26/03/2024", "03/27/2024", "03/28/2024"], "not a date like", None, None),
        (["2024-03-25", "2024-26-03"], "line 3.*not a date like", None, None),
        ([f"{i}.5" for i in range(40)] + [f"<{i}" for i in range(9)], "line 42.*not a number", None, None),
    ],
)
def test_ambiguous_cells_with_a_role_raise_until_an_option_resolves_them(
    read_column, cells, message_pattern, options, expected_last
):
    with pytest.raises(InputError, match=message_pattern):
        read_column(*cells, sep=";", roles={"a": "value"})
    if options:
        assert read_column(*cells, sep=";", roles={"a": "value"}, **options).iloc[-1] == expected_last


def test_point_is_decimal_in_comma_separated_files_unless_the_column_has_integers(read_column):
    assert read_column("2.500", "1.005").tolist() == [2.5, 1.005]
    with pytest.raises(InputError, match="--decimal"):
        read_column("990", "1.005", roles={"a": "value"})


@pytest.mark.parametrize(
    ("cells", "options", "class_count"),
    [(["AA", "Aa", "aa"], {"text": ("a",)}, 3), (["EU", "Asia", "NA"], {"missing": ("NA",)}, 2)],
)
def test_ambiguous_class_labels_raise_until_an_option_resolves_them(read_column, cells, options, class_count):
    with pytest.raises(InputError, match="--text"):
        read_column(*cells, target="a")
    assert read_column(*cells, target="a", **options).nunique() == class_count


@pytest.mark.parametrize(
    ("train", "validation", "expected"),
    [
        ("a,y\nTRUE,1\n,2\nFALSE,3", "a,y\nTRUE,1\nFALSE,2", [True, False]),
        ("a,y\n01,1\n02,2\n2A,3", "A,Y\n01,1\n02,2", ["01", "02"]),
        ("a,y\n01,1\n02,2", "a,y\n1,1\n2,2", [1, 2]),
        ("a,y\nDE,1\nNA,2", "a,y\nNA,1", ["NA"]),
        ("a,y\n25/03/2024,1", "a,y\n01/02/2024,1", [pd.Timestamp("2024-02-01")]),
        ("a;y\n1.005,5;1", "a;y\n2.005;1", [2005]),
        ("a,y\n1.5,1", "y;a;more\n1;2,5;1,234", [2.5]),
        ("a,y\nOslo,1\nBergen,2", "a,y\nOSLO,1", ["OSLO"]),
    ],
)
def test_validation_file_is_typed_jointly_with_the_training_file(tmp_path, train, validation, expected):
    (tmp_path / "t.csv").write_text(train)
    (tmp_path / "v.csv").write_text(validation)
    first, second = read_tables([tmp_path / "t.csv", tmp_path / "v.csv"], "y")
    assert second.frame.a.tolist() == expected and second.frame.a.dtype == first.frame.a.dtype


def test_cell_error_names_the_file_that_has_the_cell(tmp_path):
    (tmp_path / "t.csv").write_text("\n".join([HEADER, *LINES]))
    (tmp_path / "v.csv").write_text("\n".join([HEADER, LINES[0], "north,2016,large,1"]))
    with pytest.raises(InputError, match=r"v\.csv, line 3, 'large'"):
        read_tables([tmp_path / "t.csv", tmp_path / "v.csv"], "y", roles={"area": "value"})


def test_text_in_parquet_is_text_in_the_other_file(tmp_path):
    pd.DataFrame({"a": ["01", "2A"], "y": [1, 2]}).to_parquet(tmp_path / "t.parquet")
    (tmp_path / "v.csv").write_text("A,y\n01,1\n02,2")
    assert read_tables([tmp_path / "t.parquet", tmp_path / "v.csv"], "y")[1].frame.a.tolist() == ["01", "02"]


def write_workbook(tmp_path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    return tmp_path / "t.xlsx"


def test_native_workbook_numbers_ignore_the_decimal_mark_of_text_cells(tmp_path):
    path = write_workbook(tmp_path, [["a", "b", "y"], ["1,5", 1.125, 1.125], ["2,5", "2,5", 2.375]])
    assert read_table(path, "y").frame.to_numpy().tolist() == [[1.5, 1.125, 1.125], [2.5, 2.5, 2.375]]
    with pytest.raises(InputError, match="--decimal"):
        read_table(write_workbook(tmp_path, [["a", "y"], ["1,234", 1.5]]), "a")


def test_non_data_rows_are_skipped_in_workbooks(tmp_path):
    rows = [list(CLEAN), [None, None, "m²", "€"], *CLEAN.to_numpy().tolist()]
    table = read_table(
        write_workbook(tmp_path, [*rows, ["Total", None, CLEAN.area.sum(), CLEAN.y.sum()]]), "y"
    )
    pd.testing.assert_frame_equal(table.frame, CLEAN, check_dtype=False)


def test_merged_cell_fills_each_of_its_rows(tmp_path):
    rows = [["Sales"], ["a", "y"], ["north", 1], [None, 2], [None, 3], ["south", 4]]
    frame = read_table(write_workbook(tmp_path, rows, ["A1:B1", "A3:A4"]), "y").frame
    assert frame.a.fillna("").tolist() == ["north", "north", "", "south"]


@pytest.mark.parametrize(("value", "is_rejected"), [("", True), ("0", True), ("7", False)])
def test_unevaluated_formulas_are_rejected(tmp_path, value, is_rejected):
    path = write_workbook(tmp_path, [["a", "y"], [1, "=A2+6"], [2, "=A3+5"]])
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as original, zipfile.ZipFile(path, "w") as patched:
        for name in original.namelist():
            text = original.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            patched.writestr(name, text.replace(b"<v></v>", f"<v>{value}</v>".encode()))
    if is_rejected:
        with pytest.raises(InputError, match="formula in B2"):
            read_table(path, "y")
        table = read_table(path, "a")
        assert table.frame.y.isna().all() and "never calculated (2 cells)" in table.notes[1]
    else:
        assert read_table(path, "y").frame.y.tolist() == [7, 7]
