"""Questions as people type them, reworded as SQuAD's are: to the point, and with a question mark."""

import functools
import re

QUESTION_WORDS = frozenset(["what", "which", "who", "whom", "whose", "when", "where", "why", "how"])

_ALWAYS_READ_WORDS = 20  # a question this short is read whole
_MOST_WORDS = 32  # more than this, with its punctuation, would pass the bundled model's limit
_MOST_CHARACTERS = 20_000  # of a question longer still, only the two ends are looked at
_ABBREVIATIONS = "mr mrs ms dr st jr sr mt prof vs inc ltd co no etc"
_WORD = re.compile(r"\w+")
_AFTER_NO_ABBREVIATION = "".join(rf"(?<!\b{re.escape(word)}\.)" for word in _ABBREVIATIONS.split()) + r"(?<!\b[a-z]\.)"
_BREAK = re.compile(rf"""(?:(?<=[.?!]){_AFTER_NO_ABBREVIATION}|(?<=[.?!]["'”’)\]]))\s+|\n\s*\n""", re.IGNORECASE)
_LEAD_IN = re.compile(rf"[,:;–—-]\s+(?=(?:\w+ )?(?:{'|'.join(sorted(QUESTION_WORDS))})\b)", re.IGNORECASE)
_FULL_STOP = re.compile(r"(?<=[a-z0-9]{3})\.$|!$")


def plain_question(question: str, context: str) -> str:
    """The question with a final "?", and without sentences round it that have nothing to do with the passage."""
    question = question.strip()
    if len(question) > _MOST_CHARACTERS:
        question = f"{question[: _MOST_CHARACTERS // 2]}\n\n{question[-_MOST_CHARACTERS // 2 :]}"
    if len(question.split()) > _ALWAYS_READ_WORDS:
        question = _to_the_point(question, context)
    if not question or {"?", "？"} & set(question[-3:]):
        return question
    return _FULL_STOP.sub("", question) + "?"


def _to_the_point(question: str, context: str) -> str:
    sentences = [sentence for part in _BREAK.split(question) if (sentence := part.strip())]
    if len(sentences) == 1:
        return _without_lead_in(question)
    stems = _stems(context)
    related = [_share_in(stems, sentence) for sentence in sentences]
    asking = max(reversed(range(len(sentences))), key=lambda i: _asks(sentences[i]) + 3 * related[i])
    kept = {asking: _without_lead_in(sentences[asking])}
    for index in reversed(range(asking)):  # a related sentence may say what "it" is
        if related[index] >= 0.4 and len(" ".join([*kept.values(), sentences[index]]).split()) <= _MOST_WORDS:
            kept[index] = sentences[index]
    return " ".join(kept[index] for index in sorted(kept))


def _asks(sentence: str) -> int:
    words = _WORD.findall(sentence.lower())
    return ("?" in sentence[-3:]) + sum(not QUESTION_WORDS.isdisjoint(some) for some in (words, words[:2]))


def _without_lead_in(sentence: str) -> str:
    """Of a very long sentence, the last clause that opens with a question word, if the sentence itself does not."""
    words = sentence.lower().split()
    if len(words) <= _MOST_WORDS or words[0] in QUESTION_WORDS:
        return sentence
    return _LEAD_IN.split(sentence)[-1]


def _share_in(stems: frozenset[str], sentence: str) -> float:
    own = _stems.__wrapped__(sentence)
    return len(own & stems) / (len(own) + 1)


@functools.lru_cache(1)  # a passage's questions come together
def _stems(text: str) -> frozenset[str]:
    return frozenset(word[:5] for word in _WORD.findall(text.lower()) if len(word) > 3) - QUESTION_WORDS
