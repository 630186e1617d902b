"""Matrices in int8, as ONNX Runtime multiplies them and as the bundled model stores them."""

from collections.abc import Mapping

import numpy as np

_LARGEST_WEIGHT = 63  # with larger ones, sums overflow on processors that lack VNNI
_SCALES = "/scales"


def rounded(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[..., inputs, outputs] in int8, and a scale for each output."""
    scales = np.maximum(np.abs(matrices).max(-2), 1e-12) / _LARGEST_WEIGHT
    return np.round(matrices / scales[..., None, :]).astype(np.int8), scales


def in_int8(name: str, matrix: np.ndarray) -> dict[str, np.ndarray]:
    """A weight as the two arrays that `in_float32` joins again."""
    return dict(zip((name, name + _SCALES), rounded(matrix), strict=True))


def in_float32(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        name: array * stored[name + _SCALES] if name + _SCALES in stored else array
        for name, array in stored.items()
        if not name.endswith(_SCALES)
    }
