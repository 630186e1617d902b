"""Training files as tokens and answer spans, cached by their content."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import xxhash

from .answers import UnusableAnswerError, locate
from .arrays import cached, write_arrays
from .errors import InputError
from .files import PathLike, as_paths, text_hash
from .squad import DatasetFile, Example, read_dataset
from .tokens import PATTERN, Corpus, tokenize_pairs

_CACHE_VERSION = 2  # raise it when tokens or alignment change in a way that PATTERN does not show


class Dataset(NamedTuple):
    examples: list[Example]
    corpus: Corpus  # text i is question i
    passage_of: np.ndarray  # [examples], each question's passage among the corpus's texts
    spans: np.ndarray  # [examples, 2], the answer's first and last token in the passage; -1 if impossible or unusable
    unusable: dict[int, str]  # the examples that cannot be trained on, and why
    repaired: int  # how many answers were not at their offset, and were found
    fingerprint: str

    def answer_limit(self, usual: int) -> int:
        """`usual` tokens if nearly all the answers fit in that, and otherwise the length that 99% of them need."""
        first, last = self.spans[self.spans[:, 0] >= 0].T
        lengths = last - first + 1
        if np.count_nonzero(lengths > usual) <= 0.03 * len(lengths):
            return usual
        return int(np.quantile(lengths, 0.99, method="inverted_cdf"))


def load_dataset(paths: PathLike | Sequence[PathLike], cache_dir: Path, *, labelled: bool = True) -> Dataset:
    """Read one file or several, tokenise them and align each first answer to tokens."""
    paths = as_paths(paths)
    files = [read_dataset(path, labelled=labelled) for path in paths]
    examples, fingerprint = files[0] if len(files) == 1 else _joined(files)
    if labelled and not any(example.answers for example in examples):
        raise InputError(f"{', '.join(map(str, paths))}: no question has an answer, so there is nothing to train on")
    key = text_hash(f"{fingerprint} {PATTERN} {_CACHE_VERSION}")
    arrays, notes, _ = cached(cache_dir / f"tokens-{key:016x}.safetensors", lambda entry: _prepare(examples, entry))
    words = arrays["words"].tobytes().decode().split(" ")
    corpus = Corpus(words, *(arrays[name] for name in Corpus._fields[1:]))
    unusable = dict(notes["unusable"])
    return Dataset(examples, corpus, arrays["passage_of"], arrays["spans"], unusable, notes["repaired"], fingerprint)


def _joined(files: Sequence[DatasetFile]) -> DatasetFile:
    """Articles with one title become one, so that no passage is trained on in one file and held out in another."""
    examples = []
    given, taken = {example.id for file in files for example in file.examples}, set()
    for number, file in enumerate(files, 1):
        for example in file.examples:
            key = example.id
            while key in taken or (key != example.id and key in given):
                key += f"#{number}"
            taken.add(key)
            # A file with no articles goes by passage: as one article, it could be held out whole.
            untitled = f"{number}/{example.article}" if example.article else example.context
            examples.append(msgspec.structs.replace(example, id=key, article=example.title or untitled))
    return DatasetFile(examples, xxhash.xxh3_128_hexdigest(" ".join(file.fingerprint for file in files).encode()))


def _prepare(examples: Sequence[Example], entry: Path) -> None:
    corpus, passage_of = tokenize_pairs([(example.question, example.context) for example in examples])
    spans = np.full((len(examples), 2), -1, np.int32)
    unusable, repaired = [], 0
    for index, (example, passage) in enumerate(zip(examples, passage_of.tolist(), strict=True)):
        try:
            if not example.question.strip():
                raise UnusableAnswerError("the question is empty")
            if example.impossible:
                continue
            if not example.answers:
                raise UnusableAnswerError("no answer is given, and is_impossible is not true")
            gold, context = example.answers[0], example.context
            start, end = locate(gold, context)
            # Every token that the answer touches, so that it may start or end inside one.
            tokens = slice(corpus.bounds[passage], corpus.bounds[passage + 1])
            first = corpus.ends[tokens].searchsorted(np.int32(start), "right")
            last = corpus.starts[tokens].searchsorted(np.int32(end)) - 1
            if first > last:
                raise UnusableAnswerError("the answer is empty")
            spans[index] = first, last
            repaired += start != gold.start or context[start:end] != gold.text.strip()
        except UnusableAnswerError as reason:
            unusable.append((index, str(reason)))
    arrays = corpus._asdict() | {"passage_of": passage_of, "spans": spans}
    arrays["words"] = np.frombuffer(" ".join(corpus.words).encode(), np.uint8)
    write_arrays(entry, arrays, {"unusable": unusable, "repaired": repaired})
