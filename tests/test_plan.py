import numpy as np
import pytest
from support import record, small, write_records

from qa.preprocess.dataset import load_dataset
from qa.presets import preset
from qa.training.plan import Plan


def plan(config, dataset):
    return Plan(config, dataset, np.ones(len(dataset.examples), bool))


def test_staircase_decay(dataset):
    schedule = plan(preset("baseline", batch_size=25), dataset)
    assert [schedule.rate(step) for step in (0, 2, 3, 6)] == pytest.approx([1e-3, 1e-3, 9e-4, 8.1e-4])


def test_warmup_and_cooldown(dataset):
    config = preset("baseline", batch_size=6, epochs=10, learning_rate=1, rate_decay=1, warmup_steps=10, cooldown=0.5)
    assert [plan(config, dataset).rate(step) for step in (0, 9, 50, 75, 99)] == pytest.approx([0.1, 1, 1, 0.5, 0.02])


def test_each_epoch_has_every_example_in_a_new_order(dataset):
    schedule = plan(small("baseline", epochs=2), dataset)
    steps = [windows["example"].tolist() for _, windows in schedule.batches(0)]
    assert sorted(sum(steps[:4], [])) == sorted(sum(steps[4:], [])) == list(range(60))
    assert steps[:4] != steps[4:]
    assert [windows["example"].tolist() for _, windows in schedule.batches(5)] == steps[5:]


def test_only_the_first_epochs_are_cropped(dataset):
    schedule = plan(small("baseline", epochs=2, cropped_epochs=1, crop_tokens=20, batch_size=60), dataset)
    first, second = (np.sort(windows, order="example") for _, windows in schedule.batches(0))
    assert set(first["length"]) == {20}
    assert second.tolist() == schedule.windows.tolist()
    assert (first["first"] + first["start"] == second["first"] + second["start"]).all()


def test_late_answers_are_counted_or_kept(dataset):
    clipped = plan(small("baseline", max_context=40), dataset)
    late = {example.id for example, (_, end) in zip(dataset.examples, dataset.spans, strict=True) if end >= 40}
    assert clipped.left_out == dict.fromkeys(late, "the answer does not fit within max_context (40 tokens)")
    assert len(clipped.windows) == 60 - len(late) < 60
    assert len(plan(small("baseline", max_context=40, long_passages="window"), dataset).windows) == 60


def test_distractors_never_hold_the_answer(tmp_path):
    records = [record(i, f"Q{i}?", f"Bell {i} was rung by N{i % 2}", f"N{i % 2}", None) for i in range(40)]
    dataset = load_dataset(write_records(tmp_path / "d.jsonl", records), tmp_path)
    batches = plan(small("baseline", distractors=0.25, epochs=1), dataset).batches(0)
    windows, corpus = np.concatenate([windows for _, windows in batches]), dataset.corpus
    assert (windows["start"] < 0).sum() == 10
    for window in windows:
        last_word = corpus.words[corpus.ids[window["first"] + window["length"] - 1]]
        assert (last_word == f"N{window['example'] % 2}") == (window["start"] >= 0)
