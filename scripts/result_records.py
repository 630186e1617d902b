"""What results/ keeps of a run: its settings, its metrics, and its score on each dev question, without ids or text."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qa.answering.loading import load
from qa.config import Config, Decoder, Runtime
from qa.history import METRICS, best_record, read_history
from qa.metrics import score_questions
from qa.preprocess.squad import Example
from qa.storage import read_description
from qa.training.calibration import predictions

BUNDLED_RECORD = Path(__file__).parent.parent / "results" / "bundled.json"  # benchmarks/reader_quality.py writes it
_SETTINGS, _DEV_SCORES = "config.json", "dev-scores.json"


class Record(NamedTuple):
    config: Config
    history: list[dict[str, Any]]
    hardware: str
    dev: np.ndarray  # [questions, 2]: EM and F1 in percent, with the bounded decoder
    dev_as_published: np.ndarray  # the same with the paper's decoder

    @property
    def validation(self) -> np.ndarray:
        best = best_record(self.history)
        return np.array([best["validation_em"], best["validation_f1"]])


def write_record(run: Path, folder: Path, dev: Sequence[Example], papers_decoder: Decoder, hardware: str) -> None:
    reader = load(run, runtime=Runtime(precision="float32"))
    passages = list(reader.read((example.question, example.context) for example in dev))
    scores = {}
    for kind in "bounded", papers_decoder:
        decoder = reader.decoder._replace(kind=kind)
        matches, overlaps = zip(*score_questions(dev, predictions(decoder, dev, passages)), strict=True)
        scores[kind] = {"em": list(map(int, matches)), "f1": [round(f1, 4) if f1 % 1 else int(f1) for f1 in overlaps]}
    folder.mkdir(parents=True, exist_ok=True)
    for name in _SETTINGS, METRICS:
        shutil.copyfile(run / name, folder / name)
    content = {"hardware": hardware, "decoders": scores}
    (folder / _DEV_SCORES).write_text(json.dumps(content, separators=(",", ":")) + "\n")


def read_record(folder: Path) -> Record:
    config, history = read_description(folder).settings, read_history(folder)
    dev = json.loads((folder / _DEV_SCORES).read_text())
    bounded, own = (100 * np.array([scores["em"], scores["f1"]], float).T for scores in dev["decoders"].values())
    return Record(config, history, dev["hardware"], bounded, own)
