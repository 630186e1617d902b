"""Questions from standard input, one a line."""

import sys
from collections.abc import Iterator
from contextlib import suppress

from qa.preprocess.errors import InputError

_PROMPT = "? "


def read_questions() -> Iterator[str]:
    lines = _typed_lines() if sys.stdin.isatty() else _piped_lines()
    return filter(None, map(str.strip, lines))


def _piped_lines() -> Iterator[str]:
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            yield from line.decode("utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise InputError(f"Standard input, line {number}: the question is not UTF-8") from None


def _typed_lines() -> Iterator[str]:
    with suppress(ImportError):  # Windows has none, and its console keeps a history anyway
        import readline  # noqa: F401  (importing it gives `input` editing and a history)
    print("Type a question, or Ctrl-D to finish.", file=sys.stderr)
    while True:
        try:
            if sys.stdout.isatty():
                yield input(_PROMPT)
            else:  # `input` would write its prompt among the answers
                print(_PROMPT, end="", file=sys.stderr, flush=True)
                yield input()
        except EOFError:
            print(file=sys.stderr)
            return
