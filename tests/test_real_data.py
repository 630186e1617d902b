"""These skip unless BIDAF_TEST_DATA names a folder with the real files."""

import json

import numpy as np
import pytest
from support import finish, start_python

import qa
from qa.backend import PADDING
from qa.metrics import evaluate, score_answer
from qa.preprocess.batching import Batcher
from qa.preprocess.dataset import load_dataset
from qa.preprocess.splits import validation_split
from qa.preprocess.squad import read_scorable
from qa.preprocess.vectors import UNKNOWN, load_vectors
from qa.training.plan import Plan


@pytest.mark.parametrize(
    ("system", "exact_match", "f1", "unanswered"),
    [
        ("bert-ensemble", 86.20624408703878, 92.19557978351145, 0),
        ("match-lstm", 67.63481551561021, 76.75556184979695, 0),
        ("logistic-regression", 40.14191106906339, 50.98153647324461, 13),
    ],
)
def test_official_scores(real_data, system, exact_match, f1, unanswered):
    out, err = finish(
        start_python("evaluate.py", real_data / "dev-v1.1.json", real_data / f"predictions/{system}.json")
    )
    assert json.loads(out) == pytest.approx({"exact_match": exact_match, "f1": f1}, abs=1e-9, rel=0)
    assert len(err.splitlines()) == unanswered


def test_the_train_file(real_data, cache):
    dataset = load_dataset(real_data / "train-v1.1.json", cache)
    corpus, examples = dataset.corpus, dataset.examples
    first, last = (corpus.bounds[dataset.passage_of][:, None] + dataset.spans).T
    spans = zip(examples, corpus.starts[first], corpus.ends[last], strict=True)
    assert np.mean([score_answer(e.context[a:b], [e.answers[0].text])[0] for e, a, b in spans]) >= 0.995

    config, held_out = qa.preset("baseline", epochs=1), validation_split(examples, 0.05)
    plan = Plan(config, dataset, ~held_out)
    assert dataset.answer_limit(17) == 17
    assert 0.05 <= held_out.mean() < 0.06
    assert len(plan.windows) + len(plan.left_out) + held_out.sum() == 87_599

    vectors = load_vectors(str(real_data / "glove.6B.50d.txt"), cache, cache)
    assert (vectors.lookup(corpus.words)[1][corpus.ids] != UNKNOWN).mean() > 0.99
    batcher = Batcher(corpus, vectors, config)
    for _, windows in plan.batches(0):
        batch = batcher(windows, PADDING)
        for mask in batch["context"] > 0, batch["question"] > 0:  # as cuDNN requires
            assert mask[:, 0].all()
            assert (mask[:, :-1] >= mask[:, 1:]).all()


def test_the_bundled_model_keeps_its_score(real_data):
    examples = read_scorable(real_data / "dev-v1.1.json")[::10]
    answers = qa.load().answer_many((e.question, e.context) for e in examples)
    assert evaluate(examples, {e.id: answer.text for e, answer in zip(examples, answers, strict=True)})["f1"] > 87
