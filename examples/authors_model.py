"""He, Sun and Chen's model as their public code has it, which is not as their paper has it.

Usage: python examples/authors_model.py RUN_DIR [--filter] [--epochs=12] [--seed=0]

docs/papers.md lists the differences. They are here, and not settings of the package, because most are mistakes.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path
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
from qa.preprocess.dataset import load_dataset
from qa.preprocess.files import write_bytes
from qa.preprocess.sources import Sources
from qa.preprocess.vectors import Vectors

SETTINGS = {"shared_encoder": False, "dropout_mask": "element", "vectors": "glove/authors.6B.100d.txt"}


class AuthorsModel(qa.BiDAF):
    def __init__(self, config: Config, **options: Any) -> None:
        super().__init__(config, **options)
        self.attention = AuthorsAttention(config.max_context)


def write_trimmed_vectors(path: Path, glove: Vectors, vocabulary: Iterable[str]) -> None:
    """They give each lower-case vector to one spelling in the vocabulary. So "Denver" has one, but "The" has zeros."""
    known = set(vocabulary) - {""}
    words, rows = sorted(known), []
    for word, vector in zip(words, glove.lookup(words)[0], strict=True):
        spellings = word.lower(), word.capitalize(), word.upper()
        is_first = word == next((spelling for spelling in spellings if spelling in known), None)
        rows.append(" ".join([word, *(f"{number:g}" for number in (vector * is_first).tolist())]) + "\n")
    write_bytes(path, "".join(rows).encode())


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
    config, sources = qa.preset("baseline", **SETTINGS, **chosen), Sources()
    train = load_dataset(sources.training_paths(), sources.folder("cache"))
    write_trimmed_vectors(Path(config.vectors), sources.vectors("glove.6B.100d"), train.corpus.words)
    print(qa.train(config, options.run_dir, model=AuthorsModel))
