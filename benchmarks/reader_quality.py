"""What the model card reports. It is recorded in results/bundled.json, from which `make results` writes the card.

Usage: python -m benchmarks.reader_quality [dev] [tuning] [travel --folder=DIR]

For `travel`, the folder holds natural-questions-train.json, policyqa-dev.json and covidqa.json.
"""

import argparse
import json
import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

import qa
from benchmarks.tickets import write_tickets
from qa.metrics import calibration_error, score_answer, score_questions
from qa.preprocess.sources import Sources
from qa.preprocess.squad import Example, is_squad_2, read_scorable
from qa.storage import read_model
from scripts.reader_data import natural_questions_part
from scripts.result_records import BUNDLED_RECORD

Rows = Iterator[tuple[str, dict[str, float]]]


def measure(reader: Any, examples: Sequence[Example]) -> dict[str, float]:
    """For the calibration error, an answer is right if it matches the first gold answer exactly."""
    answers = reader.answer_many([(e.question, e.context) for e in examples])
    abstain, pairs = is_squad_2(examples), list(zip(examples, answers, strict=True))
    texts = {e.id: a.text if a.found or not abstain else "" for e, a in pairs}
    exact, f1 = 100 * np.mean(score_questions(examples, texts), axis=0)
    right = [bool(e.answers) and score_answer(a.text, [e.answers[0].text])[0] for e, a in pairs]
    error = calibration_error([answer.score for answer in answers], right)
    found = 100 * np.mean([answer.found for answer in answers])
    return {"questions": len(examples), "em": exact, "f1": f1, "found": found, "calibration_error": error}


def dev_rows(reader: qa.Reader, dev: Sequence[Example]) -> Rows:
    yield "SQuAD 1.1 dev", measure(reader, dev)
    yield "SQuAD 1.1 dev, with `--noreread`", measure(qa.load(reread=False), dev)
    yield "SQuAD 2.0 dev", measure(reader, read_scorable(Sources(dev_file="squad2.0").dev_path()))

    chance, passages = random.Random(0), defaultdict(dict)
    for example in dev:
        passages[example.article][example.context] = None

    def others(example: Example, count: int) -> list[str]:
        return chance.sample([text for text in passages[example.article] if text != example.context], count)

    def elsewhere(example: Example) -> str:
        return chance.choice(list(passages[chance.choice([key for key in passages if key != example.article])]))

    for name, change in {
        "Every third question of 1.1 dev": lambda e: {},
        "With no question mark": lambda e: {"question": e.question.replace("?", "")},
        "In lower case": lambda e: {"question": e.question.lower()},
        "With both changes": lambda e: {"question": e.question.lower().replace("?", "")},
        "Among four other passages": lambda e: {"context": "\n\n".join(chance.sample([e.context, *others(e, 4)], 5))},
        "On another passage of its article": lambda e: {"context": others(e, 1)[0]},
        "On a passage of another article": lambda e: {"context": elsewhere(e)},
    }.items():
        yield name, measure(reader, [replace(example, **change(example)) for example in dev[::3]])


def tuning_rows(reader: qa.Reader, dev: Sequence[Example]) -> Rows:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tickets = read_scorable(write_tickets(folder / "test.jsonl", 100, seed=1))
        yield "Generated repair tickets", measure(reader, tickets)
        sources = {"train_file": write_tickets(folder / "train.jsonl", 100, seed=0), "cache_dir": folder}
        qa.train(qa.fine_tuning("bundled"), folder / "run", init_from="bundled", **sources)
        tuned = qa.load(folder / "run")
        yield "The same, after fine-tuning on 300 others", measure(tuned, tickets)
        yield "Every third question of 1.1 dev, after that", measure(tuned, dev[::3])


def travel_rows(reader: qa.Reader, folder: Path) -> Rows:
    from benchmarks.bert_peer import BertReader

    peer, queries = BertReader(replicas=True), read_scorable(folder / "natural-questions-train.json")
    for name, examples in {
        "Natural Questions, held out": [e for e in queries if natural_questions_part(e) == "test"],
        "PolicyQA dev": read_scorable(folder / "policyqa-dev.json"),
        "COVID-QA, every fifth question": read_scorable(folder / "covidqa.json")[::5],  # whole papers are slow to read
    }.items():
        yield name, measure(reader, examples) | {"peer_f1": measure(peer, examples)["f1"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["dev", "tuning", "travel"])
    parser.add_argument("--folder", type=Path, default="data")
    options, reader, dev = parser.parse_args(), qa.load(), read_scorable(Sources().dev_path())
    record = json.loads(BUNDLED_RECORD.read_text()) if BUNDLED_RECORD.exists() else {}
    if record.get("model") != (model := read_model("bundled").fingerprint):
        record = {"model": model}
    for part in options.parts:
        if part == "tuning":
            qa.tune_process()
        measured = {"dev": dev_rows, "tuning": tuning_rows, "travel": travel_rows}[part]
        record[part] = {}
        for name, figures in measured(reader, options.folder if part == "travel" else dev):
            record[part][name] = {key: round(figure, 4) for key, figure in figures.items()}
            print(name, record[part][name], flush=True)
        BUNDLED_RECORD.write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    main()
