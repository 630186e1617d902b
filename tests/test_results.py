"""The published results: their records, and the tables made from them."""

import json
import re

import numpy as np
import pytest
from msgspec.structs import asdict
from support import ROOT, SAMPLE_TEST, SINGLE, finish, start_python

import qa
from qa.metrics import evaluate
from qa.preprocess.squad import read_scorable
from qa.presets import PRESETS
from qa.storage import read_model
from scripts.card_tables import CARD, with_scores
from scripts.result_records import BUNDLED_RECORD, Record, read_record, write_record
from scripts.result_rows import ROWS, run_name
from scripts.result_tables import read_records, with_tables


def test_every_preset_has_a_row():
    assert {row.preset for row in ROWS.values()} == set(PRESETS) - {"reread"}  # which the model card reports


def test_records_are_of_todays_presets():
    expected = {run_name(name, seed): row.config(seed) for name, row in ROWS.items() for seed in row.seeds}
    for folder in (ROOT / "results").glob("*-seed*"):
        record = read_record(folder)
        settings = {name: value for name, value in asdict(expected[folder.name]).items() if value is not None}
        assert settings.items() <= asdict(record.config).items(), folder.name
        assert record.history[-1]["epoch"] == record.config.epochs
        assert record.dev.shape == (11_873 if "squad2" in folder.name else 10_570, 2)


def test_records_have_their_papers_decoder():
    assert [ROWS[name].papers_decoder() for name in ("filtered", "conv", "bidaf")] == ["swap", "ordered", "ordered"]
    for folder in (ROOT / "results").glob("*-seed*"):
        decoders = json.loads((folder / "dev-scores.json").read_text())["decoders"]
        assert list(decoders) == ["bounded", ROWS[folder.name.rpartition("-seed")[0]].papers_decoder()], folder.name


def test_the_page_shows_the_records():
    page = (ROOT / "docs" / "results.md").read_text("utf-8")
    assert with_tables(page, read_records(ROOT / "results")) == page


def test_the_readme_shows_the_records():
    records, readme = read_records(ROOT / "results"), (ROOT / "README.md").read_text("utf-8")
    rows = re.findall(r"(?m)^\|[^|`]*`(\w+)`[^|]*\| ([\d.]+) \| ([\d.]+) \|$", readme)
    assert len(rows) >= 4
    for name, *scores in rows:
        assert scores == [f"{score:.1f}" for score in np.mean([run.dev.mean(0) for run in records[name]], 0)], name


def test_the_model_card_shows_the_bundled_models_record():
    assert json.loads(BUNDLED_RECORD.read_text())["model"] == read_model("bundled").fingerprint
    assert with_scores(CARD.read_text("utf-8")) == CARD.read_text("utf-8")


def test_the_readme_shows_the_bundled_models_record():
    dev, readme = json.loads(BUNDLED_RECORD.read_text())["dev"], (ROOT / "README.md").read_text("utf-8")
    for label, name in [
        ("The bundled reader", "SQuAD 1.1 dev"),
        ("The same with `--noreread`", "SQuAD 1.1 dev, with `--noreread`"),
    ]:
        assert "| {} | {em:.1f} | {f1:.1f} |".format(label, **dev[name]) in readme
    assert "{f1:.1f} F1 on SQuAD 2.0".format(**dev["SQuAD 2.0 dev"]) in " ".join(readme.split())


def test_a_record_keeps_the_score_and_no_text(trained, tmp_path):
    examples = read_scorable(SAMPLE_TEST)
    write_record(trained, tmp_path, examples, "swap", "a laptop")
    answers = qa.load(trained, runtime=SINGLE).answer_many((e.question, e.context) for e in examples)
    official = evaluate(examples, {e.id: answer.text for e, answer in zip(examples, answers, strict=True)})
    assert read_record(tmp_path).dev.mean(0) == pytest.approx([official["exact_match"], official["f1"]], abs=0.01)
    kept = "".join(path.read_text() for path in tmp_path.iterdir())
    assert not any(example.question in kept or f'"{example.id}"' in kept for example in examples)


def test_tables_give_means_spreads_and_paired_gains():
    def run(name, seed, validation_f1, dev_f1):
        history = [
            {"epoch": 1.0, "validation_em": 30, "validation_f1": validation_f1, "seconds": 1},
            {"epoch": 2.0, "validation_em": 99, "validation_f1": 0, "seconds": 90},
        ]
        dev = np.array([[100, dev_f1], [0, dev_f1]])
        return Record(ROWS[name].config(seed), history, "CPU", dev, dev / 2)

    records = {name: [] for name in ROWS}
    records["baseline-short"] = [run("baseline-short", seed, 50 + 2 * seed, 60 + seed) for seed in range(3)]
    records["filtered-short"] = [run("filtered-short", 0, 51, 57), run("filtered-short", 2, 57, 61)]
    tables = (
        "| The papers' runs |\n\n| On SQuAD 2.0 |\n\n| Other runs |\n|---|\n| old |\n\nBetween\n| With the filter |"
    )
    page = with_tables(f"Before\n{tables}\n\nAfter", records)
    scores = "30.0 / 52.0 ± 2.0 | 50.0 / 61.0 ± 1.0 | 25.0 / 30.5 ± 0.5"
    assert f"| `baseline` | {scores} | 2 | 0, 1, 2 | glove.6B.100d | CPU | 1.5 |" in page
    assert page.endswith("| `filtered` | 2 | 0, 2 | +2.0 ± 1.4 | -2.0 ± 1.4 | -2.0 to -2.0 |\n\nAfter")
    assert "| `filtered --filter=sum` | not measured |" in page
    assert "old" not in page


def test_measuring_and_fitting_do_not_need_the_report_extra():
    modules = "benchmarks.documents, benchmarks.reader_quality, scripts.make_vectors, scripts.train_bundled"
    finish(start_python("-c", f"import sys; sys.modules.update(matplotlib=None, jinja2=None); import {modules}"))
