import errno
import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from support import (
    ROOT,
    SAMPLE_TEST,
    SAMPLE_TRAIN,
    SINGLE,
    assert_same_arrays,
    record,
    small,
    write_records,
    write_vectors,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import qa
from qa.config import changed
from qa.history import best_record
from qa.models.weights import get_arrays
from qa.preprocess.arrays import read_arrays
from qa.preprocess.squad import read_examples, read_predictions
from qa.rounding import in_float32
from qa.storage import read_description, read_model
from qa.training.run_folder import RunFolder
from qa.training.step import make_stepper


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


@pytest.fixture
def train(trained, cache, no_export):
    """Repeats the command that made `trained`, with any changes."""

    def call(folder, train_file=SAMPLE_TRAIN, runtime=SINGLE, sources=None, **changes):
        config = changed(read_description(trained).settings, **changes)
        return qa.train(config, folder, runtime=runtime, train_file=train_file, cache_dir=cache, **sources or {})

    return call


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_run_folder(trained, vectors):
    history = lines(trained / "metrics.jsonl")
    assert [(line["epoch"], line["learning_rate"]) for line in history] == [(1, 0.001), (2, pytest.approx(0.0009))]
    events = EventAccumulator(str(trained / "tensorboard")).Reload()
    for name in "loss", "train_em", "train_f1", "validation_em", "validation_f1":
        assert [event.value for event in events.Scalars(name)] == pytest.approx([line[name] for line in history])
    best = max(reversed(history), key=lambda line: line["validation_f1"])
    assert read_arrays(trained / "model.safetensors").notes["step"] == best["step"]
    assert (trained / "vectors.safetensors").samefile(vectors.path)


def test_a_moved_run_predicts_the_same(run):
    examples = read_examples(SAMPLE_TEST)
    answers = qa.load(run).answer_many((e.question, e.context) for e in examples)
    assert [answer.text for answer in answers] == list(read_predictions(run / "dev-prediction.json").values())


def test_a_worse_epoch_keeps_the_best_model(run, trained, train):
    state, progress, best = RunFolder(run).read_checkpoint()
    best_record(progress.history)["validation_f1"] = 101
    RunFolder(run).write_checkpoint(state, progress, best)
    assert train(run, epochs=3)["step"] == best.step
    assert_same_arrays(run / "model.safetensors", trained / "model.safetensors")


def test_extending_equals_training_longer(run, train, tmp_path):
    train(run, epochs=3)
    train(tmp_path / "other", epochs=3, max_steps=5)
    train(tmp_path / "other", epochs=3)
    assert_same_arrays(run / "checkpoint.safetensors", tmp_path / "other" / "checkpoint.safetensors")
    assert [line["epoch"] for line in lines(run / "metrics.jsonl")] == [1, 2, 3]


def test_another_run_is_refused(run, train, tmp_path):
    before = {path: path.read_bytes() for path in run.iterdir() if path.is_file()}
    train(run)
    other_vectors = str(write_vectors(tmp_path / "v.txt", 8))
    for changes, message in [
        ({"dropout": 0.1}, "dropout was 0.2, not 0.1"),
        ({"epochs": 1}, "epochs was 2, not 1"),
        ({"train_file": SAMPLE_TEST}, "train_file has changed"),
        ({"vectors": other_vectors}, "vectors has changed"),
    ]:
        with pytest.raises(qa.InputError, match=message):
            train(run, **changes)
    with RunFolder(run).locked(), pytest.raises(qa.InputError, match="another process"):
        train(run)
    assert before == {path: path.read_bytes() for path in before}
    for name, message in ("checkpoint.safetensors", "no checkpoint"), ("config.json", "no config.json"):
        (run / name).unlink()
        with pytest.raises(qa.InputError, match=message):
            train(run)


def test_a_cooling_schedule_cannot_be_extended(train, tmp_path):
    train(tmp_path, cooldown=0.5, max_steps=1)
    with pytest.raises(qa.InputError, match="(?s)depends on its length.*--init_from"):
        train(tmp_path, cooldown=0.5, max_steps=2)


def test_divergence_keeps_the_last_good_checkpoint(train, tmp_path):
    with pytest.raises(qa.InputError, match="diverged"):
        train(tmp_path, runtime=changed(SINGLE, checkpoint_minutes=0), learning_rate=1e9, weight_decay=1e9)
    state, progress, _ = RunFolder(tmp_path).read_checkpoint()
    assert progress.step > 0
    assert all(np.isfinite(array).all() for array in state.values())


def test_a_full_disk_damages_nothing(run, trained, train, monkeypatch):
    def sync(descriptor):
        if os.fstat(descriptor).st_size > 10_000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="No space left.*safetensors"):
        train(run, epochs=3)
    assert sorted(os.listdir(run)) == sorted(os.listdir(trained))
    for name in "checkpoint.safetensors", "model.safetensors":
        assert_same_arrays(run / name, trained / name)


def test_ten_questions_train_and_the_unusable_are_reported(train, tmp_path):
    records = [record(i, f"Who rang {i}?") for i in range(8)] + [record("lost", text="Bo"), record("blank", " ")]
    train(tmp_path / "run", write_records(tmp_path / "ten.jsonl", records), epochs=1)
    assert lines(tmp_path / "run" / "left-out.jsonl") == [
        {"id": "lost", "reason": "the answer is not in the passage"},
        {"id": "blank", "reason": "the question is empty"},
    ]
    with pytest.raises(qa.InputError, match="2 of 3 examples are unusable.*'lost'"):
        train(tmp_path / "refused", write_records(tmp_path / "three.jsonl", records[7:]))


