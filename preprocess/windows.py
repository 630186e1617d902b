"""Windows: the stretch of a passage that the model reads at once, with its question."""

import numpy as np

from .questions import QUESTION_WORDS
from .tokens import Corpus

NO_ANSWER = -1
NEAR_MISS = -2  # no answer either, though the question was written for this passage; only a re-reader is told

# `first` and `question_first` count the corpus's tokens; `offset` counts the passage's. `seed` picks an excerpt.
_FIELDS = "example", "question_first", "question_length", "first", "length", "offset", "start", "end", "seed"
WINDOW = np.dtype([(name, np.int64) for name in _FIELDS])


def covering_windows(corpus: Corpus, passage_of: np.ndarray, max_context: int, max_question: int) -> np.ndarray:
    """Evenly spaced windows over each whole passage, overlapping by a quarter or more."""
    sizes = np.diff(corpus.bounds)
    beyond = np.maximum(sizes[passage_of] - max_context, 0)
    steps = -(-beyond // (max_context - max_context // 4))
    example = np.repeat(np.arange(len(passage_of)), steps + 1)
    position = np.arange(len(example)) - example.searchsorted(example)

    windows = np.zeros(len(example), WINDOW)
    windows["example"] = example
    firsts, lengths = question_tokens(corpus, len(passage_of), max_question)
    windows["question_first"], windows["question_length"] = firsts[example], lengths[example]
    windows["offset"] = position * beyond[example] // np.maximum(steps[example], 1)
    windows["first"] = corpus.bounds[passage_of[example]] + windows["offset"]
    windows["length"] = np.minimum(sizes[passage_of[example]], max_context)
    windows["start"] = windows["end"] = NO_ANSWER
    return windows


def question_tokens(corpus: Corpus, questions: int, max_question: int) -> tuple[np.ndarray, np.ndarray]:
    """Each question's first token and length. One that is too long keeps its end, unless it asks at its start."""
    firsts, sizes = corpus.bounds[:questions].copy(), np.diff(corpus.bounds[: questions + 1])
    for index in np.flatnonzero(sizes > max_question):
        if corpus.words[corpus.ids[firsts[index]]].lower() not in QUESTION_WORDS:
            firsts[index] += sizes[index] - max_question
    return firsts, np.minimum(sizes, max_question)


def answer_windows(windows: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """For each example, the window that holds its answer furthest from an edge.

    An answer that lies across two windows gets one of its own between them, if it is no longer than they are.
    """
    labelled = windows.copy()
    labelled["start"], labelled["end"] = spans[windows["example"]].T - windows["offset"]
    across = np.flatnonzero(
        (labelled["example"][:-1] == labelled["example"][1:])
        & (labelled["start"][:-1] >= 0)
        & (labelled["end"][:-1] >= labelled["length"][:-1])
        & (labelled["start"][1:] < 0)
    )
    moved = labelled[across]
    centred = (moved["start"] + moved["end"] + 1 - moved["length"]) // 2
    room = windows["offset"][windows["example"].searchsorted(moved["example"], "right") - 1] - moved["offset"]
    labelled[across] = _shifted(moved, centred.clip(0, room))
    margin = np.minimum(labelled["start"], labelled["length"] - 1 - labelled["end"])
    order = np.lexsort((-margin, labelled["example"]))
    labelled = labelled[order[margin[order] >= 0]]
    return labelled[np.unique(labelled["example"], return_index=True)[1]]


def cropped(windows: np.ndarray, tokens: int, random: np.random.Generator) -> np.ndarray:
    """A random stretch of each window that holds its answer, if it has one.

    It is `tokens` long where it can be, or twice as long as the answer, whose ends would otherwise be the crop's.
    """
    start, end, answered = windows["start"], windows["end"], windows["start"] >= 0
    length = np.minimum(windows["length"], np.maximum(tokens, 2 * (end - start + 1)))
    room = windows["length"] - length
    shift = random.integers(np.where(answered, end - length + 1, 0), np.where(answered, start, room) + 1).clip(0, room)
    result = _shifted(windows, shift)
    result["length"] = length
    return result


def _shifted(windows: np.ndarray, shift: np.ndarray) -> np.ndarray:
    result, answered = windows.copy(), windows["start"] >= 0
    result["first"] += shift
    result["offset"] += shift
    result["start"] -= shift * answered
    result["end"] -= shift * answered
    return result


def stitch(offsets: list[int], values: list[np.ndarray]) -> np.ndarray:
    """Join one passage's per-token values, taking each token from the window where it is most central."""
    if len(values) == 1:
        return values[0]
    length = len(values[0])
    seams = [0, *((left + length + right) // 2 for left, right in zip(offsets, offsets[1:], strict=False))]
    seams.append(offsets[-1] + length)
    return np.concatenate([value[seams[i] - offsets[i] : seams[i + 1] - offsets[i]] for i, value in enumerate(values)])
