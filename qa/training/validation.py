"""Scoring a model during training."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from qa.answering.decoding import Calibration, SpanDecoder
from qa.answering.keras_engine import keras_scorer
from qa.answering.reader import Reader
from qa.answering.rereading import Rereading
from qa.answering.scorer import Scorer
from qa.config import USUAL_MAX_ANSWER, Runtime
from qa.models.building import ModelClass, build_for_vectors
from qa.models.span_model import SpanModel
from qa.models.weights import assign, named_weights
from qa.process import replica_count
from qa.training.calibration import calibrate_model, predictions, read_passages, scores, with_threshold
from qa.training.inputs import Inputs

_TRAINING_SAMPLE = 400


class Validator:
    """Scores weights on the validation questions and on a fixed sample of the training ones."""

    def __init__(self, inputs: Inputs, runtime: Runtime, model: ModelClass | None) -> None:
        self._inputs, self._runtime, self._model = inputs, runtime, model
        chosen = np.random.default_rng(0).permutation(inputs.plan.windows["example"])[:_TRAINING_SAMPLE]
        self._sample = [inputs.dataset.examples[index] for index in chosen]

    def score(self, weights: Mapping[str, np.ndarray]) -> tuple[dict[str, float], Callable[[], Calibration]]:
        """The scores, and a function that calibrates these weights, if they turn out to be worth it."""
        config, start, examples = self._inputs.description.settings, self._inputs.start, self._inputs.validation
        assign(named_weights(self._network), weights)
        calibration = start.calibration if start else Calibration()
        decoder = SpanDecoder("bounded", config.max_answer or USUAL_MAX_ANSWER, calibration, config.can_abstain)
        reader = Reader([self._scorer], decoder)
        passages = read_passages(reader, examples)
        decoder = with_threshold(decoder, examples, passages)
        result = scores("train", self._sample, predictions(decoder, self._sample, read_passages(reader, self._sample)))
        result |= scores("validation", examples, predictions(decoder, examples, passages))
        return result, lambda: calibrate_model(self._scorer, decoder, examples, passages)

    @functools.cached_property
    def _network(self) -> SpanModel:
        inputs = self._inputs
        return build_for_vectors(inputs.description.settings, inputs.vectors.width, self._runtime, self._model)

    @functools.cached_property
    def _scorer(self) -> Scorer | Rereading:
        return keras_scorer(self._network, self._inputs.vectors, replica_count())
