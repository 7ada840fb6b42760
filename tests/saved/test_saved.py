"""The files in format1/ were saved by 0.1.0, and those in format1-0.2.0/ by 0.2.0.

They are never regenerated, and every later release must load them completely.
"""

import json
from pathlib import Path

import pytest

import whyfit

SAVED_PATHS = sorted(Path(__file__).parent.glob("format1*/*.json"))


def is_superset(actual, expected):
    """Return whether `actual` has every value of `expected`. It may have additional fields."""
    if isinstance(expected, dict):
        return all(name in actual and is_superset(actual[name], value) for name, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(is_superset, actual, expected))
    return actual == expected


@pytest.mark.parametrize("path", SAVED_PATHS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_saved_result_loads_completely(path, command, tmp_path):
    result = whyfit.load(path)
    assert is_superset(result.to_dict(), json.loads(path.read_text())) and len(result.to_frame())
    status, stdout, _ = command("show", path, "--html", tmp_path / "page.html")
    assert status == 0 and stdout.split() == str(result).split()
    chart_count = len(result.plot().axes)
    assert (tmp_path / "page.html").read_text().count("<svg") >= chart_count >= (result.kind != "course")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("{", "not valid JSON"),
        ("[]", "no format"),
        ('{"format": 2, "kind": "log"}', "newer"),
        ('{"format": 1, "kind": "log"}', "damaged"),
    ],
)
def test_invalid_file_is_rejected(tmp_path, text, expected_message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(whyfit.InputError, match=expected_message):
        whyfit.load(tmp_path / "r.json")
