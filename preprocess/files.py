"""Bounded reads, atomic writes, and the default folders."""

import gzip
import io
import os
import stat
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import xxhash

from .errors import InputError

PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 1 << 30
PARTIAL_SUFFIX = ".partial"
STANDARD_STREAM = "-"


class Content(NamedTuple):
    """All that a file held. A pipe can be read only once, so everything about it comes from here."""

    name: str
    data: bytes  # decompressed
    fingerprint: str  # of the bytes as they were read

    def text(self) -> str:
        """The data as UTF-8, with its line ends untouched."""
        try:
            return self.data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(
                f"{self.name}: byte {error.start} is not UTF-8. Save the file as UTF-8 "
                '("CSV UTF-8" in a spreadsheet), or end its name in .gz if it is gzipped.'
            ) from None


def as_paths(paths: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def read_file(path: PathLike) -> Content:
    """Read a file, a pipe or `-` for standard input. It is gzipped if its name ends in .gz."""
    name = "standard input" if path == STANDARD_STREAM else str(path)
    if path != STANDARD_STREAM:
        with open(path, "rb") as file:
            data = raw = _read_all(file, name, os.fstat(file.fileno()).st_size)
    elif sys.stdin is None or sys.stdin.closed:
        raise InputError("Standard input can be read only once, so only one input can be -")
    else:
        with sys.stdin:
            data = raw = _read_all(sys.stdin.buffer, name)
    if name.lower().endswith(".gz"):
        try:
            data = _read_all(gzip.GzipFile(fileobj=io.BytesIO(raw)), name)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{name}: not a complete gzip file ({error})") from None
    return Content(name, data, xxhash.xxh3_128_hexdigest(raw))


def read_text(path: PathLike) -> str:
    return read_file(path).text()


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB of text")


def _read_all(file: IO[bytes] | gzip.GzipFile, name: str, expected: int = 0) -> bytes:
    # What is expected and then blocks, since one read up to the limit would reserve that much memory.
    check_size(expected, name)
    whole = io.BytesIO(file.read(expected))
    whole.seek(0, os.SEEK_END)
    while block := file.read(1 << 20):
        whole.write(block)
        check_size(whole.tell(), name)
    return whole.getvalue()


def text_hash(text: str) -> int:
    """A 64-bit hash that is the same in every process."""
    return xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass"))


def scratch_path(path: Path) -> Path:
    """A hidden name beside `path`. It is random, because containers that share a folder also share process ids."""
    return path.with_name(f".{path.name[:50]}.{os.urandom(8).hex()}{PARTIAL_SUFFIX}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place and the mode of `path`, only once it is whole and on disk."""
    partial = scratch_path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with open(partial, "rb") as file:
            os.fsync(file.fileno())
        if path.exists() and partial.stat().st_nlink == 1:  # a hard link's mode is also another file's
            partial.chmod(stat.S_IMODE(path.stat().st_mode))
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        if os.path.lexists(partial):
            partial.unlink()


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write a file atomically, through any symbolic link. Pipes, devices and `-` are written directly."""
    target = Path(path)
    if path == STANDARD_STREAM:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    elif target.exists() and not target.is_file():
        target.write_bytes(content)
    else:
        with replacing(target.resolve()) as partial:
            partial.write_bytes(content)


def default_folder(name: str) -> Path:
    """The folder `name` in a clone of the project, or else in the user's cache folder."""
    root = Path(__file__).resolve().parent.parent
    if (root / "glove" / "README.md").exists():
        return root / name
    import platformdirs

    return platformdirs.user_cache_path("bidaf") / name
