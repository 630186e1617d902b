"""A reader's scores on labelled questions, and the threshold and calibration that fit them."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar

from qa.answering.decoding import Calibration, Passage, Span, SpanDecoder
from qa.answering.reader import Reader
from qa.answering.rereading import Rereading
from qa.answering.scorer import Scorer
from qa.metrics import percentages, score_answer, score_answer_or_none, score_questions
from qa.preprocess.squad import Example, is_squad_2

_FEWEST_FOR_CALIBRATION = 20
_TEMPERATURES, _CEILINGS, _POWERS = (0.5, 4.0), (0.1, 1.0), np.linspace(0.7, 1, 31)
_BIAS_WEIGHT = 30  # squared error alone barely minds scores that are all a few points too low
_PRIOR = 0.5  # pulls the temperature and the power towards their last values, which matters only with few questions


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


def calibrate_model(
    scorer: Scorer | Rereading, decoder: SpanDecoder, examples: Sequence[Example], passages: Sequence[Passage]
) -> Calibration:
    """For the model, and for any skimmer of its that answers alone."""
    calibration = calibrate(decoder, examples, passages)
    if not isinstance(scorer, Rereading):
        return calibration
    alone = Reader([scorer.skimmer], decoder._replace(calibration=calibration.of_skimmer()))
    answerable = [example for example in examples if not example.impossible]
    temperature, ceiling, power, *_ = calibrate(alone.decoder, answerable, read_passages(alone, answerable))
    return calibration._replace(skimmer_temperature=temperature, skimmer_ceiling=ceiling, skimmer_power=power)


def calibrate(decoder: SpanDecoder, examples: Sequence[Example], passages: Sequence[Passage]) -> Calibration:
    """The calibration under which the top answer's score best predicts an exact match, by squared error."""
    if len(examples) < _FEWEST_FOR_CALIBRATION:
        return decoder.calibration
    best = _best_spans(decoder, examples, passages)
    right = np.array([score_answer(text, [gold.text for gold in e.answers[:1]])[0] for e, _, text in best])

    def fit(temperature: float) -> tuple[float, Calibration]:
        trial = decoder._replace(calibration=Calibration(temperature))
        totals = map(trial.log_total, passages)
        chances = np.array([trial.probability(b[1].logit, total) for b, total in zip(best, totals, strict=True)])
        predicted, last = chances ** _POWERS[:, None], decoder.calibration  # powers, questions
        ceilings = np.clip(right.sum() / (predicted.sum(1) + 1e-12), *_CEILINGS)
        gaps = ceilings[:, None] * predicted - right
        errors = np.square(gaps).sum(1) + _BIAS_WEIGHT * len(right) * np.square(gaps.mean(1))
        errors += _PRIOR * (np.log(temperature / last.temperature) ** 2 + np.log(_POWERS / last.power) ** 2)
        ceiling, power = (round(float(values[errors.argmin()]), 3) for values in (ceilings, _POWERS))
        return errors.min(), last._replace(temperature=temperature, ceiling=ceiling, power=power)

    found = minimize_scalar(lambda temperature: fit(temperature)[0], bounds=_TEMPERATURES, options={"xatol": 0.02})
    return fit(round(float(found.x), 3))[1]


def _best_spans(
    decoder: SpanDecoder, examples: Sequence[Example], passages: Sequence[Passage]
) -> list[tuple[Example, Span, str]]:
    spans = [next(decoder.spans(passage), Span(0, 0, -1e3)) for passage in passages]
    return [(e, span, e.context[span.start : span.end]) for e, span in zip(examples, spans, strict=True)]
