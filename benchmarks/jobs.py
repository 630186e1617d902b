"""The work that is timed. A job sets up and warms up in its contestant's process, then returns one round's function."""

import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.setups import Files, Setup
from qa.answering.decoding import SpanDecoder
from qa.answering.loading import load
from qa.answering.reader import Reader
from qa.answering.scorer import Scorer
from qa.config import Config, Runtime
from qa.preprocess.batching import Batcher, Padding, answer_spans
from qa.preprocess.dataset import Dataset, load_dataset
from qa.preprocess.squad import read_examples
from qa.preprocess.vectors import load_vectors
from qa.process import core_count
from qa.storage import read_model

Round = Callable[[int], Any]
Pairs = list[tuple[str, str]]


@functools.cache
def data(files: Files) -> tuple[Dataset, Any]:
    return load_dataset(files.train, files.cache), load_vectors(files.vectors, files.cache, files.cache)


def train(setup: Setup, files: Files, config: Config, batches: list[np.ndarray]) -> Round:
    step = _training_step(setup, files, config)
    if setup.framework == "keras":  # padded to fixed lengths, every batch costs the same
        batches = batches[:1]
    step(batches[-1])

    def run(_: int) -> int:
        for windows in batches:
            step(windows)
        return sum(map(len, batches))

    return run


def predict(setup: Setup, model: Path | None, rounds: list[Pairs], per_call: int) -> Round:
    """Text in, text out, `per_call` questions at a time. Returns the answers and each call's seconds."""
    reader = _reader(setup, model)
    reader.answer_many(rounds[0][: min(per_call, 8)])

    def run(number: int) -> tuple[list[str], list[float]]:
        answers, seconds = [], []
        for first in range(0, len(rounds[number]), per_call):
            started = time.perf_counter()
            answers += [answer.text for answer in reader.answer_many(rounds[number][first : first + per_call])]
            seconds.append(time.perf_counter() - started)
        return answers, seconds

    return run


def preprocess(setup: Setup, parts: list[Path]) -> Round:
    from nltk.tokenize import NLTKWordTokenizer

    def ours(number: int) -> None:
        with tempfile.TemporaryDirectory() as empty:
            load_dataset(parts[number], Path(empty))

    def plain(number: int) -> None:
        tokenizer = NLTKWordTokenizer()
        for example in read_examples(parts[number]):
            tokenizer.tokenize(example.question)
            tokenizer.tokenize(example.context)

    return ours if setup.framework == "ours" else plain


def vectors(setup: Setup, files: Files) -> Round:
    """Returns the seconds of a second load."""

    def ours(_: int) -> float:
        with tempfile.TemporaryDirectory() as empty:
            load_vectors(files.vectors, Path(empty), Path(empty))
            started = time.perf_counter()
            load_vectors(files.vectors, Path(empty), Path(empty)).lookup(["the"])
            return time.perf_counter() - started

    def plain(_: int) -> None:
        table = {}
        with open(files.vectors, encoding="utf-8") as lines:
            for line in lines:
                word, *numbers = line.rstrip().split(" ")
                table[word] = np.array(numbers, np.float32)

    return ours if setup.framework == "ours" else plain


def multiply(setup: Setup, size: int, repeats: int) -> Round:
    import torch

    matrix = torch.rand(size, size).to(getattr(torch, setup.precision))
    matrix @ matrix
    return lambda _: len([matrix @ matrix for _ in range(repeats)])


@functools.cache
def _training_step(setup: Setup, files: Files, config: Config) -> Callable[[np.ndarray], float]:
    dataset, table = data(files)
    batcher = Batcher(dataset.corpus, table, config)

    def labelled(windows: np.ndarray, padding: Padding) -> dict[str, np.ndarray]:
        return batcher(windows, padding) | {"spans": answer_spans(windows, len(windows))}

    if setup.framework == "keras":
        from benchmarks.keras_peer import StockRunner

        stock = StockRunner(config, setup.precision == "bfloat16")
        return lambda windows: stock.train_step(labelled(windows, Padding(1, config.max_context, config.max_question)))
    if setup.framework == "torch":
        peer = _torch_peer(setup, config, table.width)
        return lambda windows: peer.train_step(
            [labelled(part, Padding()) for part in np.array_split(windows, peer.replicas) if len(part)]
        )

    from qa.backend import PADDING
    from qa.training.feeding import Sharder
    from qa.training.step import make_stepper

    stepper = make_stepper(config, table.width, Runtime(precision=setup.precision))
    shard = Sharder(config, batcher, PADDING, stepper.replicas, stepper.local_replicas, 1)

    def step(windows: np.ndarray) -> float:
        gradients = stepper.accumulate(shard(0, windows).passes)
        stepper.apply(gradients.values, config.learning_rate)
        return float(gradients.loss)

    return step


@functools.cache
def _reader(setup: Setup, model: Path | None) -> Any:
    """Our run folder's model, or an untrained peer of its shape. With none, the best reader that the contestant has."""
    if setup.framework == "bert":
        from benchmarks.bert_peer import BertReader

        return BertReader(setup.replicas)
    if setup.framework in ("our reader", "our skimmer"):
        return load(model or "bundled", reread=setup.framework == "our reader")
    stored = read_model(model)
    config, table = stored.config, stored.vectors
    peer = _torch_peer(setup, config, table.width)
    if setup.framework == "onnx":
        peer.move_to_onnx(setup.precision == "int8")
    return Reader([Scorer(config, table, peer, peer.replicas)], SpanDecoder())


def _torch_peer(setup: Setup, config: Config, width: int) -> Any:
    from benchmarks.torch_peer import PeerRunner

    return PeerRunner(config, width, setup.precision == "bfloat16", core_count() if setup.replicas else 1)
