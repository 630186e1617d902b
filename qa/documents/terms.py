"""The words that are searched for: stems, without case, accents or the commonest words."""

import functools
import re

import Stemmer

from qa.preprocess.unicode import normalized

_WORD = re.compile(r"[^\W_]+")
_ACCENT = re.compile("[\u0300-\u036f\xad\u200b]")
_STOP_WORDS = frozenset(
    """a an the and or but if of to in on at by for with from as into about than that this these those there
    is are was were be been being am do does did has have had can could will would should
    i me my we our you your he him his she her it its they them their s t
    what which who whom whose when where why how many much""".split()  # noqa: SIM905
)


def terms(text: str) -> list[str]:
    """Each holds only letters and digits, so none can be query syntax."""
    if not text.isascii():
        text = _ACCENT.sub("", normalized("NFKD", text))
    return [_stem(word) for word in _WORD.findall(text.casefold()) if word not in _STOP_WORDS]


@functools.lru_cache(100_000)
def _stem(word: str) -> str:
    return Stemmer.Stemmer("english", 0).stemWord(word[:64])  # threads cannot share a stemmer
