import io
import json
import sys

import numpy as np
import pytest
from document_files import pdf_bytes
from support import finish, start_python

import qa
from qa.answering.pipeline import call_pipeline
from scripts.fit_ranking import MISSING, fit_softmax, make_trials

TOWER = "The mill is old.\nMaud Ferrier built the tower in 1874. It is tall."
WHO, WHEN, ELSEWHERE = "Who built the tower?", "When was the tower built?", "What is the capital of Peru?"


@pytest.fixture(scope="module")
def bundled():
    return qa.load()


@pytest.fixture
def ask(bidaf, bundled, tmp_path, monkeypatch):
    monkeypatch.setattr("qa.commands.flags.load_reader", lambda flags: bundled)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "tower.txt").write_text(TOWER)
    (tmp_path / "notes" / "ferry.pdf").write_bytes(
        pdf_bytes([[(700, 10, "Welcome aboard.")], [(700, 16, "Fares"), (670, 10, "A ferry ticket costs 4 crowns.")]])
    )

    def run(*arguments, stdin="", **options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        return bidaf("ask", "--cache_dir=cache", *arguments, **options)

    return run


def test_search_gives_sourced_answers(bundled):
    documents = qa.Documents({"mill": "Tom Arkle built the mill in 1790.", "tower": TOWER})
    answers = bundled.search(WHO, documents, k=8)
    best = answers[0]
    assert (best.text, best.source, best.line, best.page, best.found) == ("Maud Ferrier", "tower", 2, None, True)
    assert all(answer.context[answer.start : answer.end] == answer.text for answer in answers)
    assert [answer.score for answer in answers] == sorted((answer.score for answer in answers), reverse=True)
    assert len({answer.text for answer in answers}) == len(answers) > 3
    assert bundled.search(WHO, documents, k=1) == [best]
    assert not any(bundled.search(question, documents)[0].found for question in (ELSEWHERE, "?"))


def test_copies_of_a_passage_do_not_split_its_score(bundled):
    copies = qa.Documents({"a": TOWER, "b": TOWER, "c": TOWER + " It is red."})
    best, second = bundled.search(WHO, copies, k=2)
    assert (best.text, best.found) == ("Maud Ferrier", True)
    assert second.text != best.text


@pytest.mark.parametrize(
    ("question", "text", "message"), [(" ", "A", "empty"), ("a" * 2001, "A", "limit"), (WHO, "", "no text")], ids=len
)
def test_search_refuses_bad_input(bundled, question, text, message):
    with pytest.raises(qa.InputError, match=message):
        bundled.search(question, qa.Documents({"a": text}))


def test_fitting_recovers_known_weights():
    chance, weights = np.random.default_rng(0), np.array([1.5, -0.5])
    groups = [chance.normal(size=(chance.integers(2, 6), 2)) for _ in range(2000)]
    draws = [rows @ weights + chance.gumbel(size=len(rows)) for rows in groups]  # the maximum follows the softmax
    assert fit_softmax(groups, [draw == draw.max() for draw in draws]) == pytest.approx(weights, abs=0.12)


def test_the_ranking_is_fitted_on_all_held_out_questions_of_a_small_file(tmp_path):
    def article(number):
        question = {"id": str(number), "question": f"Who built mill{number}?", "answers": [{"text": "Ada"}]}
        return {"title": f"mill{number}", "paragraphs": [{"context": f"Ada built mill{number}.", "qas": [question]}]}

    (tmp_path / "train.json").write_text(json.dumps({"data": [article(number) for number in range(200)]}))
    trials = list(make_trials(tmp_path / "train.json"))
    assert all(trial.hits for trial in trials)
    for setting, has_its_passage in ("All train articles", True), (MISSING, False), ("Three paragraphs", True):
        own = [trial for trial in trials if trial.setting == setting]
        retrieved = [any(trial.example.context in hit.passage.text for hit in trial.hits) for trial in own]
        assert retrieved == [has_its_passage] * 10  # 5% of 200


def test_ask_shows_the_sentence_and_its_place(ask, tmp_path):
    (tmp_path / "notes" / "bad\x1b[2J.pdf").write_text("not a PDF")
    out, err = ask("--question=How much does a ferry ticket cost?", "notes")
    assert out.splitlines()[1:] == ["    A ferry ticket costs [4 crowns].", "    notes/ferry.pdf, page 2 (Fares)"]
    assert err == "notes/bad\ufffd[2J.pdf: skipped: it is damaged, or not a PDF\n"
    assert ask(f"--question={ELSEWHERE}", "notes").out.startswith("No answer was found. The best guess is:\n")


@pytest.mark.parametrize(
    ("arguments", "stdin"),
    [
        (["notes"], f"\ufeff{WHO}\r\n\r\n{WHEN}"),
        ([f"--context={TOWER}"], f"{WHO}\n{WHEN}\n"),
        ([f"--question={WHO}", f"--question={WHEN}", "-", "notes/ferry.pdf"], TOWER),
        (["--context_file=notes/tower.txt", "--context_file=notes/ferry.pdf"], f"{WHO}\n{WHEN}"),
    ],
)
def test_ask_answers_every_question(ask, arguments, stdin):
    lines = ask("--json", *arguments, stdin=stdin).out.splitlines()
    assert [json.loads(line)[0]["text"] for line in lines] == ["Maud Ferrier", "1874"]


def test_ask_prompts_at_a_terminal_and_survives_a_bad_question(ask, bidaf, monkeypatch):
    typed = io.StringIO(f"{'a' * 2001}\n{WHO}\n")
    typed.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", typed)
    out, err = bidaf("ask", "--cache_dir=cache", "notes")
    assert out.startswith(f"{WHO}\nMaud Ferrier  (score")
    assert (err.count("? "), "the limit is 2,000" in err) == (3, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-"], "both a document and the questions"),
        (["--question=Who?", "-"], "No document with readable text"),
        (["--question=Who?", "--context=a", "notes"], "not both"),
        (["--question=Who?", "--context=a", "--context=b"], "one --context"),
        (["--question=Who?", "absent"], "absent: No such file"),
    ],
)
def test_ask_refuses_what_it_would_have_to_drop(ask, arguments, message):
    assert message in ask(*arguments, fails=True).err


