"""Replicas, workers, accumulation and JAX all compute what one TensorFlow device does."""

import numpy as np
import pytest
from step_probe import assert_close, probe
from support import SAMPLE_TEST, SAMPLE_TRAIN, SINGLE, finish, small, start_python, two_workers

import qa
from qa.answering.reader import make_batcher
from qa.backend import PADDING
from qa.config import changed
from qa.preprocess.squad import read_examples, read_predictions
from qa.training.plan import Plan, Sharder
from qa.training.step import make_stepper


@pytest.fixture(scope="module")
def one_device(dataset, vectors):
    return {name: probe(name, dataset, vectors)[0] for name in ("filtered", "conv")}


@pytest.mark.parametrize("name", ["filtered", "conv"])
def test_two_logical_devices(name, one_device, dataset, vectors):
    results, replicas = probe(name, dataset, vectors, strategy="mirrored")
    assert replicas == 2
    assert_close(results, one_device[name])


def test_accumulation(one_device, dataset, vectors):
    assert_close(probe("filtered", dataset, vectors, accumulate=3)[0], one_device["filtered"])


def test_two_worker_processes(one_device, vectors, tmp_path):
    workers = [
        start_python("-m", "step_probe", tmp_path / f"{index}.npz", vectors.path, "multi_worker", TF_CONFIG=config)
        for index, config in enumerate(two_workers())
    ]
    for index, worker in enumerate(workers):
        finish(worker)
        assert_close(np.load(tmp_path / f"{index}.npz"), one_device["filtered"] | one_device["conv"])


def test_jax_without_tensorflow(one_device, trained, vectors, tmp_path):
    script = f"""
import runpy, sys
sys.modules["tensorflow"] = None
from qa.commands import main
assert not main(["predict", "{SAMPLE_TEST}", "jax.json", "--model={trained}"])
assert not main(["train", "--init_from={trained}", "--train_file={SAMPLE_TRAIN}", "--dev_file={SAMPLE_TEST}",
                 "--run_dir=run", "--max_steps=2", "--cache_dir=."])
assert main(["predict", "{SAMPLE_TEST}", "refused.json", "--model={trained}", "--lstm_kernel=ours"])
runpy.run_module("step_probe", run_name="__main__")
"""
    finish(start_python("-c", script, "jax.npz", vectors.path, "single", cwd=tmp_path, KERAS_BACKEND="jax"))
    assert_close(np.load(tmp_path / "jax.npz"), one_device["filtered"] | one_device["conv"])
    assert read_predictions(tmp_path / "jax.json") == read_predictions(trained / "dev-prediction.json")
    answers = qa.load(tmp_path / "run", runtime=SINGLE).answer_many(
        (e.question, e.context) for e in read_examples(SAMPLE_TEST)
    )
    assert [answer.text for answer in answers] == list(read_predictions(tmp_path / "run/dev-prediction.json").values())


def test_muon_with_decay_and_averaging_on_two_devices(vectors):
    config, results = small("best", hidden=4, weight_decay=0.5, weight_averaging=0.9), []
    for strategy in "single", "mirrored":
        stepper = make_stepper(config, vectors.width, changed(SINGLE, strategy=strategy))
        random, before = np.random.default_rng(0), stepper.model.get_arrays()
        shapes = [weight.shape for weight in stepper.model.trainable_variables]
        stepper.apply([np.zeros(shape, "float32") for shape in shapes], 0.1)
        for name, array in stepper.model.get_arrays().items():
            np.testing.assert_allclose(array, before[name] * (0.95 if array.ndim == 2 else 1), rtol=1e-6)
        stepper.apply([random.standard_normal(shape, "float32") for shape in shapes], 0.1)
        results.append(stepper.model_arrays())
    for name, array in results[0].items():
        np.testing.assert_allclose(results[1][name], array, atol=1e-4)


def test_gradients_do_not_depend_on_timing(dataset, vectors):
    config = small("filtered", hidden=8)
    stepper = make_stepper(config, vectors.width, changed(SINGLE, strategy="mirrored"))
    windows = Plan(config, dataset, np.ones(len(dataset.examples), bool)).windows[:3]
    step = Sharder(config, make_batcher(config, dataset.corpus, vectors), PADDING, 2, range(2), 1)(0, windows)
    assert len({b"".join(g.numpy().tobytes() for g in stepper.accumulate(step.passes).values) for _ in range(200)}) == 1


def counted(function, calls):
    return lambda first, second: calls.append(function.__name__) or function(first, second)


def test_each_function_is_traced_once(dataset, vectors, monkeypatch):
    config = small("filtered", hidden=4, epochs=2)  # several lengths, and an uneven last batch
    stepper = make_stepper(config, vectors.width, changed(SINGLE, strategy="mirrored"))
    shard = Sharder(config, make_batcher(config, dataset.corpus, vectors), PADDING, 2, range(2), 1)
    plan, traces = Plan(config, dataset, np.ones(len(dataset.examples), bool)), []
    for name in "_gradients", "_apply":
        monkeypatch.setattr(stepper, name, counted(getattr(stepper, name), traces))
    for number, windows in plan.batches(0):
        stepper.apply(stepper.accumulate(shard(number, windows).passes).values, plan.rate(number))
    assert traces == ["_gradients", "_apply"]
