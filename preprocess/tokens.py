"""Treebank-style tokens that keep their character offsets."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import regex

from .questions import plain_question

# Separators: white space, and the invisible characters that editors leave behind.
_GAP = r"[\s\x1c-\x1f\u200b\u200e\u200f\u2060\ufeff]*"
_LETTER = r"[^\W_\p{Han}]"
# Inside a word, as PDFs and web pages have them: a hyphen at the end of a line, or invisible characters.
_INVISIBLE = r"[\xad\u200b-\u200f\u2060\ufeff]"
_LINE_END = r"[-\xad\u2010][ \t]*(?:\r\n?|\n)[ \t]*"
_JOINT = rf"(?:(?<=\p{{L}}){_LINE_END}(?=\p{{Ll}})|{_INVISIBLE}+)"

# A match is a token with the gap before it. Matches tile the text, so their lengths give offsets.
PATTERN = _GAP + "(?:{})".format(
    "|".join(
        [
            r"\d+(?:[.,:]\d+)+",  # 1,200.50 and 10:30
            r"(?:[A-Za-z]\.){2,}",  # U.S.
            r"(?:Mrs?|Ms|Dr|St|Jr|Sr|Mt|Prof|vs)\.",
            r"[A-Za-z]+(?=n['’]t\b)|n['’]t\b",  # did + n't
            rf"{_LETTER}+(?:{_JOINT}{_LETTER}+)*",
            r"['’](?:s|re|ve|ll|d|m)\b",
            r"\.\.\.|--",
            r".\p{M}*",  # anything else stands alone, so answers can end at a hyphen or slash
            r"\Z",
        ]
    )
)

# The same length before and after, so offsets survive it.
PLAIN_PUNCTUATION = str.maketrans("‘’“”„\xa0\u202f\u2009\u2010\u2011", '\'\'"""   --')

_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "ﬅ": "st", "ﬆ": "st", "？": "?"})
_PIECES, _LEADING_GAP = regex.compile(PATTERN, regex.DOTALL), re.compile(_GAP)
_JOINTS = re.compile(f"{_LINE_END}|{_INVISIBLE}")
_LONGEST_WORD = 200  # characters that count; composing a longer run of accents takes quadratic time


class Corpus(NamedTuple):
    """Tokenised texts, end to end. A text with no tokens holds one blank word."""

    words: list[str]  # the distinct words; words[0] is reserved for padding
    ids: np.ndarray  # [tokens], indices into words
    starts: np.ndarray  # [tokens], character offsets within the token's own text
    ends: np.ndarray  # [tokens]
    bounds: np.ndarray  # [texts + 1]; text i is tokens bounds[i] to bounds[i + 1]


def normal_form(token: str) -> str:
    """One spelling for tokens that differ only in Unicode form or typography."""
    token = token[:_LONGEST_WORD]
    if token.isascii() and "-" not in token:
        return token
    return unicodedata.normalize("NFC", _JOINTS.sub("", token)).translate(PLAIN_PUNCTUATION).translate(_LIGATURES)


def tokenize(texts: Sequence[str]) -> Corpus:
    """Tokenise texts. Python works once for each distinct token, and NumPy does the rest."""
    pieces: dict[str, int] = defaultdict(count().__next__)
    piece_ids: list[int] = []
    piece_bounds = [0]
    for text in texts:
        piece_ids += map(pieces.__getitem__, _PIECES.findall(text))
        piece_bounds.append(len(piece_ids))

    words: dict[str, int] = defaultdict(count(1).__next__)
    tokens = [piece.lstrip() if piece.isascii() else _LEADING_GAP.sub("", piece, 1) for piece in pieces]
    word_ids = np.array([words[normal_form(token)] for token in tokens], np.int32)
    index, bounds = np.array(piece_ids, np.int32), np.array(piece_bounds)
    sizes = np.array([len(token) for token in tokens], np.int32)[index]
    ends = np.array([len(piece) for piece in pieces], np.int64)[index].cumsum()
    ends -= np.repeat(_from_zero(ends)[bounds[:-1]], np.diff(bounds))

    keep = sizes > 0
    keep[bounds[:-1]] |= np.diff(_from_zero(keep.cumsum())[bounds]) == 0
    ends = ends[keep].astype(np.int32)
    return Corpus(["", *words], word_ids[index[keep]], ends - sizes[keep], ends, _from_zero(keep.cumsum())[bounds])


def tokenize_pairs(pairs: Sequence[tuple[str, str]]) -> tuple[Corpus, np.ndarray]:
    """Tokenise (question, passage) pairs, each distinct passage once.

    Text i of the corpus is question i, as `plain_question` words it. The array gives the text that is its passage.
    """
    passages: dict[str, int] = defaultdict(count(len(pairs)).__next__)
    passage_of = np.array([passages[passage] for _, passage in pairs], np.int64)
    return tokenize([plain_question(*pair) for pair in pairs] + list(passages)), passage_of


def _from_zero(totals: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], totals])
