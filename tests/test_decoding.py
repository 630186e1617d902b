import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from qa.answering.decoding import Calibration, Passage, SpanDecoder
from qa.preprocess.squad import Example, Gold
from qa.preprocess.tokens import tokenize
from qa.training.validation import calibrate


def passage(text, logits):
    corpus = tokenize([text])
    return Passage(text, corpus.starts, corpus.ends, np.float32(logits))


@given(st.integers(1, 25), st.integers(0, 999), st.sampled_from(["bounded", "ordered"]), st.booleans())
def test_best_span_and_score_match_brute_force(tokens, seed, kind, can_abstain):
    logits = np.random.default_rng(seed).normal(0, 3, (2, tokens))
    spans = [(i, j) for i in range(tokens) for j in range(i, tokens) if kind == "ordered" or j - i < 4]
    chances = softmax(np.array([logits[0, i] + logits[1, j] for i, j in spans] + [0] * can_abstain) / 1.5)[: len(spans)]
    (answer,) = SpanDecoder(kind, 4, Calibration(1.5, 0.9), can_abstain).answers(passage("x " * tokens, logits), 1)
    assert (answer.start // 2, answer.end // 2) == spans[chances.argmax()]
    assert answer.score == pytest.approx(0.9 * chances.max(), 1e-4)


def test_swap_flips_a_backward_span():
    logits = [[0, 0, 0, 5], [0, 4, 0, 0]]
    (answer,) = SpanDecoder("swap").answers(passage("w x y z", logits), 3)
    assert answer.text == "x y z"
    assert answer.score == pytest.approx(softmax(logits, axis=1).max(1).prod())


def test_top_answers_are_distinct():
    logits = [[8, 9, 0, 0, 7, 0, 0, 3], [0, 8, 9, 0, 0, 7, 0, 3]]
    answers = SpanDecoder(max_answer=3).answers(passage("the red fox , Red fox or owl", logits), 2)
    assert [answer.text for answer in answers] == ["red fox", "owl"]


def test_calibration_is_recovered():
    random, text = np.random.default_rng(0), "w x y z"
    logits = random.normal(0, 2, (30_000, 2, 4))
    golds = [text.split()[random.choice(4, p=softmax(pair.sum(0) / 2))] for pair in logits]
    examples = [Example("", "", text, (Gold(gold if random.random() < 0.8 else "other"),)) for gold in golds]
    fitted = calibrate(SpanDecoder(max_answer=1), examples, [passage(text, pair) for pair in logits])
    assert fitted == pytest.approx((2, 0.8), rel=0.12)
