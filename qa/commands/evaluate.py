"""Score PREDICTIONS against DATASET as SQuAD v1.1 does, and print {"exact_match": ..., "f1": ...}."""

import gc
import json
import sys

from absl.flags import FlagValues

from qa.metrics import evaluate
from qa.preprocess.errors import InputError
from qa.preprocess.squad import read_predictions, read_scorable


def define(flags: FlagValues) -> None:
    """There are no flags."""


def run(flags: FlagValues, dataset_path: str, predictions_path: str) -> None:
    gc.disable()  # nothing here makes cycles, and collecting would take a tenth of the time
    try:
        examples, predictions = read_scorable(dataset_path), read_predictions(predictions_path)
        unanswered = [example.id for example in examples if example.id not in predictions]
        if predictions and len(unanswered) == len(examples):
            raise InputError(f"{predictions_path}: none of its question ids is in {dataset_path}")
        for key in unanswered:
            print(f"Unanswered question {key} will receive score 0.", file=sys.stderr)
        print(json.dumps(evaluate(examples, predictions)))
    finally:
        gc.enable()
