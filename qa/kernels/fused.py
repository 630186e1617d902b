"""The encoder's steps between its matrix products: as written, compiled for training, or marked for ONNX."""

from collections.abc import Callable
from functools import partial
from typing import Any

from keras import ops

from qa.backend import Tensor, call_numpy, onnx_operator
from qa.forward_pass import current_pass

_EPSILON = 1e-12  # BERT's
_IGNORED = -1e9


def biased_gelu(x: Tensor, bias: Tensor) -> Tensor:
    """GELU(x + bias)"""
    if current_pass().kernels == "onnx":
        return onnx_operator("com.microsoft.BiasGelu", [x, bias], x.shape)
    if current_pass().kernels == "keras":
        return ops.cast(ops.gelu(ops.cast(x, "float32") + bias, approximate=False), x.dtype)

    from qa.kernels import encoder_kernel  # loads Numba, which a GPU does not need

    @ops.custom_gradient
    def compiled(*arguments: Tensor) -> tuple[Tensor, Any]:
        def gradient(upstream: Tensor) -> list[Tensor]:
            return _call(encoder_kernel.gelu_gradients, [upstream, *arguments], like=arguments)

        return _call(encoder_kernel.gelu, arguments, like=arguments[:1])[0], gradient

    return compiled(x, ops.cast(bias, "float32"))


def normalised_sum(x: Tensor, residual: Tensor, bias: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """LayerNorm(x + residual + bias)"""
    if current_pass().kernels == "onnx":
        return onnx_operator("LayerNormalization", [x + bias + residual, scale, shift], x.shape, epsilon=_EPSILON)
    if current_pass().kernels == "keras":
        total = ops.cast(x, "float32") + ops.cast(residual, "float32") + bias
        centred = total - ops.mean(total, -1, keepdims=True)
        inverse = ops.rsqrt(ops.mean(ops.square(centred), -1, keepdims=True) + _EPSILON)
        return ops.cast(centred * inverse * scale + shift, x.dtype)

    from qa.kernels import encoder_kernel

    @ops.custom_gradient
    def compiled(*arguments: Tensor) -> tuple[Tensor, Any]:
        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            gradients = partial(encoder_kernel.normalise_gradients, epsilon=_EPSILON)
            d_sum, d_weights = _call(gradients, [upstream, *arguments], like=arguments[1:])
            return d_sum, d_sum, d_weights

        return _call(partial(encoder_kernel.normalise, epsilon=_EPSILON), arguments, like=arguments[:1])[0], gradient

    return compiled(x, residual, ops.stack([ops.cast(weight, "float32") for weight in (bias, scale, shift)]))


def attend(queries: Tensor, keys: Tensor, values: Tensor, real: Tensor, heads: int) -> Tensor:
    """softmax(Q K' / sqrt(d)) V in each head, over the `real` positions: [B, P, width]."""
    if current_pass().kernels == "onnx":  # that graph is given no padding
        return onnx_operator("Attention", [queries, keys, values], queries.shape, q_num_heads=heads, kv_num_heads=heads)
    rows, length, width = ops.shape(queries)
    q, k, v = (
        ops.transpose(ops.reshape(x, (rows, length, heads, width // heads)), order)
        for x, order in [(queries * (heads / width) ** 0.5, (0, 2, 1, 3)), (keys, (0, 2, 3, 1)), (values, (0, 2, 1, 3))]
    )
    ignored = ops.reshape((1 - ops.cast(real, q.dtype)) * _IGNORED, (rows, 1, 1, length))
    return ops.reshape(ops.transpose(ops.softmax(q @ k + ignored) @ v, (0, 2, 1, 3)), (rows, length, width))


def _call(function: Callable[..., Any], inputs: Any, like: Any) -> list[Tensor]:
    return call_numpy(function, list(inputs), [(x.shape, x.dtype) for x in like])
