"""What a model saw in one question: its probabilities, its filter and its attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops
from scipy.special import softmax

from qa.analysis.figures import filter_strength
from qa.analysis.pages import render
from qa.answering.reader import load
from qa.config import Runtime
from qa.models.bidaf import build_model
from qa.preprocess.batching import Padding
from qa.preprocess.tokens import tokenize_pairs
from qa.preprocess.windows import covering_windows
from qa.storage import read_model

_RUNTIME = Runtime(precision="float32")


def explanation_page(models: Sequence[str], question: str, context: str) -> bytes:
    return render("explain.html", question=question, views=[explain(model, question, context) for model in models])


def explain(folder: str, question: str, context: str) -> dict[str, Any]:
    """One model's view of the window that holds its answer."""
    reader, stored = load(folder, runtime=_RUNTIME), read_model(folder)
    passage = next(reader.read([(question, context)]))
    first, last, _ = next(reader.decoder.spans(passage.logits))
    corpus, passage_of = tokenize_pairs([(question, context)])
    windows = covering_windows(corpus, passage_of, stored.config.max_context, stored.config.max_question)
    window = windows[[np.abs(windows["offset"] + windows["length"] / 2 - first).argmin()]]
    offset, length = int(window["offset"][0]), int(window["length"][0])

    model = build_model(stored.config, stored.vectors.width, _RUNTIME)
    model.set_arrays(stored.weights)
    batch = reader.scorers[0].batcher(corpus)(window, Padding())
    reading = model.read({name: ops.convert_to_tensor(array) for name, array in batch.items()})
    to_question, to_context = (np.asarray(a)[0] for a in (reading.flow.to_question, reading.flow.to_context))
    probabilities = softmax(passage.logits / stored.calibration.temperature, axis=1)
    strength = None if reading.relevancy is None else np.abs(np.asarray(reading.relevancy)[0, :, 0])
    tokens = [
        {
            "gap": context[passage.ends[token - 1] : passage.starts[token]] if token > offset else "",
            "text": context[passage.starts[token] : passage.ends[token]],
            "start": float(probabilities[0, token]),
            "end": float(probabilities[1, token]),
            "to_context": float(to_context[token - offset] / to_context.max()),
            "to_question": to_question[token - offset].tolist(),
        }
        for token in range(offset, offset + length)
    ]
    return {
        "name": folder,
        "answer": reader.decoder.answers(passage, 1)[0],
        "tokens": tokens,
        "partial": len(windows) > 1,
        "question_words": [corpus.words[word] for word in corpus.ids[: to_question.shape[1]]],
        "filter": None if strength is None else filter_strength(strength, (first - offset, last - offset)),
    }
