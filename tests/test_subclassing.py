"""The code of docs/changing-the-model.md, and what the page promises of it."""

import re
import shutil

import keras
import numpy as np
import pytest
from scipy.special import softmax
from support import KERAS, ROOT, SAMPLE_TRAIN, SINGLE, assert_same_arrays, small

import qa
from examples.authors_model import SETTINGS, AuthorsAttention, AuthorsModel, write_trimmed_vectors
from qa.config import changed
from qa.preprocess.vectors import load_vectors
from qa.storage import read_model


def test_the_page_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("qa.preprocess.sources.default_folder", lambda name: tmp_path / name)
    (tmp_path / "qa" / "bundled").mkdir(parents=True)
    shutil.copy(SAMPLE_TRAIN, tmp_path / "qa" / "bundled")
    page = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "changing-the-model.md").read_text(), re.DOTALL):
        exec(block, page)

    assert re.search(r"attention \(AttentionFlow\).*1,024", capsys.readouterr().out)
    first, _, last = page["history"].history["loss"]
    assert last < first
    assert not np.allclose(page["model"](page["inputs"], training=True), page["logits"])
    stored = read_model("runs/gru")
    assert stored.weights["encoder.backward_layer.cell.recurrent_kernel"].shape == (16, 3 * 16)
    assert len(stored.weights) == len(qa.build_model(page["config"], page["GruBiDAF"]).weights)

    pairs = [("Who rang the bell?", "At noon, Ada rang the bell."), ("Who?", "Ada rang.")]
    readers = qa.load("runs/gru", runtime=SINGLE), qa.load("runs/gru", runtime=KERAS, subclass=page["GruBiDAF"])
    for on_onnx, on_keras in zip(*(reader.read(pairs) for reader in readers), strict=True):
        np.testing.assert_allclose(on_onnx.logits, on_keras.logits, atol=1e-4)
    with pytest.raises(qa.InputError, match="model was GruBiDAF, not None"):
        qa.train(page["config"], "runs/gru", train_file=SAMPLE_TRAIN)
    with pytest.raises(qa.InputError, match="trained with the class GruBiDAF"):
        qa.load("runs/gru", runtime=KERAS)


class Stock(qa.BiDAF):
    """Stock layers with each kind of state: trained weights, running statistics and a random seed."""

    def __init__(self, config):
        super().__init__(config)
        layers = keras.layers.Dense(6), keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)
        self.encoder = keras.Sequential(layers)


def test_stock_layers_resume_exactly(tmp_path, vector_file, cache, no_export):
    config = small("conv", vectors=vector_file, epochs=2)
    options = {"model": Stock, "runtime": SINGLE, "train_file": SAMPLE_TRAIN, "cache_dir": cache}
    qa.train(config, tmp_path / "whole", **options)
    qa.train(changed(config, max_steps=3), tmp_path / "resumed", **options)
    qa.train(config, tmp_path / "resumed", **options)
    assert_same_arrays(*(tmp_path / name / "checkpoint.safetensors" for name in ("whole", "resumed")))
    assert any(name.endswith("moving_mean") for name in read_model(tmp_path / "whole").weights)


def test_the_class_must_suit_the_settings():
    with pytest.raises(qa.InputError, match="are for a ResidualReader"):
        qa.build_model(qa.preset("fast"), Stock)


def test_the_authors_attention_is_their_equations_on_padded_tensors():
    random, lengths, limit = np.random.default_rng(0), [(5, 2), (3, 4)], 9
    h, u = random.standard_normal((2, 5, 6), np.float32), random.standard_normal((2, 4, 6), np.float32)
    masks = (np.arange(size) < np.array(lengths)[:, [side]] for side, size in enumerate((5, 4)))
    attention = AuthorsAttention(limit)
    found = np.asarray(attention(h, u, *masks))
    for row, (tokens, words) in enumerate(lengths):
        passage, question = (np.pad(x, [(0, limit - len(x)), (0, 0)]) for x in (h[row, :tokens], u[row, :words]))
        s = passage @ attention.similarity.kernel.numpy() @ question.T
        u_tilde, h_tilde = softmax(s, axis=0) @ question, np.tile(softmax(s.max(1)) @ passage, (limit, 1))
        expected = np.hstack([passage, h_tilde, passage * u_tilde, passage * h_tilde])
        np.testing.assert_allclose(found[row, :tokens], expected[:tokens], atol=1e-5)


def test_the_authors_give_each_vector_to_one_spelling(tmp_path):
    (tmp_path / "glove.txt").write_text("the 1 0.25\ndenver 2 0.25\nnfl 3 0.25\nus 4 0.25\niphone 5 0.25\n")
    expected = {"the": 1, "The": 0, "Denver": 2, "DENVER": 0, "NFL": 3, "us": 4, "US": 0, "iPhone": 0, "zzz": 0}
    glove = load_vectors(str(tmp_path / "glove.txt"), tmp_path, tmp_path)
    write_trimmed_vectors(tmp_path / "trimmed.txt", glove, expected)
    vectors, _ = load_vectors(str(tmp_path / "trimmed.txt"), tmp_path, tmp_path).lookup(list(expected))
    assert vectors.tolist() == [[first, 0.25 if first else 0] for first in expected.values()]


def test_the_authors_model_reads_the_trimmed_vectors(tmp_path, vector_file, cache):
    trimmed, glove = tmp_path / "trimmed.txt", load_vectors(str(vector_file), tmp_path, cache)
    write_trimmed_vectors(trimmed, glove, ["lamp", "Lamp", "Tower"])
    config, run = small("baseline", **SETTINGS | {"vectors": str(trimmed)}, filter="sum", epochs=1), tmp_path / "run"
    qa.train(config, run, model=AuthorsModel, runtime=SINGLE, train_file=SAMPLE_TRAIN, cache_dir=cache)
    pairs = [("lamp?", f"The {word} rang.") for word in ("zzz", "Lamp", "Tower")]
    unknown, lamp, tower = (passage.logits for passage in qa.load(run, runtime=SINGLE).read(pairs))
    assert np.array_equal(lamp, unknown)
    assert not np.array_equal(tower, unknown)
