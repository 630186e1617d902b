"""Rewriting a graph's weight products in int8, with their inputs' scales fixed in advance.

A scale taken from a batch's own extremes would make an answer depend on its neighbours, so only the re-reader, which
takes one excerpt at a time, does that. ONNX Runtime's int8 LSTM insists on it, for its input and for its state at each
step, so there the extremes are pinned: the input is clipped and given two columns that hold plus and minus its limit,
and the state gets two units that are saturated each way.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import xxhash
from onnx import helper, numpy_helper

from qa.rounding import rounded

_FEWEST_WEIGHTS = 64 * 128  # a smaller product saves less than rounding its input costs
_SATURATING_BIAS = 30.0
_GELU_FLOOR = 0.17  # the size of its most negative value
_GELU_ZERO = 16  # of the 255 levels, those that are kept for its negative values
RUNTIME = "com.microsoft"


def weight_products(model: onnx.ModelProto) -> list[tuple[int, onnx.NodeProto]]:
    """The LSTMs and the products with a large matrix, each with a hash of its weights that holds in any graph."""
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    large = {name for name, array in weights.items() if array.ndim == 2 and array.size >= _FEWEST_WEIGHTS}
    nodes = [n for n in model.graph.node if n.op_type == "LSTM" or n.op_type == "MatMul" and n.input[1] in large]
    return [(xxhash.xxh3_64_intdigest(weights[node.input[1]].tobytes()), node) for node in nodes]


def in_int8(original: onnx.ModelProto, largest_inputs: Mapping[int, Any]) -> onnx.ModelProto:
    """Rewrites the products whose weights' hashes are given. A limit of None is taken from each input as it comes."""
    limits = {node.name: largest_inputs[key] for key, node in weight_products(original) if key in largest_inputs}
    rewriter = _Rewriter({tensor.name: numpy_helper.to_array(tensor) for tensor in original.graph.initializer})
    for node in original.graph.node:
        if node.name in limits:
            (rewriter.lstm if node.op_type == "LSTM" else rewriter.product)(node, limits[node.name])
            rewriter.nodes[-1].output[0] = node.output[0]
        else:
            rewriter.nodes.append(node)
    graph = helper.make_graph(rewriter.nodes, original.graph.name, original.graph.input, original.graph.output)
    used = Counter(_inputs(graph))
    _fold_biases(graph, used, rewriter.constants)
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in rewriter.constants.items() if name in used)
    return helper.make_model(graph, opset_imports=original.opset_import, ir_version=original.ir_version)


def _fold_biases(graph: onnx.GraphProto, uses: Counter[str], constants: Mapping[str, np.ndarray]) -> None:
    """An int8 product can add the bias that follows it, which saves a pass over its output."""
    products = {n.output[0]: n for n in graph.node if n.op_type == "MatMulIntegerToFloat" and uses[n.output[0]] == 1}
    for node in graph.node:
        if node.op_type not in ("Add", "BiasGelu") or not (product := products.get(node.input[0])):
            continue
        if np.shape(constants.get(node.input[1], 0)) == constants[product.input[1]].shape[1:]:
            product.input.extend(["", node.input.pop()])
            node.op_type = "Identity" if node.op_type == "Add" else "Gelu"


def _inputs(graph: onnx.GraphProto) -> list[str]:
    inner = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return [name for node in graph.node for name in node.input] + [name for one in inner for name in _inputs(one)]


