"""Scoring a model during training, and calibrating its confidence."""

from collections.abc import Sequence

import numpy as np

from qa.answering.decoding import Calibration, Passage, SpanDecoder
from qa.answering.reader import Reader
from qa.metrics import evaluate, score_answer
from qa.preprocess.squad import Example

_FEWEST_FOR_CALIBRATION = 200
_TEMPERATURES, _CEILINGS = (0.5, 4.0), (0.1, 1.0)


def read_examples_with(reader: Reader, examples: Sequence[Example]) -> tuple[list[Passage], dict[str, str]]:
    """The passages as read, and the predictions."""
    passages = list(reader.read((example.question, example.context) for example in examples))
    answers = (reader.decoder.answers(passage, 1)[0].text for passage in passages)
    return passages, dict(zip((example.id for example in examples), answers, strict=True))


def scores(name: str, examples: Sequence[Example], predictions: dict[str, str]) -> dict[str, float]:
    result = evaluate(examples, predictions)
    return {f"{name}_em": result["exact_match"], f"{name}_f1": result["f1"]}


def calibrate(decoder: SpanDecoder, examples: Sequence[Example], passages: Sequence[Passage]) -> Calibration:
    """The calibration under which the top answer's score best predicts an exact match, by squared error."""
    from scipy.optimize import minimize_scalar

    if len(examples) < _FEWEST_FOR_CALIBRATION:
        return decoder.calibration
    logits, right = [], []
    for example, passage in zip(examples, passages, strict=True):
        first, last, logit = next(decoder.spans(passage.logits))
        logits.append(logit)
        right.append(
            score_answer(passage.text[passage.starts[first] : passage.ends[last]], [example.answers[0].text])[0]
        )

    def fit(temperature: float) -> tuple[float, Calibration]:
        trial = decoder._replace(calibration=Calibration(temperature))
        predicted = np.array(
            [trial.probability(logit, trial.log_total(p.logits)) for logit, p in zip(logits, passages, strict=True)]
        )
        ceiling = float(np.clip(predicted @ right / (predicted @ predicted + 1e-12), *_CEILINGS))
        return np.square(ceiling * predicted - right).mean(), Calibration(temperature, round(ceiling, 3))

    best = minimize_scalar(lambda temperature: fit(temperature)[0], bounds=_TEMPERATURES, options={"xatol": 0.02})
    return fit(round(float(best.x), 3))[1]
