"""Small models, files and processes for the tests."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

from qa.config import Runtime
from qa.preprocess.arrays import read_arrays
from qa.preprocess.batching import Batcher, Padding
from qa.preprocess.squad import read_examples
from qa.preprocess.tokens import tokenize
from qa.presets import preset
from qa.training.plan import Plan

ROOT = Path(__file__).parent.parent
SAMPLE_TRAIN, SAMPLE_TEST = (ROOT / "qa" / "bundled" / f"sample-{part}.json" for part in ("train", "test"))
SINGLE = Runtime(strategy="single", precision="float32")
KERAS = Runtime(engine="keras", precision="float32")


def small(name, **changes):
    config = preset(name)
    sizes = {"hidden": 4 * round(config.hidden / 32), "character_filters": min(config.character_filters, 6)}
    return preset(name, **sizes | {"batch_size": 16} | changes)


def first_shard(config, dataset, vectors, windows=None):
    """A few of the dataset's windows, as a training step gets them."""
    from qa.training.feeding import Sharder

    windows = all_windows(config, dataset)[::7] if windows is None else windows
    return Sharder(config, Batcher(dataset.corpus, vectors, config), Padding(), 1, range(1), 1)(0, windows).passes[0][0]


def all_windows(config, dataset):
    return Plan(config, dataset, np.ones(len(dataset.examples), bool)).windows


def write_vectors(path, width=24):
    examples = read_examples(SAMPLE_TRAIN) + read_examples(SAMPLE_TEST)
    words = sorted({word.lower() for word in tokenize([f"{e.question} {e.context}" for e in examples]).words} - {""})
    values = np.random.default_rng(0).normal(0, 0.5, (len(words), width)).round(4)
    rows = (" ".join([word, *map(str, row)]) + "\n" for word, row in zip(words, values, strict=True))
    path.write_text("".join(rows), encoding="utf-8")
    return path


def record(key, question="Who rang?", context="Ada rang the bell.", text="Ada", start=0, **more):
    answers = {"text": [text], "answer_start": [start]}
    return {"id": key, "question": question, "context": context, "answers": answers} | more


def write_records(path, records):
    path.write_text("".join(json.dumps(one) + "\n" for one in records))
    return path


def start_python(*arguments, cwd=ROOT, **environment):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


def assert_same_arrays(first, second):
    ours, theirs = read_arrays(first).arrays, read_arrays(second).arrays
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], name)


def two_workers():
    """TF_CONFIG for each of two workers, on free loopback ports."""
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
    return [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in range(2)]
