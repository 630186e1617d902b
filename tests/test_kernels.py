"""What exists for speed gives the values and the gradients of the plain arithmetic, weight by weight."""

from unittest.mock import Mock

import numpy as np
import pytest
import tensorflow as tf
from support import SINGLE, all_windows, first_shard, small

import qa
from qa.config import changed
from qa.forward_pass import forward_pass
from qa.kernels import gather_kernel
from qa.kernels.factored import convolve, project, scale_features, scale_tokens, take_rows
from qa.layers.attention import AttentionFlow, Bilinear
from qa.models.weights import named_weights
from qa.preprocess.sources import Sources
from qa.training.step import make_stepper

RANDOM, D = np.random.default_rng(0), 6


def normal(*shape):
    return tf.constant(RANDOM.normal(size=shape), tf.float32)


class SwappedFlow(AttentionFlow):
    def merge(self, h, u_tilde, h_tilde):
        return tf.concat([u_tilde, h, h * u_tilde, h * h_tilde], -1)


@pytest.mark.parametrize("steps", [9, 70])
@pytest.mark.parametrize("outputs", [2, 5])
@pytest.mark.parametrize("kind", ["words", "filtered", "filtered and dropped", "convolved", "G", "dropped G", "own G"])
def test_factored_products(kind, outputs, steps):
    rows, question = (tf.constant(RANDOM.integers(1, 12, (2, n)), tf.int32) for n in (steps, 4))
    rows, question = rows * tf.sequence_mask([steps, 5], dtype=tf.int32), question * [[1, 1, 1, 0]]
    width, flow = 4 * D if "G" in kind else D, (SwappedFlow if kind == "own G" else AttentionFlow)(Bilinear())
    table, relevancy, kept, kernel = normal(12, D), normal(2, steps, 1), normal(2, 1, width), normal(3, width, outputs)

    def product():
        x = take_rows(table, rows)
        if kind == "convolved":
            return convolve(x, rows > 0, kernel, (1, 3), dilation=2)
        if "G" in kind:
            x = flow(x, take_rows(table, question), rows > 0, question > 0)
        x = scale_tokens(x, relevancy) if "filtered" in kind else x
        return project(scale_features(x, kept) if "dropped" in kind else x, kernel[0])

    def values(**options):
        with forward_pass(**options), tf.GradientTape() as tape:
            tape.watch([table, relevancy, kernel])
            result = tf.sin(product())
        return [result, *tape.gradient(result, [table, relevancy, kernel], unconnected_gradients="zero")]

    for kernels in "keras", "ours":
        for fast, plain in zip(values(factors={}, kernels=kernels), values(), strict=True):
            np.testing.assert_allclose(tf.convert_to_tensor(fast), tf.convert_to_tensor(plain), atol=1e-3, rtol=1e-4)


def gradient_errors(config, shard, width, **other):
    """Each weight's relative error, but for those whose true gradient is zero, such as a bias before a softmax."""
    steppers = [make_stepper(config, width, runtime) for runtime in (SINGLE, changed(SINGLE, **other))]
    names = {id(weight): name for name, weight in named_weights(steppers[0].model).items()}
    usual, varied = (stepper.gradients([shard]).values for stepper in steppers)
    return {
        names[id(weight)]: np.linalg.norm(a - b) / np.linalg.norm(a)
        for weight, a, b in zip(steppers[0].model.trainable_variables, usual, varied, strict=True)
        if np.linalg.norm(a) > 1e-6
    }


@pytest.mark.parametrize("name", ["filtered", "conv", "fast"])
def test_our_kernels_agree_with_stock_operations(name, dataset, vectors, monkeypatch):
    config, compiled = small(name), Mock(wraps=gather_kernel.backward)
    monkeypatch.setattr(gather_kernel, "backward", lambda *arrays: compiled(*arrays))
    errors = gradient_errors(config, first_shard(config, dataset, vectors), vectors.width, lstm_kernel="keras")
    assert compiled.called
    assert max(errors.values()) < 1e-3, errors


@pytest.mark.parametrize("name", ["filtered", "conv", "bidaf", "fast", "conv_deep"])
def test_each_gradient_holds_in_bfloat16_on_a_full_batch(name, dataset):
    """Sums in bfloat16 go wrong only over thousands of tokens, and only in a few weights, such as biases."""
    config, vectors = qa.preset(name, vectors="bundled"), Sources().vectors("bundled")
    shard = first_shard(config, dataset, vectors, all_windows(config, dataset))
    assert shard["context"].size > 4000
    errors = gradient_errors(config, shard, vectors.width, precision="bfloat16")
    assert 0 < max(errors.values()) < 0.15, sorted(errors.items(), key=lambda item: -item[1])[:3]
