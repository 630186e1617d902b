import io
import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support import ROOT, SAMPLE_TEST, SAMPLE_TRAIN, finish, record, start_python, write_records

import qa
from qa.commands import COMMANDS
from qa.commands.ask import describe
from qa.config import Config
from qa.preprocess.squad import read_predictions
from qa.presets import PRESETS
from qa.training.sweep import choose_trials

CASES = ROOT / "tests" / "cases"


def test_help_and_evaluate_load_no_tensorflow(tmp_path):
    (tmp_path / "p.json").write_text('{"test-1": "the tannery", "test-2": "Lume"}')
    script = f"""
import os, sys
before = dict(os.environ)
import qa, qa.answering.reader
from qa.commands import COMMANDS, main
assert not any(main([name, "--help"]) for name in COMMANDS)
assert not main(["evaluate", "{SAMPLE_TEST}", "{tmp_path / "p.json"}"])
assert not {{"tensorflow", "keras"}} & set(sys.modules) and before == dict(os.environ)
"""
    out, err = finish(start_python("-c", script))
    assert all(f"Usage: bidaf {name} " in out for name in COMMANDS)
    assert all(f"--{name} " in out for name in Config.__struct_fields__)
    assert json.loads(out.splitlines()[-1]) == pytest.approx({"exact_match": 5, "f1": 5 * (1 + 2 / 3)})
    assert err.count("will receive score 0.") == 18


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--preset=conv"], "run_dir"),
        (["train", "--run_dir=x"], "--preset or --init_from"),
        (["train", "--run_dir=x", "--preset=conv", "--dropout=1.5"], "dropout"),
        (["train", "--run_dir=x", "--preset=conv", "--learning_rate=nan"], "learning_rate"),
        (["train", "--run_dir=x", "--preset=conv", "--epoch=2"], "Did you mean: epochs"),
        (["train", "--run_dir=x", "--preset=conv", "--train_file=absent.json"], "absent.json: No such file"),
        (["evaluate", "data.json"], "Expected DATASET PREDICTIONS"),
        (["evaluate", "answers.json", "data.json"], "swapped"),
        (["evaluate", "data.json", "answers.json"], "none of its question ids"),
        (["predict", "data.json", "./data.json"], "already named"),
        (["predict", SAMPLE_TEST, "data.json"], "left alone"),
        (["predict", "data.json", "new.json", "--details=answers.json"], "left alone"),
        (["predict", "data.json", "new.json", "--model=absent"], "absent: not a model"),
        (["ask", "--question=Who?"], "--context"),
        (["stats", "data.json", "--figure=answers.json"], "left alone"),
        (["predict", "data.json", "data.json/new.json", "--model=absent"], "cannot be written"),
        (["predict", "data.json", "-", "--details=-"], "Only one output"),
        (["explain", "--question=Who?", "--context_file=answers.json", "--out=answers.json"], "already named"),
        (["explain", "--question=Who?", "--context=Ada", "--question", "When?"], "Give one --question"),
        (["explain", "--question=Who?", "-context_file=a", "--context_file=b"], "one --context_file"),
        (["report", "bundled", "--dev_file=a", "--dev_file=b"], "--dev_file is given twice"),
        (["report"], "Expected RUN..."),
        (["sweep", "--preset=conv", "--run_dir=x", "--train_file=-"], "every trial reads it"),
        (["bundle", "--out=."], "already exists"),
        (["sweep", "--preset=conv", "--run_dir=x", "--vary=depth=1,2"], "not a setting"),
    ],
)
def test_bad_input_gets_a_short_message(bidaf, tmp_path, arguments, message):
    shutil.copy(SAMPLE_TEST, tmp_path / "data.json")
    (tmp_path / "answers.json").write_text('{"other": "x"}')
    _, err = bidaf(*arguments, fails=True)
    assert message in err
    assert len(err.splitlines()) <= 2
    assert (tmp_path / "data.json").read_bytes() == SAMPLE_TEST.read_bytes()


def test_presets_print_flags_that_rebuild_them(bidaf):
    for block, (name, (_, config)) in zip(bidaf("presets")[0].strip().split("\n\n"), PRESETS.items(), strict=True):
        flags = dict(word[2:].split("=") for word in block.split("\n", 1)[1].split())
        settings = {key: value.split(",") if key == "filter_widths" else value for key, value in flags.items()}
        assert block.startswith(f"{name}: ")
        assert qa.preset("baseline", **settings) == config


