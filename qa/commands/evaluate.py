"""Score PREDICTIONS against DATASET, and print what the official script does: SQuAD 2.0's if some question
has no answer, and otherwise 1.1's {"exact_match": ..., "f1": ...}. Either file may be - for standard input."""

import gc
import json
import sys

from absl.flags import FlagValues

from qa.metrics import evaluate
from qa.preprocess.errors import InputError
from qa.preprocess.files import Content, read_file
from qa.preprocess.squad import Example, parse_examples, parse_predictions


def define(flags: FlagValues) -> None:
    """There are no flags."""


def run(flags: FlagValues, dataset_path: str, predictions_path: str) -> None:
    gc.disable()  # nothing here makes cycles, and collecting would take a tenth of the time
    try:
        examples, predictions = _parse(read_file(dataset_path), read_file(predictions_path))
        unanswered = [example.id for example in examples if example.id not in predictions]
        if predictions and len(unanswered) == len(examples):
            raise InputError(f"{predictions_path}: none of its question ids is in {dataset_path}")
        for key in unanswered:
            print(f"Unanswered question {key} will receive score 0.", file=sys.stderr)
        print(json.dumps(evaluate(examples, predictions)))
    finally:
        gc.enable()


def _parse(dataset: Content, predictions: Content) -> tuple[list[Example], dict[str, str]]:
    try:
        return parse_examples(dataset, scorable=True), parse_predictions(predictions)
    except InputError as error:
        try:
            parse_predictions(dataset)
            parse_examples(predictions)
        except InputError:
            raise error from None
    raise InputError(f"The arguments are swapped: {predictions.name} is the dataset, and must come first")
