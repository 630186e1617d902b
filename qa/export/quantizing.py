"""int8 products for a graph's LSTMs, which take most of its time.

ONNX Runtime's int8 LSTM rounds its input, and its state at each step, on a scale set by their extremes over the whole
batch. An answer would then depend on its neighbours. So the extremes are pinned: the input is clipped to a limit and
given two columns that hold plus and minus that limit, and the state gets two units that are saturated each way.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from scipy.special import log_softmax

from qa.answering.onnx_engine import OnnxEngine
from qa.preprocess.batching import Batcher
from qa.preprocess.tokens import tokenize_pairs
from qa.preprocess.windows import covering_windows
from qa.storage import StoredModel

# The most that int8 may move a model. docs/performance.md relates these to F1.
MAX_DIVERGENCE, MAX_CHANGED = 0.002, 0.03
_MOST_WINDOWS = 400
_LARGEST_WEIGHT = 63  # with larger ones, sums overflow on processors that lack VNNI
_HEADROOM, _SATURATING_BIAS = 1.1, 30.0


def quantized_if_harmless(
    graph: onnx.ModelProto, stored: StoredModel, pairs: Sequence[tuple[str, str]]
) -> onnx.ModelProto | None:
    """The graph with int8 LSTMs, or None if it has no LSTM or its start and end probabilities would move too far."""
    if not any(node.op_type == "LSTM" for node in graph.graph.node):
        return None
    result, divergence, changed = quantized(graph, stored, pairs)
    return result if divergence <= MAX_DIVERGENCE and changed <= MAX_CHANGED else None


def quantized(
    graph: onnx.ModelProto, stored: StoredModel, pairs: Sequence[tuple[str, str]]
) -> tuple[onnx.ModelProto, float, float]:
    """The graph with int8 LSTMs, and two measures of how far it is from the original on these pairs.

    They are the mean Kullback-Leibler divergence in nats, and the share of likeliest starts and ends that change.
    """
    config, (corpus, passage_of) = stored.config, tokenize_pairs(pairs)
    windows = covering_windows(corpus, passage_of, config.max_context, config.max_question)
    windows = np.random.default_rng(0).permutation(windows)[:_MOST_WINDOWS]
    names = list(dict.fromkeys(node.input[0] for node in graph.graph.node if node.op_type == "LSTM"))
    watched = onnx.ModelProto()
    watched.CopyFrom(graph)
    watched.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    engine, batcher = OnnxEngine(watched.SerializeToString()), Batcher(corpus, stored.vectors, config)
    batches = [batcher(windows[some], engine.padding(len(some))) for some in engine.batches(windows, 1)]
    expected, limits = [], np.full(len(names), 1e-6)
    for logits, *inputs in map(engine.run, batches):
        expected.append(log_softmax(logits, 2))
        limits = np.maximum(limits, [np.abs(values).max() for values in inputs])

    result = _with_int8_lstms(graph, dict(zip(names, _HEADROOM * limits, strict=True)))
    found = [log_softmax(logits, 2) for logits in map(OnnxEngine(result.SerializeToString()).logits, batches)]
    divergence = sum((np.exp(p) * (p - q)).sum() for p, q in zip(expected, found, strict=True))
    changed = sum((p.argmax(2) != q.argmax(2)).sum() for p, q in zip(expected, found, strict=True))
    return result, float(divergence) / len(windows), float(changed) / (2 * len(windows))


def _with_int8_lstms(original: onnx.ModelProto, limits: dict[str, float]) -> onnx.ModelProto:
    result = onnx.ModelProto()
    result.CopyFrom(original)
    result.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in original.graph.initializer}
    del result.graph.node[:], result.graph.initializer[:], result.graph.value_info[:]
    for node in original.graph.node:
        result.graph.node.extend(
            _int8_lstm(node, limits[node.input[0]], constants) if node.op_type == "LSTM" else [node]
        )
    used = _inputs(result.graph)
    result.graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items() if name in used)
    return result


def _inputs(graph: onnx.GraphProto) -> set[str]:
    inner = [_inputs(attribute.g) for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return {name for node in graph.node for name in node.input}.union(*inner)


def _int8_lstm(node: onnx.NodeProto, limit: float, constants: dict[str, np.ndarray]) -> list[onnx.NodeProto]:
    """The nodes that replace one LSTM. Their constants are added to `constants`."""
    x, kernel, recurrent_kernel, bias, lengths = node.input
    units = constants[recurrent_kernel].shape[2]
    nodes: list[onnx.NodeProto] = []

    def constant(name: str, value: np.ndarray) -> str:
        constants[name] = value
        return name

    def operator(kind: str, *inputs: Any, **attributes: Any) -> str:
        name = f"{node.name}/{len(nodes)}"
        named = [one if isinstance(one, str) else constant(f"{name}/{n}", one) for n, one in enumerate(inputs)]
        nodes.append(helper.make_node(kind, named, [name], name, **attributes))
        return name

    def weights(name: str) -> list[str]:
        """Named after the original, so that a passage's LSTM and its question's still share them."""
        by_gate = constants[name].reshape(2, 4, units, -1)
        widened = np.pad(by_gate, [(0, 0), (0, 0), (0, 2), (0, 2)]).reshape(2, 4 * (units + 2), -1)
        scales = np.maximum(np.abs(widened).max(2), 1e-12) / _LARGEST_WEIGHT  # one for each output
        rounded = np.round(widened / scales[..., None]).astype(np.int8).transpose(0, 2, 1)
        parts = {"int8": rounded, "scales": scales, "zeros": np.zeros(scales.shape, np.int8)}
        return [constant(f"{name}/{part}", value) for part, value in parts.items()]

    extremes = np.array([-limit, limit], np.float32)
    shape = operator("Concat", operator("Shape", x, end=2), np.array([2]), axis=0)
    pinned = operator(
        "Concat", operator("Clip", x, *map(np.array, extremes)), operator("Expand", extremes, shape), axis=2
    )
    biases = np.pad(constants[bias].reshape(2, 2, 4, units), [(0, 0), (0, 0), (0, 0), (0, 2)])
    biases[:, 0, :, units:] = _SATURATING_BIAS
    biases[:, 0, 3, -1] = -_SATURATING_BIAS  # the last unit's candidate
    (w, *w_scales), (r, *r_scales) = weights(kernel), weights(recurrent_kernel)
    inputs = pinned, w, r, biases.reshape(2, -1), lengths, "", "", "", *w_scales, *r_scales
    states = operator(
        "DynamicQuantizeLSTM", *inputs, domain="com.microsoft", direction="bidirectional", hidden_size=units + 2
    )
    operator("Slice", states, np.array([0]), np.array([units]), np.array([3]))
    nodes[-1].output[0] = node.output[0]
    return nodes
