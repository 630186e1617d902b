"""A bidirectional LSTM's recurrence on the CPU, compiled by Numba.

A framework's loop pays for a dozen small operations at every step. Here a step is one matrix product
and one pass over its result. Rows go longest first, so padding costs nothing. The gates are in Keras's
order: input, forget, candidate, output. Cells and sums are float32, even if the inputs are bfloat16.

The tape for the backward pass is packed: step 0 of every row, then step 1 of the rows still running, and so on.
"""

import numba
import numpy as np

from qa.kernels.compiling import empty, given, kernel, prefetch, raw, read, rounded
from qa.kernels.packed_product import MULTIPLIES_BFLOAT16, multiply, pack

_ONE, _HALF, _SATURATION = np.float32(1), np.float32(0.5), np.float32(9)
_P = tuple(map(np.float32, (1512, 277200, 8648640)))
_Q = tuple(map(np.float32, (56, 25200, 1995840, 17297280)))
_GROUP = 16  # rows that run together; more would not stay in the cache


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
    inputs: np.ndarray, kernels: np.ndarray, biases: np.ndarray, lengths: np.ndarray, *, tape: bool
) -> tuple[np.ndarray, ...]:
    """Projected inputs [B, T, 2 * 4d] to states [B, T, 2d], which are 0 at padding, and the tape if wanted.

    `kernels` is [2, d, 4d] and `biases` is [2, 4d], forward and then backward.
    """
    rows, steps, _ = inputs.shape
    units, size = kernels.shape[1], rows * steps if tape else _GROUP
    states = empty(inputs.dtype, rows, steps, 2 * units)
    gates, cells = empty(inputs.dtype, 2, size, 4 * units), empty(np.float32, 2, size, units)
    _forward(*map(given, (inputs, kernels, biases, lengths)), _operand(inputs), tape, raw(states), raw(gates), cells)
    return (states, gates, cells) if tape else (states,)