def test_explain_refuses_a_second_question(bidaf):
    assert "one --question" in bidaf("explain", "--question=A?", "--question=B?", "--context=C", fails=True).err


def test_ask_starts_without_the_format_libraries():
    script = "import sys, qa.commands.ask, qa.answering.reader; print(*sys.modules)"
    loaded = set(finish(start_python("-c", script))[0].split())
    assert not loaded & {"docx", "lxml", "markdown_it", "pypdfium2", "Stemmer", "w3lib"}


def test_the_pipeline_call_has_transformers_shapes(bundled):
    who = {"answer": "Maud Ferrier", "start": 17, "end": 29, "score": pytest.approx(bundled.answer(WHO, TOWER).score)}
    record = {"question": WHO, "context": TOWER}
    for result in bundled(**record), bundled(record), bundled([record]), bundled(WHO, TOWER, doc_stride=64):
        assert result == who
    for results in (
        bundled(question=[WHO, WHEN], context=TOWER),
        bundled(question=[WHO, WHEN], context=[TOWER, TOWER]),
        bundled([record, record | {"question": WHEN}]),
    ):
        assert [result["answer"] for result in results] == ["Maud Ferrier", "1874"]
    assert [len(results) for results in bundled([record, record], top_k=2)] == [2, 2]
    assert bundled(**record, max_answer_len=1)["answer"] in ("Maud", "Ferrier")


def test_the_pipeline_call_gives_an_empty_answer_only_when_asked():
    class Doubtful:
        def top_answers_many(self, pairs, k, max_answer):
            return [[qa.Answer("mill", 4, 8, 0.25, found=False)]]

    assert call_pipeline(Doubtful(), WHO, TOWER)["answer"] == "mill"
    empty = call_pipeline(Doubtful(), WHO, TOWER, handle_impossible_answer=True)
    assert empty == {"answer": "", "start": 0, "end": 0, "score": 0.75}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"context": ""}, ValueError, "context"),
        ({"question": [WHO, WHEN], "context": [TOWER]}, ValueError, "2 questions but 1"),
        ({"top_k": 0}, ValueError, "top_k"),
        ({"top_kk": 2}, TypeError, "top_kk"),
    ],
)
def test_the_pipeline_call_refuses_bad_arguments(bundled, options, error, message):
    with pytest.raises(error, match=message):
        bundled(**{"question": WHO, "context": TOWER} | options)
