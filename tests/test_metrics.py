import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import plain_evaluate
from qa.metrics import score_answer

ANSWERS = st.lists(st.sampled_from(["a", "An", "the", "cat", "Cat", "é", "-", "–", ".", " ", " ", "1"])).map("".join)


@pytest.mark.parametrize(
    ("prediction", "golds", "expected"),
    [
        ("The  Harbour-Suite!", ["harboursuite"], (1, 1)),
        ("red red fox", ["owl", "a red fox den", "fox"], (0, 2 / 3)),
        ("the", ["a"], (1, 0)),
        ("1902–78", ["1902-78"], (0, 0)),
        ("a\u0300 la carte", ["à la carte"], (1, 1)),
    ],
)
def test_worked_examples(prediction, golds, expected):
    assert score_answer(prediction, golds) == pytest.approx(expected)


@given(ANSWERS, st.lists(ANSWERS, min_size=1, max_size=3))
def test_matches_the_direct_implementation(prediction, golds):
    assert score_answer(prediction, golds) == plain_evaluate.score(prediction, golds)
