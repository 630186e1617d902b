"""What a run leaves to be judged by: a record of each validation, and its answers to the dev file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qa.preprocess.errors import InputError

METRICS, DEV_PREDICTION = "metrics.jsonl", "dev-prediction.json"

_IN_EVERY_RECORD = ("epoch", "validation_em", "validation_f1")


def read_history(folder: Path) -> list[dict[str, Any]]:
    """The records of metrics.jsonl, or none if the folder has no such file."""
    path = folder / METRICS
    if not path.exists():
        return []
    try:
        history = [json.loads(line) for line in path.read_bytes().splitlines()]
        if all(isinstance(record[key], int | float) for record in history for key in _IN_EVERY_RECORD):
            return history
    except ValueError, KeyError, TypeError:
        pass
    raise InputError(f"{path}: damaged; running the run's train command again rewrites it")


def best_record(history: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The highest validation F1. The later of equals wins, but a starting model (epoch 0) has to be beaten."""
    return max(reversed(history), key=lambda record: (record["validation_f1"], record["epoch"] == 0))
