"""Train rows of the results table, record them in results/, and write the docs' tables and figures from there.

Usage: python -m scripts.results [--hardware=TEXT] [--seeds=0,1] [all | ROW...]
The same command resumes. With no rows, nothing is trained.
"""

import platform
import subprocess
import sys
from pathlib import Path

from absl import app, flags

from qa.analysis.figures import learning_curves
from qa.analysis.pages import png
from qa.preprocess.sources import Sources
from qa.preprocess.squad import read_scorable
from qa.process import core_count
from scripts.card_tables import CARD, with_scores
from scripts.result_records import write_record
from scripts.result_rows import ROWS, run_name
from scripts.result_tables import read_records, with_tables
from scripts.speed_picture import speed_picture

ROOT = Path(__file__).parent.parent
RESULTS, PAGE = ROOT / "results", ROOT / "docs" / "results.md"
_CURVE_ROWS = {"curves.png": ("baseline", "filtered", "conv"), "curves-long.png": ("conv-long",)}

_HARDWARE = flags.DEFINE_string("hardware", f"{core_count()} {platform.machine()} cores", "For the table's column.")
_SEEDS = flags.DEFINE_list("seeds", None, "Seeds to train, if not all of a row's.")


def main(arguments: list[str]) -> None:
    names = list(ROWS) if arguments[1:] == ["all"] else arguments[1:]
    if unknown := set(names) - ROWS.keys():
        sys.exit(f"No row named {unknown.pop()}. Choose all, or from {', '.join(ROWS)}.")
    runs = [(n, seed) for n in names for seed in ROWS[n].seeds if not _SEEDS.value or str(seed) in _SEEDS.value]
    failed = []
    for name, seed in runs:
        row, run = ROWS[name], ROOT / "runs" / run_name(name, seed)
        if subprocess.run([sys.executable, *row.command(run, seed)], cwd=ROOT).returncode:
            failed.append(run.name)
        else:
            dev = read_scorable(Sources(row.dataset).dev_path())
            write_record(run, RESULTS / run.name, dev, row.papers_decoder(), _HARDWARE.value)
    records = read_records(RESULTS)
    PAGE.write_text(with_tables(PAGE.read_text("utf-8"), records), "utf-8")
    for picture, rows in _CURVE_ROWS.items():
        if histories := {name: records[name][0].history for name in rows if records[name]}:
            PAGE.with_name(picture).write_bytes(png(learning_curves(histories)))
    CARD.write_text(with_scores(CARD.read_text("utf-8")), "utf-8")
    (ROOT / "docs" / "speed.png").write_bytes(png(speed_picture((ROOT / "docs" / "performance.md").read_text("utf-8"))))
    if failed:
        sys.exit(f"These runs failed, and were not recorded: {', '.join(failed)}")


if __name__ == "__main__":
    app.run(main)
