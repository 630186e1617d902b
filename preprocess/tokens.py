"""Treebank-style tokens that keep their character offsets."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

# Separators: white space, and the invisible characters that editors leave behind.
_GAP = r"[\s\x1c-\x1f\u200b\u200e\u200f\u2060\ufeff]*"
_LETTER = r"[^\W_\p{Han}]"

# A match is a token with the gap before it. Matches tile the text, so their lengths give offsets.
PATTERN = _GAP + "(?:{})".format(
    "|".join(
        [
            r"\d+(?:[.,:]\d+)+",  # 1,200.50 and 10:30
            r"(?:[A-Za-z]\.){2,}",  # U.S.
            r"(?:Mrs?|Ms|Dr|St|Jr|Sr|Mt|Prof|vs)\.",
            r"[A-Za-z]+(?=n['’]t\b)|n['’]t\b",  # did + n't
            rf"{_LETTER}+(?:\xad{_LETTER}+)*",
            r"['’](?:s|re|ve|ll|d|m)\b",
            r"\.\.\.|--",
            r".\p{M}*",  # anything else stands alone, so answers can end at a hyphen or slash
            r"\Z",
        ]
    )
)

# The same length before and after, so offsets survive it.
PLAIN_PUNCTUATION = str.maketrans("‘’“”„\xa0\u202f\u2009\u2010\u2011", '\'\'"""   --')

_LEADING_GAP = re.compile(_GAP)
_BLOCKS = re.compile(r".{1,100000}\S*", re.DOTALL)  # NLTK puts a time limit on each call


class Corpus(NamedTuple):
    """Tokenised texts, end to end. A text with no tokens holds one blank word."""

    words: list[str]  # the distinct words; words[0] is reserved for padding
    ids: np.ndarray  # [tokens], indices into words
    starts: np.ndarray  # [tokens], character offsets within the token's own text
    ends: np.ndarray  # [tokens]
    bounds: np.ndarray  # [texts + 1]; text i is tokens bounds[i] to bounds[i + 1]


def normal_form(token: str) -> str:
    """One spelling for tokens that differ only in Unicode form or typography."""
    if token.isascii():
        return token
    return unicodedata.normalize("NFC", token.replace("\xad", "")).translate(PLAIN_PUNCTUATION)


def tokenize(texts: Sequence[str]) -> Corpus:
    """Tokenise texts. Python works once for each distinct token, and NumPy does the rest."""
    split = _splitter()
    pieces: dict[str, int] = defaultdict(count().__next__)
    piece_ids: list[int] = []
    piece_bounds = [0]
    for text in texts:
        for block in _BLOCKS.findall(text) or [""]:
            piece_ids += map(pieces.__getitem__, split(block))
        piece_bounds.append(len(piece_ids))

    words: dict[str, int] = defaultdict(count(1).__next__)
    tokens = [_LEADING_GAP.sub("", piece, 1) for piece in pieces]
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

    Text i of the corpus is question i. The array gives the text that is its passage.
    """
    passages: dict[str, int] = defaultdict(count(len(pairs)).__next__)
    passage_of = np.array([passages[passage] for _, passage in pairs], np.int64)
    return tokenize([question for question, _ in pairs] + list(passages)), passage_of


def _from_zero(totals: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], totals])


@functools.cache
def _splitter() -> Callable[[str], list[str]]:
    from nltk.tokenize import RegexpTokenizer  # slow to import, and a warm cache needs none of it

    return RegexpTokenizer(PATTERN).tokenize
