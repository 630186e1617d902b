import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import plain_evaluate
from qa.metrics import evaluate, score_answer, score_answer_or_none
from qa.preprocess.squad import Example, Gold, read_predictions, read_scorable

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


@given(ANSWERS, st.lists(ANSWERS, max_size=3))
def test_squad_2_matches_its_definition(prediction, golds):
    predicted, references = plain_evaluate.words(prediction), list(filter(None, map(plain_evaluate.words, golds)))
    overlaps = [plain_evaluate.f1(predicted, gold) for gold in references] or [not predicted]
    assert score_answer_or_none(prediction, golds) == (predicted in (references or [[]]), max(overlaps))


def test_squad_2_keys():
    examples = [Example("a", "", "", (Gold("red fox"),)), *(Example(key, "", "", impossible=True) for key in "bcd")]
    none = {"NoAns_exact": 100 / 3, "NoAns_f1": 100 / 3, "NoAns_total": 3}
    predictions = {"a": "fox", "b": "", "c": "owl"}
    assert evaluate(examples, predictions) == pytest.approx(
        {"exact": 25, "f1": 125 / 3, "total": 4, "HasAns_exact": 0, "HasAns_f1": 200 / 3, "HasAns_total": 1} | none
    )
    assert evaluate(examples[1:], predictions) == {"exact": 100 / 3, "f1": 100 / 3, "total": 3} | none


def test_official_squad_2_scores(real_data):
    predictions = read_predictions(real_data / "predictions" / "bert-v2.0.json")
    scores = evaluate(read_scorable(real_data / "dev-v2.0.json"), predictions)
    assert list(scores) == [group + key for group in ("", "HasAns_", "NoAns_") for key in ("exact", "f1", "total")]
    official = [78.74168280973637, 81.77528052374723, 11873, 74.10593792172739, 80.18183293833508, 5928]
    official += [83.36417157275021, 83.36417157275021, 5945]
    assert list(scores.values()) == pytest.approx(official, abs=1e-9, rel=0)
