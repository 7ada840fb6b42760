import pytest

import whyfit


@pytest.fixture
def diagnose_text(tmp_path):
    """Return a function that writes its text to a file and diagnoses that file as a log."""

    def diagnose(text, name="run.log", **options):
        (tmp_path / name).write_bytes(text.encode())
        return whyfit.diagnose_log(tmp_path / name, **options)

    return diagnose
