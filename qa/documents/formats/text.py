"""Plain text, whether it is hard-wrapped or has a paragraph on each line."""

import io
import re
from collections.abc import Iterator
from itertools import groupby

from qa.documents.blocks import Block, Extracted, Piece
from qa.documents.formats.wrapping import BULLET, Unwrapper

_WRAPPED_WIDTHS = range(30, 161)
_LINES_IN_A_WIDTH = 50
_LONGEST_PARAGRAPH = 1000  # lines; it bounds the memory for a log or a word list
_RULE = re.compile(r"[-=~^*_#+| ]{3,}")
_NUMBERED_HEADING = re.compile(r"((?:\d+\.)+\d+)\.?\s+[A-Z].{0,80}(?<![.,;:])")
_FIELD = re.compile(r"\s*(?:[A-Z][\w ]{0,24}:\s|\|)")  # "Phone: 555", or a table's row


def extract(text: str) -> Extracted:
    return Extracted(_blocks(text), "line")


def _blocks(text: str) -> Iterator[Block]:
    unwrapper = Unwrapper(text)
    lines = (Piece(line.rstrip(), number) for number, line in enumerate(io.StringIO(text, newline=None), 1))
    for has_text, run in groupby(lines, lambda line: bool(line.text)):
        if has_text:
            yield from _run_blocks(run, unwrapper)


def _run_blocks(lines: Iterator[Piece], unwrapper: Unwrapper) -> Iterator[Block]:
    """The blocks between two blank lines."""
    paragraph: list[Piece] = []
    for line in lines:
        is_rule = _RULE.fullmatch(line.text.lstrip())
        if paragraph and (is_rule or len(paragraph) == _LONGEST_PARAGRAPH or not _continues(paragraph, line.text)):
            yield unwrapper.block(paragraph, _heading_level(paragraph, line.text if is_rule else ""))
            paragraph = []
        if not is_rule:
            paragraph.append(line)
    if paragraph:
        yield unwrapper.block(paragraph, _heading_level(paragraph, ""))


def _continues(paragraph: list[Piece], line: str) -> bool:
    previous, first_word = paragraph[-1].text, line.split(maxsplit=1)[0]
    if BULLET.match(line) and (BULLET.match(paragraph[0].text) or previous.endswith((":", "."))):
        return False
    if _FIELD.match(line) and _FIELD.match(previous):
        return False
    if first_word[0].islower():
        return True
    width = max(len(line), *(len(earlier.text) for earlier in paragraph[-_LINES_IN_A_WIDTH:]))
    had_room = len(previous) + 1 + len(first_word) < 0.8 * width
    return width in _WRAPPED_WIDTHS and not had_room


def _heading_level(paragraph: list[Piece], underline: str) -> int:
    if len(paragraph) > 1:
        return 0
    title = paragraph[0].text.strip()
    if underline and abs(len(underline.strip()) - len(title)) <= 3 and "|" not in title:
        return 1 if underline.endswith("=") else 2
    numbered = _NUMBERED_HEADING.fullmatch(title)
    return numbered[1].count(".") + 1 if numbered else 0
