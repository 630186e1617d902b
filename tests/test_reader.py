import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, SAMPLE_TEST

import qa
from qa.answering import reader as reader_module
from qa.metrics import evaluate
from qa.preprocess.squad import read_examples
from qa.preprocess.tokens import tokenize

EXAMPLES = read_examples(SAMPLE_TEST)
PAIRS = [(example.question, example.context) for example in EXAMPLES]
ANY_TEXT = st.text(st.characters(exclude_categories=()) | st.sampled_from(" \n.🐈\u0301"), max_size=60)


@pytest.fixture(scope="module")
def bundled():
    return qa.load()


@given(ANY_TEXT, ANY_TEXT)
def test_answers_are_whole_tokens_of_any_text(reader, bundled, question, context):
    tokens = tokenize([context])
    for model in reader, bundled:
        answers = model.top_answers(question, context, 3)
        if any(map(str.isalnum, context)):
            assert all(answer.start in tokens.starts and answer.end in tokens.ends for answer in answers)
            assert all(any(map(str.isalnum, answer.text)) for answer in answers)
        else:
            assert answers == [qa.Answer("", 0, 0, 0, found=False)]
        assert [answer.score for answer in answers] == sorted((answer.score for answer in answers), reverse=True)
        assert 0 <= sum(answer.score for answer in answers) <= 1 + 1e-5


def test_offsets_count_characters_of_the_text_as_given(bundled):
    answer = bundled.answer("Who rang the bell?", "\ufeff🐈 Cafe\u0301 ﬂoor.\r\n  At noon, Ada Moss rang the bell.")
    assert (answer.text, answer.start, answer.end) == ("Ada Moss", 27, 35)


@pytest.mark.parametrize("case", read_examples(ROOT / "tests" / "cases" / "wording.jsonl"), ids=lambda case: case.id)
def test_wording(bundled, case):
    text, gold = bundled.answer(case.question, case.context).text, case.answers[0].text
    assert gold in text
    assert len(text.split()) <= len(gold.split()) + 3


def test_dictionaries_are_read_by_their_keys(bundled):
    question, context = PAIRS[0]
    assert bundled.answer_many([{"context": context, "question": question}]) == [bundled.answer(question, context)]
    for pairs in [{"question": question, "text": context}], ["ab"], (question, context), [(question, context, "")]:
        with pytest.raises(qa.InputError, match="question"):
            bundled.answer_many(pairs)


def test_found_is_false_on_another_subject(bundled):
    context = "At noon, Ada rang the bell. The market then opened."
    assert bundled.answer("Who rang the bell?", context).found
    assert not bundled.answer("What is the boiling point of mercury?", context).found


def test_one_at_a_time_in_threads_equals_many(reader, monkeypatch):
    monkeypatch.setattr(reader_module, "_CHUNK_CHARACTERS", 3000)
    monkeypatch.setattr("qa.answering.onnx_engine._BATCH_TOKENS", 200)
    with ThreadPoolExecutor(3) as pool:
        singly = list(pool.map(lambda pair: reader.answer(*pair), PAIRS))
    together = reader.answer_many(iter(PAIRS))
    assert [answer.text for answer in singly] == [answer.text for answer in together]
    assert [answer.score for answer in singly] == pytest.approx([answer.score for answer in together], 1e-4)
    assert reader.answer_many([]) == []


def test_words_unseen_in_training_get_their_vectors(reader):
    known, unknown = (next(reader.read([("Who?", f"The {word} ship")])).logits for word in ("Bergen", "Zzzzzz"))
    assert np.abs(known - unknown).max() > 1e-4


def test_the_bundled_model_reads_new_text(bundled):
    answers = bundled.answer_many(PAIRS)
    assert evaluate(EXAMPLES, {e.id: answer.text for e, answer in zip(EXAMPLES, answers, strict=True)})["f1"] > 70


def test_a_long_passage_is_read_to_its_end(bundled):
    context = f"{EXAMPLES[0].context}\n" * 300 + EXAMPLES[-1].context
    answer = bundled.answer("When did the council offer to correct the clock?", context)
    assert (answer.text, answer.start) == ("1884", context.index("1884"))


def test_an_ensemble_averages_logits(trained, bundled):
    both = qa.load([trained, "bundled"])
    first, second, mean = (next(model.read(PAIRS[:1])).logits for model in (qa.load(trained), bundled, both))
    np.testing.assert_allclose(mean, (first + second) / 2, atol=1e-5)


def test_limits(reader):
    with pytest.raises(qa.InputError, match="the limit is 20,000,000"):
        reader.answer("Who?", "x" * 20_000_001)
    with pytest.raises(qa.InputError, match="at least 1"):
        reader.top_answers("Who?", "Ada", 0)


def flip_last_byte(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.safetensors", flip_last_byte, "model.safetensors: damaged"),
        ("model.safetensors", lambda path: path.write_bytes(b""), "model.safetensors: damaged"),
        ("vectors.safetensors", flip_last_byte, "vectors.safetensors: damaged"),
        ("config.json", lambda path: path.write_text("{"), "config.json: damaged"),
        ("config.json", lambda path: edit(path, format_version=3), "format 3 is newer"),
        ("config.json", lambda path: edit(path, settings={"hidden": 5}), "no value for vectors"),
        ("config.json", lambda path: path.write_text(path.read_text().replace(": 12,", ": 5,", 1)), "do not fit"),
        ("config.json", lambda path: edit(path, inputs={}), "not the vectors"),
        ("config.json", lambda path: path.unlink(), "not a model or run folder"),
    ],
)
def test_damage_is_named(trained, tmp_path, name, damage, message):
    copy = shutil.copytree(trained, tmp_path / "copy")
    damage(copy / name)
    with pytest.raises(qa.InputError, match=message):
        qa.load(copy)
