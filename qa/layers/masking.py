"""Keeping padding out of every result."""

from keras import ops

from qa.backend import Tensor

VERY_NEGATIVE = -1e30


def mask_logits(logits: Tensor, mask: Tensor) -> Tensor:
    """Exponential masking, in float32: padding gets a logit whose exponential is 0."""
    return ops.cast(logits, "float32") + (1 - ops.cast(mask, "float32")) * VERY_NEGATIVE


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """Softmax over the real positions of the last axis."""
    return ops.cast(ops.softmax(mask_logits(logits, mask)), logits.dtype)


def zero_padding(x: Tensor, mask: Tensor) -> Tensor:
    return x * ops.expand_dims(ops.cast(mask, x.dtype), -1)


def similarities(a: Tensor, b: Tensor) -> Tensor:
    """[B, M, d] and [B, N, d] to all their dot products, [B, M, N]."""
    return ops.matmul(a, ops.transpose(b, (0, 2, 1)))
