"""The tables of the model card, from results/bundled.json."""

import json
from pathlib import Path

from scripts.result_records import BUNDLED_RECORD
from scripts.result_tables import with_table

CARD = Path(__file__).parent.parent / "qa" / "bundled" / "MODEL_CARD.md"

_TITLES = {"dev": "On SQuAD", "travel": "On other data", "tuning": "Before and after fine-tuning"}
_COLUMNS = {
    "questions": ("Questions", "{:,}"),
    "em": ("EM", "{:.1f}"),
    "f1": ("F1", "{:.1f}"),
    "peer_f1": ("DistilBERT's F1", "{:.1f}"),
    "found": ("Found", "{:.1f}%"),
    "calibration_error": ("Calibration error", "{:.3f}"),
}


def with_scores(card: str) -> str:
    record = json.loads(BUNDLED_RECORD.read_text())
    for part, title in _TITLES.items():
        keys = [key for key in _COLUMNS if all(key in figures for figures in record[part].values())]
        rows = [[name, *(_COLUMNS[key][1].format(row[key]) for key in keys)] for name, row in record[part].items()]
        card = with_table(card, [title, *(_COLUMNS[key][0] for key in keys)], rows)
    return card
