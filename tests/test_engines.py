"""ONNX Runtime answers as Keras does, from anywhere, without TensorFlow."""

import multiprocessing
import pickle
import shutil

import numpy as np
import onnx
import pytest
import tensorflow as tf
from support import KERAS, SAMPLE_TEST, SINGLE, finish, small, start_python

import qa
from qa.answering.decoding import Calibration
from qa.answering.graphs import graph_file, networks, read_graph
from qa.answering.keras_engine import KerasEngine
from qa.answering.onnx_engine import OnnxEngine
from qa.export import shortcuts
from qa.export.int8 import in_int8
from qa.export.tracing import traced_graph
from qa.kernels.second_opinion import with_second_opinions
from qa.models.building import build_for_vectors
from qa.models.weights import get_arrays
from qa.preprocess.batching import Batcher, Padding
from qa.preprocess.errors import InputError
from qa.preprocess.sources import BUNDLED
from qa.preprocess.squad import read_examples
from qa.preprocess.tokens import tokenize_pairs
from qa.preprocess.windows import covering_windows
from qa.presets import PRESETS
from qa.storage import StoredModel, read_model, write_weights

PAIRS = [(example.question, example.context) for example in read_examples(SAMPLE_TEST)]


def logits(reader, pairs=PAIRS):
    return np.concatenate([passage.logits for passage in reader.read(pairs)], 1)


# The presets left out differ from another only in a size, or in their number of members. `reread` has its own test.
@pytest.mark.parametrize(
    "name", [name for name in PRESETS if not name.startswith(("hidden150", "glove300", "fast", "reread"))]
)
def test_the_engines_agree(name, vectors):
    config, random = small(name), np.random.default_rng(0)
    model = build_for_vectors(config, vectors.width, SINGLE)
    for weight in model.trainable_variables:
        weight.assign(weight + random.normal(0, 0.05, weight.shape))
    stored = StoredModel(None, None, config, vectors, get_arrays(model), Calibration(), "")
    engines = OnnxEngine(traced_graph(stored, None).SerializeToString()), KerasEngine(model, vectors.width)
    longest = "Who " + "rang the bell " * 40, PAIRS[0][1] * 15
    corpus, passage_of = tokenize_pairs([("", "Ada"), longest, *PAIRS])
    windows = covering_windows(corpus, passage_of, config.max_context, config.max_question)
    assert windows[["length", "question_length"]][:2].tolist() == [(1, 1), (config.max_context, config.max_question)]
    batcher = Batcher(corpus, vectors, config)
    for some in windows[:1], windows[1:2], windows[-3:], windows:
        for padding in Padding(), engines[0].padding(len(some)):
            batch = batcher(some, padding)
            np.testing.assert_allclose(*(engine.logits(batch) for engine in engines), atol=1e-4, rtol=1e-6)


def test_the_bundled_graph_is_of_the_bundled_weights():
    stored = read_model("bundled")
    assert all(read_graph(BUNDLED, stored, network) for network in networks(stored))
    fast, exact = (reader.answer_many(PAIRS) for reader in (qa.load(), qa.load(runtime=KERAS)))
    assert sum(a.text == b.text for a, b in zip(fast, exact, strict=True)) >= len(PAIRS) - 1
    assert 0 < np.mean([abs(a.score - b.score) for a, b in zip(fast, exact, strict=True)]) < 0.08


@pytest.mark.parametrize("rows", [[0, 1, 2, 3], [0, 2], [2], [1], [3, 0, 1]])
def test_only_an_unsure_first_member_asks_the_others(rows):
    sure, unsure, none, also_unsure = [9, 0, 0], [1, 1, 0], [-9, -9, -9], [0, 2, 2]
    opinions = np.float32([sure, unsure, none, also_unsure])[:, None].repeat(2, 1)
    inputs = {"context": tf.constant(np.int32(rows)[:, None].repeat(3, 1))}

    def other(some):
        return tf.cast(tf.stack([some["context"]] * 2, 1), tf.float32)

    found = with_second_opinions(lambda _: tf.constant(opinions[rows]), [other, other], inputs)
    np.testing.assert_allclose(found, [(opinions[r] + 2 * r) / 3 if r % 2 else opinions[r] for r in rows], 1e-6)


def test_an_answer_does_not_depend_on_its_batch():
    reader, shouting = qa.load(), [(question, context.upper()) for question, context in PAIRS]
    alone = np.concatenate([logits(reader, [pair]) for pair in PAIRS], 1)
    np.testing.assert_array_equal(logits(reader, PAIRS + shouting)[:, : alone.shape[1]], alone)


def test_int8_is_used_only_where_it_is_harmless(trained, monkeypatch):
    stored = read_model(trained)
    graph = onnx.load_from_string(read_graph(trained, stored, float32=True))
    trial = shortcuts.Trial(graph, stored, PAIRS)
    divergence, changed = trial.distance(in_int8(graph, trial.limits))
    for limits in (2 * divergence, changed), (divergence / 2, changed), (2 * divergence, changed - 0.01):
        monkeypatch.setattr(shortcuts, "MAX_DIVERGENCE", limits[0])
        monkeypatch.setattr(shortcuts, "MAX_CHANGED", limits[1])
        result = shortcuts.fastest_harmless(graph, trial)
        kinds = {node.op_type for node in result.graph.node} if result else set()
        assert ("DynamicQuantizeLSTM" in kinds) == (limits == (2 * divergence, changed))


def test_a_damaged_or_stale_graph_is_never_used(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    stored, whole = read_model(run), (run / graph_file()).read_bytes()
    assert read_graph(run, stored) == whole
    (run / graph_file()).write_bytes(whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:])
    assert read_graph(run, stored) is None
    write_weights(run, {name: 2 * array for name, array in stored.weights.items()}, stored.calibration, 9)
    assert read_graph(trained, read_model(run)) is None


def test_a_graph_cannot_read_other_files(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(trained / graph_file()), "split.onnx", save_as_external_data=True, location="weights.bin")
    with pytest.raises(InputError, match="cannot load"):
        OnnxEngine((tmp_path / "split.onnx").read_bytes())


def test_answering_loads_no_backend_and_survives_a_fork():
    program = """
import multiprocessing, sys, qa
reader = qa.load(threads=2)
def ask(name):
    return reader.answer_many([("Who rang the bell?", f"At noon, {name} rang the bell. " * 60)] * 3)[0].text
print(ask("Ada"))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map(ask, ["Bo", "Cy"]))
assert not {"tensorflow", "keras", "numba", "scipy"} & set(sys.modules)
"""
    assert finish(start_python("-c", program)) == ("Ada\nBo Cy\n", "")


def test_onnx_runtime_starts_with_its_telemetry_off(tmp_path):
    """With it on, ONNX Runtime would keep a device id and a queue of events in the home folder."""
    program = """
import os, sys
del os.environ["ORT_DISABLE_TELEMETRY"]
def check(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ.get("ORT_DISABLE_TELEMETRY") == "1"
        print("checked")
sys.addaudithook(check)
import qa
qa.load().answer("Who rang?", "Ada rang.")
"""
    assert finish(start_python("-c", program, HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path)))[0] == "checked\n"
    assert not list(tmp_path.iterdir())


def test_a_reader_can_be_pickled(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    reader = qa.load(run, max_answer=2)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.starmap(reader.answer, PAIRS[:2]) == reader.answer_many(PAIRS[:2])
    stored = read_model(run)
    write_weights(run, stored.weights, Calibration(2), 9)
    with pytest.raises(qa.InputError, match="has changed"):
        pickle.loads(pickle.dumps(reader))
