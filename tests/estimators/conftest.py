from contextlib import contextmanager

import pytest


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture
def protected_directory(tmp_path, monkeypatch):
    """A context manager that yields the working directory, and fails if anything in it changes."""
    monkeypatch.chdir(tmp_path)

    @contextmanager
    def assert_unchanged():
        expected = read_tree(tmp_path)
        yield tmp_path
        assert read_tree(tmp_path) == expected

    return assert_unchanged()
