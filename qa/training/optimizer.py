"""How gradients change the weights: clipping, the optimiser, weight decay and weight averaging."""

from typing import Any

import keras
from keras import ops

from qa.backend import Tensor
from qa.config import Config
from qa.models.weights import named_weights


class Updater:
    def __init__(self, config: Config, model: keras.Model) -> None:
        self.config, self._weights, self._trained = config, named_weights(model), model.trainable_variables
        self._optimizer = _optimizer(config, model)
        self.state = self._build_optimizer()  # the optimiser's variables, under their weights' names
        self.averages = {
            name: keras.Variable(weight.numpy(), trainable=False, aggregation="only_first_replica")
            for name, weight in self._weights.items()
            if config.weight_averaging
        }

    def prepare(self, rate: Tensor) -> None:
        """Runs once, not on each replica. Keras's Muon cannot decay weights under a strategy, so it is done here."""
        self._optimizer.learning_rate = rate
        for weight in self._trained if self.config.weight_decay else ():
            if weight.ndim == 2:
                weight.assign(weight * (1 - self.config.weight_decay * rate))

    def update(self, gradients: list[Tensor], replicas: int) -> None:
        """Runs on each replica, with the sum of all their gradients."""
        # Keras would clip each replica's share before it sums them, so clipping is done here.
        scale = 1 / replicas  # the optimiser sums again
        if self.config.clip_norm:
            norm = ops.sqrt(sum(ops.sum(ops.square(gradient)) for gradient in gradients))
            scale *= self.config.clip_norm / ops.maximum(norm, self.config.clip_norm)
        self._optimizer.apply([gradient * scale for gradient in gradients], self._trained)
        if self.averages:
            steps = ops.cast(self._optimizer.iterations, "float32")
            decay = ops.minimum(self.config.weight_averaging, steps / (9 + steps))  # forgets the random start
            for name, weight in self._weights.items():
                self.averages[name].assign(self.averages[name] * decay + weight * (1 - decay))

    def _build_optimizer(self) -> dict[str, keras.Variable]:
        """Keras keeps no link from a slot to its weight, so each is noted as it is made."""
        optimizer, names = self._optimizer, {id(weight): name for name, weight in self._weights.items()}
        state = {"iterations": optimizer.iterations, "learning_rate": optimizer.learning_rate}
        make_slot = optimizer.add_variable_from_reference

        def make_named_slot(reference_variable: keras.Variable, name: str, **options: Any) -> keras.Variable:
            slot = state[f"{names[id(reference_variable)]}.{name}"] = make_slot(reference_variable, name, **options)
            return slot

        optimizer.add_variable_from_reference = make_named_slot
        optimizer.build(self._trained)
        if len(state) != len(optimizer.variables):
            raise RuntimeError(f"Keras {keras.__version__} keeps optimiser state that a checkpoint would lose")
        return state


class ScaledAdam(keras.optimizers.Adam):
    """Each weight has its own multiple of the learning rate."""

    scales: tuple[float, ...]

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        super().update_step(gradient, variable, learning_rate * self.scales[self._get_variable_index(variable)])


class QuickMuon(keras.optimizers.Muon):
    """Orthogonalises in the model's number type. The iteration is slow, and only approximate anyway."""

    number_type = "float32"

    def zeropower_via_newtonschulz5(self, x: Tensor, steps: int) -> Tensor:
        a, b, c, tall = self.muon_a, self.muon_b, self.muon_c, x.shape[0] > x.shape[1]
        x = ops.cast(x * ops.rsqrt(ops.sum(ops.square(x)) + 1e-14), self.number_type)
        identity = ops.eye(min(x.shape), dtype=self.number_type)
        for _ in range(steps):
            gram = ops.transpose(x) @ x if tall else x @ ops.transpose(x)
            factor = a * identity + gram @ (b * identity + c * gram)
            x = x @ factor if tall else factor @ x
        return ops.cast(x, "float32")


def _optimizer(config: Config, model: keras.Model) -> keras.Optimizer:
    rate = config.learning_rate
    match config.optimizer:
        case "adam":
            adam, scales = ScaledAdam(rate, epsilon=1e-8), model.rate_scales()
            adam.scales = tuple(scales.get(id(weight), 1.0) for weight in model.trainable_variables)
            return adam
        case "adadelta":
            return keras.optimizers.Adadelta(rate, epsilon=1e-6)
        case "muon":
            # Tables of embeddings go to Adam. Keras's own rule would send it every weight inside an embedding layer.
            tables = {"exclude_embeddings": False, "exclude_layers": [r"embeddings[^/]*$"]}
            no_decay = {"weight_decay": None, "adam_weight_decay": None}
            muon = QuickMuon(rate, adam_beta_2=0.99, adam_lr_ratio=3, momentum=0.9, **tables, **no_decay)
            muon.number_type = model.compute_dtype
            return muon
