"""Choosing the shortcuts that a graph can take without changing its answers: int8, and skipping second opinions."""

from collections.abc import Callable, Sequence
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

# The most that shortcuts may move a model. docs/performance.md relates these to F1.
MAX_DIVERGENCE, MAX_CHANGED = 0.005, 0.03
_MOST_WINDOWS = 400
_HEADROOM = 1.1  # over the largest input that was seen


class Distance(NamedTuple):
    divergence: float  # Kullback-Leibler, from the exact start and end probabilities, in nats a question
    changed: float  # the share of likeliest starts and ends that differ from the exact ones


class Trial:
    """The exact graph's results on some questions: its logits, and the largest input of each product."""

    def __init__(self, exact: onnx.ModelProto, stored: StoredModel, pairs: Sequence[tuple[str, str]]) -> None:
        config, (corpus, passage_of) = stored.config, tokenize_pairs(pairs)
        windows = covering_windows(corpus, passage_of, config.max_context, config.max_question)
        windows = np.random.default_rng(0).permutation(windows)[:_MOST_WINDOWS]
        products = weight_products(exact)
        names = list(dict.fromkeys(node.input[0] for _, node in products))
        watched = onnx.ModelProto()
        watched.CopyFrom(exact)
        watched.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
        engine, batcher = OnnxEngine(watched.SerializeToString()), Batcher(corpus, stored.vectors, config)
        self._batches = [batcher(windows[some], engine.padding(len(some))) for some in engine.batches(windows, 1)]
        self._expected = []
        self.limits = dict.fromkeys((key for key, _ in products), 1e-6)
        for logits, *inputs in map(engine.run, self._batches):
            self._expected.append(logits)
            for key, node in products:
                self.limits[key] = max(self.limits[key], _HEADROOM * np.abs(inputs[names.index(node.input[0])]).max())

    def distance(self, graph: onnx.ModelProto) -> Distance:
        return distance(self._expected, list(map(OnnxEngine(graph.SerializeToString()).logits, self._batches)))


def distance(expected: Sequence[np.ndarray], found: Sequence[np.ndarray]) -> Distance:
    """Between two lists of [B, 2, T] logits."""
    both = [(log_softmax(p, 2), log_softmax(q, 2)) for p, q in zip(expected, found, strict=True)]
    rows = sum(map(len, expected))
    divergence = sum((np.exp(p) * (p - q)).sum() for p, q in both)
    changed = sum((p.argmax(2) != q.argmax(2)).sum() for p, q in both)
    return Distance(divergence / rows, changed / (2 * rows))


def fastest_harmless(
    exact: onnx.ModelProto, trial: Trial, skipping: Callable[[], onnx.ModelProto] | None = None
) -> onnx.ModelProto | None:
    """All the weight products in int8 if that is harmless, or else the LSTMs' alone, or else None.

    `skipping` traces the graph in which an ensemble's first member may decide alone.
    """
    products = weight_products(exact)
    lstms = [(key, node) for key, node in products if node.op_type == "LSTM"]
    for chosen in filter(None, [products, lstms if len(lstms) < len(products) else []]):
        limits = {key: trial.limits[key] for key, _ in chosen}
        divergence, changed = trial.distance(graph := in_int8(exact, limits))
        if divergence <= MAX_DIVERGENCE and changed <= MAX_CHANGED:
            faster = in_int8(skipping(), limits) if skipping else None
            return faster if faster and trial.distance(faster).changed <= MAX_CHANGED else graph
    return None
