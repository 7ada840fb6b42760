"""A table written in any supported format reads back equal or is rejected. It never differs silently."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from whyfit import InputError
from whyfit.io.tables import read_table, read_tables

DATE_FORMATS = (
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%y-%m-%d",
    "%d.%m.%y",
    "%d %b %Y",
)
LABELS = ["y", "Total", "Average", "a, b", "x;y", '12" pipe', "crème", "€", "two\nlines", "it's"]
TABLE_COUNT = 80


def generate_table(rng):
    """Return a small random table. Few rows give little evidence of the format, which is the hard case."""
    rows = rng.choice([2, 3, 6, 15, 40])
    decimals, scale = rng.choice([0, 0, 1, 3]), rng.choice([1, 100, 1_000, 1_000, 100_000])

    def generate_numbers():
        return (rng.normal(rng.choice([0, 3]), 1, rows) * scale).round(decimals)

    days = rng.integers(0, rng.choice([10, 400, 8_000]), rows)
    columns = {
        "when": pd.Timestamp("2011-03-01") + pd.to_timedelta(days, "D"),
        "word": rng.choice([*rng.choice(LABELS, 2), "plain"], rows),
        "size": np.where(np.r_[0, rng.random(rows - 1)] > 0.8, np.nan, generate_numbers()),
        "y": generate_numbers(),
    }
    return pd.DataFrame(columns)[rng.permutation(list(columns))]


def write_in_random_format(path, table, rng):
    decimal_mark, strips_zero_decimals, pattern = (
        rng.choice([".", ","]),
        rng.random() < 0.5,
        rng.choice(["{}", "{} €", " {} "]),
    )
    sep = rng.choice(list(";\t|" if decimal_mark == "," else ",;\t|"))
    grouping, missing_marker = rng.choice(["", ",", ","]), rng.choice(["", "NA", "#N/A", "-", "null"])

    def format_cell(value):
        text = format(value, grouping)
        text = text.removesuffix(".0") if strips_zero_decimals else text
        text = text.translate(str.maketrans(".,", ",.")) if decimal_mark == "," else text
        return missing_marker if np.isnan(value) else pattern.format(text)

    cells = table.assign(
        when=table.when.dt.strftime(str(rng.choice(DATE_FORMATS))),
        size=table["size"].map(format_cell),
        y=table.y.map(format_cell),
    )
    rows = [list(table), *cells.to_numpy().tolist()]
    if rng.random() < 0.3:
        rows.insert(rng.integers(2, len(rows) + 1), [list(table), []][rng.integers(2)])
    if rng.random() < 0.3 and len(table) > 6:
        total = {"word": "Grand total", "y": format_cell(round(table.y.sum(), 3))}
        rows.append([total.get(name, "") for name in table])
    titles = [["Report on y"], []] if rng.random() < 0.3 else []
    text = io.StringIO()
    quoting = [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][rng.integers(2)]
    line_ending = rng.choice(["\n", "\r\n"])
    csv.writer(text, delimiter=sep, quoting=quoting, lineterminator=line_ending).writerows([*titles, *rows])
    path.write_bytes(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))


def assert_equal_or_noted(path, expected):
    """Assert that only the target or a total causes a rejection, and that a differing column has a note."""
    try:
        table = read_table(path, "y")
    except InputError as error:
        assert "column 'y'" in str(error) or "named like a total" in str(error)
        return
    unnoted = [name for name in expected if f"`{name}`" not in " ".join(table.notes)]
    pd.testing.assert_frame_equal(table.frame[unnoted], expected[unnoted], check_dtype=False)


def check_round_trip(tmp_path, seed):
    """Return whether the table of `seed` was accepted, after asserting that it then reads back equal."""
    rng = np.random.default_rng(seed)
    table = generate_table(rng)
    write_in_random_format(tmp_path / "t.csv", table, rng)
    try:
        frame = read_table(tmp_path / "t.csv", "y", roles=dict.fromkeys(table, "value")).frame
    except InputError as error:
        if "column 'y'" not in str(error):
            assert_equal_or_noted(tmp_path / "t.csv", table)
        return False
    pd.testing.assert_frame_equal(frame, table, check_dtype=False, obj=f"the table of seed {seed}")
    return True


def test_random_table_round_trips_or_is_rejected(tmp_path):
    assert sum(check_round_trip(tmp_path, seed) for seed in range(TABLE_COUNT)) > TABLE_COUNT / 3


@pytest.mark.parametrize(
    ("name", "target"), [("penguins.csv", "species"), ("titanic_seaborn.csv", "survived")]
)
def test_real_table_split_in_two_matches_pandas_on_the_whole_file(shared, tmp_path, name, target):
    header, *lines = (shared / "tables" / name).read_text().splitlines()
    (tmp_path / "t.csv").write_text("\n".join([header, *lines[:200], header, *lines[200:-9]]))
    (tmp_path / "v.csv").write_text("\n".join([header, *lines[-9:]]))
    tables = read_tables([tmp_path / "t.csv", tmp_path / "v.csv"], target)
    concatenated = pd.concat([table.frame for table in tables], ignore_index=True)
    pd.testing.assert_frame_equal(concatenated, pd.read_csv(shared / "tables" / name))
