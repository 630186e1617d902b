"""From lines on printed pages to paragraphs and headings."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

from qa.documents.blocks import Block, Piece
from qa.documents.formats.wrapping import BULLET, Unwrapper

_CONTENTS_ENTRY = re.compile(r"(?:\. ?){5}\s*[\divx]+\Z")
_SENTENCE_END = re.compile(r"[.!?:][\"'”’)\]]*\Z")
_HEADING_SCALE = 1.15
_PARAGRAPH_GAP = 1.2  # in usual steps from one line to the next


class Line(NamedTuple):
    text: str
    page: int
    left: float  # in points
    right: float
    baseline: float  # from the foot of the page
    size: float


def page_blocks(pages: list[list[Line]]) -> Iterator[Block]:
    lines = [line for line in _without_margins(pages) if not _CONTENTS_ENTRY.search(line.text[-30:])]
    if not lines:
        return
    sizes: Counter[float] = Counter()
    for line in lines:
        sizes[line.size] += len(line.text)
    body_size = sizes.most_common(1)[0][0]
    heading_sizes = sorted((size for size in sizes if size > _HEADING_SCALE * body_size), reverse=True)
    levels = {size: level for level, size in enumerate(heading_sizes, 1)}
    steps = [round(a.baseline - b.baseline) for a, b in pairwise(lines) if a.size == b.size == body_size]
    usual_step = mode([step for step in steps if step > 0] or [1.2 * body_size])

    unwrapper = Unwrapper("\n".join(line.text for line in lines))
    paragraph: list[Line] = []
    for line, following in zip(lines, [*lines[1:], None], strict=True):
        paragraph.append(line)
        level = levels.get(line.size, 0)
        step = usual_step * line.size / body_size if level and body_size else usual_step
        if not following or levels.get(following.size, 0) != level or _ends(paragraph, following, step):
            yield unwrapper.block([Piece(one.text, one.page) for one in paragraph], level)
            paragraph = []


def _ends(paragraph: list[Line], following: Line, usual_step: float) -> bool:
    line = paragraph[-1]
    drop = line.baseline - following.baseline
    width = max(one.right - one.left for one in (*paragraph[-3:], following))
    with_next_word = line.right - line.left + len(following.text.split()[0]) * 0.6 * following.size
    ends_sentence, is_lower = bool(_SENTENCE_END.search(line.text)), following.text[0].islower()
    if BULLET.match(following.text) and (ends_sentence or BULLET.match(paragraph[0].text)):
        return True
    if following.page != line.page or drop < -usual_step:
        if ends_sentence and is_lower:  # a table has floated to the head of the page or column
            return True
    elif drop > _PARAGRAPH_GAP * usual_step:
        return ends_sentence or not is_lower or drop > 2 * usual_step
    elif drop < usual_step / 2:  # one printed line, which a superscript has split
        return False
    return with_next_word < (0.9 if ends_sentence and not is_lower else 0.6) * width


def _without_margins(pages: list[list[Line]]) -> Iterator[Line]:
    """All but the running heads and page numbers, which would land in the middle of sentences."""
    edges = [_edge_lines(page) for page in pages]
    repeats = Counter(pattern for edge in edges for pattern in set(map(_pattern, edge)))
    seen = set()
    for page, edge in zip(pages, edges, strict=True):
        for line in page:
            if line not in edge or repeats[_pattern(line)] < min(3, max(2, len(pages))):
                yield line
                continue
            # It may be a letterhead, or a form's field whose number differs, so each wording is kept once.
            wording = re.sub(r"(?i)\A\d+\b|(?:page )?\b\d{1,4}(?: ?(?:/|of) ?\d+)?\Z", "", line.text)
            if re.search(r"\w", wording) and wording not in seen:
                seen.add(wording)
                yield line


def _edge_lines(page: list[Line]) -> list[Line]:
    """The highest and the lowest line, where a gap sets them apart from the rest."""
    heights = sorted({round(line.baseline) for line in page})
    if len(heights) < 2:
        return []
    gaps = {heights[0]: heights[1] - heights[0], heights[-1]: heights[-1] - heights[-2]}
    return [line for line in page if gaps.get(round(line.baseline), 0) > 1.6 * line.size]


def _pattern(line: Line) -> tuple[str, int]:
    return re.sub(r"\d+", "0", line.text), round(line.baseline)
