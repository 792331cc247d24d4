"""Reading and writing whole files: gzip, size limits, and writes that never leave half a file."""

import gzip
import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from streamscope.errors import StreamscopeError

MAX_BYTES = 8 << 30
_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Content:
    """A file's bytes after decompression. `cut_short` is set when its gzip stream ends early."""

    name: str
    data: bytes
    cut_short: bool = False


def read_content(path: Path) -> Content:
    try:
        with path.open("rb") as file:
            if file.peek(2)[:2] == _GZIP_MAGIC:
                content = _decompress(str(path), file)
            else:
                _check_size(str(path), os.fstat(file.fileno()).st_size)
                content = Content(str(path), file.read())
    except (gzip.BadGzipFile, zlib.error) as error:
        raise StreamscopeError(f"{path}: the gzip data is damaged ({error}); copy the file again") from None
    except OSError as error:
        raise StreamscopeError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    if not content.data or content.data.isspace():
        raise StreamscopeError(f"{path}: the file is empty; check that the program that wrote it finished")
    return content


def _decompress(name: str, file: IO[bytes]) -> Content:
    blocks, size, cut_short = [], 0, False
    with gzip.GzipFile(fileobj=file) as stream:
        try:
            while block := stream.read1(_BLOCK_BYTES):
                size += len(block)
                _check_size(name, size)
                blocks.append(block)
        except EOFError:
            cut_short = True
    return Content(name, b"".join(blocks), cut_short)


def _check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise StreamscopeError(f"{name}: holds more than {MAX_BYTES >> 30} GiB; record a shorter part")


def check_writable(path: Path, *, overwrite: bool) -> None:
    """Refuses an output that could not be written, so that no work is done in vain."""
    try:
        if path.is_dir():
            raise StreamscopeError(f"{path}: is a directory; name a file")
        if os.path.lexists(path) and not overwrite:
            raise StreamscopeError(f"{path}: already exists; choose another name or pass --force")
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise StreamscopeError(f"{path}: is not a writable regular file; choose another name")
        probe = _sibling(path.resolve())
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise _unwritable(path, error) from None


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all. A name ending in .gz is compressed."""
    target = path.resolve()
    partial = _sibling(target)
    try:
        with partial.open("xb") as file:
            if path.suffix.lower() == ".gz":
                with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as compressed:
                    yield cast(IO[bytes], compressed)
            else:
                yield file
        partial.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        partial.unlink(missing_ok=True)


def _sibling(path: Path) -> Path:
    return path.with_name(f".streamscope-{secrets.token_hex(6)}.part")


def _unwritable(path: Path, error: OSError) -> StreamscopeError:
    return StreamscopeError(f"{path}: cannot be written ({error.strerror}); choose another place")
