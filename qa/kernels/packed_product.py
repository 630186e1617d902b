"""Products of a few rows with one matrix, again and again, for use inside Numba.

BLAS rearranges its right-hand matrix on every call, which in a recurrent step can take longer than the arithmetic.
Here it is rearranged once. Numba's cache watches only the caller's file, so touch lstm_kernel.py after an edit.
"""

from itertools import product
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen
from numba.extending import intrinsic

# A panel is two vector registers wide. Four rows of it make eight running sums, which keep the multipliers busy.
_COLUMNS = 32 if "+avx512f" in codegen.get_host_cpu_features() else 16


@numba.njit
def pack(matrix: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """[K, N] as contiguous panels of columns, and zeros with room for the product of `rows` rows with them."""
    depth, width = matrix.shape
    panels = np.zeros((-(-width // _COLUMNS), depth, _COLUMNS), np.float32)
    for panel in range(len(panels)):
        for k in range(depth):
            columns = matrix[k, panel * _COLUMNS :]
            for column in range(min(_COLUMNS, len(columns))):
                panels[panel, k, column] = columns[column]
    return panels, np.zeros((rows, len(panels) * _COLUMNS), np.float32)


@numba.njit
def multiply(left: np.ndarray, panels: np.ndarray, result: np.ndarray) -> None:
    """result[: len(left), :N] = left @ the packed matrix. A tile that overhangs repeats its last row or panel."""
    last_row, last = len(left) - 1, len(panels) - 1
    if last_row == 0:
        for p in range(0, len(panels), 4):
            _tile(left, panels, result, (last_row,), _four_from(p, last))
    else:
        for p in range(len(panels)):
            for row in range(0, len(left), 4):
                _tile(left, panels, result, _four_from(row, last_row), (p,))


@numba.njit(inline="always")
def _four_from(first: int, last: int) -> tuple[int, int, int, int]:
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@intrinsic
def _tile(_: Any, left: Any, panels: Any, result: Any, some_rows: Any, some_panels: Any) -> Any:
    """Some rows times some panels. Numba has no vector type, so this uses LLVM's, which suits any processor."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        arrays = [context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(3)]
        pairs = list(product(*(cgutils.unpack_tuple(builder, indices) for indices in arguments[3:])))
        vector, first_lane = ir.VectorType(ir.FloatType(), _COLUMNS), ir.VectorType(ir.IntType(32), _COLUMNS)(None)
        zero, columns = cgutils.intp_t(0), cgutils.intp_t(_COLUMNS)

        def address(argument: int, *indices: Any, of: Any = vector) -> Any:
            pointer = cgutils.get_item_pointer(context, builder, signature.args[argument], arrays[argument], indices)
            return builder.bitcast(pointer, of.as_pointer())

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in pairs]
        with cgutils.for_range(builder, builder.extract_value(arrays[1].shape, 1)) as loop:
            for (row, panel), total in zip(pairs, sums, strict=True):
                weights = builder.load(address(1, panel, loop.index, zero), align=4)
                factor = builder.load(address(0, row, loop.index, of=vector.element))
                spread = builder.shuffle_vector(builder.insert_element(weights, factor, zero), weights, first_lane)
                term = builder.fmul(spread, weights, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for (row, panel), total in zip(pairs, sums, strict=True):
            builder.store(builder.load(total), address(2, row, builder.mul(panel, columns)), align=4)

    return numba.void(left, panels, result, some_rows, some_panels), generate
