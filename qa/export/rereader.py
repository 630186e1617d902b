"""The re-reader's graphs. Its weights are large, so a graph names those that the stored model already holds."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import xxhash
from onnx import numpy_helper

from qa.answering.onnx_engine import OnnxEngine
from qa.answering.rereading import Rereading
from qa.answering.scorer import Scorer
from qa.export.int8 import in_int8, weight_products
from qa.export.shortcuts import distance
from qa.export.tracing import traced_rereader
from qa.preprocess.batching import Batch
from qa.preprocess.tokens import tokenize_pairs
from qa.storage import StoredModel

MAX_DIVERGENCE = 0.03  # of the int8 graph from the exact one, in nats an excerpt
_MOST_EXCERPTS = 60
_SMALLEST_NAMED = 10_000  # weights


def rereader_graphs(
    stored: StoredModel, skimmer: onnx.ModelProto, pairs: Sequence[tuple[str, str]]
) -> tuple[onnx.ModelProto, onnx.ModelProto | None]:
    """The float32 graph, and the int8 one if it is close to that on the `pairs`' shortlists."""
    exact = traced_rereader(stored)
    fast = in_int8(exact, dict.fromkeys(key for key, _ in weight_products(exact)))
    engines = [
        OnnxEngine(_naming(graph, stored.weights).SerializeToString(), stored.weights) for graph in (exact, fast)
    ]
    results: list[list[np.ndarray]] = []

    def reread(batch: Batch, _: bool) -> np.ndarray:
        results.append([engine.logits(batch) for engine in engines])
        return results[-1][0]

    scorer = Scorer(stored.config, stored.vectors, OnnxEngine(skimmer.SerializeToString()), threads=1)
    Rereading(scorer, reread).logits(*tokenize_pairs(pairs[:: -(-len(pairs) // _MOST_EXCERPTS)]), int)
    return exact, fast if distance(*zip(*results, strict=True)).divergence <= MAX_DIVERGENCE else None


def _naming(graph: onnx.ModelProto, weights: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """Changes the graph in place: each large constant that is one of the weights becomes that weight's name."""
    names = {xxhash.xxh3_128_digest(a.tobytes()): name for name, a in weights.items() if a.size >= _SMALLEST_NAMED}
    for tensor in graph.graph.initializer:
        content = numpy_helper.to_array(tensor).tobytes()
        if name := names.get(xxhash.xxh3_128_digest(content)):
            onnx.external_data_helper.set_external_data(tensor, name, 0, len(content))
            tensor.ClearField("raw_data")
    return graph
