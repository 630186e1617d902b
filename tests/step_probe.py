"""One step's loss, gradients and statistics on an uneven batch. As a script, it saves them: OUT VECTORS STRATEGY."""

import sys
from pathlib import Path

import numpy as np
from support import SAMPLE_TRAIN, SINGLE, small

from qa.backend import PADDING
from qa.config import changed
from qa.preprocess.batching import Batcher
from qa.preprocess.dataset import load_dataset
from qa.preprocess.vectors import open_vectors
from qa.training.feeding import Sharder
from qa.training.plan import Plan
from qa.training.step import make_stepper


def probe(name, dataset, vectors, **runtime):
    config, runtime = small(name, dropout=0, optimizer="adadelta", clip_norm=1e-4), changed(SINGLE, **runtime)
    stepper = make_stepper(config, vectors.width, runtime)
    random = np.random.default_rng(0)
    stepper.state.start_from({k: v + 0.2 * random.random(v.shape) - 0.1 for k, v in _zeros(stepper).items()})
    windows = Plan(config, dataset, np.ones(len(dataset.examples), bool)).windows
    batcher = Batcher(dataset.corpus, vectors, config)
    shard = Sharder(config, batcher, PADDING, stepper.replicas, stepper.local_replicas, runtime.accumulate)
    results = {}
    for size in 7, 1:  # the second leaves a replica with nothing
        gradients = stepper.accumulate(shard(0, windows[::8][:size]).passes)
        results[f"{name} loss {size}"] = np.asarray(gradients.loss)
        results[f"{name} gradients {size}"] = np.concatenate([np.ravel(value) for value in gradients.values])
    before = stepper.state.model_arrays()
    results[f"{name} statistics"] = np.concatenate([np.ravel(array) for array in before.values()])
    stepper.apply(gradients.values, 1e4)  # tiny clipped gradients make Adadelta's step proportional to them
    results[f"{name} update"] = np.concatenate(
        [np.ravel(v - before[k]) for k, v in stepper.state.model_arrays().items()]
    )
    return results, stepper.replicas


def _zeros(stepper):
    return {
        name: np.full(v.shape, 0.3 if "variance" in name else 0.0) for name, v in stepper.state.model_arrays().items()
    }


def assert_close(ours, reference):
    for key, expected in reference.items():
        assert np.linalg.norm(ours[key] - expected) <= 1e-4 * np.linalg.norm(expected), key
        assert np.linalg.norm(expected) > 0


if __name__ == "__main__":
    out, vector_path, strategy = sys.argv[1:]
    if strategy == "multi_worker":
        import tensorflow as tf

        shared = tf.distribute.MultiWorkerMirroredStrategy()  # a process joins its cluster only once
        tf.distribute.MultiWorkerMirroredStrategy = lambda: shared
    data, table = load_dataset(SAMPLE_TRAIN, Path(out).parent), open_vectors(Path(vector_path))
    np.savez(
        out, **probe("filtered", data, table, strategy=strategy)[0], **probe("conv", data, table, strategy=strategy)[0]
    )
