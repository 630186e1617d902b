import gzip
import json

import pytest
from support import SAMPLE_TRAIN, record, write_records

from qa.preprocess import files
from qa.preprocess.errors import InputError
from qa.preprocess.squad import Gold, read_examples, read_predictions, read_scorable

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
        (b"", "no questions found"),
        (b'{"data": []}', "no questions found"),
        (b'{"data": [{"paragraphs": []}]}', "has no questions"),
        (b'{"q1": "Ada"}', "swapped"),
        (TEXT[:900].encode(), "truncated"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (TEXT.encode("cp1252"), r"byte \d+ is not UTF-8"),
        (TEXT.replace("train-2", "train-1").encode(), "'train-1' is used twice"),
        (TEXT.replace('"context"', '"text"', 1).encode(), r"context.*data\[0\].paragraphs\[0\]"),
        (as_lines()[:1000].encode(), "line 2"),
        (b'{"x": ' + b"[" * 200_000 + b"]" * 200_000 + b', "paragraphs": 1}', "nested too deeply"),
    ],
    ids=range(11),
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
def test_squad_2_is_predicted_but_not_scored(tmp_path, marks):
    path = write_records(tmp_path / "v2.jsonl", [record("a"), record("b", **marks)])
    assert len(read_examples(path)) == 2
    with pytest.raises(InputError, match="SQuAD 2.0.*'b'"):
        read_scorable(path)


def test_predictions(tmp_path):
    path = tmp_path / "p.json"
    path.write_bytes(b'\xef\xbb\xbf{"a": "x",\r\n "7": 1874}')
    assert read_predictions(path) == {"a": "x", "7": "1874"}
    for text, message in ('{"a": "x", "a": "y"}', "used twice"), (TEXT, "question id: answer"):
        path.write_text(text, encoding="utf-8")
        with pytest.raises(InputError, match=message):
            read_predictions(path)
