import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from qa.answering.boundaries import find_units
from qa.answering.decoding import Answer, Calibration, Passage, SpanDecoder
from qa.preprocess.squad import Example, Gold
from qa.preprocess.tokens import tokenize
from qa.training.calibration import calibrate, with_threshold


def passage(text, logits):
    corpus = tokenize([text])
    is_word = np.array([any(map(str.isalnum, corpus.words[word])) for word in corpus.ids])
    units = find_units(text, corpus.starts, corpus.ends, is_word)
    return Passage(text, corpus.starts, corpus.ends, units, np.float32(logits))


@given(st.integers(1, 25), st.integers(0, 999), st.sampled_from(["bounded", "ordered"]), st.booleans())
def test_best_span_and_score_match_brute_force(tokens, seed, kind, can_abstain):
    logits = np.random.default_rng(seed).normal(0, 3, (2, tokens))
    spans = [(i, j) for i in range(tokens) for j in range(i, tokens) if kind == "ordered" or j - i < 4]
    chances = softmax(np.array([logits[0, i] + logits[1, j] for i, j in spans] + [0] * can_abstain) / 1.5)[: len(spans)]
    (answer,) = SpanDecoder(kind, 4, Calibration(1.5, 0.9), can_abstain).answers(passage("x " * tokens, logits), 1)
    assert (answer.start // 2, answer.end // 2) == spans[chances.argmax()]
    assert answer.score == pytest.approx(0.9 * chances.max(), 1e-4)


@given(st.lists(st.sampled_from(["x ", "y ", ", ", ". ", "z\n \n"]), min_size=1, max_size=12), st.integers(0, 999))
def test_bounded_spans_have_a_word_and_stay_in_their_paragraph(tokens, seed):
    logits, text = np.random.default_rng(seed).normal(0, 3, (2, len(tokens))), "".join(tokens)
    texts = {(i, j): "".join(tokens[i : j + 1]).strip() for i in range(len(tokens)) for j in range(i, len(tokens))}
    spans = [(i, j) for (i, j), one in texts.items() if j - i < 4 and "\n" not in one and set(one) & set("xyz")]
    answers = SpanDecoder(max_answer=4).answers(passage(text, logits), 4)
    if not spans:
        assert answers == [Answer("", 0, 0, 0, found=False)]
        return
    chances = softmax([logits[0, i] + logits[1, j] for i, j in spans])
    assert answers[0].text == texts[spans[chances.argmax()]]
    assert answers[0].score == pytest.approx(chances.max(), 1e-4)
    assert {answer.text for answer in answers} <= {texts[span] for span in spans}


@pytest.mark.parametrize(
    "value",
    [
        *["-40", "−3.5", "+2", ".05", "-.5", "-$4.20", "1.5e-3", "v2.14.1", "3.11.7-rc1", "192.168.0.1"],
        *["https://ftp.example.org/a-b/c.pdf?x=1&y=2", "www.example.org/a", "front-office@mail.example.org"],
        *["/etc/apt/sources.list", "~/.config/my-app/", "../a/b", r"C:\Users\Ada\notes.txt", "docs/user-guide.md"],
        "config.yaml",
    ],
)
@pytest.mark.parametrize("frame", ["Use {} now", "It is {}.", "See ({}), then go"])
def test_no_answer_starts_or_ends_inside_a_value(value, frame):
    text = frame.format(value)
    starts = tokenize([text]).starts
    for token in np.flatnonzero((starts >= text.index(value)) & (starts < text.index(value) + len(value))):
        logits = np.tile(20.0 * (np.arange(len(starts)) == token), (2, 1))
        assert SpanDecoder().answers(passage(text, logits), 1)[0].text == value


@pytest.mark.parametrize("text", ["1902-78", "and/or", "km/h", "ended.Then", "3 - 4", "twelve-year", "5/6/2020"])
def test_other_text_can_still_be_split(text):
    assert len(passage(text, []).units.starts) == len(tokenize([text]).ids) > 1


def test_a_long_max_answer_needs_no_more_memory():
    long = passage("x " * 50_000, np.random.default_rng(0).normal(size=(2, 50_000)))
    tracemalloc.start()
    (answer,) = SpanDecoder(max_answer=100_000).answers(long, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert answer.text == SpanDecoder("ordered").answers(long, 1)[0].text
    assert peak < 20e6


def test_the_threshold_gives_the_best_f1():
    logits = np.arange(30.0)
    answerable = (logits > 11) ^ (logits == 3) ^ (logits == 20)
    examples = [Example("", "", "x", (Gold("x"),) * bool(has), impossible=not has) for has in answerable]
    passages = [passage("x", [[logit], [0]]) for logit in logits]
    decoder = with_threshold(SpanDecoder(can_abstain=True), examples, passages)
    assert decoder.calibration.threshold == 11.5
    assert [decoder.answers(one, 1)[0].found for one in passages] == list(logits > 11)


def test_swap_flips_a_backward_span():
    logits = [[0, 0, 0, 5], [0, 4, 0, 0]]
    (answer,) = SpanDecoder("swap").answers(passage("w x y z", logits), 3)
    assert answer.text == "x y z"
    assert answer.score == pytest.approx(softmax(logits, axis=1).max(1).prod())


def test_top_answers_are_distinct():
    logits = [[8, 9, 0, 0, 7, 0, 0, 3], [0, 8, 9, 0, 0, 7, 0, 3]]
    answers = SpanDecoder(max_answer=3).answers(passage("the red fox , Red fox or owl", logits), 2)
    assert [answer.text for answer in answers] == ["red fox", "owl"]


def test_what_the_power_adds_to_the_best_score_comes_from_the_others():
    decoder = SpanDecoder(max_answer=1, calibration=Calibration(ceiling=0.9, power=0.5))
    answers = decoder.answers(passage("x y z", [np.log([0.64, 0.27, 0.09]), [0, 0, 0]]), 3)
    assert [answer.score for answer in answers] == pytest.approx([0.9 * 0.8, 0.9 * 0.15, 0.9 * 0.05], 1e-5)


def test_calibration_is_recovered():
    random, text = np.random.default_rng(0), "w x y z"
    logits = random.normal(0, 2, (10_000, 2, 4))
    golds = [text.split()[random.choice(4, p=softmax(pair.sum(0) / 2))] for pair in logits]
    examples = [Example("", "", text, (Gold(gold if random.random() < 0.8 else "other"),)) for gold in golds]
    fitted = calibrate(SpanDecoder(max_answer=1), examples, [passage(text, pair) for pair in logits])
    assert fitted[:3] == pytest.approx((2, 0.8, 1), rel=0.12)
