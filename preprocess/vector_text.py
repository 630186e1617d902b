"""Parsing word vectors from text: GloVe, word2vec or fastText, plain, gzipped or in a zip."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import msgspec
import numpy as np
from tqdm import tqdm

from .errors import InputError

MAX_VECTOR_BYTES = 16 << 30
MAX_ROW_BYTES = 1 << 20


def read_vector_blocks(path: Path, member: str | None = None) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield (words, [words, width] vectors), a block of rows at a time."""
    width = promised = None
    lines_read = rows_read = 0
    for block in _line_blocks(path, member):
        words, numbers, line_numbers = [], [], []
        for line_number, line in enumerate(block, lines_read + 1):
            word, _, rest = line.rstrip().partition(b" ")
            if not (word or rest):
                continue
            if width is None:
                if word.isdigit() and rest.isdigit():
                    promised, width = int(word), int(rest)
                    continue
                width = _trailing_numbers(rest)
            if rest.count(b" ") + 1 != width or not rest:
                word, rest = _split_from_right(line, width, f"{path}, line {line_number}")
            words.append(word.decode(errors="replace"))
            numbers.append(rest)
            line_numbers.append(line_number)
        lines_read += len(block)
        rows_read += len(words)
        if words:
            yield words, _parse(numbers, line_numbers, path)
    if not rows_read:
        raise InputError(f"{path}: no word vectors found")
    if promised not in (None, rows_read):
        raise InputError(f"{path}: its header promises {promised} rows, but it has {rows_read}")


def _line_blocks(path: Path, member: str | None) -> Iterator[list[bytes]]:
    try:
        with ExitStack() as stack:
            file, size = _open(path, member, stack)
            progress = stack.enter_context(
                tqdm(desc=f"Reading {path.name}", total=size, unit="B", unit_scale=True, delay=1, leave=False)
            )
            position = 0  # a pipe cannot tell its own
            while block := file.read(MAX_ROW_BYTES):
                tail = file.readline(MAX_ROW_BYTES)
                if len(tail) == MAX_ROW_BYTES:
                    raise InputError(f"{path}: a row is longer than the limit of {MAX_ROW_BYTES >> 20} MiB")
                position += len(block) + len(tail)
                if max(size or 0, position) > MAX_VECTOR_BYTES:
                    raise InputError(f"{path}: larger than the limit of {MAX_VECTOR_BYTES >> 30} GiB of text")
                progress.update(len(block) + len(tail))
                yield (block + tail).removeprefix(codecs.BOM_UTF8).replace(b"\t", b" ").splitlines()
    except (zipfile.BadZipFile, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a complete archive ({error})") from None


def _open(path: Path, member: str | None, stack: ExitStack) -> tuple[IO[bytes] | io.BufferedIOBase, int | None]:
    if path.suffix.lower() == ".gz":
        return stack.enter_context(gzip.open(path)), None
    if path.suffix.lower() != ".zip":
        return stack.enter_context(open(path, "rb")), path.stat().st_size or None
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if member is None and len(names) == 1:
        member = names[0]
    if member is None or member not in names:
        raise InputError(f"{path}: name one of its files, as in {path}/NAME: {', '.join(names[:8])}")
    return stack.enter_context(archive.open(member)), archive.getinfo(member).file_size


def _trailing_numbers(text: bytes) -> int:
    fields = text.split()
    for count, field in enumerate(reversed(fields)):
        try:
            float(field)
        except ValueError:
            return count
    return len(fields)


def _split_from_right(line: bytes, width: int, place: str) -> tuple[bytes, bytes]:
    """Split a row whose word holds spaces, as some in GloVe 840B do."""
    found = _trailing_numbers(line.partition(b" ")[2])
    if not width:
        raise InputError(f"{place}: expected a word and then numbers, in UTF-8 with spaces between them")
    if found != width:
        raise InputError(f"{place}: {found} numbers, where the rows before it have {width}")
    fields = line.split()
    return b" ".join(fields[:-width]), b" ".join(fields[-width:])


def _parse(rows: list[bytes], line_numbers: list[int], path: Path) -> np.ndarray:
    try:
        # Twice as fast as NumPy's parser, but strict: it refuses ".5" and "+1".
        values = msgspec.json.decode(b"[%b]" % b" ".join(rows).replace(b" ", b","), type=list[float])
        with np.errstate(over="raise"):
            return np.fromiter(values, np.float32, len(values)).reshape(len(rows), rows[0].count(b" ") + 1)
    except ValueError, FloatingPointError:
        return np.stack([_parse_row(row, f"{path}, line {n}") for row, n in zip(rows, line_numbers, strict=True)])


def _parse_row(row: bytes, place: str) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            vector = np.array(row.split(b" "), np.float32)
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None
    if not np.isfinite(vector).all():
        raise InputError(f"{place}: a value is not a finite number")
    return vector
