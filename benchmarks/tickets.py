"""Generated repair tickets: a kind of text that the bundled reader has never seen, to fine-tune on."""

import json
import random
from pathlib import Path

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