def backward(
    upstream: np.ndarray, kernels: np.ndarray, lengths: np.ndarray, gates: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The gradients of the projected inputs and of the biases."""
    rows, steps, width = upstream.shape
    d_inputs, d_biases = empty(upstream.dtype, rows, steps, 4 * width), empty(np.float32, 2, 2 * width)
    _backward(*map(given, (upstream, kernels, lengths, gates, cells)), _operand(upstream), raw(d_inputs), d_biases)
    return d_inputs, d_biases


def _operand(array: np.ndarray) -> np.ndarray:
    """An empty array of the type in which to multiply."""
    return np.empty(0, np.uint16 if MULTIPLIES_BFLOAT16 and array.itemsize == 2 else np.float32)


@kernel
def _forward(
    inputs: np.ndarray,
    kernels: np.ndarray,
    biases: np.ndarray,
    lengths: np.ndarray,
    operand: np.ndarray,
    tape: bool,
    states: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Both directions in one call, since each return to Python has to wait for its lock."""
    order = np.argsort(-lengths, kind="mergesort")
    for side in range(2):
        panels = pack(kernels[side], operand)
        _forward_side(inputs, biases[side], lengths, panels, order, side, tape, states, gates[side], cells[side])


@kernel
def _backward(
    upstream: np.ndarray,
    kernels: np.ndarray,
    lengths: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
    operand: np.ndarray,
    d_inputs: np.ndarray,
    d_biases: np.ndarray,
) -> None:
    order = np.argsort(-lengths, kind="mergesort")
    for side in range(2):
        panels = pack(kernels[side].T, operand)
        _backward_side(upstream, lengths, gates[side], cells[side], panels, order, side, d_inputs, d_biases[side])


@kernel
def _forward_side(
    inputs: np.ndarray,
    bias: np.ndarray,
    lengths: np.ndarray,
    panels: np.ndarray,
    order: np.ndarray,
    side: int,
    tape: bool,
    states: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
) -> None:
    rows, steps, units = len(states), states.shape[1], cells.shape[1]
    projected, outputs = inputs.reshape(rows, steps, 2, 4 * units), states.reshape(rows, steps, 2, units)
    state, cell = np.empty((_GROUP, units + 1), panels.dtype), np.empty((_GROUP, units), np.float32)
    recurrent = np.empty((_GROUP, len(panels) * panels.shape[2]), np.float32)
    active, output = np.empty(4 * units, np.float32), np.empty(units, np.float32)
    by_gate = active.reshape(4, units)
    slope = np.empty(4 * units, np.float32)  # sigmoid(x) = (1 + tanh(x / 2)) / 2, so one loop does all gates
    for k in range(4 * units):
        slope[k] = _ONE if k // units == 2 else _HALF
    for row in range(rows):
        outputs[row, lengths[row] :, side] = 0

    first = 0
    for group in range(0, rows, _GROUP):
        running = min(_GROUP, rows - group)
        state[:], cell[:] = 0, 0
        for step in range(lengths[order[group]]):
            while lengths[order[group + running - 1]] <= step:
                running -= 1
            multiply(state, running, panels, recurrent)
            for rank in range(running):
                row, slot = order[group + rank], first + rank
                position = lengths[row] - 1 - step if side else step
                prefetch(projected, (row, position + 1 - 2 * side, side, 0), 4 * units)
                prefetch(outputs, (row, position + 1 - 2 * side, side, 0), units)
                for k in range(4 * units):
                    total = recurrent[rank, k] + read(projected[row, position, side, k]) + bias[k]
                    active[k] = slope[k] * _tanh(slope[k] * total) + (_ONE - slope[k])
                for k in range(4 * units):
                    gates[slot, k] = rounded(active[k], gates)
                for k in range(units):
                    cell[rank, k] = cells[slot, k] = by_gate[1, k] * cell[rank, k] + by_gate[0, k] * by_gate[2, k]
                for k in range(units):
                    output[k] = by_gate[3, k] * _tanh(cell[rank, k])
                for k in range(units):
                    state[rank, k] = rounded(output[k], state)
                    outputs[row, position, side, k] = rounded(output[k], outputs)
            if tape:
                first += running


@kernel
def _backward_side(
    upstream: np.ndarray,
    lengths: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
    panels: np.ndarray,
    order: np.ndarray,
    side: int,
    d_inputs: np.ndarray,
    d_bias: np.ndarray,
) -> None:
    rows, steps, units = len(upstream), upstream.shape[1], cells.shape[1]
    d_outputs, d_projected = upstream.reshape(rows, steps, 2, units), d_inputs.reshape(rows, steps, 2, 4 * units)
    d_gates, d_active = np.empty((_GROUP, 4 * units), panels.dtype), np.empty(4 * units, np.float32)
    by_gate, d_by_gate = gates.reshape(len(gates), 4, units), d_active.reshape(4, units)
    d_state = np.empty((_GROUP, len(panels) * panels.shape[2]), np.float32)
    d_cell = np.empty((_GROUP, units), np.float32)
    d_bias[:] = 0
    for row in range(rows):
        d_projected[row, lengths[row] :, side] = 0

    first = lengths.sum()
    for group in range((rows - 1) // _GROUP * _GROUP, -1, -_GROUP):
        running, members = 0, min(_GROUP, rows - group)
        d_state[:], d_cell[:] = 0, 0
        for step in range(lengths[order[group]] - 1, -1, -1):
            while running < members and lengths[order[group + running]] > step:
                running += 1
            first -= running
            running_before = running
            while running_before < members and lengths[order[group + running_before]] >= step:
                running_before += 1
            for rank in range(running):
                row, slot = order[group + rank], first + rank
                position = lengths[row] - 1 - step if side else step
                prefetch(d_outputs, (row, position - 1 + 2 * side, side, 0), units)
                prefetch(d_projected, (row, position - 1 + 2 * side, side, 0), 4 * units)
                prefetch(gates, (slot - running_before, 0), 4 * units)
                prefetch(cells, (slot - 2 * running_before, 0), units)
                # The first step's cell starts at 0, so its forget gate has no gradient.
                before, carried = (slot - running_before, _ONE) if step else (slot, np.float32(0))
                for k in range(units):
                    d_output = d_state[rank, k] + read(d_outputs[row, position, side, k])
                    o, squashed = read(by_gate[slot, 3, k]), _tanh(cells[slot, k])
                    d_by_gate[3, k] = d_output * squashed * o * (_ONE - o)
                    d_cell[rank, k] += d_output * o * (_ONE - squashed * squashed)
                for k in range(units):
                    i, g = read(by_gate[slot, 0, k]), read(by_gate[slot, 2, k])
                    d_by_gate[0, k] = d_cell[rank, k] * g * i * (_ONE - i)
                    d_by_gate[2, k] = d_cell[rank, k] * i * (_ONE - g * g)
                for k in range(units):
                    f = read(by_gate[slot, 1, k])
                    d_by_gate[1, k] = d_cell[rank, k] * carried * cells[before, k] * f * (_ONE - f)
                    d_cell[rank, k] *= f
                for k in range(4 * units):
                    d_gates[rank, k] = rounded(d_active[k], d_gates)
                    d_projected[row, position, side, k] = rounded(d_active[k], d_projected)
                    d_bias[k] += d_active[k]
            multiply(d_gates, running, panels, d_state)
