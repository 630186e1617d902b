"""What every model has: its loss and its choice of kernels. Also the ensemble of several models."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

from qa.backend import IS_JAX, Shape, Tensor, has_gpu
from qa.config import Config
from qa.forward_pass import Kernels, forward_pass
from qa.kernels.second_opinion import with_second_opinions
from qa.layers.span import span_loss

Inputs = Mapping[str, Tensor]  # as qa.preprocess.batching.Batcher describes


class SpanModel(keras.Model):
    """A model from a batch to masked start and end logits, [B, 2, T]."""

    def __init__(self, config: Config, **options: Any) -> None:
        super().__init__(autocast=False, **options)
        self.config = config
        self.kernels: Kernels = "keras" if IS_JAX or has_gpu() else "ours"
        self.supports_jit = IS_JAX  # TensorFlow's XLA would compile every batch shape anew

    def __call__(self, inputs: Inputs, *more: Any, **options: Any) -> Tensor:
        real_rows = ops.greater(inputs["weight"], 0) if "weight" in inputs else None
        with forward_pass(kernels=self.kernels, real_rows=real_rows, factors={}):
            return super().__call__(inputs, *more, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(vars(self).get(name), keras.Layer):
            delattr(self, name)  # Keras would go on listing a layer that a subclass has replaced
        super().__setattr__(name, value)

    def build(self, input_shape: Mapping[str, Shape]) -> None:
        """Layers build as they are first called. summary() lists them under their attributes' names."""
        for name, layer in vars(self).items():
            if isinstance(layer, keras.Layer) and not layer.built:
                layer.name = name
        for layer in self._flatten_layers():
            if isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional):
                layer.supports_masking = True  # they do; without this, Keras warns that they drop the mask

    @property
    def encoder_of_questions(self) -> keras.Layer:
        return self.encoder if self.question_encoder is None else self.question_encoder

    def compute_loss(
        self, x: Inputs, y: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None, training: bool = True
    ) -> Tensor:
        """The start's and the end's cross-entropy, averaged over the batch, unless compile() was given a loss.

        `x["weight"]` does the averaging: over a whole batch, on all devices, it adds up to 1.
        """
        if getattr(self, "loss", None) is not None:
            return super().compute_loss(x, y, y_pred, sample_weight, training)
        losses = span_loss(y_pred, y, self.config.can_abstain) + sum(self.losses)
        if self.config.norm_penalty:  # Miller's equation 4; the constant keeps a zero bias differentiable
            norms = [ops.sqrt(ops.sum(ops.square(weight)) + 1e-16) for weight in self.trainable_variables]
            losses += self.config.norm_penalty * ops.sum(ops.stack(norms))
        return ops.sum(losses * x["weight"])

    def training_loss(self, inputs: Inputs, spans: Tensor) -> Tensor:
        return self.compute_loss(inputs, spans, self(inputs, training=True))

    def rate_scales(self) -> dict[int, float]:
        """For weights that learn faster or slower than the rest, by their ids."""
        return {}

    def use_kernels(self, kernels: Kernels) -> None:
        self.kernels = kernels


class Ensemble(SpanModel):
    """Models that answer with their mean logits. Each learns alone, as if the others were not there."""

    def __init__(self, members: Sequence[SpanModel], **options: Any) -> None:
        super().__init__(members[0].config, **options)
        self.members = list(members)
        self.first_may_decide = False  # a shortcut for answering, which export may take

    def call(self, inputs: Inputs, training: bool = False) -> Tensor:
        if self.first_may_decide:
            return with_second_opinions(self.members[0], self.members[1:], inputs)
        first, *others = (member(inputs, training=training) for member in self.members)
        return sum(others, first) / len(self.members)

    def compute_loss(
        self, x: Inputs, y: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None, training: bool = True
    ) -> Tensor:
        """The mean logits are no use for this. A compiled graph drops them."""
        losses = [member.compute_loss(x, y, member(x, training=training)) for member in self.members]
        return sum(losses) / len(losses)

    def training_loss(self, inputs: Inputs, spans: Tensor) -> Tensor:
        return self.compute_loss(inputs, spans, None)

    def use_kernels(self, kernels: Kernels) -> None:
        for member in self.members:
            member.use_kernels(kernels)
