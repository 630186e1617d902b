"""Counterparts of the papers' data figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qa.analysis.pages import Figure, panels
from qa.analysis.statistics import Lengths

_AVERAGE_TOKENS = 7
_MOST_MARKERS = 20  # more would hide whether a line is solid or dotted


def length_histograms(lengths: Lengths) -> Figure:
    """He et al., figure 2."""
    figure, axes = panels(len(lengths.named()))
    for axis, (name, values) in zip(axes, lengths.named().items(), strict=True):
        axis.hist(values, np.arange(0.5, values.max() * 1.02 + 1, max(1, values.max() // 60)), log=True)
        axis.set_xlabel(f"{name} (tokens)")
    axes[0].set_ylabel("questions")
    return figure


def learning_curves(histories: Mapping[str, Sequence[Mapping[str, Any]]]) -> Figure:
    """He et al., figure 3, and Miller, figures 2 and 3."""
    figure, (loss, *scored) = panels(3)
    for number, history in enumerate(histories.values()):
        style = {"color": f"C{number}", "marker": "." if len(history) <= _MOST_MARKERS else ""}
        loss.plot(*_series(history, "loss"), **style)
        for axis, metric in zip(scored, ("f1", "em"), strict=True):
            axis.plot(*_series(history, f"validation_{metric}"), **style)
            axis.plot(*_series(history, f"train_{metric}"), linestyle=":", **style)
            axis.set(xlabel="epoch", title=f"{metric.upper()}: validation (solid), train (dotted)")
    loss.set(xlabel="epoch", title="Training loss")
    for label in loss.legend(loss.lines, list(histories), frameon=False).get_texts():
        label.set_parse_math(False)
    return figure


def _series(history: Sequence[Mapping[str, Any]], key: str) -> tuple[list[float], list[float]]:
    """The epochs that have this value, and the values. A starting model is scored, but has no loss."""
    records = [record for record in history if key in record]
    return [record["epoch"] for record in records], [record[key] for record in records]


def filter_strength(strength: np.ndarray, answer: tuple[int, int]) -> Figure:
    """He et al., figures 4 and 5."""
    figure, (axis,) = panels(1, width=7, height=2.2)
    window, middle = np.ones(_AVERAGE_TOKENS), slice(_AVERAGE_TOKENS // 2, _AVERAGE_TOKENS // 2 + len(strength))
    average = np.convolve(strength, window)[middle] / np.convolve(np.ones(len(strength)), window)[middle]
    axis.axvspan(answer[0] - 0.5, answer[1] + 0.5, color="gold", alpha=0.5, label="answer")
    axis.bar(range(len(strength)), strength, 0.8, color="0.65")
    axis.plot(average, color="C3", label=f"mean of {_AVERAGE_TOKENS} tokens")
    axis.set(xlabel="passage token", ylabel="|relevancy|")
    figure.legend(frameon=False, ncols=2, loc="outside upper right")
    return figure
