"""Finding a labelled answer in its passage, when the file's offset may be missing or wrong."""

import re
from collections.abc import Callable
from itertools import islice

from .golds import Gold
from .tokens import PLAIN_PUNCTUATION
from .unicode import normalized

# Ways in which tools count the text before an answer.
_COUNTS: tuple[Callable[[str], int], ...] = (
    len,
    lambda before: len(before.encode("utf-16-le")) // 2,
    lambda before: len(before.encode()),
    lambda before: len(before.lstrip()),
    lambda before: len(before.rstrip()),
    lambda before: len(before.replace("\r\n", "\n")),
    lambda before: len(before) + before.count("\n"),
    lambda before: len(normalized("NFC", before)),
    lambda before: len(normalized("NFD", before)),
    lambda before: len(before) + 1,
    lambda before: len(before) - 1,
)
_MAX_CANDIDATES = 200
# Chinese and Japanese put no spaces between words, so any two of their characters may be a word's edge.
_LETTER = r"[^\W_\u3040-\u9fff]"
_NOT_INSIDE_A_WORD = f"(?!(?<={_LETTER}){_LETTER})"


class UnusableAnswerError(Exception):
    """The message is the reason that an example cannot be trained on."""


def locate(gold: Gold, context: str) -> tuple[int, int]:
    """The answer's character span, without the white space around it."""
    text = gold.text.strip()
    if not text:
        raise UnusableAnswerError("the answer is empty")
    if gold.start is not None and 0 <= gold.start < len(context) and context.startswith(gold.text, gold.start):
        start = gold.start + gold.text.index(text)
        return start, start + len(text)

    found = _occurrences(text, context, any_spacing=False)
    if not found or _starts_with_respaced(context, text, gold.start):
        found = _occurrences(text, context, any_spacing=True) or found
        found = [span for span in found if span[0] == gold.start] or found
    if not found:
        raise UnusableAnswerError("the answer is not in the passage")
    if len(found) == 1:
        return found[0]
    if len(found) <= _MAX_CANDIDATES:
        explained = [span for span in found if any(size(context[: span[0]]) == gold.start for size in _COUNTS)]
        whole_words = [
            (start, end)
            for start, end in explained or found
            if not (context[start - 1 : start].isalnum() or context[end : end + 1].isalnum())
        ]
        for candidates in (explained, whole_words):
            if len(candidates) == 1:
                return candidates[0]
    raise UnusableAnswerError("the answer occurs more than once and answer_start points to none")


def _starts_with_respaced(context: str, text: str, start: int | None) -> bool:
    if start is None or not 0 <= start < len(context) or context[start].isspace():
        return False
    return "".join(context[start : start + 2 * len(text)].split()).startswith("".join(text.split()))


def _occurrences(text: str, context: str, any_spacing: bool) -> list[tuple[int, int]]:
    """With `any_spacing`, spaces may come or go anywhere, as in "They 're", so only whole words count."""
    plain = text.translate(PLAIN_PUNCTUATION)
    forms = sorted({plain, normalized("NFC", plain), normalized("NFD", plain)})
    if any_spacing:
        either = "|".join(r"\s*".join(map(re.escape, "".join(form.split()))) for form in forms)
        either = f"{_NOT_INSIDE_A_WORD}(?:{either}){_NOT_INSIDE_A_WORD}"
    else:
        either = "|".join(r"\s+".join(map(re.escape, form.split())) for form in forms)
    matches = re.finditer(f"(?=({either}))", context.translate(PLAIN_PUNCTUATION))
    return [match.span(1) for match in islice(matches, _MAX_CANDIDATES + 1)]
