import csv
import io

import pyarrow
import pyarrow.parquet
import pytest

from qa.preprocess.errors import InputError
from qa.preprocess.squad import Gold, read_examples, read_scorable

HEADER = ["id", "question", "context", "answer_text", "answer_start"]
ROWS = [
    ["007", "Who rang, and when?", 'The sign said "ring";\nZoë rang.', "Zoë", "22"],
    ["b", "What is cited?", "a\tb | c " * 20_000 + "[1]", "[1]", "160000"],
]
EXPECTED = [(key, question, context, (Gold(text, int(start)),)) for key, question, context, text, start in ROWS]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(text, reader=read_examples):
        (tmp_path / "table").write_bytes(text.encode())
        return reader(tmp_path / "table")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + table([HEADER, *ROWS]),
        table([HEADER, *ROWS], dialect="excel-tab"),
        "sep=;\n" + table([HEADER, *ROWS], delimiter=";", quoting=csv.QUOTE_ALL),
        table([["Questions"], [], HEADER, ROWS[0], [""] * 5, HEADER, ROWS[1], []]),
        table([["", "ID", " Question ", "Passage", "Answer", "Answer Start"], *(["0", *row, ""] for row in ROWS)]),
        table(row[::-1] for row in [HEADER, *ROWS]),
    ],
    ids=["excel", "tabs", "semicolons", "title-and-gaps", "headings", "order"],
)
def test_tables_as_spreadsheets_save_them(read, text):
    assert [(e.id, e.question, e.context, e.answers) for e in read(text)] == EXPECTED


@pytest.mark.parametrize(
    "cell",
    [
        '{"text": ["Ada", "rang"], "answer_start": [0, 4]}',
        "[{'text': 'Ada', 'answer_start': 0}, {'text': 'rang', 'answer_start': 4}]",
        "{'text': array(['Ada', 'rang'], dtype=object), 'answer_start': array([0, 4], dtype=int32)}",
    ],
)
def test_answers_that_a_data_frame_wrote_into_one_cell(read, cell):
    (example,) = read(table([["question", "context", "answers"], ["Who?", "Ada rang.", cell]]))
    assert example.answers == (Gold("Ada", 0), Gold("rang", 4))


def test_an_empty_answer_cell_is_impossible_only_if_marked(read):
    text = "question,context,answer,is_impossible\nWho?,Ada,Ada,FALSE\nWhen?,Ada,,TRUE\nWhy?,Ada,,\n"
    assert [e.impossible for e in read(text)] == [False, True, False]
    with pytest.raises(InputError, match="'3' has no gold answer.*is_impossible"):
        read(text, read_scorable)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question;text\nWho?;Ada\n", "no column named 'context'. Line 1 has: 'question', 'text'"),
        ("question,context\nWho?,Ada rang, twice\n", "line 2: 3 cells"),
        ('question,context\nWho?,"Ada\nrang"\nWhy?,"Ada\nHow?,Bo\n', "line 4: a quoted cell"),
        ("question,context\nWho?,Ada\nWhy?,\n", "line 3: the context cell is empty"),
        ("question,context,answer,answer_text\n", "'answer' and 'answer_text'"),
        ("question,context,is_impossible\nWho?,Ada,maybe\n", "line 2: is_impossible is 'maybe'"),
        ("question,context,reply\nWho?,Ada,Ada\n", "column named 'answers' or 'answer_text'"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, read_scorable)


def test_squad_2_in_parquet(tmp_path):
    answers = [{"text": ["Ada"], "answer_start": [0]}, {"text": [], "answer_start": []}]
    columns = {"title": ["A", "B"], "question": ["Who?", "Why?"], "context": ["Ada"] * 2, "answers": answers}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "t.parquet")
    examples = read_scorable(tmp_path / "t.parquet")
    assert [(e.article, e.answers, e.impossible) for e in examples] == [
        ("A", (Gold("Ada", 0),), False),
        ("B", (), True),
    ]
