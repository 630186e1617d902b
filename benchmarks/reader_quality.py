"""What the model card reports: dev scores, calibration, long and wrong passages, and fine-tuning.

Usage: python -m benchmarks.reader_quality [MODEL]
"""

import json
import random
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import qa
from qa.metrics import score_answer, score_questions
from qa.preprocess.sources import Sources
from qa.preprocess.squad import Example, read_scorable

# For each field of a generated repair ticket: its labels, and ways to ask for it.
FIELDS = [
    (("tech", "by", "asgn"), ("Who did the repair?", "Which technician handled it?")),
    (("cust", "for", "acct"), ("Who is the customer?", "Whose machine was it?")),
    (("rcvd", "in"), ("When did it arrive?", "On what date was it received?")),
    (("ret", "out"), ("When was it sent back?", "On what date did it leave?")),
    (("pts", "mat"), ("What did the parts cost?", "How much was spent on materials?")),
    (("lab", "wk"), ("What did the labour cost?", "How much was charged for the work?")),
]


def write_tickets(path: Path, count: int, seed: int) -> Path:
    """Terse records, unlike Wikipedia's prose. Names and values are random, and so is the fields' order."""
    chance = random.Random(seed)

    def name() -> str:
        return " ".join("".join(chance.choices(["ka", "lor", "mi", "ven", "tu", "ras"], k=2)).title() for _ in "ab")

    with open(path, "w") as file:
        for number in range(count):
            dates = [f"2019-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}" for _ in "ab"]
            values = [name(), name(), *dates, *(f"${chance.uniform(5, 400):.2f}" for _ in "ab")]
            context, starts = f"TICKET {chance.randint(1000, 9999)}", {}
            for field in chance.sample(range(len(FIELDS)), len(FIELDS)):
                context += f" | {chance.choice(FIELDS[field][0])}: "
                starts[field] = len(context)
                context += values[field]
            for field in chance.sample(range(len(FIELDS)), 3):
                question = {"id": f"{number}-{field}", "question": chance.choice(FIELDS[field][1]), "context": context}
                answers = {"text": [values[field]], "answer_start": [starts[field]]}
                print(json.dumps(question | {"answers": answers}), file=file)
    return path


def report(name: str, reader: qa.Reader, examples: Sequence[Example], contexts: Sequence[str] = ()) -> list[qa.Answer]:
    answers = reader.answer_many(
        zip((e.question for e in examples), contexts or [e.context for e in examples], strict=True)
    )
    predictions = {example.id: answer.text for example, answer in zip(examples, answers, strict=True)}
    exact, f1 = 100 * np.mean(score_questions(examples, predictions), axis=0)
    scores = [answer.score for answer in answers]
    print(f"{name}: {exact:.1f} EM, {f1:.1f} F1; mean score {np.mean(scores):.2f}, median {np.median(scores):.2f}")
    return answers


def calibration(examples: Sequence[Example], answers: Sequence[qa.Answer]) -> None:
    scores = np.array([answer.score for answer in answers])
    right = np.array([score_answer(a.text, [e.answers[0].text])[0] for e, a in zip(examples, answers, strict=True)])
    error = np.abs(np.bincount(np.minimum(scores * 10, 9).astype(int), scores - right)).sum() / len(scores)
    print(f"Against the first gold answer: expected calibration error {error:.3f}")
    matches = np.array(score_questions(examples, {e.id: a.text for e, a in zip(examples, answers, strict=True)}))[:, 0]
    print(f"The more confident half: {100 * matches[scores >= np.median(scores)].mean():.1f} EM")


def main(model: str = "bundled") -> None:
    dev, reader, chance = read_scorable(Sources().dev_path()), qa.load(model), random.Random(0)
    calibration(dev, report("Dev", reader, dev))

    by_article = defaultdict(dict)
    for example in dev:
        by_article[example.article][example.context] = None
    others = {
        context: chance.sample([other for other in article if other != context], 4)
        for article in by_article.values()
        for context in article
    }
    among = {context: "\n\n".join(chance.sample([context, *four], 5)) for context, four in others.items()}
    report("Among four other passages", reader, dev, [among[example.context] for example in dev])
    report("With another passage of the article instead", reader, dev, [others[e.context][0] for e in dev])

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tickets = read_scorable(write_tickets(folder / "test.jsonl", 100, seed=1))
        report("Tickets before fine-tuning", reader, tickets)
        train_file = write_tickets(folder / "train.jsonl", 100, seed=0)
        qa.train(qa.fine_tuning(model), folder / "run", train_file=train_file, init_from=model, cache_dir=folder)
        tuned = qa.load(folder / "run")
        report("Tickets after", tuned, tickets)
        report("Dev after", tuned, dev)


if __name__ == "__main__":
    qa.tune_process()
    main(*sys.argv[1:])
