"""He, Sun and Chen's model as their public code has it, which is not as their paper has it.

Usage: python examples/authors_model.py RUN_DIR [--filter] [--epochs=12] [--seed=0]

docs/papers.md lists the differences. They are here, and not settings of the package, because most are mistakes.
"""

import argparse
from typing import Any

import qa

if __name__ == "__main__":
    qa.tune_process()  # before Keras is imported

from keras import ops

from qa.backend import Shape, Tensor
from qa.config import Config
from qa.layers.attention import Bilinear
from qa.layers.base import Layer
from qa.layers.masking import mask_logits, zero_padding
from qa.models.span_model import Inputs

# The one character filter is never built. Asking for it puts each word's spelling in the batch.
SETTINGS = {"shared_encoder": False, "dropout_mask": "element", "character_filters": 1}


class AuthorsModel(qa.BiDAF):
    def __init__(self, config: Config, **options: Any) -> None:
        super().__init__(config, **options)
        self.embedding, self.attention = LowerCaseOnly(), AuthorsAttention(config.max_context)


class LowerCaseOnly(Layer):
    """GloVe 6B is in lower case, and their look-up leaves a word with a capital at zero."""

    def call(self, inputs: Inputs, training: bool = False) -> Tensor:
        capitals = (inputs["characters"] >= ord("A")) & (inputs["characters"] <= ord("Z"))
        return ops.cast(inputs["vectors"] * (1 - ops.max(ops.cast(capitals, "float32"), 1, True)), self.compute_dtype)


class GlorotBilinear(Bilinear):
    def build(self, h_shape: Shape, u_shape: Shape) -> None:
        self.kernel = self.weight("kernel", h_shape[-1], u_shape[-1])


class AuthorsAttention(Layer):
    """Both softmaxes run over the passage, and neither is masked. G = [h; h̃; h ∘ ũ; h ∘ h̃]."""

    def __init__(self, padded_length: int, **options: Any) -> None:
        super().__init__(**options)
        self.padded_length, self.similarity = padded_length, GlorotBilinear()

    def call(self, h: Tensor, u: Tensor, context_mask: Tensor, question_mask: Tensor) -> Tensor:
        u = zero_padding(u, question_mask)
        s = ops.transpose(self.similarity(h, u), (0, 2, 1))  # B, J, T
        best = ops.relu(ops.max(s, 1, keepdims=True))  # B, 1, T; the question's padding scores 0
        u_tilde = ops.matmul(ops.transpose(self.over_padded_passage(s, context_mask), (0, 2, 1)), u)  # B, T, 2d
        h_tilde = ops.matmul(self.over_padded_passage(best, context_mask), h) + ops.zeros_like(h)  # B, T, 2d
        return ops.concatenate([h, h_tilde, h * u_tilde, h * h_tilde], -1)

    def over_padded_passage(self, scores: Tensor, mask: Tensor) -> Tensor:
        """A softmax that counts a score of 0 for each place up to their fixed length, without building those."""
        logits, real = mask_logits(scores, mask[:, None]), ops.sum(ops.cast(mask, "float32"), 1)[:, None, None]
        peak = ops.stop_gradient(ops.relu(ops.max(logits, -1, keepdims=True)))
        weights = ops.exp(logits - peak)
        total = ops.sum(weights, -1, keepdims=True) + (self.padded_length - real) * ops.exp(-peak)
        return ops.cast(weights / total, scores.dtype)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_dir")
    parser.add_argument("--filter", action="store_true", help="Add the filtering layer, as a plain sum.")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chosen = {"filter": "sum" if options.filter else "none", "epochs": options.epochs, "seed": options.seed}
    config = qa.preset("baseline", **SETTINGS, **chosen)
    print(qa.train(config, options.run_dir, model=AuthorsModel))
