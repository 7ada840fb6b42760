"""Reading a file, compressed or not, into UTF-8 bytes, within a size limit."""

import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
from charset_normalizer import from_bytes

from whyfit.errors import InputError, UnreadableFileError

MAX_BYTES = 2 * 2**30  # after decompression
CHUNK_BYTES = 64 * 2**20
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")


@contextmanager
def translate_read_errors(path: Path, format_name: str = "") -> Iterator[None]:
    """Convert an I/O or parsing error in the block to an `InputError` that names `path` and `format_name`."""
    try:
        yield
    except UnreadableFileError as error:
        raise InputError(
            f"Can't read {path}{f' as {format_name}' if format_name else ''}: {error}."
        ) from None
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{path} doesn't fit in memory.") from None
    except (
        OSError,
        ValueError,
        EOFError,
        BadZipFile,
        lzma.LZMAError,
        zlib.error,
        RuntimeError,  # an encrypted archive, or nesting beyond the recursion limit
        pa.ArrowException,
    ) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"Can't read {path}: {reason.rstrip('.')}.") from error


def validate_file_size(path: Path, byte_count: int) -> None:
    """Raise an `InputError` that names `path` if `byte_count` exceeds `MAX_BYTES`."""
    if byte_count > MAX_BYTES:
        raise InputError(
            f"{path} holds more than the limit of {MAX_BYTES / 2**30:g} GiB; use a sample of its rows."
        )


def read_bytes(path: Path) -> bytes:
    """Return the decompressed contents of the file or pipe at `path`. Raises if they exceed `MAX_BYTES`."""
    if path.is_file() and path.suffix.lower() not in COMPRESSED_SUFFIXES:
        validate_file_size(path, path.stat().st_size)
        return path.read_bytes()
    chunks, byte_count = [], 0
    with _open_decompressed(path) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            validate_file_size(path, byte_count := byte_count + len(chunk))
            # A large file is only measured on this pass, so one that exceeds the limit uses little memory.
            if byte_count <= 2 * CHUNK_BYTES or not path.is_file():
                chunks.append(chunk)
    if byte_count == sum(map(len, chunks)):
        return b"".join(chunks)
    with _open_decompressed(path) as stream:
        return bytes(stream.read(byte_count))


def _open_decompressed(path: Path) -> Any:
    """Return a binary stream that decompresses `path` by its suffix. pyarrow handles all but xz and zip."""
    suffix = path.suffix.lower()
    if suffix == ".xz":
        return lzma.open(path)
    if suffix == ".zip":
        archive = ZipFile(path)
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise UnreadableFileError(f"it holds {len(names)} files; unpack it and name the one to read")
        return archive.open(names[0])
    codec = pa.Codec.detect(path.name.lower()).name if suffix in COMPRESSED_SUFFIXES else None
    return pa.input_stream(path.open("rb"), codec)


def transcode_to_utf8(data: bytes, path: Path, encoding: str | None = None) -> bytes:
    """Return `data` as UTF-8 without a BOM. Without `encoding`, it detects UTF-8, UTF-16 or cp1252."""
    encodings = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    matches = from_bytes(data, threshold=1.0, cp_isolation=encodings)
    # Text is never valid UTF-8 by accident, though the detector may score a single € higher as cp1252.
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if match is None:
        raise InputError(
            f"{path} is not text in {encoding or 'UTF-8, UTF-16 or cp1252'}; name its --encoding."
        )
    return data if match.encoding == "utf_8" and not match.bom else str(match).encode()
