"""What the layers of one forward pass share, so that they can hand each other plain tensors.

A layer that is called outside any pass still works: it does its arithmetic as written, and draws its own seeds.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Literal

Tensor = Any
Kernels = Literal["ours", "keras", "onnx"]  # compiled by Numba, stock Keras operations, or traced for export


@dataclass
class ForwardPass:
    kernels: Kernels = "keras"
    real_rows: Tensor | None = None  # [B]; false for the rows that only fill a batch up
    seeds: Iterator[Tensor] | None = None  # for dropout, when a training step must be repeatable
    factors: dict[int, tuple[Tensor, Any]] | None = None  # kept by kernels/factored.py
    observed: dict[str, Tensor] = field(default_factory=dict)  # attention weights and the like, for `explain`


_CURRENT: ContextVar[ForwardPass | None] = ContextVar("forward_pass", default=None)


def current_pass() -> ForwardPass:
    return _CURRENT.get() or ForwardPass()


@contextmanager
def forward_pass(**changes: Any) -> Iterator[ForwardPass]:
    """Change some of the present pass, for this thread and this block."""
    token = _CURRENT.set(replace(current_pass(), **changes))
    try:
        yield current_pass()
    finally:
        _CURRENT.reset(token)


def observe(**tensors: Tensor) -> None:
    """Offer tensors to whoever opened the pass. In an ensemble, the first member's stand."""
    for name, tensor in tensors.items():
        current_pass().observed.setdefault(name, tensor)
