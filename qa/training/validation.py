"""Scoring a model during training, and calibrating its confidence."""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.optimize import minimize_scalar

from qa.answering.decoding import Calibration, Passage, Span, SpanDecoder
from qa.answering.keras_engine import KerasEngine
from qa.answering.reader import Reader
from qa.answering.scorer import Scorer
from qa.config import USUAL_MAX_ANSWER, Runtime
from qa.metrics import percentages, score_answer, score_answer_or_none, score_questions
from qa.models.building import ModelClass, build_for_vectors
from qa.models.weights import assign, named_weights
from qa.preprocess.squad import Example, is_squad_2
from qa.process import replica_count
from qa.training.inputs import Inputs

_TRAINING_SAMPLE = 400
_FEWEST_FOR_CALIBRATION = 20
_TEMPERATURES, _CEILINGS = (0.5, 4.0), (0.1, 1.0)
_PRIOR = 0.5  # pulls the temperature towards its last value, which matters only with few questions


class Validator:
    """Scores weights on the validation questions and on a fixed sample of the training ones."""

    def __init__(self, inputs: Inputs, runtime: Runtime, model: ModelClass | None) -> None:
        self._inputs, self._runtime, self._model = inputs, runtime, model
        chosen = np.random.default_rng(0).permutation(inputs.plan.windows["example"])[:_TRAINING_SAMPLE]
        self._sample = [inputs.dataset.examples[index] for index in chosen]

    def score(self, weights: Mapping[str, np.ndarray]) -> tuple[dict[str, float], Callable[[], Calibration]]:
        """The scores, and a function that calibrates these weights, if they turn out to be worth it."""
        config, start, examples = self._inputs.description.settings, self._inputs.start, self._inputs.validation
        assign(named_weights(self._engine.model), weights)
        calibration = start.calibration if start else Calibration()
        decoder = SpanDecoder("bounded", config.max_answer or USUAL_MAX_ANSWER, calibration, config.can_abstain)
        reader = Reader([Scorer(config, self._inputs.vectors, self._engine, replica_count())], decoder)
        passages = read_passages(reader, examples)
        decoder = with_threshold(decoder, examples, passages)
        result = scores("train", self._sample, predictions(decoder, self._sample, read_passages(reader, self._sample)))
        result |= scores("validation", examples, predictions(decoder, examples, passages))
        return result, lambda: calibrate(decoder, examples, passages)

    @functools.cached_property
    def _engine(self) -> KerasEngine:
        config, width = self._inputs.description.settings, self._inputs.vectors.width
        return KerasEngine(build_for_vectors(config, width, self._runtime, self._model), width)


def read_passages(reader: Reader, examples: Sequence[Example]) -> list[Passage]:
    return list(reader.read((example.question, example.context) for example in examples))


def predictions(decoder: SpanDecoder, examples: Sequence[Example], passages: Sequence[Passage]) -> dict[str, str]:
    """As `predict` writes them: "" for no answer, if some of the questions have none."""
    abstain, answers = is_squad_2(examples), (decoder.answers(passage, 1)[0] for passage in passages)
    return {e.id: a.text if a.found or not abstain else "" for e, a in zip(examples, answers, strict=True)}


def scores(name: str, examples: Sequence[Example], answers: dict[str, str]) -> dict[str, float]:
    return dict(zip((f"{name}_em", f"{name}_f1"), percentages(score_questions(examples, answers)), strict=True))


def with_threshold(decoder: SpanDecoder, examples: Sequence[Example], passages: Sequence[Passage]) -> SpanDecoder:
    """The decoder whose threshold for `found` gives the best F1. That needs questions with no answer."""
    if not (decoder.can_abstain and is_squad_2(examples) and len(examples) >= _FEWEST_FOR_CALIBRATION):
        return decoder
    logits, gains = [], []
    for example, span, text in _best_spans(decoder, examples, passages):
        golds = [gold.text for gold in example.answers]
        logits.append(span.logit)
        gains.append(score_answer_or_none(text, golds)[1] - score_answer_or_none("", golds)[1])
    order = np.argsort(logits)[::-1]
    answered = int(np.cumsum([0, *np.take(gains, order)]).argmax())
    edges = [max(logits, default=0) + 1, *np.take(logits, order), min(logits, default=0) - 1]
    threshold = round(float(edges[answered] + edges[answered + 1]) / 2, 6)
    return decoder._replace(calibration=decoder.calibration._replace(threshold=threshold))


def calibrate(decoder: SpanDecoder, examples: Sequence[Example], passages: Sequence[Passage]) -> Calibration:
    """The calibration under which the top answer's score best predicts an exact match, by squared error."""
    if len(examples) < _FEWEST_FOR_CALIBRATION:
        return decoder.calibration
    best = _best_spans(decoder, examples, passages)
    right = np.array([score_answer(text, [gold.text for gold in e.answers[:1]])[0] for e, _, text in best])

    def fit(temperature: float) -> tuple[float, Calibration]:
        trial = decoder._replace(calibration=Calibration(temperature))
        totals = map(trial.log_total, passages)
        predicted = np.array([trial.probability(b[1].logit, total) for b, total in zip(best, totals, strict=True)])
        ceiling = float(np.clip(predicted @ right / (predicted @ predicted + 1e-12), *_CEILINGS))
        error = np.square(ceiling * predicted - right).sum()
        error += _PRIOR * np.log(temperature / decoder.calibration.temperature) ** 2
        return error, decoder.calibration._replace(temperature=temperature, ceiling=round(ceiling, 3))

    found = minimize_scalar(lambda temperature: fit(temperature)[0], bounds=_TEMPERATURES, options={"xatol": 0.02})
    return fit(round(float(found.x), 3))[1]


def _best_spans(
    decoder: SpanDecoder, examples: Sequence[Example], passages: Sequence[Passage]
) -> list[tuple[Example, Span, str]]:
    spans = [next(decoder.spans(passage), Span(0, 0, -1e3)) for passage in passages]
    return [(e, span, e.context[span.start : span.end]) for e, span in zip(examples, spans, strict=True)]
