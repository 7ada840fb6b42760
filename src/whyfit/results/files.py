"""Writing output files atomically, so that a crash never leaves a partial one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import copymode
from tempfile import TemporaryFile
from uuid import uuid4

from whyfit.errors import InputError


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write `text` to `path`. A regular file is replaced atomically, and keeps its mode."""
    data = text.encode(errors="backslashreplace")  # the text may quote a file name that is not valid Unicode
    with _translate_os_errors(path):
        if _is_stream(Path(path)):
            Path(path).write_bytes(data)
        else:
            _replace_file(Path(path).resolve(), data)


def check_writable(path: Path) -> None:
    """Raise the `InputError` that `write_text` would raise for `path`, without writing it."""
    with _translate_os_errors(path):
        if path.is_dir():
            raise InputError(f"Can't write {path}: it is a folder.")
        if not _is_stream(path):
            TemporaryFile(dir=path.resolve().parent).close()


def _is_stream(path: Path) -> bool:
    """Return whether `path` exists and is not a regular file."""
    return path.exists() and not path.is_file()


def _replace_file(target: Path, data: bytes) -> None:
    """Write `data` to a temporary file, and rename that to `target` with the owner and mode that it had."""
    temporary, is_new = target.with_name(f".whyfit-{uuid4().hex}"), not target.exists()
    try:
        temporary.touch(0o666 if is_new else 0o600)  # private until it has the mode of the old file
        temporary.write_bytes(data)
        if not is_new:
            with suppress(PermissionError, AttributeError):  # another user's file, or Windows
                os.chown(temporary, target.stat().st_uid, target.stat().st_gid)
            copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def _translate_os_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Raise an `OSError` of the block as an `InputError` that names `path`."""
    try:
        yield
    except BrokenPipeError:
        raise  # the reader closed the pipe, which is not an input error
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}.") from error
