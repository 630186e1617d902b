"""What the Numba kernels share: their options, and arrays of float32 or of bfloat16.

Numba has no bfloat16, so such an array is viewed as uint16. `read` and `rounded` convert, and sums are always float32.
Numba's cache watches only a kernel's own file, so delete cache/kernels after an edit here.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from qa.preprocess.files import default_folder

_ALIGNMENT = 64  # TensorFlow adopts arrays aligned like this, and copies others
_WORD = ir.IntType(32)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    options = {"nogil": True, "fastmath": {"contract", "reassoc"}, "error_model": "numpy"}
    # Numba's own choice is beside the source. There its files outlive an uninstall, and hide the next `pip install -e`.
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = users_folder or str(default_folder("cache") / "kernels")
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # neither the install nor the home folder can be written to
        return numba.njit(function, **options)
    finally:
        numba.config.CACHE_DIR = users_folder


def given(array: np.ndarray) -> np.ndarray:
    """Contiguous and read-only, wherever it came from, so that Numba compiles once."""
    view = raw(np.ascontiguousarray(array))
    view.flags.writeable = False
    return view


def raw(array: np.ndarray) -> np.ndarray:
    return array.view(np.uint16 if array.itemsize == 2 else array.dtype)


def empty(dtype: Any, *shape: int) -> np.ndarray:
    spare = np.empty(np.dtype(dtype).itemsize * math.prod(shape) + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, spare, -spare.ctypes.data % _ALIGNMENT)


@intrinsic
def read(_: Any, element: Any) -> Any:
    """An element of either kind of array, as a float32."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        if element == numba.float32:
            return arguments[0]
        return builder.bitcast(builder.shl(builder.zext(arguments[0], _WORD), _WORD(16)), ir.FloatType())

    return numba.float32(element), generate


@intrinsic
def rounded(_: Any, value: Any, array: Any) -> Any:
    """A float32, as an element for `array`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        if array.dtype == numba.float32:
            return arguments[0]
        nearest = builder.add(builder.bitcast(arguments[0], _WORD), _WORD(0x8000))
        return builder.trunc(builder.lshr(nearest, _WORD(16)), ir.IntType(16))

    return array.dtype(numba.float32, array), generate


@intrinsic
def prefetch(_: Any, array: Any, indices: Any, elements: Any) -> Any:
    """Ask for some elements from `array[indices]` on, which the processor cannot see coming. Any place is safe."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        typed = zip(cgutils.unpack_tuple(builder, arguments[1]), indices, strict=True)
        place = [context.cast(builder, index, kind, numba.intp) for index, kind in typed]
        view = context.make_array(array)(context, builder, arguments[0])
        first = cgutils.get_item_pointer(context, builder, array, view, place)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _WORD, _WORD, _WORD])
        fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        cache_line = cgutils.intp_t(512 // array.dtype.bitwidth)
        with cgutils.for_range_slice(builder, cgutils.intp_t(0), arguments[2], cache_line) as (offset, _):
            address = builder.bitcast(builder.gep(first, [offset]), cgutils.voidptr_t)
            builder.call(fetch, [address, _WORD(0), _WORD(3), _WORD(1)])  # to read, into every cache, as data

    return numba.void(array, indices, numba.intp), generate
