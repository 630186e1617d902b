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

from qa.kernels.compiling import rounded

_FEATURES = numba.config.CPU_FEATURES if numba.config.CPU_FEATURES is not None else codegen.get_host_cpu_features()
MULTIPLIES_BFLOAT16 = "+avx512bf16" in _FEATURES
# A panel is two vector registers wide. A few rows of it make enough running sums to keep the multipliers busy.
_LANES = 16 if "+avx512f" in _FEATURES else 8
_COLUMNS = 2 * _LANES


@numba.njit
def pack(matrix: np.ndarray, like: np.ndarray) -> np.ndarray:
    """[K, N] float32 as contiguous panels of columns, of `like`'s type. Two rows of bfloat16 share each 32-bit word."""
    (depth, width), together = matrix.shape, 4 // like.itemsize
    panels = np.zeros((-(-width // _COLUMNS), -(-depth // together), _COLUMNS, together), like.dtype)
    for panel in range(len(panels)):
        for k in range(depth):
            columns, packed = matrix[k, panel * _COLUMNS :], panels[panel, k // together, :, k % together]
            for column in range(min(_COLUMNS, len(columns))):
                packed[column] = rounded(columns[column], panels)
    return panels


@numba.njit
def multiply(left: np.ndarray, rows: int, panels: np.ndarray, result: np.ndarray) -> None:
    """result[:rows, :N] = left[:rows, :K] @ the packed matrix. A tile that overhangs repeats its last row or panel."""
    last = len(panels) - 1
    if rows == 1:
        for p in range(0, len(panels), 4):
            _tile(left, panels, result, (rows - 1,), _four_from(p, last))
        return
    wide = rows - rows % 8 if _LANES == 16 else 0  # AVX-512 has the registers for eight rows
    for p in range(len(panels)):
        for row in range(0, wide, 8):
            _tile(left, panels, result, _four_from(row, rows) + _four_from(row + 4, rows), (p,))
        for row in range(wide, rows, 4):
            _tile(left, panels, result, _four_from(row, rows - 1), (p,))


@numba.njit(inline="always")
def _four_from(first: int, last: int) -> tuple[int, int, int, int]:
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


class _BFloat16(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_SUMS, _PAIRS = ir.VectorType(ir.FloatType(), _LANES), ir.VectorType(_BFloat16(), 2 * _LANES)


@intrinsic
def _tile(_: Any, left: Any, panels: Any, result: Any, some_rows: Any, some_panels: Any) -> Any:
    """Some rows times some panels. Numba has no vector type, so this uses LLVM's, which suits any processor."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        arrays = [context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(3)]
        rows, chosen = (cgutils.unpack_tuple(builder, indices) for indices in arguments[3:])
        registers = list(product(rows, chosen, map(cgutils.intp_t, (0, _LANES))))
        first_lane, zero = ir.VectorType(ir.IntType(32), _LANES)(None), cgutils.intp_t(0)
        together = cgutils.intp_t(32 // panels.dtype.bitwidth)

        def address(argument: int, *indices: Any, of: Any = _SUMS) -> Any:
            pointer = cgutils.get_item_pointer(context, builder, signature.args[argument], arrays[argument], indices)
            return builder.bitcast(pointer, of.as_pointer())

        def multiply_add(total: Any, a: Any, b: Any) -> Any:
            if panels.dtype == numba.float32:
                return builder.fadd(total, builder.fmul(a, b, flags=["contract"]), flags=["contract"])
            shape = ir.FunctionType(_SUMS, [_SUMS, _PAIRS, _PAIRS])
            dot = cgutils.get_or_insert_function(builder.module, shape, "llvm.x86.avx512bf16.dpbf16ps.512")
            return builder.call(dot, [total, builder.bitcast(a, _PAIRS), builder.bitcast(b, _PAIRS)])

        sums = [cgutils.alloca_once_value(builder, _SUMS(None)) for _ in registers]
        with cgutils.for_range(builder, builder.extract_value(arrays[1].shape, 1)) as loop:
            for (row, panel, column), total in zip(registers, sums, strict=True):
                weights = builder.load(address(1, panel, loop.index, column, zero), align=4)
                factor = builder.load(address(0, row, builder.mul(loop.index, together), of=ir.FloatType()), align=2)
                spread = builder.shuffle_vector(builder.insert_element(weights, factor, zero), weights, first_lane)
                builder.store(multiply_add(builder.load(total), spread, weights), total)
        for (row, panel, column), total in zip(registers, sums, strict=True):
            place = builder.add(builder.mul(panel, cgutils.intp_t(_COLUMNS)), column)
            builder.store(builder.load(total), address(2, row, place), align=4)

    return numba.void(left, panels, result, some_rows, some_panels), generate
