"""The bundled reader's training and validation files, made from SQuAD 1.1, SQuAD 2.0 and Natural Questions."""

import json
import random
from collections.abc import Sequence
from pathlib import Path

from qa.preprocess.files import PathLike, text_hash, write_bytes
from qa.preprocess.splits import validation_split
from qa.preprocess.squad import Example, read_scorable
from scripts.question_variants import Forger, as_people_type

TRAIN, VALIDATION = "reread-train.jsonl", "reread-validation.jsonl"
_VALIDATION_SHARE = 0.05  # of SQuAD 1.1: the articles that every other run holds out
_REPEATED_SHARE = 0.3  # of SQuAD 1.1, which the re-reader meets twice in its one epoch
_MISLEADING_SHARE, _UNANSWERABLE_SHARE = 0.08, 0.25  # of the questions that are tried; about half can be changed


def natural_questions_part(example: Example) -> str:
    """By the page's title: 15% for `test`, 5% for `validation` and the rest for `train`."""
    twentieth = text_hash(example.title) % 20
    return "test" if twentieth < 3 else "validation" if twentieth == 3 else "train"


def write_reader_data(squad_1: PathLike, squad_2: PathLike, natural_questions: PathLike, folder: Path) -> None:
    first, second, queries = map(read_scorable, (squad_1, squad_2, natural_questions))
    held_out = {e.title for e, held in zip(first, validation_split(first, _VALIDATION_SHARE), strict=True) if held}
    validation = [e for e in first if e.title in held_out]
    validation += [e for e in queries if natural_questions_part(e) == "validation"]
    without_answer = [e for e in second if e.title in held_out and e.impossible]

    rng = random.Random(0)
    first, second = ([e for e in examples if e.title not in held_out] for examples in (first, second))
    known = {(e.question, e.context) for e in first}  # the official 2.0 file repeats 1.1's questions
    forger = Forger(first, rng)
    train = [rng.random() < _MISLEADING_SHARE and forger.misleading(e) or e for e in first]
    train += [e for e in second if (e.question, e.context) not in known]
    train += filter(None, (forger.unanswerable(e) for e in first if rng.random() < _UNANSWERABLE_SHARE))
    queries = [e for e in queries if natural_questions_part(e) == "train" and e.title.replace(" ", "_") not in held_out]
    train += 2 * queries
    train = [as_people_type(example, rng) for example in train]
    train += [as_people_type(e, rng) for e in first if rng.random() < _REPEATED_SHARE]
    _write(folder / TRAIN, train)
    _write(folder / VALIDATION, validation + without_answer)


def _write(path: Path, examples: Sequence[Example]) -> None:
    records = (
        {
            "id": number,
            "title": e.title,
            "question": e.question,
            "context": e.context,
            "answers": [{"text": gold.text, "answer_start": gold.start} for gold in e.answers],
            "is_impossible": e.impossible,
        }
        for number, e in enumerate(examples)
    )
    write_bytes(path, "".join(f"{json.dumps(record)}\n" for record in records).encode())
