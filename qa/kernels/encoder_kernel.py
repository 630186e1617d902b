"""The encoder's GELU and layer normalisation, and their gradients, each in one pass. Compiled by Numba."""

from typing import Any

import numba
import numpy as np

from qa.kernels.compiling import empty, given, kernel, raw, read, rounded

# Abramowitz and Stegun, 7.1.28: erf(z) = 1 - (1 + a1 z + ... + a6 z^6)^-16, within 3e-7. Here z is |x| / sqrt(2).
_ERF = 0.0705230784, 0.0422820123, 0.0092705272, 0.0001520143, 0.0002765672, 0.0000430638
_A1, _A2, _A3, _A4, _A5, _A6 = (np.float32(a * 0.5 ** (power / 2)) for power, a in enumerate(_ERF, 1))
_ONE, _HALF, _FLAT = np.float32(1), np.float32(0.5), np.float32(8)
_D2, _D3, _D4, _D5, _D6 = (np.float32(power * a) for power, a in enumerate((_A2, _A3, _A4, _A5, _A6), 2))


def gelu(x: np.ndarray, bias: np.ndarray) -> np.ndarray:
    y = empty(x.dtype, *x.shape)
    _gelu(_rows(x), given(bias), raw(y).reshape(-1, len(bias)))
    return y


def gelu_gradients(upstream: np.ndarray, x: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, ...]:
    d_x, d_bias = empty(x.dtype, *x.shape), np.zeros_like(bias)
    _gelu_gradients(_rows(upstream), _rows(x), given(bias), raw(d_x).reshape(-1, len(bias)), d_bias)
    return d_x, d_bias


def normalise(x: np.ndarray, residual: np.ndarray, weights: np.ndarray, epsilon: float) -> np.ndarray:
    """`weights` is [3, width]: the bias, the scale and the shift."""
    y = empty(x.dtype, *x.shape)
    _normalise(_rows(x), _rows(residual), given(weights), np.float32(epsilon), raw(y).reshape(-1, x.shape[-1]))
    return y


def normalise_gradients(
    upstream: np.ndarray, x: np.ndarray, residual: np.ndarray, weights: np.ndarray, epsilon: float
) -> tuple[np.ndarray, ...]:
    """Of the sum, which x and the residual share, and of the weights."""
    d_sum, d_weights = empty(x.dtype, *x.shape), np.zeros_like(weights)
    arguments = _rows(upstream), _rows(x), _rows(residual), given(weights), np.float32(epsilon)
    _normalise_gradients(*arguments, raw(d_sum).reshape(-1, x.shape[-1]), d_weights)
    return d_sum, d_weights


def _rows(x: np.ndarray) -> np.ndarray:
    return given(x.reshape(-1, x.shape[-1]))


@numba.njit(inline="always")
def _normal(x: Any) -> tuple[Any, Any]:
    """The standard normal's distribution and density."""
    z = min(abs(x), _FLAT)
    inverse = _ONE / (_ONE + z * (_A1 + z * (_A2 + z * (_A3 + z * (_A4 + z * (_A5 + z * _A6))))))
    slope = _A1 + z * (_D2 + z * (_D3 + z * (_D4 + z * (_D5 + z * _D6))))
    fourth = (inverse * inverse) * (inverse * inverse)
    tail = _HALF * (fourth * fourth) * (fourth * fourth)
    return _ONE - tail if x > 0 else tail, np.float32(16) * tail * inverse * slope


@kernel
def _gelu(x: np.ndarray, bias: np.ndarray, y: np.ndarray) -> None:
    for row in range(len(x)):
        for k in range(len(bias)):
            value = read(x[row, k]) + bias[k]
            y[row, k] = rounded(value * _normal(value)[0], y)


@kernel
def _gelu_gradients(upstream: np.ndarray, x: np.ndarray, bias: np.ndarray, d_x: np.ndarray, d_bias: np.ndarray) -> None:
    for row in range(len(x)):
        for k in range(len(bias)):
            value = read(x[row, k]) + bias[k]
            distribution, density = _normal(value)
            gradient = read(upstream[row, k]) * (distribution + value * density)
            d_x[row, k] = rounded(gradient, d_x)
            d_bias[k] += gradient


@kernel
def _centre(x: np.ndarray, residual: np.ndarray, bias: np.ndarray, epsilon: float, centred: np.ndarray) -> float:
    """Fills `centred` with one row's sum less its mean, and returns the inverse of its deviation."""
    width, total, squares = len(centred), np.float32(0), np.float32(0)
    for k in range(width):
        centred[k] = read(x[k]) + read(residual[k]) + bias[k]
        total += centred[k]
    mean = total / np.float32(width)
    for k in range(width):
        centred[k] -= mean
        squares += centred[k] * centred[k]
    return _ONE / np.sqrt(squares / np.float32(width) + epsilon)


@kernel
def _normalise(x: np.ndarray, residual: np.ndarray, weights: np.ndarray, epsilon: float, y: np.ndarray) -> None:
    centred = np.empty(x.shape[1], np.float32)
    for row in range(len(x)):
        inverse = _centre(x[row], residual[row], weights[0], epsilon, centred)
        for k in range(len(centred)):
            y[row, k] = rounded(centred[k] * inverse * weights[1, k] + weights[2, k], y)


@kernel
def _normalise_gradients(
    upstream: np.ndarray,
    x: np.ndarray,
    residual: np.ndarray,
    weights: np.ndarray,
    epsilon: float,
    d_sum: np.ndarray,
    d_weights: np.ndarray,
) -> None:
    width = x.shape[1]
    centred, scale = np.empty(width, np.float32), weights[1]
    d_bias, d_scale, d_shift = d_weights[0], d_weights[1], d_weights[2]
    for row in range(len(x)):
        inverse = _centre(x[row], residual[row], weights[0], epsilon, centred)
        total = along = np.float32(0)
        for k in range(width):
            gradient = read(upstream[row, k])
            total += gradient * scale[k]
            along += gradient * scale[k] * centred[k]
        for k in range(width):
            d_scale[k] += read(upstream[row, k]) * centred[k] * inverse
            d_shift[k] += read(upstream[row, k])
        total, along = total / np.float32(width), along * inverse * inverse / np.float32(width)
        for k in range(width):
            gradient = inverse * (read(upstream[row, k]) * scale[k] - total - centred[k] * along)
            d_sum[row, k] = rounded(gradient, d_sum)
            d_bias[k] += gradient
