"""A command replaces a file only if it could have written that file itself."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from qa.preprocess.errors import InputError
from qa.preprocess.files import MAX_FILE_BYTES, STANDARD_STREAM, PathLike, write_bytes

Recogniser = Callable[[bytes], bool]


def check_outputs(outputs: Sequence[tuple[str, Recogniser]], inputs: Sequence[PathLike]) -> None:
    """Refuse, before any work is done, what cannot be written, or would replace an input or someone else's file."""
    if sum(name == STANDARD_STREAM for name, _ in outputs) > 1:
        raise InputError("Only one output can be -, which is standard output")
    taken = {os.path.realpath(path) for path in inputs if path != STANDARD_STREAM}
    for name, is_ours in outputs:
        if name == STANDARD_STREAM:
            continue
        path = Path(name)
        if os.path.realpath(path) in taken:
            raise InputError(f"{name}: already named as an input or another output")
        taken.add(os.path.realpath(path))
        if path.is_dir() or name.endswith(os.sep):
            raise InputError(f"{name}: a folder; give the name of a file to write")
        _check_writable(path)
        size = path.stat().st_size if path.is_file() else 0
        if size and (size > MAX_FILE_BYTES or not is_ours(path.read_bytes())):
            raise InputError(f"{name}: exists and holds something else, so it is left alone. Choose another name.")


def is_json(shape: Any) -> Recogniser:
    def recognise(content: bytes) -> bool:
        try:
            msgspec.json.decode(content, type=shape)
        except ValueError, RecursionError:
            return False
        return True

    return recognise


def check_analysis_output(name: str, inputs: Sequence[PathLike]) -> None:
    from qa.analysis.pages import SIGNATURE

    check_outputs([(name, lambda content: SIGNATURE in content[:200])], inputs)


def write_page(name: str, page: bytes) -> None:
    """Write a page and print its name, unless the page itself goes to standard output."""
    write_bytes(name, page)
    if name != STANDARD_STREAM:
        print(name)


def _check_writable(path: Path) -> None:
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path}: cannot be written, because it is read-only")
    if path.exists() and not path.is_file():
        return  # a pipe or a device is written in place
    folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{path}: cannot be written in {folder} ({error.strerror})") from None
