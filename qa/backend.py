"""The few things that keras.ops cannot say, for TensorFlow and for JAX."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from qa.preprocess.batching import SEQUENCES, Batch, Padding
from qa.preprocess.errors import InputError

Tensor = Any
Shape = tuple[Any, ...]

IS_JAX = keras.backend.backend() == "jax"
if IS_JAX:
    import jax
elif keras.backend.backend() == "tensorflow":
    import tensorflow as tf
else:
    raise InputError(f"KERAS_BACKEND is {keras.backend.backend()}; set it to tensorflow or jax")

# JAX compiles every shape. TensorFlow traces once, but oneDNN keeps a kernel for every shape.
PADDING = Padding(rows=8, context=64, question=32, words=2048) if IS_JAX else Padding(context=4, question=4, words=128)
# For a few rows, building a kernel costs more than the padding that lets one be used again.
SMALL_BATCH_PADDING = PADDING._replace(rows=1) if IS_JAX else Padding(context=16, question=8, words=32)


def has_gpu() -> bool:
    return jax.default_backend() != "cpu" if IS_JAX else bool(tf.config.get_visible_devices("GPU"))


def has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 natively, through a library that uses it."""
    if IS_JAX:
        return has_gpu() and float(getattr(jax.devices()[0], "compute_capability", 0)) >= 8
    if has_gpu():
        details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
        return all(device.get("compute_capability", (0, 0)) >= (8, 0) for device in details)
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and re.search(r"\b(avx512_bf16|amx_bf16)\b", cpu.read_text()) is not None


def call_numpy(
    function: Callable[..., Any], inputs: Sequence[Tensor], outputs: Sequence[tuple[Shape, Any]]
) -> list[Tensor]:
    """Call a pure function of NumPy arrays from inside a graph. `outputs` gives each result's shape and type."""
    if IS_JAX:  # its callbacks fill the thread pool and then wait, for ever, on copies that need that pool
        raise InputError("lstm_kernel=ours needs TensorFlow; with JAX, use auto or keras")
    results = tf.numpy_function(function, inputs, [dtype for _, dtype in outputs], stateful=False)
    # Unlike set_shape, this is part of the graph. Its optimiser logs an error for each softmax of unknown rank.
    return [tf.ensure_shape(x, shape) for x, (shape, _) in zip(tf.nest.flatten(results), outputs, strict=True)]


def onnx_operator(name: str, inputs: Sequence[Tensor], shape: Shape, **attributes: Any) -> Tensor:
    """For export only: a marker that TensorFlow cannot fold, and that qa/export turns into this ONNX operator."""
    tensors = [tf.convert_to_tensor(x) for x in inputs]
    (result,) = tf.raw_ops.PyFuncStateless(input=tensors, token=json.dumps([name, attributes]), Tout=[tf.float32])
    return tf.ensure_shape(result, shape)


def take(table: Tensor, rows: Tensor) -> Tensor:
    """table[rows]. keras.ops.take would first wrap negative indices round, in a dozen more operations."""
    return keras.ops.take(table, rows, axis=0) if IS_JAX else tf.gather(keras.ops.cast(table, table.dtype), rows)


def take_each(values: Tensor, places: Tensor) -> Tensor:
    """keras.ops.take_along_axis on the last axis, in operations that ONNX has."""
    (*outer, length), flat = keras.ops.shape(values), keras.ops.reshape(values, (-1,))
    firsts = keras.ops.reshape(keras.ops.arange(0, keras.ops.shape(flat)[0], length), (*outer, 1))
    return take(flat, firsts + places)


def uniform(shape: Shape, seed: Tensor) -> Tensor:
    """Random numbers in [0, 1) that depend only on a seed of two int32s."""
    return jax.random.uniform(seed.astype("uint32"), shape) if IS_JAX else tf.random.stateless_uniform(shape, seed)


def sum_over_replicas(x: Tensor) -> Tensor:
    """A differentiable sum over the replicas of a training step."""
    if IS_JAX or tf.distribute.get_strategy().num_replicas_in_sync == 1:
        return x
    return tf.distribute.get_replica_context().all_reduce("SUM", x)


def signature(batch: Batch) -> dict[str, Any]:
    """TensorFlow specs that fit every batch like this one: only feature axes are fixed."""
    specs = {}
    for name, array in batch.items():
        shape: list[int | None] = [None] * array.ndim
        if array.ndim > 1 and name not in SEQUENCES:
            shape[-1] = array.shape[-1]
        specs[name] = tf.TensorSpec(shape, array.dtype)
    return specs


def trace(function: Callable[..., Any], *specs: Any, xla: bool = False) -> Callable[..., Any]:
    """A TensorFlow graph, traced once. Calls skip tf.function's slow search for a matching trace."""
    return tf.function(function, autograph=False, jit_compile=xla).get_concrete_function(*specs)


def compile_inference(model: keras.Layer, example: Batch) -> Callable[[Batch], np.ndarray]:
    """The model as a compiled function of batches like `example`, safe to call from several threads."""
    if IS_JAX:

        def stateless(values: list[Tensor], batch: Batch) -> Tensor:
            with keras.StatelessScope(list(zip(model.weights, values, strict=True))):
                return model(batch)

        compiled = jax.jit(stateless)
        return lambda batch: np.asarray(compiled([weight.value for weight in model.weights], batch))
    traced = trace(lambda batch: model(batch), signature(example))
    return lambda batch: traced(batch).numpy()
