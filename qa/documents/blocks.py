"""What every format is turned into: paragraphs, headings and table rows, each with its place in the file."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

Unit = Literal["line", "page", "paragraph"]
Mark = tuple[int, int]  # an offset in a text, and the line, page or paragraph that starts there

CELL_SEPARATOR = " | "

_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Piece(NamedTuple):
    """Text that lies wholly on one line or page."""

    text: str
    place: int


class Block(NamedTuple):
    text: str
    marks: list[Mark]
    level: int = 0  # a heading's depth, from 1; body text has 0


class Extracted(NamedTuple):
    blocks: Iterable[Block]
    unit: Unit
    warning: str = ""  # names any part of the file that could not be read


def make_block(pieces: Iterable[Piece], level: int = 0) -> Block:
    """The pieces end to end, with each run of white space as one space."""
    parts: list[str] = []
    marks: list[Mark] = []
    length, spaced = 0, False
    for text, place in pieces:
        if not text.isascii():
            text = _SURROGATE.sub("\ufffd", _INVISIBLE.sub("", text))
        words = " ".join(text.split())
        if not words:
            spaced = spaced or bool(text)
            continue
        gap = " " if length and (spaced or text[0].isspace()) else ""
        if not marks or marks[-1][1] != place:
            marks.append((length + len(gap), place))
        parts.append(gap + words)
        length, spaced = length + len(parts[-1]), text[-1].isspace()
    return Block("".join(parts), marks, level)
