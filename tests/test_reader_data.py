"""The training questions that the bundled model's recipe makes by rule."""

import random

from support import SAMPLE_TRAIN, record, write_records

from qa.preprocess.golds import Gold
from qa.preprocess.squad import Example, read_scorable
from scripts.question_variants import Forger, as_people_type
from scripts.reader_data import TRAIN, VALIDATION, write_reader_data

CONTEXT = "It was a dry year. In 1874 the mayor rang the bell. Nobody came."
EXAMPLE = Example("a", "Who rang the bell in 1874?", CONTEXT, (Gold("the mayor", CONTEXT.index("the mayor")),))
OTHER = Example("b", "Who rang twice?", "A priest rang twice.", (Gold("A priest", 0),))


def test_a_changed_fact_leaves_no_answer():
    made = Forger([EXAMPLE], random.Random(0)).unanswerable(EXAMPLE)
    assert (made.impossible, made.answers, made.context) == (True, (), CONTEXT)
    assert made.question.startswith("Who rang the bell in 18")
    assert "1874" not in made.question


def test_every_variant_keeps_its_answer_at_its_offset():
    rng = random.Random(0)
    forger = Forger([EXAMPLE, OTHER], rng)
    misled = list(filter(None, (forger.misleading(EXAMPLE) for _ in range(60))))
    assert len({example.answers[0].start for example in misled}) == 2
    assert all(e.context.count("rang the bell") == 2 and e.context.count("1874") == 1 for e in misled)
    typed = [as_people_type(example, rng) for example in misled * 20]
    assert {"who rang bell 1874?", "who rang the bell in 1874?"} <= {example.question for example in typed}
    assert all(e.context.lower()[e.answers[0].start - 5 :].startswith("1874 the mayor") for e in typed)


def test_validation_articles_are_in_no_training_file(tmp_path):
    first = read_scorable(SAMPLE_TRAIN)
    none = {"answers": [], "is_impossible": True}
    second = [record(e.id, f"Never {e.question}", e.context, title=e.title) | none for e in first]
    queries = [record(n, context=f"Ada rang {n} bells.", title=f"Page {n}") for n in range(200)]
    files = (write_records(tmp_path / name, records) for name, records in [("second", second), ("queries", queries)])
    write_reader_data(SAMPLE_TRAIN, *files, tmp_path)
    train, validation = (read_scorable(tmp_path / name) for name in (TRAIN, VALIDATION))
    assert any(example.impossible for example in validation)
    assert not {example.title for example in train} & {example.title for example in validation}
    assert 150 < len({e.title for e in train + validation if e.title.startswith("Page")}) < 185  # the rest are the test