def test_predict_answers_every_id(bidaf, trained, tmp_path):
    texts = [("", "Ada rang."), ("Who?", ""), ("Who?", "long " * 2000), ("why " * 500, "🐈 café")]
    write_records(tmp_path / "in.jsonl", [{"id": i, "question": q, "context": c} for i, (q, c) in enumerate(texts)])
    for _ in range(2):  # its own output may be replaced
        bidaf("predict", "in.jsonl", "out.json", f"--model={trained}", "--details=top.json", "--top_k=2")
    answers, top = read_predictions(tmp_path / "out.json"), json.loads((tmp_path / "top.json").read_text())
    assert answers == {str(i): top[str(i)][0]["text"] for i in range(4)}
    assert top["1"] == [{"text": "", "start": 0, "end": 0, "score": 0, "found": False}]
    assert all(answers[key] for key in "023")


def test_ask(bidaf, tmp_path):
    context = "The mill is old.\r\nMaud Ferrier built the tower in 1874. It is tall."
    (tmp_path / "passage.txt").write_bytes(context.encode("utf-8-sig"))
    (tmp_path / "flags").write_text("--question=Who built the tower?\n--context_file=passage.txt\n")
    best, _ = json.loads(bidaf("ask", "--flagfile=flags", "--json", "--top_k=2")[0])
    assert (best["text"], best["start"], best["end"]) == ("Maud Ferrier", 18, 30)
    assert describe(qa.Answer(**best), context, False).endswith("\n    [Maud Ferrier] built the tower in 1874.")
    assert "\x1b" not in describe(qa.Answer("\x1b[2J", 0, 4, 1), "\x1b[2J \x1b[0m", False)


def test_stats(bidaf, tmp_path):
    write_records(tmp_path / "d.jsonl", [record("a"), record("b", text="bell", start=1), record("c", text="Bo")])
    (tmp_path / "v.txt").write_text("ada 1\nwho 1\n")
    out, _ = bidaf("stats", "d.jsonl", "--vectors=v.txt", "--max_context=3", "--figure=f.png", "--cache_dir=.")
    rows = [line.split() for line in out.splitlines()]
    assert ["answer", "end", "2.5", "1", "4", "4", "4"] in rows
    assert ["clip", "3", "100", "17", "3", "0", "0", "1"] in rows
    assert "'c': the answer is not in the passage" in out
    assert f"cover {4 / 14:.1%} of tokens" in out
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")


def test_stats_loses_only_what_training_would(bidaf, tmp_path):
    records = [
        record("late", text="bell", start=13),
        record("long", text="Ada rang the bell"),
        record("none", answers=[]),
    ]
    write_records(tmp_path / "d.jsonl", records + [record(number, text="Bo") for number in range(500)])
    (tmp_path / "flags").write_text("--max_context=100\n--vectors=absent.txt\n")
    limits = "--long_passages=window", "--max_context=3", "--max_answer=2"
    out, _ = bidaf("stats", "d.jsonl", "--flagfile=flags", *limits, "--vectors=bundled", "--cache_dir=.")
    assert ["window", "3", "100", "2", "503", "0", "1", "1"] in [line.split() for line in out.splitlines()]
    assert "1 questions have no answer" in out
    assert "and 490 more where the answer is not in the passage" in out
    assert len(out.splitlines()) < 40


def test_analysis_does_not_import_training(tmp_path):
    (tmp_path / "dev-prediction.json").write_text('{"1": "Ada"}')
    script = f"""
import sys
from qa.commands import main
assert not main(["stats", "{CASES / "table.csv"}", "--cache_dir={tmp_path}"])
assert not main(["report", "{tmp_path}", "--dev_file={CASES / "table.csv"}", "--out={tmp_path / "r.html"}"])
assert not {{"qa.training", "tensorflow"}} & set(sys.modules)
"""
    finish(start_python("-c", script))


def test_questions_without_ids_through_standard_streams(bidaf, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((CASES / "no-ids.jsonl").read_bytes())))
    out, _ = bidaf("predict", "-", "-")
    assert json.loads(out) == {"1": "Ada"}
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(out.encode())))
    assert json.loads(bidaf("evaluate", CASES / "no-ids.json", "-")[0]) == {"exact_match": 100, "f1": 100}
    assert "only once" in bidaf("evaluate", CASES / "no-ids.json", "-", fails=True)[1]


