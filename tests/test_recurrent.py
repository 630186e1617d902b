"""Our BiLSTM kernel against Keras's own."""

import numpy as np
import pytest
import tensorflow as tf

from qa.kernels.packed_product import multiply, pack
from qa.layers.recurrent import BiLSTM


def outputs_and_gradients(layer, x, mask, upstream):
    with tf.GradientTape() as tape:
        tape.watch(x)
        states = layer(x, mask, training=True)
    return [states, *tape.gradient(states, [x, *(w.value for w in layer.trainable_variables)], upstream)]


@pytest.mark.parametrize(
    ("lengths", "steps", "units", "scale"),
    [([1], 1, 3, 1), ([7], 7, 9, 1), ([5, 1, 9, 9, 2], 9, 20, 1), ([3, 6, 6], 8, 37, 1), ([6, 4], 6, 8, 30)],
)
def test_outputs_and_gradients_match_keras(lengths, steps, units, scale):
    random = np.random.default_rng(0)
    layer = BiLSTM(5, units, "ours")
    for weight in layer.weights:
        weight.assign(random.normal(0, 0.3, weight.shape))
    x = tf.constant(random.normal(0, scale, (len(lengths), steps, 5)), tf.float32)
    mask = tf.sequence_mask(lengths, steps)
    upstream = tf.constant(random.normal(size=(len(lengths), steps, 2 * units)), tf.float32)

    ours = outputs_and_gradients(layer, x, mask, upstream)
    np.testing.assert_allclose(layer(x, mask, training=False), ours[0], atol=1e-7)
    layer.kernel = "keras"
    for mine, stock in zip(ours, outputs_and_gradients(layer, x, mask, upstream), strict=True):
        np.testing.assert_allclose(mine, stock, atol=1e-5 * scale, rtol=1e-4)


@pytest.mark.parametrize("width", [1, 15, 16, 17, 64, 65, 100])
def test_packed_product_fills_its_rows_and_no_others(width):
    random = np.random.default_rng(width)
    matrix = random.normal(size=(7, width)).astype(np.float32)
    for rows in range(1, 10):
        left = random.normal(size=(rows, 7)).astype(np.float32)
        panels, result = pack(matrix, rows + 4)
        multiply(left, panels, result)
        np.testing.assert_allclose(result[:rows, :width], left.astype(float) @ matrix, atol=1e-5)
        assert not result[rows:].any()


def test_a_nan_is_not_hidden():
    x = tf.constant([[[np.nan]]])
    assert np.isnan(BiLSTM(1, 2, "ours")(x, tf.constant([[True]]), training=False)).all()
