"""From blocks to passages of a length that suits both the index and a reader."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from math import ceil
from typing import NamedTuple

from qa.documents.blocks import Block, Mark
from qa.documents.sentences import SENTENCE_BREAK

SHORTEST, LONGEST = 400, 1500  # characters; a section that is shorter stays a passage of its own
_LONGEST_HEADING = 200
_SECTION_NUMBER = re.compile(r"\A(?:\d{1,2}\.)+\d{0,2} (?=[A-Z][a-z]|[A-Z] )")


class Passage(NamedTuple):
    text: str
    headings: list[str]  # those that it lies under, outermost first
    marks: list[Mark]

    def place(self, offset: int) -> int:
        """The line, page or paragraph of a character."""
        return self.marks[bisect_right(self.marks, offset, key=_offset) - 1][1]


def make_passages(blocks: Iterable[Block]) -> Iterator[Passage]:
    """Short blocks are joined, long ones are split between sentences, and a heading starts a passage."""
    outline: list[Block] = []
    group: list[Block] = []
    length = 0
    for whole in blocks:
        for block in _split(whole if len(whole.text) <= _LONGEST_HEADING else whole._replace(level=0)):
            if group and _starts_passage(block, group[-1], length):
                yield _join(group, outline)
                group, length = [], 0
            if block.level:
                outline = [*(heading for heading in outline if heading.level < block.level), block]
                block = _without_number(block)
            group.append(block)
            length += len(block.text) + 2
    if group:
        yield _join(group, outline)


def _starts_passage(block: Block, previous: Block, length: int) -> bool:
    if length < SHORTEST:
        return block.level > 0 and not previous.level
    # A list item or a command means little without the text that leads up to it.
    follows_on = previous.text.endswith(":") or len(block.text) < SHORTEST / 4
    return block.level > 0 or not follows_on or length + len(block.text) > LONGEST


def _without_number(heading: Block) -> Block:
    """A reader would give a section's number as the answer to "How many?"."""
    return Block(_SECTION_NUMBER.sub("", heading.text), heading.marks[:1], heading.level)


def _join(blocks: list[Block], outline: list[Block]) -> Passage:
    # A heading that asks the user's own question finds the passage, but would draw the reader from the answer.
    blocks = [block for block in blocks if not (block.level and block.text.endswith("?"))] or blocks
    marks, start = [], 0
    for block in blocks:
        marks += [(start + offset, place) for offset, place in block.marks]
        start += len(block.text) + 2
    return Passage("\n\n".join(block.text for block in blocks), [heading.text for heading in outline], marks)


def _split(block: Block) -> Iterator[Block]:
    """Parts of about equal length, none over LONGEST."""
    text, marks, start = block.text, block.marks, 0
    while start < len(text):
        end = _cut(text, start)
        first, last = bisect_right(marks, start, key=_offset) - 1, bisect_left(marks, end, key=_offset)
        own_marks = [(max(0, offset - start), place) for offset, place in marks[first:last]]
        yield Block(text[start:end].rstrip(), own_marks, block.level)
        start = end


def _cut(text: str, start: int) -> int:
    left = len(text) - start
    if left <= LONGEST:
        return len(text)
    ideal = start + left // ceil(left / LONGEST)
    breaks = [gap.end() for gap in SENTENCE_BREAK.finditer(text, start + SHORTEST, start + LONGEST)]
    if breaks:
        return min(breaks, key=lambda position: abs(position - ideal))
    return text.rfind(" ", start + SHORTEST, ideal) + 1 or ideal


def _offset(mark: Mark) -> int:
    return mark[0]
