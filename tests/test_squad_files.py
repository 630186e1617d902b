import gzip
import json
import sys

import pytest
from support import ROOT, SAMPLE_TRAIN, record, write_records

from qa.metrics import evaluate
from qa.preprocess import files
from qa.preprocess.errors import InputError
from qa.preprocess.squad import Gold, read_examples, read_predictions, read_scorable

CASES = ROOT / "tests" / "cases"
TEXT = SAMPLE_TRAIN.read_text(encoding="utf-8")


def content(examples):
    return [(e.id, e.question, e.context, e.answers) for e in examples]


def as_lines():
    examples = read_examples(SAMPLE_TRAIN)
    records = (record(e.id, e.question, e.context, e.answers[0].text, e.answers[0].start) for e in examples)
    return "\n".join(json.dumps(one, ensure_ascii=False) for one in records) + "\n\n"


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        as_lines(),
        f"[{','.join(as_lines().split(chr(10))[:-2])}]",
        TEXT.replace('"title"', '"x"').replace('"version"', '"y"'),
    ],
    ids=["squad", "lines", "array", "bare"],
)
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("plain.json", str.encode),
        ("windows.json", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("old-mac.json", lambda text: text.replace("\n", "\r").encode()),
        ("packed.JSON.GZ", lambda text: gzip.compress(text.encode("utf-8-sig"))),
    ],
)
def test_files_as_users_save_them(tmp_path, text, name, save):
    (tmp_path / name).write_bytes(save(text))
    assert content(read_scorable(tmp_path / name)) == content(read_examples(SAMPLE_TRAIN))


def test_loose_types(tmp_path):
    path = tmp_path / "data.jsonl"
    loose = [record(7, text=1874, start="3"), record(8, start=2.0), record(9, None, "a\u2028b", start="")]
    path.write_text("\n".join(json.dumps(one, ensure_ascii=False) for one in loose), encoding="utf-8")
    assert [(e.id, *e.answers) for e in read_examples(path)] == [
        ("7", Gold("1874", 3)),
        ("8", Gold("Ada", 2)),
        ("9", Gold("Ada", None)),
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b'{"data": []}', "has no questions"),
        (b'{"data": [{"paragraphs": []}]}', "has no questions"),
        (b'{"query": "Who?"}', "no questions found. Expected the fields 'question' and 'context'"),
        (b'{"data": [{"query": "Who?", "context": "Ada"}]}', r"data\[0\]: the field 'question'"),
        (b'[{"context": "Ada", "qas": [{"id": 1}]}]', "record 1: the field 'question'"),
        (b'{"question": "?", "context": ""}\n{"question": "?"}', "line 2: the field 'context' is missing"),
        (b'{"question": 1, "context": ""}\n{}', "line 1: Expected `str"),
        (b'{"question": "?", "context": ""}\n{"id": 1, "question": "?", "context": ""}', "line 1: .* no id"),
        (b'{"question": "?", "context": "a", "answers": {"text": ["a"], "answer_start": [0, 1]}}', "unequal"),
        (b'{"question": "?", "context": "a", "answers": {"span": "a"}}', "missing required field `text`"),
        (b"PAR1 and no more", "not a complete Parquet file"),
        (TEXT[:900].encode(), "truncated"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (TEXT.encode("cp1252"), r"byte \d+ is not UTF-8"),
        (TEXT.replace("train-2", "train-1").encode(), "'train-1' is used twice"),
        (TEXT.replace('"context"', '"text"', 1).encode(), r"data\[0\].paragraphs\[0\]: the field 'context'"),
        (as_lines()[:1000].encode(), "line 2"),
        (b'{"x": ' + b"[" * 10**7 + b"]" * 10**7 + b', "paragraphs": 1}', "nested too deeply"),
    ],
    ids=range(19),
)
def test_refusals_name_the_place(tmp_path, data, message):
    (tmp_path / "bad.json").write_bytes(data)
    with pytest.raises(InputError, match=f"bad.json.*{message}"):
        read_examples(tmp_path / "bad.json")


def test_size_limit_covers_decompressed_text(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10_000)
    packed = gzip.compress(b" " * 10_001)
    for data, message in (packed, "larger than the limit"), (packed[:30], "not a complete gzip"):
        (tmp_path / "data.gz").write_bytes(data)
        with pytest.raises(InputError, match=message):
            read_examples(tmp_path / "data.gz")


@pytest.mark.parametrize("marks", [{"is_impossible": True}, {"answers": {"text": [], "answer_start": []}}])
def test_questions_with_no_answer(tmp_path, marks):
    path = write_records(tmp_path / "v2.jsonl", [record("a", is_impossible=False), record("b", **marks)])
    assert [(e.impossible, e.answers) for e in read_scorable(path)] == [(False, (Gold("Ada", 0),)), (True, ())]


def test_withheld_labels_are_not_impossible_questions(tmp_path):
    path = write_records(tmp_path / "test.jsonl", [record("a", answers=[]), record("b", answers=[])])
    assert [e.impossible for e in read_examples(path)] == [False, False]
    with pytest.raises(InputError, match="predicted but not scored"):
        read_scorable(path)


@pytest.mark.parametrize(
    "name",
    ["gold.jsonl", "data-wrapped.json", "mrqa.jsonl", "paragraph-list.json", "scalar-answer.jsonl"]
    + ["table.csv", "table.parquet", "no-ids.json"],
)
def test_every_layout_gives_the_same_dataset(name):
    examples = read_scorable(CASES / name)
    assert content(examples) == [("1", "Who rang the bell?", "Ada rang the bell at noon.", (Gold("Ada", 0),))]
    assert evaluate(examples, read_predictions(CASES / "prediction-list.json")) == {"exact_match": 100, "f1": 100}


@pytest.mark.parametrize(
    ("fields", "golds"),
    [
        ({"answer": "Ada"}, [("Ada", None)]),
        ({"answer_text": "bell", "answer_start": 13}, [("bell", 13)]),
        ({"answer": {"text": "bell", "answer_start": 13}}, [("bell", 13)]),
        ({"answers": ["Ada", "bell"], "answer_start": [0, 13]}, [("Ada", 0), ("bell", 13)]),
        ({"answers": "Ada", "answer": True, "data": "2019", "header": "h"}, [("Ada", None)]),
        (
            {"answers": ["Lovelace", "ada"], "detected_answers": [{"text": "ada", "char_spans": [[0, 2]]}]},
            [("Ada", 0), ("Lovelace", None), ("ada", None)],
        ),
    ],
)
def test_ways_to_give_answers(tmp_path, fields, golds):
    path = write_records(tmp_path / "d.jsonl", [{"question": "Who?", "context": "Ada rang the bell."} | fields] * 2)
    assert [(e.id, [(g.text, g.start) for g in e.answers]) for e in read_examples(path)] == [("1", golds), ("2", golds)]


def test_parquet_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"pip install .*\[parquet\]"):
        read_examples(CASES / "table.parquet")


def test_predictions(tmp_path):
    path = tmp_path / "p.json"
    path.write_bytes(b'\xef\xbb\xbf{"a": "x",\r\n "7": 1874}')
    assert read_predictions(path) == {"a": "x", "7": "1874"}
    for text, message in (
        ('{"a": "x", "a": "y"}', "used twice"),
        ('[{"id": 1, "prediction_text": "x"}, {"id": "1", "prediction_text": "y"}]', "used twice"),
        ('[{"id": 1, "text": "x"}]', "missing required field `prediction_text`"),
        (TEXT, "question id: answer"),
    ):
        path.write_text(text, encoding="utf-8")
        with pytest.raises(InputError, match=message):
            read_predictions(path)
