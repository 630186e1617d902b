"""Bounded reads, atomic writes, and the default folders."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash

from .errors import InputError

PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 1 << 30
PARTIAL_SUFFIX = ".partial"


def read_text(path: PathLike) -> str:
    """Read a UTF-8 file, gzipped if its name ends in .gz, with its line ends untouched."""
    too_large = InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB of text")
    if os.path.getsize(path) > MAX_FILE_BYTES:
        raise too_large
    opener = gzip.open if str(path).lower().endswith(".gz") else open
    try:
        with opener(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise too_large
        return content.decode("utf-8-sig")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a complete gzip file ({error})") from None
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: byte {error.start} is not UTF-8. Save the file as UTF-8, or end its name in .gz if it is gzipped."
        ) from None


def digest(path: PathLike) -> str:
    """A fingerprint of a file's content."""
    state = xxhash.xxh3_128()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()


def text_hash(text: str) -> int:
    """A 64-bit hash that is the same in every process."""
    return xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass"))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with open(partial, "r+b") as file:
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        if partial.exists():
            partial.unlink()


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write a file atomically, through any symbolic link. Pipes and devices are written directly."""
    target = Path(path)
    if target.exists() and not target.is_file():
        target.write_bytes(content)
        return
    with replacing(target.resolve()) as partial:
        partial.write_bytes(content)


def default_folder(name: str) -> Path:
    """The folder `name` in a clone of the project, or else in the user's cache folder."""
    root = Path(__file__).resolve().parent.parent
    if (root / "glove" / "README.md").exists():
        return root / name
    import platformdirs

    return platformdirs.user_cache_path("bidaf") / name
