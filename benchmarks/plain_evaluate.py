"""The SQuAD v1.1 metric, written directly from its definition. Usage: DATASET PREDICTIONS"""

import json
import re
import string
import sys
from collections import Counter

PUNCTUATION = set(string.punctuation)


def words(text: str) -> list[str]:
    bare = "".join(character for character in text.lower() if character not in PUNCTUATION)
    return re.sub(r"\b(a|an|the)\b", " ", bare).split()


def f1(predicted: list[str], gold: list[str]) -> float:
    shared = (Counter(predicted) & Counter(gold)).total()
    if not shared:
        return 0.0
    precision, recall = shared / len(predicted), shared / len(gold)
    return 2 * precision * recall / (precision + recall)


def score(prediction: str, golds: list[str]) -> tuple[float, float]:
    predicted, references = words(prediction), [words(gold) for gold in golds]
    return float(predicted in references), max(f1(predicted, gold) for gold in references)


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as dataset_file, open(sys.argv[2], "rb") as prediction_file:
        dataset, predictions = json.load(dataset_file), json.load(prediction_file)
    scores = [
        score(predictions[qa["id"]], [answer["text"] for answer in qa["answers"]])
        if qa["id"] in predictions
        else (0, 0)
        for article in dataset["data"]
        for paragraph in article["paragraphs"]
        for qa in paragraph["qas"]
    ]
    matches, overlaps = (100 * sum(column) / len(scores) for column in zip(*scores, strict=True))
    print(json.dumps({"exact_match": matches, "f1": overlaps}))
