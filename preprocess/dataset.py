"""A training file as tokens and answer spans, cached by its content."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .answers import UnusableAnswerError, locate
from .arrays import cached, write_arrays
from .files import PathLike, digest, text_hash
from .squad import Example, read_examples
from .tokens import PATTERN, Corpus, tokenize_pairs

_CACHE_VERSION = 1  # raise it when tokens or alignment change in a way that PATTERN does not show


class Dataset(NamedTuple):
    examples: list[Example]
    corpus: Corpus  # text i is question i
    passage_of: np.ndarray  # [examples], each question's passage among the corpus's texts
    spans: np.ndarray  # [examples, 2], the answer's first and last token in the passage, or -1
    unusable: dict[int, str]  # why each example with a span of -1 has it
    repaired: int  # how many offsets were missing or wrong, and recovered
    fingerprint: str


def load_dataset(path: PathLike, cache_dir: Path, *, labelled: bool = True) -> Dataset:
    """Read a file, tokenise it and align each first answer to tokens."""
    examples, fingerprint = read_examples(path, labelled=labelled), digest(path)
    key = text_hash(f"{fingerprint} {PATTERN} {_CACHE_VERSION}")
    arrays, notes, _ = cached(cache_dir / f"tokens-{key:016x}.safetensors", lambda entry: _prepare(examples, entry))
    words = arrays["words"].tobytes().decode().split(" ")
    corpus = Corpus(words, *(arrays[name] for name in Corpus._fields[1:]))
    unusable = dict(notes["unusable"])
    return Dataset(examples, corpus, arrays["passage_of"], arrays["spans"], unusable, notes["repaired"], fingerprint)


def _prepare(examples: Sequence[Example], entry: Path) -> None:
    corpus, passage_of = tokenize_pairs([(example.question, example.context) for example in examples])
    spans = np.full((len(examples), 2), -1, np.int32)
    unusable, repaired = [], 0
    for index, (example, passage) in enumerate(zip(examples, passage_of.tolist(), strict=True)):
        try:
            if not example.question.strip():
                raise UnusableAnswerError("the question is empty")
            if not example.answers:
                raise UnusableAnswerError("the question has no answer")
            start, end = locate(example.answers[0], example.context)
            # Every token that the answer touches, so that it may start or end inside one.
            tokens = slice(corpus.bounds[passage], corpus.bounds[passage + 1])
            first = corpus.ends[tokens].searchsorted(np.int32(start), "right")
            last = corpus.starts[tokens].searchsorted(np.int32(end)) - 1
            if first > last:
                raise UnusableAnswerError("the answer is empty")
            spans[index] = first, last
            repaired += start != example.answers[0].start
        except UnusableAnswerError as reason:
            unusable.append((index, str(reason)))
    arrays = corpus._asdict() | {"passage_of": passage_of, "spans": spans}
    arrays["words"] = np.frombuffer(" ".join(corpus.words).encode(), np.uint8)
    write_arrays(entry, arrays, {"unusable": unusable, "repaired": repaired})
