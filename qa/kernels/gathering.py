"""Sums of a table's rows. Their gradient adds up a word's occurrences, which bfloat16 would round away."""

from typing import Any

from keras import ops

from qa.backend import Tensor, call_numpy, take
from qa.forward_pass import current_pass


def summed_rows(table: Tensor, *rows: Tensor, scales: Tensor | None = None) -> Tensor:
    """The sum of table[some] for each [B, T] of `rows`, times any [B, T, 1] scales: [B, T, d]."""
    if current_pass().kernels != "ours":
        first, *others = (take(ops.cast(table, "float32"), some) for some in rows)
        sums = ops.cast(sum(others, first), table.dtype)
        return sums if scales is None else sums * scales

    from qa.kernels import gather_kernel  # loads Numba, which a GPU does not need

    width, dtype = table.shape[1], table.dtype

    @ops.custom_gradient
    def gather(table: Tensor, rows: Tensor, *scales: Tensor) -> tuple[Tensor, Any]:
        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            wanted = [((None, width), dtype), ((None, None, 1), dtype)][: 1 + len(scales)]
            d_table, *d_scales = call_numpy(gather_kernel.backward, [upstream, table, rows, *scales], wanted)
            return d_table, None, *d_scales

        if rows.shape[-1] == 1 and not scales:  # nothing to fuse
            return take(table, ops.squeeze(rows, -1)), gradient
        return call_numpy(gather_kernel.forward, [table, rows, *scales], [((None, None, width), dtype)])[0], gradient

    return gather(table, ops.stack(rows, -1), *([] if scales is None else [scales]))
