import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from support import record, write_records

from qa.analysis.comparison import paired_interval, report_page
from qa.analysis.explanation import explain
from qa.analysis.figures import learning_curves
from qa.history import best_record, read_history
from qa.preprocess.errors import InputError
from qa.preprocess.squad import read_scorable

MARKUP = "Ada <script>document.body.remove()</script> rang <b id=x>the</b> bell &amp; {{ 7*7 }}"


@pytest.fixture
def runs(trained, tmp_path):
    write_records(tmp_path / "dev.jsonl", [record("a", f"Who? {MARKUP}", MARKUP), record("b", "When?")])
    for name, answers in ("one", {"a": "Ada", "b": "Ada rang"}), ("$two <i>", {"a": MARKUP[4:], "b": "Ada rang"}):
        (shutil.copytree(trained, tmp_path / name) / "dev-prediction.json").write_text(json.dumps(answers))
    return [str(tmp_path / "one"), str(tmp_path / "$two <i>")]


def test_bootstrap_matches_the_normal_interval():
    differences = np.random.default_rng(0).normal(1, 10, 2500)
    margin = 1.96 * differences.std() / 50
    assert paired_interval(differences) == pytest.approx(differences.mean() + np.array([-margin, margin]), abs=0.04)


def test_report_values(runs, tmp_path):
    page = report_page(runs, read_scorable(tmp_path / "dev.jsonl")).decode()
    assert "<td>who</td><td>1</td><td>100.0</td><td>0.0</td>" in page
    assert "<td>when</td><td>1</td><td>66.7</td><td>66.7</td>" in page
    assert "-50.00 F1" in page


def test_report_on_the_bundled_model_and_squad_2(runs, tmp_path):
    dev = write_records(tmp_path / "v2.jsonl", [record("a"), record("b", "When?", answers=[])])
    (tmp_path / "one" / "dev-prediction.json").write_text('{"a": "bell", "b": ""}')
    page = report_page([runs[0], "bundled"], read_scorable(dev)).decode()
    assert "<td>who</td><td>1</td><td>0.0</td><td>100.0</td>" in page
    assert "<td>no answer</td><td>1</td><td>100.0</td>" in page
    (tmp_path / "one" / "dev-prediction.json").write_text('{"a": "bell"}')
    with pytest.raises(InputError, match="another dataset"):
        report_page(runs[:1], read_scorable(dev))


def test_a_history_that_starts_at_epoch_0(tmp_path):
    trained = {"loss": 3, "train_em": 1, "train_f1": 2, "validation_em": 40, "validation_f1": 50}
    records = [{"epoch": 0, "validation_em": 30, "validation_f1": 50}, {"epoch": 1} | trained, {"epoch": 2} | trained]
    history = read_history(write_records(tmp_path / "metrics.jsonl", records).parent)
    assert [best_record(part)["epoch"] for part in (history, history[1:])] == [0, 2]
    loss, _, exact = learning_curves({"run": history}).axes
    assert loss.lines[0].get_xydata().tolist() == [[1, 3], [2, 3]]
    assert exact.lines[0].get_xydata().tolist() == [[0, 30], [1, 40], [2, 40]]
    write_records(tmp_path / "metrics.jsonl", [{"epoch": 1}])
    with pytest.raises(InputError, match="metrics.jsonl: damaged"):
        read_history(tmp_path)


def test_explanation_shows_what_the_reader_computed(trained, reader):
    context = "The lamp burned paraffin until 1952."
    view = explain(str(trained), "What burned?", context)
    assert view["answer"].text == reader.answer("What burned?", context).text
    assert "".join(token["gap"] + token["text"] for token in view["tokens"]) == context
    assert sum(token["start"] for token in view["tokens"]) == pytest.approx(1)
    assert [sum(token["to_question"]) for token in view["tokens"]] == pytest.approx([1] * 7)
    assert not view["reread"]


def test_explanation_shows_what_was_reread():
    filler = "Rain fell on the square all day, and the market closed early. " * 12
    view = explain("bundled", "What did the lamp burn?", f"{filler}The lamp burned paraffin until 1952. {filler}")
    assert view["answer"].text == "paraffin"
    assert any("The lamp burned paraffin until 1952." in stretch for stretch in view["reread"])
    assert sum(map(len, view["reread"])) < len(filler) / 2


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_markup_stays_text_in_a_browser(bidaf, runs, tmp_path):
    bidaf("report", *runs, "--dev_file=dev.jsonl")
    bidaf("explain", f"--question={MARKUP}", f"--context={MARKUP}", f"--model={runs[1]}", "--model=bundled")
    quiet = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
    browser = ["chromium", "--headless", f"--user-data-dir={tmp_path / 'profile'}", *(f"--{f}" for f in quiet.split())]
    if os.geteuid() == 0:
        browser.append("--no-sandbox")
    for page in "report.html", "explain.html":
        command = [*browser, "--dump-dom", (tmp_path / page).as_uri()]
        dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
        assert not {"script", "b", "i"} & set(re.findall(r"<(\w+)", dom))
        assert "Ada &lt;script&gt;document.body.remove()&lt;/script&gt; rang" in re.sub(r"<[^>]*>", "", dom)
        assert "{{ 7*7 }}" in dom
        assert 'src="data:image/png' in dom
