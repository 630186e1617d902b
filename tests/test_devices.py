"""Replicas, workers, accumulation and JAX all compute what one TensorFlow device does."""

import json

import numpy as np
import pytest
import tensorflow as tf
from step_probe import assert_close, probe
from support import KERAS, SAMPLE_TEST, SAMPLE_TRAIN, SINGLE, finish, small, start_python, two_workers

import qa
from qa.backend import PADDING
from qa.config import changed
from qa.models.weights import get_arrays
from qa.preprocess.batching import Batcher
from qa.preprocess.squad import read_examples, read_predictions
from qa.training.feeding import Sharder
from qa.training.plan import Plan
from qa.training.step import make_stepper


@pytest.fixture(scope="module")
def one_device(dataset, vectors):
    return {name: probe(name, dataset, vectors)[0] for name in ("filtered", "conv")}


@pytest.mark.parametrize("name", ["filtered", "conv"])
def test_two_logical_devices(name, one_device, dataset, vectors):
    results, replicas = probe(name, dataset, vectors, strategy="mirrored")
    assert replicas == 2
    assert_close(results, one_device[name])


def test_mirrored_strategy_itself(one_device, dataset, vectors, monkeypatch):
    """It is what several GPUs get. Each device then has its own copy of the weights and of the optimiser's state."""
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    monkeypatch.setattr("qa.training.tensorflow_step.choose_strategy", lambda *_: strategy)
    for name, expected in one_device.items():
        results, replicas = probe(name, dataset, vectors)
        assert replicas == 2
        assert_close(results, expected)


def test_an_evaluator_task_is_refused(monkeypatch):
    cluster = {"worker": ["127.0.0.1:1"], "evaluator": ["127.0.0.1:2"]}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": "evaluator", "index": 0}}))
    with pytest.raises(qa.InputError, match="a chief or a worker, not 'evaluator'"):
        make_stepper(small("conv"), 4, changed(SINGLE, strategy="multi_worker"))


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
import keras, qa
config = qa.preset("conv", vectors="{vectors.path}", hidden=4, batch_size=60)
model = qa.build_model(config)
model.compile(optimizer=keras.optimizers.Adam(0.01))
first, *_, last = model.fit(qa.batches(config, "{SAMPLE_TRAIN}", cache_dir="."), epochs=8, verbose=0).history["loss"]
assert last < 0.8 * first
runpy.run_module("step_probe", run_name="__main__")
"""
    on_jax = {"KERAS_BACKEND": "jax", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}  # compiling is most of this test's time
    finish(start_python("-c", script, "jax.npz", vectors.path, "single", cwd=tmp_path, **on_jax))
    assert_close(np.load(tmp_path / "jax.npz"), one_device["filtered"] | one_device["conv"])
    for run, predictions in (trained, "jax.json"), (tmp_path / "run", "run/dev-prediction.json"):
        answers = qa.load(run, runtime=KERAS).answer_many((e.question, e.context) for e in read_examples(SAMPLE_TEST))
        assert [answer.text for answer in answers] == list(read_predictions(tmp_path / predictions).values())


def test_muon_with_decay_and_averaging_on_two_devices(vectors):
    config, results = small("fast", hidden=4, modelling_layers=1, weight_decay=0.5, weight_averaging=0.9), []
    for strategy in "single", "mirrored":
        stepper = make_stepper(config, vectors.width, changed(SINGLE, strategy=strategy))
        random, before = np.random.default_rng(0), get_arrays(stepper.model)
        shapes = [weight.shape for weight in stepper.model.trainable_variables]
        stepper.apply([np.zeros(shape, "float32") for shape in shapes], 0.1)
        for name, array in get_arrays(stepper.model).items():
            np.testing.assert_allclose(array, before[name] * (0.95 if array.ndim == 2 else 1), rtol=1e-6)
        stepper.apply([random.standard_normal(shape, "float32") for shape in shapes], 0.1)
        results.append(stepper.state.model_arrays())
    for name, array in results[0].items():
        np.testing.assert_allclose(results[1][name], array, atol=1e-4)


def test_gradients_do_not_depend_on_timing(dataset, vectors):
    config = small("filtered", hidden=8)
    stepper = make_stepper(config, vectors.width, changed(SINGLE, strategy="mirrored"))
    windows = Plan(config, dataset, np.ones(len(dataset.examples), bool)).windows[:3]
    step = Sharder(config, Batcher(dataset.corpus, vectors, config), PADDING, 2, range(2), 1)(0, windows)
    assert len({b"".join(g.numpy().tobytes() for g in stepper.accumulate(step.passes).values) for _ in range(200)}) == 1


def counted(function, calls):
    return lambda first, second: calls.append(function.__name__) or function(first, second)


def test_each_function_is_traced_once(dataset, vectors, monkeypatch):
    config = small("filtered", hidden=4, epochs=2)  # several lengths, and an uneven last batch
    stepper = make_stepper(config, vectors.width, changed(SINGLE, strategy="mirrored"))
    shard = Sharder(config, Batcher(dataset.corpus, vectors, config), PADDING, 2, range(2), 1)
    plan, traces = Plan(config, dataset, np.ones(len(dataset.examples), bool)), []
    for name in "_gradients", "_apply":
        monkeypatch.setattr(stepper, name, counted(getattr(stepper, name), traces))
    for number, windows in plan.batches(0):
        stepper.apply(stepper.accumulate(shard(number, windows).passes).values, plan.rate(number))
    assert traces == ["_gradients", "_apply"]