@pytest.mark.parametrize(
    ("impossible", "flags", "second"),
    [(False, [], "bell"), (False, ["--abstain"], ""), (True, [], ""), (True, ["--noabstain"], "bell")],
)
def test_abstaining(bidaf, tmp_path, monkeypatch, impossible, flags, second):
    answers = [[qa.Answer("Ada", 0, 3, 0.9, found=True)], [qa.Answer("bell", 13, 17, 0.1, found=False)]]
    monkeypatch.setattr("qa.commands.flags.load_reader", lambda _: SimpleNamespace(top_answers_many=lambda *_: answers))
    write_records(tmp_path / "d.jsonl", [record("a"), record("b", is_impossible=impossible)])
    assert json.loads(bidaf("predict", "d.jsonl", "-", *flags)[0]) == {"a": "Ada", "b": second}


def test_version(bidaf):
    assert bidaf("--version")[0] == f"bidaf {qa.__version__}\n"


def test_running_out_of_memory_is_one_line(bidaf, monkeypatch):
    monkeypatch.setattr("qa.commands.evaluate.read_file", lambda _: bytes(1 << 60))
    (line,) = bidaf("evaluate", "a", "b", fails=True)[1].splitlines()
    assert "out of memory" in line


def test_bundle_predicts_the_same(bidaf, trained, tmp_path):
    assert bidaf("bundle", f"--model={trained}", "--out=a bundle")[0].endswith(" MB\n")
    environment = {"PATH": "/usr/bin:/bin", "PYTHON": sys.executable}
    subprocess.run(["sh", "a bundle/run.sh", SAMPLE_TEST, "out.json"], cwd=tmp_path, env=environment, check=True)
    assert read_predictions(tmp_path / "out.json") == read_predictions(trained / "dev-prediction.json")
    pins = dict(line.split("==") for line in (tmp_path / "a bundle" / "requirements.txt").read_text().split())
    assert {"onnxruntime", "protobuf", "regex"} <= pins.keys()
    assert not {"tensorflow", "keras", "numba", "scipy", "pytest"} & pins.keys()
    assert {"LICENSE", "NOTICE", "MODEL_CARD.md"} <= {path.name for path in (tmp_path / "a bundle").iterdir()}


def test_sweep_survives_a_failed_trial(bidaf, vector_file, cache, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    (tmp_path / "qa.py").write_text("raise SystemExit('a file of the same name as the package')")
    data = f"--train_file={SAMPLE_TRAIN}", f"--vectors={vector_file}", f"--cache_dir={cache}", "--strategy=single"
    out, _ = bidaf("sweep", "--preset=conv", "--run_dir=s", "--max_steps=1", "--vary=hidden=0,4", "--seeds=0,1", *data)
    a, b = (json.loads(path.read_text())["validation_f1"] for path in tmp_path.glob("s/hidden=4*/metrics.jsonl"))
    assert [line.split() for line in out.splitlines()[1:]] == [
        [f"{(a + b) / 2:.2f}", f"{abs(a - b) / 2**0.5:.2f}", "2/2", "--hidden=4"],
        ["failed", "-", "0/2", "--hidden=0"],
    ]


def test_random_search_is_repeatable():
    axes = {"learning_rate": "1e-4..1e-2", "hidden": "8..64", "filter": "mean,max"}
    trials = choose_trials(axes, 200)
    assert choose_trials(axes, 5) == trials[:5]
    assert 70 < sum(qa.preset("baseline", **trial).learning_rate < 1e-3 for trial in trials) < 130
    assert len(choose_trials({"hidden": "1,2,3", "filter": "mean,max"}, 0)) == 6


def test_output_survives_an_ascii_terminal(tmp_path):
    path = write_records(tmp_path / "d.jsonl", [record("a"), record("café", text="Bo")])
    out, _ = finish(start_python("-m", "qa", "stats", path, f"--cache_dir={tmp_path}", PYTHONIOENCODING="ascii"))
    assert "'caf\\xe9': the answer is not in the passage" in out


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("words", [["--help"], ["presets"], ["ask", "--question=Who?", "--context=Ada rang."]])
def test_a_closed_pipe_ends_a_command_quietly(words, unbuffered):
    process = start_python("-m", "qa", *words, PYTHONUNBUFFERED=unbuffered)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)
