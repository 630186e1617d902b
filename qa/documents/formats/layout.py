"""From lines on printed pages to paragraphs and headings."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise, zip_longest
from statistics import mode
from typing import NamedTuple

from qa.documents.blocks import Block, Piece, make_block
from qa.documents.formats.wrapping import BULLET, Unwrapper

_CONTENTS_ENTRY = re.compile(r"(?:\. ?){5}\s*[\divx]+\Z")
_SENTENCE_END = re.compile(r"[.!?:][\"'”’)\]]*\Z")
_NUMBER = re.compile(r"\b\d{1,5}\b")
_HEADING_SCALE = 1.15
_PARAGRAPH_GAP, _MARGIN_GAP = 1.2, 1.5  # in usual steps from one line to the next


class Line(NamedTuple):
    text: str
    page: int
    left: float  # in points
    right: float
    baseline: float  # from the foot of the page
    size: float


def page_blocks(pages: list[list[Line]]) -> Iterator[Block]:
    lines = list(chain.from_iterable(pages))
    sizes: Counter[float] = Counter()
    for line in lines:
        sizes[line.size] += len(line.text)
    body_size = sizes.most_common(1)[0][0]
    heading_sizes = sorted((size for size in sizes if size > _HEADING_SCALE * body_size), reverse=True)
    levels = {size: level for level, size in enumerate(heading_sizes, 1)}
    steps = [round(a.baseline - b.baseline) for a, b in pairwise(lines) if a.size == b.size == body_size]
    usual_step = mode([step for step in steps if 0 < step < 3 * body_size] or [1.2 * body_size])

    # Running heads would land in the middle of sentences. A letterhead may hold an answer, so they go first.
    margins = [line for line in _margin_lines(pages, usual_step) if line.size not in levels]
    yield from _distinct_wordings(margins)
    left_out = set(margins)
    lines = [line for line in lines if line not in left_out and not _CONTENTS_ENTRY.search(line.text[-30:])]

    unwrapper = Unwrapper("\n".join(line.text for line in lines))
    paragraph: list[Line] = []
    for line, following in zip_longest(lines, lines[1:]):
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


def _margin_lines(pages: list[list[Line]], usual_step: float) -> list[Line]:
    """Lines that stand apart at a page's head or foot, at the same height on most pages."""
    edges: list[Line] = []
    edge_pages: Counter[int] = Counter()
    for page in pages:
        heights = sorted({round(line.baseline) for line in page})
        if len(heights) > 1:
            gaps = {heights[0]: heights[1] - heights[0], heights[-1]: heights[-1] - heights[-2]}
            apart = [height for height, gap in gaps.items() if gap > _MARGIN_GAP * usual_step]
            edges += [line for line in page if round(line.baseline) in apart]
            edge_pages.update(apart)
    return [line for line in edges if edge_pages[round(line.baseline)] > max(1, len(pages) / 2)]


def _distinct_wordings(margins: list[Line]) -> Iterator[Block]:
    """Each line that says something new besides its page's number."""
    shifts = Counter(line.page - int(number) for line in margins for number in set(_NUMBER.findall(line.text)))
    front_pages = max(
        (shift for shift, count in shifts.items() if shift >= 0 and count > 1), key=shifts.__getitem__, default=0
    )
    seen = set()
    for line in margins:
        wording = re.sub(rf"\b(?:{line.page - front_pages}|[ivx]+)\b", "", line.text, count=1).strip()
        if re.search(r"\w", wording) and wording not in seen:
            seen.add(wording)
            yield make_block([Piece(line.text, line.page)])
