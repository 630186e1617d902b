"""Choosing how much of a graph can be int8 without changing its answers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from scipy.special import log_softmax

from qa.answering.onnx_engine import OnnxEngine
from qa.export.int8 import in_int8, weight_products
from qa.preprocess.batching import Batcher
from qa.preprocess.tokens import tokenize_pairs
from qa.preprocess.windows import covering_windows
from qa.storage import StoredModel

# The most that int8 may move a model. docs/performance.md relates these to F1.
MAX_DIVERGENCE, MAX_CHANGED = 0.005, 0.03
_MOST_WINDOWS = 400
_HEADROOM = 1.1  # over the largest input that was seen


class Candidate(NamedTuple):
    graph: onnx.ModelProto
    divergence: float  # Kullback-Leibler, from the original's start and end probabilities, in nats a question
    changed: float  # the share of likeliest starts and ends that differ from the original's


def quantized_if_harmless(
    graph: onnx.ModelProto, stored: StoredModel, pairs: Sequence[tuple[str, str]]
) -> onnx.ModelProto | None:
    for candidate in candidates(graph, stored, pairs):
        if candidate.divergence <= MAX_DIVERGENCE and candidate.changed <= MAX_CHANGED:
            return candidate.graph
    return None


def candidates(graph: onnx.ModelProto, stored: StoredModel, pairs: Sequence[tuple[str, str]]) -> Iterator[Candidate]:
    """The graph with all its weight products in int8, and then with only its LSTMs', fitted and measured on `pairs`."""
    products = weight_products(graph)
    config, (corpus, passage_of) = stored.config, tokenize_pairs(pairs)
    windows = covering_windows(corpus, passage_of, config.max_context, config.max_question)
    windows = np.random.default_rng(0).permutation(windows)[:_MOST_WINDOWS]
    watched = onnx.ModelProto()
    watched.CopyFrom(graph)
    largest = dict.fromkeys((node.input[0] for node in products), 1e-6)
    watched.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, largest))
    engine, batcher = OnnxEngine(watched.SerializeToString()), Batcher(corpus, stored.vectors, config)
    batches = [batcher(windows[some], engine.padding(len(some))) for some in engine.batches(windows, 1)]
    expected = []
    for logits, *inputs in map(engine.run, batches):
        expected.append(log_softmax(logits, 2))
        largest = {name: max(size, np.abs(x).max()) for (name, size), x in zip(largest.items(), inputs, strict=True)}

    lstms = [node for node in products if node.op_type == "LSTM"]
    for nodes in filter(None, [products, lstms if len(lstms) < len(products) else []]):
        result = in_int8(graph, {node.name: _HEADROOM * largest[node.input[0]] for node in nodes})
        found = [log_softmax(logits, 2) for logits in map(OnnxEngine(result.SerializeToString()).logits, batches)]
        divergence = sum((np.exp(p) * (p - q)).sum() for p, q in zip(expected, found, strict=True))
        changed = sum((p.argmax(2) != q.argmax(2)).sum() for p, q in zip(expected, found, strict=True))
        yield Candidate(result, divergence / len(windows), changed / (2 * len(windows)))
