"""Runs side by side: curves, scores, where each is strong, and whether a difference is more than noise."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import qa
from qa.analysis.figures import learning_curves
from qa.analysis.pages import render
from qa.history import DEV_PREDICTION, best_record, read_history
from qa.metrics import score_questions
from qa.preprocess.errors import InputError
from qa.preprocess.squad import Example, is_squad_2, read_predictions
from qa.storage import model_folder

_QUESTION_WORD = re.compile(r"\b(how (?:many|much)|what|which|who|when|where|why|how)(?:m|se)?\b")
_RESAMPLES, _DISAGREEMENTS = 2000, 10


def paired_interval(differences: np.ndarray) -> tuple[float, float]:
    """A 95% bootstrap interval for the mean of per-question differences."""
    random = np.random.default_rng(0)
    means = [random.choice(differences, len(differences)).mean() for _ in range(_RESAMPLES)]
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def question_type(example: Example) -> str:
    match = _QUESTION_WORD.search(example.question.lower())
    return match[1].replace("much", "many").replace("many", "many/much") if match else "other"


def report_page(runs: Sequence[str], examples: Sequence[Example]) -> bytes:
    histories = {run: read_history(model_folder(run)) for run in runs}
    predictions = {run: _predictions(run, examples) for run in histories}
    curves = {run: history for run, history in histories.items() if history}
    scores = {run: 100 * np.array(score_questions(examples, answers)) for run, answers in predictions.items()}
    f1 = {run: values[:, 1] for run, values in scores.items()}
    groupings: dict[str, Callable[[Example], tuple[int, str]]] = {
        "Question type": lambda example: (0, question_type(example)),
        "Answer length (words)": _answer_band,
        "Passage length (words)": lambda example: _band(len(example.context.split()), (1, 100, 150, 200, 300)),
    }
    first, *others = histories
    return render(
        "report.html",
        questions=len(examples),
        impossible=sum(example.impossible for example in examples),
        curves=learning_curves(curves) if curves else None,
        runs=[
            {"name": run, "history": history, "best": history and best_record(history), "dev": scores[run].mean(0)}
            for run, history in histories.items()
        ],
        breakdowns={title: _breakdown(list(map(group, examples)), f1) for title, group in groupings.items()},
        pairs=[_pair(first, other, f1[other] - f1[first], examples, predictions) for other in others],
    )


def _predictions(run: str, examples: Sequence[Example]) -> dict[str, str]:
    path = model_folder(run) / DEV_PREDICTION
    if path.exists():
        predictions = read_predictions(path)
        # SQuAD 1.1 and 2.0 share the ids of questions that have an answer, so one match would prove nothing.
        for impossible in {example.impossible for example in examples}:
            if not any(example.id in predictions for example in examples if example.impossible == impossible):
                raise InputError(f"{path}: answers another dataset; give that one as --dev_file")
        return predictions
    answers = qa.load(run).answer_many([(example.question, example.context) for example in examples])
    abstain = is_squad_2(examples)
    return {
        example.id: answer.text if answer.found or not abstain else ""
        for example, answer in zip(examples, answers, strict=True)
    }


def _answer_band(example: Example) -> tuple[int, str]:
    return (0, "no answer") if example.impossible else _band(len(example.answers[0].text.split()), (1, 2, 3, 5, 10))


def _band(size: int, edges: Sequence[int]) -> tuple[int, str]:
    for low, beyond in zip(edges, edges[1:], strict=False):
        if size < beyond:
            return low, str(low) if beyond == low + 1 else f"{low}–{beyond - 1}"
    return edges[-1], f"{edges[-1]}+"


def _breakdown(groups: list[tuple[int, str]], f1: dict[str, np.ndarray]) -> list[tuple[str, int, list[float]]]:
    labels = np.array([label for _, label in groups])
    return [
        (label, int((labels == label).sum()), [values[labels == label].mean() for values in f1.values()])
        for _, label in sorted(set(groups))
    ]


def _pair(
    first: str, second: str, gains: np.ndarray, examples: Sequence[Example], predictions: dict[str, dict[str, str]]
) -> dict[str, Any]:
    shuffled = np.random.default_rng(0).permutation(len(gains))
    ranked = shuffled[np.argsort(gains[shuffled], kind="stable")]
    shown = [*ranked[gains[ranked] < 0][:_DISAGREEMENTS], *ranked[gains[ranked] > 0][-_DISAGREEMENTS:]]
    return {
        "names": (first, second),
        "gain": gains.mean(),
        "interval": paired_interval(gains),
        "wins": ((gains < 0).sum(), (gains > 0).sum()),
        "examples": [
            (examples[index], [predictions[run].get(examples[index].id, "") for run in (first, second)], gains[index])
            for index in shown
        ],
    }
