"""Where sentences end."""

import re

SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)\s+(?=[^a-z\s])|\n\s*\n")


def sentence_around(text: str, start: int, end: int, reach: int) -> tuple[int, int]:
    """The bounds of the sentences that hold `text[start:end]`, at most `reach` characters from it."""
    first, last = max(0, start - reach), min(len(text), end + reach)
    for gap in SENTENCE_BREAK.finditer(text, first, last):
        if gap.end() <= start:
            first = gap.end()
        elif gap.start() >= end:
            return first, gap.start()
    return first, last
