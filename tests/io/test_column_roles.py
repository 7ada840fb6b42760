"""A column without a role is read in its most plausible way, with a note. One with a role raises instead."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from whyfit import InputError
from whyfit.io.learning_curves import read_learning_curve
from whyfit.io.parquet_table import LazyParquetTable
from whyfit.io.tables import ReadOptions, read_table, read_tables

INTEGERS = [str(value) for value in range(20, 80)]
DECIMALS = [f"{value}.25" for value in INTEGERS]
ISO_DATES = list(pd.date_range("2024-01-01", periods=40).strftime("%Y-%m-%d"))


@pytest.fixture
def read_cells(tmp_path):
    """Return a function that reads `cells` as a column next to a target, and returns it and the notes."""

    def read_cells(cells, role=None, name="a", sep=",", **options):
        pd.DataFrame({name: cells, "y": 1}).to_csv(tmp_path / "t.csv", index=False, sep=sep)
        table = read_table(tmp_path / "t.csv", "y", ReadOptions(**options), roles=role and {name: role})
        return table.frame[name], " ".join(table.notes[1:])

    return read_cells


@pytest.mark.parametrize("role", [None, "key"])
@pytest.mark.parametrize(
    ("numbers", "codes"),
    [
        ([str(number) for number in range(1, 23)], ["X", "Y"]),
        (DECIMALS, ["V45.81", "E888.9"]),
        ([f"902{cell}" for cell in INTEGERS], ["90210-1234", "10001-0001"]),
        ([f"5360{cell}" for cell in INTEGERS], ["C536007", "C536011"]),
        (INTEGERS, ["7A", "12b"]),
        (["1.0", "1.1", "2.3"] * 20, ["1.0.1", "2.3.4"]),
    ],
)
def test_codes_among_numbers_are_read_as_text(read_cells, numbers, codes, role):
    column, notes = read_cells(numbers + codes, role)
    assert column.tolist() == numbers + codes and "2 cells" in notes


@pytest.mark.parametrize(
    ("cells", "expected_tail", "expected_note"),
    [
        ([*INTEGERS, "90+", "90+"], [90, 90], "bound, not a number (2 cells)"),
        ([*DECIMALS, "<0.5", "> 200"], [0.5, 200], "bound, not a number (2 cells)"),
        ([*INTEGERS, "sale", "TOUR", "o...", "car", "emi", "150k", "cab"], [np.nan] * 7, "(7 cells)"),
        ([*DECIMALS, "T", "T", "14.6 9"], [79.25, np.nan, np.nan, np.nan], "(3 cells)"),
        ([*(f"{cell} kg" for cell in INTEGERS), "150 lb"], [79, np.nan], "another unit"),
        (["5 kg", "6 kg", "7 lb"], ["5 kg", "6 kg", "7 lb"], "read as text"),
        (["45%", "46%", "50"], [0.45, 0.46, 0.5], "percentages"),
        (["45%", "46%", "0.5"], [0.45, 0.46, 0.5], "fractions"),
        (["1,234", "12,500"], [1234, 12500], "--decimal"),
        (["990", "1.005"], [990, 1005], "--decimal"),
        (["2", "1.005"], [2, 1.005], "--decimal"),
        (["1.5", "2.5", "3,5"], [1.5, 2.5, 3.5], "another decimal mark"),
        ([*ISO_DATES, "TBD", "0000-00-00"], [pd.Timestamp("2024-02-09"), pd.NaT, pd.NaT], "not a date"),
        (["01/02/2024", "03/04/2024"], [pd.Timestamp("2024-03-04")], "month first"),
        (["25/03/2024", "26/03/2024", "03/27/2024", "03/28/2024"], ["03/28/2024"], "read as text"),
        (["1.1", "1.9", "1.10"], ["1.1", "1.9", "1.10"], "version"),
        (["1.1"] * 300 + ["1.10"], ["1.1", "1.10"], "version"),
        (["Jan-30", "Jan-31", "Feb-01", "Feb-02", "Feb-03"], ["Feb-03"], "a day or in a year"),
    ],
)
def test_ambiguous_cells_get_a_note_without_a_role_and_raise_with_one(
    read_cells, cells, expected_tail, expected_note
):
    column, notes = read_cells(cells)
    tail = column.iloc[-len(expected_tail) :].reset_index(drop=True)
    pd.testing.assert_series_equal(tail, pd.Series(expected_tail, name="a"), check_dtype=False)
    assert expected_note in notes and "`a`" in notes and "--" in notes
    with pytest.raises(InputError, match=r"line \d+, .* in the column 'a'"):
        read_cells(cells, "value")


@pytest.mark.parametrize(
    "cells", [["1.10", "1.20", "2.50"], ["1.1", "1.10", "1.05"], ["1.5", "1.50", "2.25"]]
)
def test_padded_decimals_are_not_versions(read_cells, cells):
    column, notes = read_cells(cells)
    assert column.tolist() == list(map(float, cells)) and not notes


def test_trailing_zeros_are_kept_in_a_column_named_as_codes(read_cells):
    cells = ["250.0", "250.00", "250.01", "428"]
    assert read_cells(cells, name="icd9")[0].tolist() == cells


def test_error_lists_the_other_words_of_the_column(read_cells):
    with pytest.raises(InputError, match=r"'ask'.*2 other values: 'sold', 'free'"):
        read_cells([*INTEGERS, "ask", "sold", "free"], "target")


@pytest.mark.parametrize(
    ("frequency", "periods", "date_format"),
    [
        ("MS", 30, "%m/%d/%Y"),
        ("MS", 12, "%m/%d/%Y"),
        ("MS", 30, "%d/%m/%Y"),
        ("MS", 30, "%d-%m-%y"),
        ("QS", 12, "%m/%d/%Y"),
        ("D", 20, "%d-%m-%y"),
        ("D", 365, "%d-%m-%y"),
        ("B", 200, "%y-%m-%d"),
        ("MS", 8, "%b-%y"),
        ("MS", 40, "%b-%y"),
        ("MS", 40, "%m/%Y"),
        ("MS", 40, "%B %Y"),
    ],
)
def test_regular_spacing_settles_the_date_order(read_cells, frequency, periods, date_format):
    dates = pd.date_range("2005-01-01", periods=periods, freq=frequency).to_series().repeat(2)
    dates = dates.sample(frac=1, random_state=0)
    assert read_cells(dates.dt.strftime(date_format), "value")[0].tolist() == dates.tolist()


def test_dates_that_are_regular_in_both_orders_stay_ambiguous(read_cells):
    with pytest.raises(InputError, match="--date-format"):
        read_cells([f"{number}/5/2024" for number in range(1, 13)], "value")


def test_words_that_start_like_months_are_not_dates(read_cells):
    assert read_cells(["Octane 87", "Octane 91"])[0].tolist() == ["Octane 87", "Octane 91"]


def test_later_column_suggests_the_date_order(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,y\n01/02/2024,25/03/2024,1\n03/04/2024,26/03/2024,2\n")
    assert read_table(tmp_path / "t.csv", "y").frame.a[0] == pd.Timestamp("2024-02-01")


def test_column_in_another_format_than_the_option_is_inferred(read_cells):
    dates = pd.date_range("2024-01-01", periods=20)
    assert read_cells(dates.strftime("%m/%d/%Y"), date_format="%d/%m/%Y")[0].tolist() == list(dates)


@pytest.mark.parametrize("label", ["Café", "서울"])
def test_composed_and_decomposed_unicode_are_one_label(read_cells, label):
    column, notes = read_cells([label, unicodedata.normalize("NFD", label), "Bar"], "target")
    assert column.tolist() == [label, label, "Bar"] and "1 cell" in notes


def test_nul_character_in_a_cell_is_text(read_cells):
    cells = ["north"] * 30 + ["so\0uth"]
    assert read_cells(cells)[0].iloc[-1] == cells[-1]


def test_repeated_and_empty_names_become_unique(tmp_path):
    (tmp_path / "t.csv").write_text("a,a,a.1,,column 4,y\n1,2,3,4,5,6\n")
    table = read_table(tmp_path / "t.csv", "y")
    assert table.frame.iloc[0].to_dict() == {
        "a": 1,
        "a.2": 2,
        "a.1": 3,
        "column 4.1": 4,
        "column 4": 5,
        "y": 6,
    }
    assert "`a.2`" in table.notes[1]
    parquet.write_table(pa.table([[1], [2], [3]], ["a", "a", "y"]), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet", "y").frame.iloc[0].to_dict() == {"a": 1, "a.1": 2, "y": 3}


def test_row_names_without_a_header_cell_are_the_first_column(tmp_path):
    (tmp_path / "t.csv").write_text('"a","y"\n"r1",1,2\n"r2",3,4\n')
    assert read_table(tmp_path / "t.csv", "y").frame.iloc[1].to_dict() == {"column 1": "r2", "a": 3, "y": 4}


def test_notes_name_every_column_of_a_wide_table_briefly(tmp_path):
    names = [f"c{index}" for index in range(8)]
    pd.DataFrame({name: [*INTEGERS, "oops"] for name in names}).assign(y=1).to_csv(
        tmp_path / "t.csv", index=False
    )
    notes = read_table(tmp_path / "t.csv", "y").notes
    assert len(notes) == 5 and all(f"`{name}`" in " ".join(notes) for name in names)


def test_validation_column_of_another_stored_type_is_converted(tmp_path):
    paths = [tmp_path / "t.parquet", tmp_path / "v.parquet"]
    pd.DataFrame({"a": [1.5, 2.5], "y": 1}).to_parquet(paths[0])
    pd.DataFrame({"a": ["3.5", "large"], "y": 1}).to_parquet(paths[1])
    table = read_tables(paths, "y")[1]
    assert table.frame.a.fillna(0).tolist() == [3.5, 0] and "1 cell" in table.notes[1]
    with pytest.raises(InputError, match="'a' is numeric"):
        read_tables(paths, "y", roles={"a": "value"})


def test_parquet_files_with_different_columns_give_nulls(tmp_path):
    pd.DataFrame({"y": [1, 2], "a": [1, 2], "code": [7, 8]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"y": [3.5], "b": ["new"], "code": ["7A"]}).to_parquet(tmp_path / "2.parquet")
    expected = pd.DataFrame(
        {"y": [1, 2, 3.5], "a": [1, 2, None], "code": ["7", "8", "7A"], "b": [None, None, "new"]}
    )
    table = read_table(tmp_path, "y")
    pd.testing.assert_frame_equal(table.frame, expected)
    assert "`a` is absent from 1 file, so it is missing in 1 row." in table.notes
    assert LazyParquetTable(tmp_path).read_column("b").isna().tolist() == [True, True, False]


def test_learning_curve_rejects_ambiguity_only_in_its_own_columns(tmp_path):
    path = tmp_path / "c.csv"
    path.write_text("size,error,day\n100,30%,01/02/2024\n200,20%,03/04/2024\n")
    assert read_learning_curve(path, ReadOptions())[0]["errors"].tolist() == [0.3, 0.2]
    path.write_text("size,error\n100,30%\n200,20\n")
    with pytest.raises(InputError, match="another unit"):
        read_learning_curve(path, ReadOptions())


def test_used_cars_years_have_counted_missing_values(shared):
    path = shared / "reported" / "used_cars.csv"
    table = read_table(path, "Price", ReadOptions(missing=("Ask For Price",)))
    expected = pd.to_numeric(pd.read_csv(path).year, errors="coerce")
    pd.testing.assert_series_equal(table.frame.year, expected)
    assert table.frame.kms_driven[0] == 45_000 and "`year`" in " ".join(table.notes)


def test_forest_fires_keeps_the_rows_of_both_sections(shared):
    table = read_table(shared / "reported" / "forest_fires.csv", "Classes")
    assert len(table.frame) == 244 and set(table.frame.Classes) == {"fire", "not fire"}
    assert "1 section title" in table.notes[0] and table.frame.DC.isna().sum() == 1
