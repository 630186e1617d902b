"""Scaled sums of a table's rows, and their gradients, each in one pass. Compiled by Numba."""

import numpy as np

from qa.kernels.compiling import empty, given, kernel, raw, read, rounded


def forward(table: np.ndarray, rows: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
    sums = empty(table.dtype, *rows.shape[:2], table.shape[1])
    _forward(given(table), _by_token(rows, len(table)), _factors(rows, scales), raw(sums).reshape(-1, table.shape[1]))
    return sums


def backward(
    upstream: np.ndarray, table: np.ndarray, rows: np.ndarray, scales: np.ndarray | None = None
) -> tuple[np.ndarray, ...]:
    """The gradients of the table and of any scales."""
    d_table, d_scales = empty(table.dtype, *table.shape), np.zeros(0 if scales is None else scales.size, np.float32)
    arguments = given(upstream.reshape(-1, table.shape[1])), given(table), _by_token(rows, len(table))
    _backward(*arguments, _factors(rows, scales), raw(d_table), d_scales)
    return (d_table,) if scales is None else (d_table, d_scales.astype(scales.dtype).reshape(scales.shape))


def _by_token(rows: np.ndarray, size: int) -> np.ndarray:
    if rows.min() < 0 or rows.max() >= size:  # the compiled loops do not check
        raise IndexError(f"a word's number is outside the batch's {size} rows")
    return given(rows.reshape(-1, rows.shape[2]))


def _factors(rows: np.ndarray, scales: np.ndarray | None) -> np.ndarray:
    return np.ones(rows[..., 0].size, np.float32) if scales is None else scales.astype(np.float32).ravel()


@kernel
def _forward(table: np.ndarray, rows: np.ndarray, scales: np.ndarray, sums: np.ndarray) -> None:
    width = table.shape[1]
    total = np.zeros(width, np.float32)
    for token in range(len(rows)):
        for term in range(rows.shape[1]):
            row = rows[token, term]
            for k in range(width):
                total[k] += read(table[row, k])
        scale = scales[token]
        for k in range(width):
            sums[token, k] = rounded(total[k] * scale, sums)
            total[k] = 0


@kernel
def _backward(
    upstream: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    scales: np.ndarray,
    d_table: np.ndarray,
    d_scales: np.ndarray,
) -> None:
    """Goes row by row through the table, so that only one row's sum has to be held in float32."""
    width, counts = table.shape[1], np.zeros(len(table) + 2, np.int32)
    for row in rows.ravel():  # a counting sort of the tokens, by the rows that they use
        counts[row + 2] += 1
    places, tokens = counts.cumsum(), np.empty(rows.size, np.uint32)
    for token in range(len(rows)):
        for term in range(rows.shape[1]):
            place = rows[token, term] + 1
            tokens[places[place]] = token
            places[place] += 1
    total = np.zeros(width, np.float32)
    for row in range(len(table)):
        for use in range(places[row], places[row + 1]):
            token = tokens[use]
            scale = scales[token]
            for k in range(width):
                total[k] += scale * read(upstream[token, k])
            if len(d_scales):
                dot = np.float32(0)
                for k in range(width):
                    dot += read(upstream[token, k]) * read(table[row, k])
                d_scales[token] += dot
        for k in range(width):
            d_table[row, k] = rounded(total[k], d_table)
            total[k] = 0
