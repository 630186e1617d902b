import json
import unicodedata

import numpy as np
import pytest
from support import SAMPLE_TRAIN, record, write_records

from qa.preprocess.answers import UnusableAnswerError, locate
from qa.preprocess.dataset import load_dataset
from qa.preprocess.errors import InputError
from qa.preprocess.splits import validation_split
from qa.preprocess.squad import Example, Gold


@pytest.mark.parametrize(
    ("context", "gold", "span"),
    [
        ("a cat, a cat", Gold("cat", 9), (9, 12)),
        ("a cat, a cat", Gold(" cat", 8), (9, 12)),
        ("a cat, a dog", Gold("dog", None), (9, 12)),
        ("a cat, a dog", Gold("dog", -3), (9, 12)),
        ("a cat, a dog", Gold("dog", 10**30), (9, 12)),
        ("cat 🐈🐈🐈 cat", Gold("cat", 11), (8, 11)),  # UTF-16 units
        ("    cat or cat", Gold("cat", 7), (11, 14)),  # trimmed passage
        ("cat\r\n\r\n\r\ncat", Gold("cat", 6), (9, 12)),  # counted with bare line feeds
        ("in 1945, 4 left", Gold("4", None), (9, 10)),
        (unicodedata.normalize("NFD", "é é é café or café"), Gold("café", 14), (18, 23)),
        ("the cat’s\xa0bowl", Gold("cat's bowl", 4), (4, 14)),
        ("So They're here", Gold("They 're", 3), (3, 10)),
        ("in May , 1990 .", Gold("May, 1990", None), (3, 13)),
        ("5km or 5 km", Gold("5 km", 0), (0, 3)),  # the offset outweighs the spacing
        ("5km or 5 km", Gold("5 km", None), (7, 11)),
        ("他住在北京市", Gold("北 京", None), (3, 5)),
    ],
)
def test_offsets_are_repaired(context, gold, span):
    assert locate(gold, context) == span


@pytest.mark.parametrize("gold", [Gold("cat", None), Gold("cat", 5), Gold("dog", 2), Gold(" ", 1), Gold("a t", None)])
def test_doubtful_answers_are_never_guessed(gold):
    with pytest.raises(UnusableAnswerError):
        locate(gold, "a cat, a cat")


def test_spans_cover_answers_inside_tokens(tmp_path):
    context = "The southwestern gate, 12km off."
    answers = [("west", 9), ("gate, 12", 17), ("The", 0), ("gate", 2), ("moat", 0)]
    path = write_records(tmp_path / "d.jsonl", [record(i, "Q?", context, *answer) for i, answer in enumerate(answers)])
    dataset = load_dataset(path, tmp_path)
    assert dataset.spans.tolist() == [[1, 1], [2, 4], [0, 0], [2, 2], [-1, -1]]
    assert (dataset.repaired, dataset.unusable) == (1, {4: "the answer is not in the passage"})


def test_cache_follows_content_and_survives_damage(tmp_path):
    path, cache = write_records(tmp_path / "d.jsonl", [record("a")]), tmp_path / "cache"
    load_dataset(path, cache)
    (entry,) = cache.iterdir()
    whole, written = entry.read_bytes(), entry.stat().st_mtime_ns
    load_dataset(path, cache)
    assert entry.stat().st_mtime_ns == written
    for damaged in b"", whole[:-5], whole[:-1] + b"?":
        entry.write_bytes(damaged)
        assert load_dataset(path, cache).corpus.words[-1] in ("", ".")
        assert entry.read_bytes()[-100:] == whole[-100:]
    write_records(path, [record("a", text="bell", start=13)])
    assert load_dataset(path, cache).spans.tolist() == [[3, 3]]


def test_validation_is_whole_articles():
    examples = [Example(str(i), f"Q{i}", f"P{i // 2}", (), str(i // 10)) for i in range(1000)]
    by_article = validation_split(examples, 0.05).reshape(100, 10).sum(1)
    assert sorted(by_article) == [0] * 95 + [10] * 5


@pytest.mark.parametrize(("passages", "held_out"), [(5, 2), (1, 1)])
def test_one_small_article_still_splits(passages, held_out):
    examples = [Example(str(i), f"Q{i}", f"P{i % passages}") for i in range(10)]
    assert validation_split(examples, 0.05).sum() == held_out


def test_sample_answers_come_back(dataset):
    corpus = dataset.corpus
    first, last = (corpus.bounds[dataset.passage_of][:, None] + dataset.spans).T
    texts = [e.context[a:b] for e, a, b in zip(dataset.examples, corpus.starts[first], corpus.ends[last], strict=True)]
    assert texts == [example.answers[0].text for example in dataset.examples], SAMPLE_TRAIN
    assert np.all(dataset.spans >= 0)


def test_impossible_questions_are_usable(tmp_path):
    records = [record("a"), record("b", answers=[]), record("c", answers=None), record("d", " ", answers=[])]
    dataset = load_dataset(write_records(tmp_path / "d.jsonl", records), tmp_path)
    assert dataset.spans[:, 0].tolist() == [0, -1, -1, -1]
    assert list(dataset.unusable) == [2, 3]
    with pytest.raises(InputError, match="nothing to train on"):
        load_dataset(write_records(tmp_path / "d.jsonl", [record("b", is_impossible=True)]), tmp_path)


def test_several_files(tmp_path):
    def article(key, **more):
        return {"paragraphs": [{"context": "Ada rang the bell.", "qas": [record(key)]}]} | more

    nested = tmp_path / "nested.json"
    nested.write_text(json.dumps({"data": [article("a", title="Bells"), article("b"), article("c", title="Bells")]}))
    flat = write_records(
        tmp_path / "flat.jsonl", [record("a", text="bell", start=13, title="Bells"), record("a#2", context="Ada")]
    )
    assert [e.article for e in load_dataset([nested], tmp_path).examples] == ["0", "1", "2"]
    both = load_dataset([nested, flat], tmp_path)
    assert [e.id for e in both.examples] == ["a", "b", "c", "a#2#2", "a#2"]
    articles = [e.article for e in both.examples]
    assert list(map(articles.index, articles)) == [0, 1, 0, 0, 4]
    assert both.spans[:, 0].tolist() == [0, 0, 0, 3, 0]
    assert load_dataset([flat, nested], tmp_path).spans[:, 0].tolist() == [3, 0, 0, 0, 0]


@pytest.mark.parametrize(("name", "blank"), [("policyqa-dev", 0), ("covidqa", 0), ("natural-questions-train", 20)])
def test_other_peoples_datasets_lose_only_blank_answers(real_data, cache, name, blank):
    dataset = load_dataset(real_data / f"{name}.json", cache)
    assert [[gold.text for gold in dataset.examples[index].answers] for index in dataset.unusable] == [[""]] * blank