def test_fine_tuning_keeps_a_start_that_nothing_beats(trained, tmp_path, cache, no_export, capsys):
    config = qa.fine_tuning(trained, learning_rate=0, epochs=1)
    sources = {"train_file": SAMPLE_TEST, "validation_file": SAMPLE_TRAIN, "init_from": trained, "cache_dir": cache}
    assert qa.train(config, tmp_path, runtime=SINGLE, **sources)["epoch"] == 0
    assert "No epoch beat the starting model" in capsys.readouterr().err
    assert [line["step"] for line in lines(tmp_path / "metrics.jsonl")] == [0, 2]  # all 20 examples, none held out
    np.testing.assert_equal(read_model(tmp_path).weights, read_model(trained).weights)
    assert read_model(tmp_path).calibration != read_model(trained).calibration  # fitted on these 60 questions


def test_fine_tuning_learns_long_answers(tmp_path, cache, no_export):
    path = ROOT / "tests" / "cases" / "long-answers.jsonl"
    sources = {"train_file": path, "dev_file": path, "init_from": "bundled", "cache_dir": cache}
    skimmer = qa.fine_tuning("bundled", rereader="")  # the re-reader gets these right with no training
    assert qa.train(skimmer, tmp_path, runtime=SINGLE, **sources)["dev_em"] >= 95
    assert json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[0])["validation_em"] < 5
    settings = read_description(tmp_path).settings
    assert (settings.max_answer, settings.validation_share, settings.epochs) == (27, 0.2, 6)


def test_the_bundled_reader_is_fine_tuned_from_its_own_weights(tmp_path, cache, no_export):
    path = write_records(tmp_path / "train.jsonl", [record(i, context=f"Ada rang bell {i}.") for i in range(10)])
    config = qa.fine_tuning("bundled", epochs=1)
    qa.train(config, tmp_path / "run", runtime=SINGLE, train_file=path, init_from="bundled", cache_dir=cache)
    start, tuned = map(json.loads, (tmp_path / "run" / "metrics.jsonl").read_text().splitlines())
    assert (start["validation_em"], tuned["validation_em"], tuned["step"]) == (100, 100, 1)
    assert read_model(tmp_path / "run").weights.keys() == in_float32(read_model("bundled").weights).keys()


def test_any_preset_learns_to_abstain(tmp_path, cache, no_export):
    def unanswerable(key):
        return record(key, f"Who rang {key}?", "The bell fell.") | {"answers": [], "is_impossible": True}

    records = [record(i, f"Who rang {i}?") if i % 2 else unanswerable(i) for i in range(120)]
    path = write_records(tmp_path / "v2.jsonl", records)
    config = small("baseline", vectors="bundled", learning_rate=0.02, epochs=3)
    result = qa.train(config, tmp_path / "run", runtime=SINGLE, train_file=path, dev_file=path, cache_dir=cache)
    assert (result["validation_f1"], result["dev_f1"]) == (100, 100)
    assert read_predictions(tmp_path / "run" / "dev-prediction.json") == {str(i): "Ada" * (i % 2) for i in range(120)}
    assert read_model(tmp_path / "run").calibration.threshold != 0


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_repeating_a_finished_run_restores_its_model(run, trained, train, damage):
    damage(run / "model.safetensors")
    (run / "metrics.jsonl").unlink()
    train(run)
    assert read_model(run).fingerprint == read_model(trained).fingerprint
    assert lines(run / "metrics.jsonl") == lines(trained / "metrics.jsonl")


def test_a_running_tensorboard_sees_each_new_event(run, train):
    events, started = EventAccumulator(str(run / "tensorboard")).Reload(), time.time()
    train(run, epochs=7)
    losses = events.Reload().Scalars("loss")
    assert [event.value for event in losses] == pytest.approx([line["loss"] for line in lines(run / "metrics.jsonl")])
    assert started < losses[-1].wall_time < time.time()
    assert [event.step for event in events.Scalars("recent_loss")] == [20]


def test_training_says_what_it_runs_on(run, train, capsys, monkeypatch):
    monkeypatch.setattr("qa.training.loop.gpu_is_present", lambda: True)
    train(run)
    weights = sum(array.size for array in read_model(run).weights.values())
    assert f"{weights:,} weights in float32 on 1 CPU replica\nThis machine has a GPU that" in capsys.readouterr().err


def test_clipping_is_global_and_averaging_warms_up(vectors):
    stepper = make_stepper(small("bidaf", clip_norm=1e-5), vectors.width, SINGLE)
    before = get_arrays(stepper.model)
    for weight in stepper.model.weights:
        weight.assign(np.zeros(weight.shape))
    stepper.apply([np.ones(weight.shape, "float32") for weight in stepper.model.trainable_variables], 1.0)
    after = get_arrays(stepper.model)
    # For tiny gradients, Adadelta's first step is the gradient itself.
    assert np.linalg.norm(np.concatenate([array.ravel() for array in after.values()])) == pytest.approx(1e-5, 1e-2)
    for name, average in stepper.state.model_arrays().items():
        np.testing.assert_allclose(average, 0.1 * before[name] + 0.9 * after[name], atol=1e-7)
