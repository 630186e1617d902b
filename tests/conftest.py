import gc
import os
from pathlib import Path

import pytest

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_NUM_INTRAOP_THREADS="1", OPENBLAS_NUM_THREADS="1")
os.environ.update(
    KERAS_BACKEND="tensorflow", CUDA_VISIBLE_DEVICES="", TF_ENABLE_ONEDNN_OPTS="1", ORT_DISABLE_TELEMETRY="1"
)

import tensorflow as tf
from hypothesis import settings
from support import SAMPLE_TEST, SAMPLE_TRAIN, SINGLE, small, write_vectors

import qa
from qa.commands import main
from qa.preprocess.dataset import load_dataset
from qa.preprocess.vectors import load_vectors

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
gc.freeze()  # tracing sets off many collections, which need not scan the imports


@pytest.fixture(scope="session", autouse=True)
def private_graph_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("graphs")
        patch.setattr("qa.answering.graphs.default_folder", lambda _: folder)
        yield folder


@pytest.fixture
def no_export(monkeypatch):
    """For tests of training that never answer: tracing a graph takes seconds."""
    monkeypatch.setattr("qa.training.loop.save_graphs", lambda *_: False)


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def dataset(cache):
    return load_dataset(SAMPLE_TRAIN, cache)


@pytest.fixture(scope="session")
def vector_file(tmp_path_factory):
    return write_vectors(tmp_path_factory.mktemp("vectors") / "vectors.txt")


@pytest.fixture(scope="session")
def vectors(vector_file, cache):
    return load_vectors(str(vector_file), cache, cache)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, vector_file, cache):
    """A finished run of a small `filtered`. Tests that change it take a copy."""
    folder = tmp_path_factory.mktemp("runs") / "filtered"
    config = small("filtered", vectors=vector_file, epochs=2, max_context=80)
    qa.train(config, folder, runtime=SINGLE, train_file=SAMPLE_TRAIN, dev_file=SAMPLE_TEST, cache_dir=cache)
    return folder


@pytest.fixture(scope="session")
def reader(trained):
    return qa.load(trained, runtime=SINGLE)


@pytest.fixture(scope="session")
def real_data():
    if "BIDAF_TEST_DATA" not in os.environ:
        pytest.skip("BIDAF_TEST_DATA is not set")
    return Path(os.environ["BIDAF_TEST_DATA"])


@pytest.fixture
def bidaf(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in an empty folder, and returns its output and its messages."""
    monkeypatch.chdir(tmp_path)
    for module in "flags", "train", "explain":
        monkeypatch.setattr(f"qa.commands.{module}.tune_process", lambda **_: None)

    def run(*arguments, fails=False):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert bool(status) == fails, output.err
        return output

    return run
