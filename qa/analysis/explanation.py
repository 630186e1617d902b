"""What a model saw in one question: what it re-read, its probabilities, its filter and its attention."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from scipy.special import softmax

from qa.analysis.figures import filter_strength
from qa.analysis.pages import render
from qa.answering.keras_engine import KerasEngine
from qa.answering.loading import load
from qa.answering.rereading import Rereading
from qa.config import Runtime
from qa.forward_pass import forward_pass
from qa.preprocess.batching import Batcher, Padding
from qa.preprocess.tokens import tokenize_pairs
from qa.preprocess.windows import covering_windows

_RUNTIME = Runtime(engine="keras", precision="float32")


def explanation_page(models: Sequence[str], question: str, context: str) -> bytes:
    return render("explain.html", question=question, views=[explain(model, question, context) for model in models])


def explain(folder: str, question: str, context: str) -> dict[str, Any]:
    """One model's view of the window that holds its answer."""
    reader = load(folder, runtime=_RUNTIME)
    scorer = reader.scorers[0]
    config, vectors, engine, _ = scorer.skimmer if isinstance(scorer, Rereading) else scorer
    passage = next(reader.read([(question, context)]))
    answer = reader.decoder.answers(passage, 1)[0]
    first, last = int(passage.starts.searchsorted(answer.start)), int(passage.ends.searchsorted(answer.end))
    corpus, passage_of = tokenize_pairs([(question, context)])
    windows = covering_windows(corpus, passage_of, config.max_context, config.max_question)
    window = windows[[np.abs(windows["offset"] + windows["length"] / 2 - first).argmin()]]
    offset, length = int(window["offset"][0]), int(window["length"][0])

    stretches = []
    if isinstance(scorer, Rereading):
        ((_, shortlist),) = scorer.logits_and_shortlists(corpus, passage_of, int)
        stretches = np.split(shortlist, np.flatnonzero(np.diff(shortlist) > 1) + 1)

    with forward_pass() as watched:
        cast(KerasEngine, engine).model(Batcher(corpus, vectors, config)(window, Padding()))
    seen = {name: np.asarray(tensor)[0] for name, tensor in watched.observed.items()}
    to_question, to_context = seen["to_question"], seen["to_context"]
    probabilities = softmax(passage.logits / reader.decoder.calibration.temperature, axis=1)
    strength = np.abs(seen["relevancy"][:, 0]) if "relevancy" in seen else None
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
        "answer": answer,
        "reread": [context[passage.starts[some[0]] : passage.ends[some[-1]]] for some in stretches],
        "tokens": tokens,
        "partial": len(windows) > 1,
        "question_words": [
            corpus.words[word] for word in corpus.ids[window["question_first"][0] :][: to_question.shape[1]]
        ],
        "filter": None if strength is None else filter_strength(strength, (first - offset, last - offset)),
    }