class _Rewriter:
    def __init__(self, constants: dict[str, np.ndarray]) -> None:
        self.constants = constants
        self.nodes: list[onnx.NodeProto] = []

    def product(self, node: onnx.NodeProto, limit: float | None) -> None:
        x, kernel = node.input
        weights, scales, _ = self._rounded(kernel, self.constants[kernel])
        if limit is not None:
            step, zero = np.array(limit / 127, np.float32), np.array(128, np.uint8)
            levels = self._add("QuantizeLinear", x, step, zero)
            self._add("MatMulIntegerToFloat", levels, weights, step, scales, zero, domain=RUNTIME)
        elif any(earlier.op_type == "BiasGelu" and x in earlier.output for earlier in self.nodes):
            self._product_by_token(x, weights, scales)
        else:
            rounding = [f"{x}/levels", f"{x}/step", f"{x}/zero"]  # which queries, keys and values share
            if not any(rounding[0] in earlier.output for earlier in self.nodes):
                self.nodes.append(helper.make_node("DynamicQuantizeLinear", [x], rounding))
            self._add("MatMulIntegerToFloat", rounding[0], weights, rounding[1], scales, rounding[2], domain=RUNTIME)

    def lstm(self, node: onnx.NodeProto, limit: float) -> None:
        x, kernel, recurrent_kernel, bias, lengths = node.input
        units = self.constants[recurrent_kernel].shape[2]

        def widened(name: str) -> list[str]:
            by_gate = np.pad(self.constants[name].reshape(2, 4, units, -1), [(0, 0), (0, 0), (0, 2), (0, 2)])
            return self._rounded(name, by_gate.reshape(2, 4 * (units + 2), -1).transpose(0, 2, 1))

        extremes = np.array([-limit, limit], np.float32)
        shape = self._add("Concat", self._add("Shape", x, end=2), np.array([2]), axis=0)
        clipped = self._add("Clip", x, *map(np.array, extremes))
        pinned = self._add("Concat", clipped, self._add("Expand", extremes, shape), axis=2)
        biases = np.pad(self.constants[bias].reshape(2, 2, 4, units), [(0, 0), (0, 0), (0, 0), (0, 2)])
        biases[:, 0, :, units:] = _SATURATING_BIAS
        biases[:, 0, 3, -1] = -_SATURATING_BIAS  # the last unit's candidate
        (w, *w_scales), (r, *r_scales) = widened(kernel), widened(recurrent_kernel)
        inputs = pinned, w, r, biases.reshape(2, -1), lengths, "", "", "", *w_scales, *r_scales
        options = {"domain": RUNTIME, "direction": "bidirectional", "hidden_size": units + 2}
        states = self._add("DynamicQuantizeLSTM", *inputs, **options)
        self._add("Slice", states, np.array([0]), np.array([units]), np.array([3]))

    def _product_by_token(self, x: str, weights: str, scales: str) -> None:
        """A few tokens come out of a GELU ten times as large as the rest, so each token gets a step of its own."""
        zero, one = np.array(_GELU_ZERO, np.uint8), np.array(1, np.float32)
        fitting = self._add("Div", self._add("ReduceMax", x, np.array([-1])), np.array(255 - _GELU_ZERO, np.float32))
        steps = self._add("Max", fitting, np.array(_GELU_FLOOR / _GELU_ZERO, np.float32))  # 1, P, 1
        flat = self._add("Reshape", steps, np.array([-1]))
        levels = self._add("QuantizeLinear", x, flat, self._add("Expand", zero, self._add("Shape", flat)), axis=1)
        self._add("Mul", self._add("MatMulIntegerToFloat", levels, weights, one, scales, zero, domain=RUNTIME), steps)

    def _rounded(self, name: str, matrices: np.ndarray) -> list[str]:
        """[..., inputs, outputs] in int8, with a scale and a zero for each output. Shared weights stay shared."""
        whole, scales = rounded(matrices)
        parts = {f"{name}/int8": whole, f"{name}/scales": scales, f"{name}/zeros": np.zeros(scales.shape, np.int8)}
        self.constants |= parts
        return list(parts)

    def _add(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node whose inputs are names or arrays, and return its output's name."""
        name = f"int8/{len(self.nodes)}"
        self.constants |= {f"{name}/{n}": one for n, one in enumerate(inputs) if not isinstance(one, str)}
        named = [one if isinstance(one, str) else f"{name}/{n}" for n, one in enumerate(inputs)]
        self.nodes.append(helper.make_node(kind, named, [name], name, **attributes))
        return name
