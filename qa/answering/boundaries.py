"""Where in a passage an answer may start and end."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

# A value has no spaces, so each run of other characters is looked at alone, and only if it holds one of these.
_CANDIDATE = re.compile(r"[-+−±.:/\\@~](?:(?<=[-+−±])[$€£.]?\d|(?<=[.:/\\@~])[\w/\\.~])")
_RUN = re.compile(r"\S*")
_LONGEST_VALUE = 2000
_VALUE = re.compile(
    r"""
      (?<![\w+.-]) (?:[a-z][a-z0-9+.-]*://|www\.) [^\s<>"“”]* [\w/=#]      # URL
    | (?<![\w.+-]) \w[\w.+'-]* @ \w[\w-]* (?:\.\w[\w-]*)*                 # e-mail address
    | (?<![\w/\\.)]) (?:~?/|\.{1,2}[/\\]|[a-z]:[\\/]|\\\\) [\w.$] (?:[\w.$/\\+~-]*[\w/\\])?   # path from a root
    | (?<![\w/\\.-]) \w[\w.-]* (?:[/\\][\w.-]+)+ (?:\.[a-z]\w{0,4}\b|/(?!\w))   # path to a file or a folder
    | (?<![\w.-]) \w[\w-]+ (?:\.(?-i:[a-z])[\w-]*\w)+ (?:/[\w./-]*\w)?      # host or file name
    | (?<![\w.]) \d+ (?:\.\d+){2,} (?:[-+~.]?[a-z\d]+)*                    # 2.14.1-rc1
    | (?<![\w.]) [a-z]+\d+ (?:\.\d+)+ (?:[-+~.]?[a-z]+\d+)*                # v2.14.1
    | (?: (?<![^\s(\[=:~≈<>"“]) [-+−±] [$€£]? | (?<![\w.,)"”]) )           # signed or decimal number
      (?:\d+(?:[.,]\d+)*|\.\d+) (?:e[-+−]?\d+)?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n|\r[^\S\r\n]*\r|[\f\u2029]")


class Units(NamedTuple):
    """A passage's tokens, with those of one value, such as -40 or a URL, joined into one unit."""

    first_tokens: np.ndarray  # [units]
    starts: np.ndarray  # [units], character offsets
    ends: np.ndarray
    next_word: np.ndarray  # [units]: the first unit from here on with a letter or a digit
    paragraph_end: np.ndarray  # [units]: the first unit beyond the next blank line

    def pooled(self, logits: np.ndarray) -> np.ndarray:
        """[2, tokens] to [2, units]. A unit is as likely as its tokens together."""
        joined = len(self.first_tokens) < logits.shape[1]
        return np.logaddexp.reduceat(logits, self.first_tokens, axis=1) if joined else logits


def find_units(text: str, starts: np.ndarray, ends: np.ndarray, is_word: np.ndarray) -> Units:
    """`starts`, `ends` and `is_word` describe the text's tokens."""
    first_tokens = np.arange(len(starts))
    if values := list(_values(text)):
        opens = np.ones(len(starts), bool)
        spans = np.array(values, starts.dtype)
        for first, beyond in np.c_[ends.searchsorted(spans[:, 0], "right"), starts.searchsorted(spans[:, 1])].tolist():
            opens[first + 1 : beyond] = False
        first_tokens = first_tokens[opens]
        starts, ends = starts[opens], np.maximum.reduceat(ends, first_tokens)
        is_word = np.logical_or.reduceat(is_word, first_tokens)
    count = len(starts)
    next_word = np.minimum.accumulate(np.where(is_word, np.arange(count), count)[::-1])[::-1]
    paragraph_end = np.full(count, count)
    if blanks := [match.start() for match in _BLANK_LINE.finditer(text)]:
        openings = np.append(starts.searchsorted(blanks), count)
        paragraph_end = openings[openings.searchsorted(np.arange(count), "right")]
    return Units(first_tokens, starts, ends, next_word, paragraph_end)


def _values(text: str) -> Iterator[tuple[int, int]]:
    reached = 0
    while candidate := _CANDIDATE.search(text, reached):
        before = text[max(reached, candidate.start() - _LONGEST_VALUE) : candidate.start() + 1]
        first = candidate.start() + 1 - len(before.rsplit(None, 1)[-1])
        reached = _RUN.match(text, candidate.start()).end()  # type: ignore[union-attr]
        if reached - first <= _LONGEST_VALUE:
            yield from (value.span() for value in _VALUE.finditer(text, first, reached))
