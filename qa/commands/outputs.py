"""A command replaces a file only if it could have written that file itself."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from qa.preprocess.errors import InputError
from qa.preprocess.files import MAX_FILE_BYTES

Recogniser = Callable[[bytes], bool]


def check_outputs(outputs: Sequence[tuple[str, Recogniser]], inputs: Sequence[str]) -> None:
    """Refuse, before any work is done, to write over an input, another output or someone else's file."""
    taken = {Path(path).resolve() for path in inputs}
    for name, is_ours in outputs:
        path = Path(name)
        if path.resolve() in taken:
            raise InputError(f"{name}: already named as an input or another output")
        taken.add(path.resolve())
        if path.is_dir():
            raise InputError(f"{name}: a folder; give the name of a file to write")
        size = path.stat().st_size if path.is_file() else 0
        if size and (size > MAX_FILE_BYTES or not is_ours(path.read_bytes())):
            raise InputError(f"{name}: exists and holds something else, so it is left alone. Choose another name.")


def is_json(shape: Any) -> Recogniser:
    def recognise(content: bytes) -> bool:
        try:
            msgspec.json.decode(content, type=shape)
        except (ValueError, RecursionError):
            return False
        return True

    return recognise


def check_analysis_output(name: str) -> None:
    from qa.analysis.pages import SIGNATURE

    check_outputs([(name, lambda content: SIGNATURE in content[:200])], inputs=[])
