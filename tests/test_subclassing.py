"""The code of docs/changing-the-model.md, and what the page promises of it."""

import re
import shutil

import keras
import numpy as np
import pytest
from scipy.special import softmax
from support import KERAS, ROOT, SAMPLE_TRAIN, SINGLE, assert_same_arrays, small

import qa
from examples.authors_model import SETTINGS, AuthorsAttention, AuthorsModel
from qa.config import changed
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


def test_the_authors_model_sees_no_capitalised_word(tmp_path, vector_file, cache):
    config = small("baseline", **SETTINGS, vectors=vector_file, filter="sum", epochs=1)
    qa.train(config, tmp_path, model=AuthorsModel, runtime=SINGLE, train_file=SAMPLE_TRAIN, cache_dir=cache)
    pairs = [("Who rang?", f"The {word} rang.") for word in ("Lamp", "Tower", "lamp", "tower")]
    lamp, tower, small_lamp, small_tower = (p.logits for p in qa.load(tmp_path, runtime=SINGLE).read(pairs))
    assert np.array_equal(lamp, tower)
    assert not np.array_equal(small_lamp, small_tower)
