"""Record finished runs in results/, and write the table in docs/results.md from what is there.

Usage: python -m scripts.results [--hardware=TEXT] [RUN_FOLDER...]
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
from absl import app, flags

from qa.process import tune_process

ROOT = Path(__file__).parent.parent
RESULTS, PAGE = ROOT / "results", ROOT / "docs" / "results.md"
_HARDWARE = flags.DEFINE_string("hardware", "", "What the runs were trained on.")

# EM / F1: He et al.'s "Val" column, and Miller's dev score.
PUBLISHED = {
    "baseline": "43.1 / 57.2",
    "filtered": "47.2 / 61.8",
    "hidden150": "29.3 / 46.2",
    "hidden150_filtered": "44.3 / 59.2",
    "glove300": "38.6 / 52.1",
    "end_lstm": "35.2 / 51.5",
    "conv": "1.2 / 13.4 (dev)",
}


def record(run: Path) -> None:
    """Keep a run's settings, its metrics, and its score on each dev question, without ids or text."""
    from preprocess.squad import read_scorable
    from qa.metrics import score_questions
    from qa.reader import load
    from qa.training.inputs import Sources

    dev, reader = read_scorable(Sources().dev_path()), load(run)
    passages = list(reader.read((example.question, example.context) for example in dev))
    scores = {}
    for kind in "bounded", "swap" if reader.scorers[0].config.encoder == "lstm" else "ordered":
        decoder = reader.decoder._replace(kind=kind)
        answers = {e.id: decoder.answers(passage, 1)[0].text for e, passage in zip(dev, passages, strict=True)}
        matches, overlaps = zip(*score_questions(dev, answers), strict=True)
        scores[kind] = {"em": list(map(int, matches)), "f1": [round(f1, 4) if f1 % 1 else int(f1) for f1 in overlaps]}
    folder = RESULTS / run.name
    folder.mkdir(parents=True, exist_ok=True)
    for name in "config.json", "metrics.jsonl":
        shutil.copyfile(run / name, folder / name)
    content = {"hardware": _HARDWARE.value, "decoders": scores}
    (folder / "dev-scores.json").write_text(json.dumps(content, separators=(",", ":")) + "\n")


def table_row(folder: Path) -> str:
    settings = json.loads((folder / "config.json").read_text())["settings"]
    history = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    dev = json.loads((folder / "dev-scores.json").read_text())
    best, name = max(reversed(history), key=lambda line: line["validation_f1"]), folder.name.rpartition("-seed")[0]
    bounded, own = (f"{100 * np.mean(s['em']):.1f} / {100 * np.mean(s['f1']):.1f}" for s in dev["decoders"].values())
    cells = [
        f"`{name}`",
        PUBLISHED.get(name, ""),
        f"{best['validation_em']:.1f} / {best['validation_f1']:.1f}",
        bounded,
        own,
        f"{history[-1]['epoch']:g}",
        settings["seed"],
        settings["vectors"],
        dev["hardware"],
        f"{history[-1]['seconds'] / 60:.1f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main(arguments: list[str]) -> None:
    from qa.presets import PRESETS

    for run in arguments[1:]:
        record(Path(run))
    columns = "Run, Published, Validation, Dev, Dev (paper's decoder), Epochs, Seed, Vectors, Hardware, Minutes"
    lines = [f"| {columns.replace(', ', ' | ')} |", "|---" * 10 + "|"]
    for name in PRESETS:
        rows = [table_row(folder) for folder in sorted(RESULTS.glob(f"{name}-*"))]
        if name in PUBLISHED and not rows:
            rows = [f"| `{name}` | {PUBLISHED[name]} | not measured |{' |' * 7}"]
        lines += rows
    table = "\n".join(lines)
    PAGE.write_text(re.sub(r"(?m)^\| Run \|.*(\n\|.*)*", lambda _: table, PAGE.read_text(), count=1))
    print(table)


if __name__ == "__main__":
    tune_process(training=False)
    app.run(main)
