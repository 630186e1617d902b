"""One direction of an LSTM's recurrence on the CPU, compiled by Numba.

A framework's loop pays for a dozen small operations at every step. Here a step is one matrix product
and one pass over its result. Rows go longest first, so padding costs nothing. The gates are in Keras's
order: input, forget, candidate, output.

The tape for the backward pass is packed: step 0 of every row, then step 1 of the rows still running, and so on.
"""

import math

import numba
import numpy as np

from qa.kernels.packed_product import multiply, pack

_compile = numba.njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
_ONE, _HALF, _SATURATION = np.float32(1), np.float32(0.5), np.float32(9)
_P = tuple(map(np.float32, (1512, 277200, 8648640)))
_Q = tuple(map(np.float32, (56, 25200, 1995840, 17297280)))
_ALIGNMENT = 64  # TensorFlow adopts arrays aligned like this, and copies others


@numba.njit(inline="always")
def _tanh(x: np.float32) -> np.float32:
    """Within 1e-6 of tanh. Unlike the C library's, it vectorises.

    Seven terms of Lambert's continued fraction give tanh(x / 2) = p / q, and the double-angle formula the rest.
    """
    x = _SATURATION if x > _SATURATION else x
    x = -_SATURATION if x < -_SATURATION else x
    s = x * x
    p = (((s + _P[0]) * s + _P[1]) * s + _P[2]) * x
    q = ((_Q[0] * s + _Q[1]) * s + _Q[2]) * s + _Q[3]
    return (p + p) * q / (p * p + q * q)


def forward(
    inputs: np.ndarray, kernel: np.ndarray, bias: np.ndarray, lengths: np.ndarray, *, reverse: bool, tape: bool
) -> tuple[np.ndarray, ...]:
    """Projected inputs [B, T, 4d] to states [B, T, d], which are 0 at padding, and the tape if wanted."""
    rows, steps, _ = inputs.shape
    units = len(kernel)
    size = rows * steps if tape else rows
    states = _empty(rows, steps, units)
    record = _empty(size, 4 * units), _empty(size, units)
    _forward(*map(_plain, (inputs, kernel, bias, lengths)), _longest_first(lengths), reverse, tape, states, *record)
    return (states, *record) if tape else (states,)


def backward(
    upstream: np.ndarray, kernel: np.ndarray, lengths: np.ndarray, *record: np.ndarray, reverse: bool
) -> tuple[np.ndarray, ...]:
    """The gradients of the projected inputs and the bias."""
    rows, steps, units = upstream.shape
    d_inputs, d_bias = _empty(rows, steps, 4 * units), _empty(4 * units)
    _backward(*map(_plain, (upstream, kernel.T, lengths, *record)), _longest_first(lengths), reverse, d_inputs, d_bias)
    return d_inputs, d_bias


def _longest_first(lengths: np.ndarray) -> np.ndarray:
    return np.argsort(-lengths, kind="stable")


def _plain(array: np.ndarray) -> np.ndarray:
    """Contiguous and read-only, whichever backend it came from, so that Numba compiles once."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _empty(*shape: int) -> np.ndarray:
    size = 4 * math.prod(shape)
    spare = np.empty(size + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, np.float32, spare, -spare.ctypes.data % _ALIGNMENT)


@_compile
def _forward(
    inputs: np.ndarray,
    kernel: np.ndarray,
    bias: np.ndarray,
    lengths: np.ndarray,
    order: np.ndarray,
    reverse: bool,
    tape: bool,
    states: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
) -> None:
    rows, steps, units = states.shape
    by_gate = gates.reshape(len(gates), 4, units)
    state, cell = np.zeros((rows, units), np.float32), np.zeros((rows, units), np.float32)
    panels, recurrent = pack(kernel, rows)
    slope = np.empty(4 * units, np.float32)  # sigmoid(x) = (1 + tanh(x / 2)) / 2, so one loop does all gates
    for k in range(4 * units):
        slope[k] = _ONE if k // units == 2 else _HALF
    for row in range(rows):
        for position in range(lengths[row], steps):
            for k in range(units):
                states[row, position, k] = 0

    running, first = rows, 0
    for step in range(lengths[order[0]]):
        while lengths[order[running - 1]] <= step:
            running -= 1
        multiply(state[:running], panels, recurrent)
        for rank in range(running):
            row, slot = order[rank], first + rank
            position = lengths[row] - 1 - step if reverse else step
            for k in range(4 * units):
                gates[slot, k] = slope[k] * (recurrent[rank, k] + inputs[row, position, k] + bias[k])
            for k in range(4 * units):
                gates[slot, k] = slope[k] * _tanh(gates[slot, k]) + (_ONE - slope[k])
            for k in range(units):
                kept = by_gate[slot, 1, k] * cell[rank, k]
                cell[rank, k] = cells[slot, k] = kept + by_gate[slot, 0, k] * by_gate[slot, 2, k]
            for k in range(units):
                state[rank, k] = states[row, position, k] = by_gate[slot, 3, k] * _tanh(cell[rank, k])
        if tape:
            first += running


@_compile
def _backward(
    upstream: np.ndarray,
    transposed_kernel: np.ndarray,
    lengths: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
    order: np.ndarray,
    reverse: bool,
    d_inputs: np.ndarray,
    d_bias: np.ndarray,
) -> None:
    rows, steps, units = upstream.shape
    tokens = 0
    for row in range(rows):
        tokens += lengths[row]
        for position in range(lengths[row], steps):
            for k in range(4 * units):
                d_inputs[row, position, k] = 0
    for k in range(4 * units):
        d_bias[k] = 0
    d_gates = np.empty((rows, 4 * units), np.float32)
    by_gate, d_by_gate = gates.reshape(len(gates), 4, units), d_gates.reshape(rows, 4, units)
    panels, d_state = pack(transposed_kernel, rows)
    d_cell = np.zeros((rows, units), np.float32)

    running, first = 0, tokens
    for step in range(lengths[order[0]] - 1, -1, -1):
        while running < rows and lengths[order[running]] > step:
            running += 1
        first -= running
        running_before = running
        while running_before < rows and lengths[order[running_before]] >= step:
            running_before += 1
        for rank in range(running):
            row, slot = order[rank], first + rank
            position = lengths[row] - 1 - step if reverse else step
            # The first step's cell starts at 0, so its forget gate has no gradient.
            before, carried = (slot - running_before, _ONE) if step else (slot, np.float32(0))
            for k in range(units):
                d_output = d_state[rank, k] + upstream[row, position, k]
                o, squashed = by_gate[slot, 3, k], _tanh(cells[slot, k])
                d_by_gate[rank, 3, k] = d_output * squashed * o * (_ONE - o)
                d_cell[rank, k] += d_output * o * (_ONE - squashed * squashed)
            for k in range(units):
                i, g = by_gate[slot, 0, k], by_gate[slot, 2, k]
                d_by_gate[rank, 0, k] = d_cell[rank, k] * g * i * (_ONE - i)
                d_by_gate[rank, 2, k] = d_cell[rank, k] * i * (_ONE - g * g)
            for k in range(units):
                f = by_gate[slot, 1, k]
                d_by_gate[rank, 1, k] = d_cell[rank, k] * carried * cells[before, k] * f * (_ONE - f)
                d_cell[rank, k] *= f
            for k in range(4 * units):
                d_inputs[row, position, k] = d_gates[rank, k]
                d_bias[k] += d_gates[rank, k]
        multiply(d_gates[:running], panels, d_state)
