"""Joining the lines of a paragraph that was wrapped to fit a page."""

import re
from collections.abc import Sequence
from functools import cached_property

from qa.documents.blocks import Block, Piece, make_block

BULLET = re.compile(r"\s*(?:[•◦▪‣●■\uf0b7]|(?:[-*+]|\d{1,2}[.)])\s)")

_WORD = re.compile(r"\w+(?:-\w+)?")
_BROKEN_WORD = re.compile(r"\b(\w+)([-\u2010\xad–—])\Z")
_BROKEN_PATH = re.compile(r"[\"“”]/[\w./-]*/\Z|https?://\S+\.\Z")  # a path in open quotes, or an address
_WHOLE_BROKEN_WORD = re.compile(r"\b\w+[-\u2010\xad][ \t\r]*\n\s*\w+")


class Unwrapper:
    """Tells "exam-ple" from "well-known" at a line's end by how the rest of the document spells them."""

    def __init__(self, document: str) -> None:
        self.document = document

    @cached_property
    def spellings(self) -> set[str]:
        return {word[0].lower() for word in _WORD.finditer(_WHOLE_BROKEN_WORD.sub(" ", self.document))}

    @cached_property
    def hyphenates(self) -> bool:
        """Whether words are broken to fill lines, as TeX does, or only at their own hyphens, as Word does."""
        halves = [re.split(r"\W+", broken.lower()) for broken in _WHOLE_BROKEN_WORD.findall(self.document)]
        return sum("".join(pair) in self.spellings for pair in halves) > max(2, len(halves) / 5)

    def block(self, lines: Sequence[Piece], level: int = 0) -> Block:
        texts = [line.text.strip() for line in lines]
        joined = map(self._ready_to_join, texts, [*texts[1:], ""], strict=True)
        return make_block((Piece(text, line.place) for text, line in zip(joined, lines, strict=True)), level)

    def _ready_to_join(self, line: str, following: str) -> str:
        broken, rest = _BROKEN_WORD.search(line[-40:]), re.match(r"\w+", following)
        if rest and rest[0].islower() and _BROKEN_PATH.search(line[-100:]):
            return line
        if not broken or not rest:
            return line + " "
        head, dash, tail = broken[1].lower(), broken[2], rest[0]
        if dash in "–—" or not (head.isalpha() and tail.isalpha()) or f"{head}-{tail.lower()}" in self.spellings:
            return line
        if head + tail.lower() in self.spellings:
            return line[:-1]
        is_compound = not tail.islower() or {head, tail} <= self.spellings or not self.hyphenates
        return line if is_compound else line[:-1]
