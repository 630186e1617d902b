"""A Keras model, traced by TensorFlow and converted to ONNX by tf2onnx."""

import json
import logging
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from tf2onnx import optimizer, tf_loader
from tf2onnx.handler import tf_op
from tf2onnx.tfonnx import process_tf_graph

from qa.answering.onnx_engine import OnnxEngine
from qa.backend import signature
from qa.config import Runtime
from qa.export.int8 import RUNTIME
from qa.models.building import restore_model, restore_rereader
from qa.models.span_model import SpanModel
from qa.preprocess.batching import Batch, Batcher, Padding
from qa.preprocess.errors import InputError
from qa.preprocess.pieces import PieceBatcher
from qa.preprocess.tokens import tokenize_pairs
from qa.preprocess.windows import covering_windows
from qa.storage import StoredModel

_OPSET, _RUNTIME_OPSET = 18, onnx.helper.make_opsetid(RUNTIME, 1)
# Past tf2onnx's newest. Our models' other operators mean the same in both.
_LATER_OPSET, _LATER_OPERATORS = 23, ("Attention", "RMSNormalization")
_EXACT = Runtime(precision="float32", lstm_kernel="keras")
# Not its ReshapeOptimizer, which gets some shapes wrong when they depend on the batch.
_OPTIMIZERS = {
    "transposes": optimizer.TransposeOptimizer,
    "constants": optimizer.ConstFoldOptimizer,
    "loops": optimizer.LoopOptimizer,
    "duplicates": optimizer.MergeDuplicatedNodesOptimizer,
    "identities": optimizer.IdentityOptimizer,
    "pairs": optimizer.BackToBackOptimizer,
}
_CHECKED_PAIRS = [("Who rang?", "Ada rang the bell at noon."), ("When was it rung?", "At noon."), ("Where?", "In town")]


def traced_graph(stored: StoredModel, subclass: type | None, first_may_decide: bool = False) -> onnx.ModelProto:
    """The float32 graph of a model, or of its skimmer, from a batch's arrays by their names to `logits`."""
    config, (corpus, passage_of) = stored.config, tokenize_pairs(_CHECKED_PAIRS)
    windows = covering_windows(corpus, passage_of, config.max_context, config.max_question)
    batch = Batcher(corpus, stored.vectors, config)(windows, Padding(context=3))
    del batch["weight"]
    with tf.device("CPU"):  # on a GPU, stock recurrent layers would be traced as cuDNN's operators
        model = restore_model(stored.skimmer(), _EXACT, subclass)
        model.first_may_decide = first_may_decide
        return _checked_graph(model, batch)


def traced_rereader(stored: StoredModel) -> onnx.ModelProto:
    """The re-reader's float32 graph. It takes one excerpt at a time, with no padding."""
    corpus, (passage,) = tokenize_pairs(_CHECKED_PAIRS[:1])
    question, excerpt = (np.arange(*corpus.bounds[text : text + 2]) for text in (0, passage))
    with tf.device("CPU"):
        return _checked_graph(restore_rereader(stored), PieceBatcher(corpus, stored.vectors).alone(question, excerpt))


def _checked_graph(model: SpanModel, batch: Batch) -> onnx.ModelProto:
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    expected = model(batch)
    try:
        graph = _converted(model, batch)
        found = OnnxEngine(graph.SerializeToString()).logits(batch)
    except Exception as error:  # a subclass may use anything, and the converter fails in many ways
        raise InputError(f"The model cannot be converted to ONNX: {str(error).splitlines()[0]}") from error
    if found.shape != expected.shape or not np.allclose(found, expected, rtol=1e-3, atol=1e-3):
        raise InputError("The model cannot be converted to ONNX: the converted graph gives other logits")
    return graph


def _converted(model: SpanModel, batch: Batch) -> onnx.ModelProto:
    model.use_kernels("onnx")
    specs = [tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in signature(batch).items()]
    function = tf.function(lambda *arrays: model(dict(zip(batch, arrays, strict=True))), autograph=False)
    traced = function.get_concrete_function(*specs)
    inputs, outputs = [tensor.name for tensor in traced.inputs[: len(batch)]], [traced.outputs[0].name]
    frozen = tf_loader.from_function(traced, inputs, outputs)
    names = dict(zip([*inputs, *outputs], [*batch, "logits"], strict=True))
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(frozen, name="")
        converted = process_tf_graph(
            graph,
            opset=_OPSET,
            extra_opset=[_RUNTIME_OPSET],
            input_names=inputs,
            output_names=outputs,
            tensors_to_rename=names,
        )
    result = optimizer.optimize_graph(converted, False, _OPTIMIZERS).make_model("bidaf")
    if any(node.op_type in _LATER_OPERATORS for node in result.graph.node):
        next(opset for opset in result.opset_import if not opset.domain).version = _LATER_OPSET
    return result


@tf_op("PyFuncStateless")
class _Marker:
    """Turns what `onnx_operator` left in the trace into the operator that it names."""

    @classmethod
    def version_7(cls, graph: Any, node: Any, **options: Any) -> None:
        with suppress(json.JSONDecodeError):  # a subclass's own Python function, which stays unconverted
            name, attributes = json.loads(node.get_attr_str("token"))
            node.domain, _, node.type = name.rpartition(".")
            node.attr.clear()
            for attribute in attributes.items():
                node.set_attr(*attribute)
