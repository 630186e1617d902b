"""Windows: the stretch of a passage that the model reads at once, with its question."""

import numpy as np

from .tokens import Corpus

NO_ANSWER = -1

# `first` and `question_first` count the corpus's tokens; `offset` counts the passage's.
WINDOW = np.dtype(
    [
        (name, np.int64)
        for name in ("example", "question_first", "question_length", "first", "length", "offset", "start", "end")
    ]
)


def covering_windows(corpus: Corpus, passage_of: np.ndarray, max_context: int, max_question: int) -> np.ndarray:
    """Evenly spaced windows over each whole passage, overlapping by a quarter or more."""
    sizes = np.diff(corpus.bounds)
    beyond = np.maximum(sizes[passage_of] - max_context, 0)
    steps = -(-beyond // (max_context - max_context // 4))
    example = np.repeat(np.arange(len(passage_of)), steps + 1)
    position = np.arange(len(example)) - example.searchsorted(example)

    windows = np.zeros(len(example), WINDOW)
    windows["example"] = example
    windows["question_first"] = corpus.bounds[example]
    windows["question_length"] = np.minimum(sizes[example], max_question)
    windows["offset"] = position * beyond[example] // np.maximum(steps[example], 1)
    windows["first"] = corpus.bounds[passage_of[example]] + windows["offset"]
    windows["length"] = np.minimum(sizes[passage_of[example]], max_context)
    windows["start"] = windows["end"] = NO_ANSWER
    return windows


def answer_windows(windows: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """For each example, the window that holds its answer furthest from an edge, if any holds it."""
    labelled = windows.copy()
    labelled["start"], labelled["end"] = spans[windows["example"]].T - windows["offset"]
    margin = np.minimum(labelled["start"], labelled["length"] - 1 - labelled["end"])
    order = np.lexsort((-margin, labelled["example"]))
    labelled = labelled[order[margin[order] >= 0]]
    return labelled[np.unique(labelled["example"], return_index=True)[1]]


def cropped(windows: np.ndarray, tokens: int, random: np.random.Generator) -> np.ndarray:
    """A random stretch of each window that holds its answer, if it has one. It is `tokens` long where it can be."""
    start, end, answered = windows["start"], windows["end"], windows["start"] >= 0
    length = np.minimum(windows["length"], np.maximum(tokens, end - start + 1))
    room = windows["length"] - length
    shift = random.integers(np.where(answered, end - length + 1, 0), np.where(answered, start, room) + 1).clip(0, room)
    result = windows.copy()
    result["length"] = length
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
