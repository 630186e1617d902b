"""Our BiLSTM kernel against Keras's own."""

import numpy as np
import pytest
import tensorflow as tf

from qa.forward_pass import forward_pass
from qa.kernels.compiling import raw
from qa.kernels.packed_product import MULTIPLIES_BFLOAT16, multiply, pack
from qa.layers.recurrent import BiLSTM


def outputs_and_gradients(layer, x, mask, upstream):
    with tf.GradientTape() as tape:
        tape.watch(x)
        states = layer(x, mask, training=True)
    return [states, *tape.gradient(states, [x, *(w.value for w in layer.trainable_variables)], upstream)]


@pytest.mark.parametrize(
    ("lengths", "steps", "units", "scale"),
    [
        ([1], 1, 3, 1),
        ([7], 7, 9, 1),
        ([5, 1, 9, 9, 2], 9, 20, 1),
        ([3, 6, 6], 8, 37, 1),
        ([6, 4], 6, 8, 30),
        ([4, 1, 3] * 13, 4, 5, 1),
    ],
)
def test_outputs_and_gradients_match_keras(lengths, steps, units, scale):
    random = np.random.default_rng(0)
    layer = BiLSTM(units)
    layer.build((None, None, 5))
    for weight in layer.weights:
        weight.assign(random.normal(0, 0.3, weight.shape))
    x = tf.constant(random.normal(0, scale, (len(lengths), steps, 5)), tf.float32)
    mask = tf.sequence_mask(lengths, steps)
    upstream = tf.constant(random.normal(size=(len(lengths), steps, 2 * units)), tf.float32)

    with forward_pass(kernels="ours"):
        ours = outputs_and_gradients(layer, x, mask, upstream)
        np.testing.assert_allclose(layer(x, mask, training=False), ours[0], atol=1e-7)
    for mine, stock in zip(ours, outputs_and_gradients(layer, x, mask, upstream), strict=True):
        np.testing.assert_allclose(mine, stock, atol=1e-5 * scale, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"] if MULTIPLIES_BFLOAT16 else ["float32"])
@pytest.mark.parametrize("width", [1, 15, 16, 17, 64, 65, 100])
def test_packed_product_fills_its_rows_and_no_others(width, dtype):
    random = np.random.default_rng(width)
    matrix, left = (random.normal(size=shape).astype(dtype) for shape in [(7, width), (20, 8)])
    panels = pack(matrix.astype(np.float32), raw(matrix))
    for rows in range(1, 20):
        result = np.zeros((20, len(panels) * panels.shape[2]), np.float32)
        multiply(raw(left), rows, panels, result)
        expected = left[:rows, :7].astype(float) @ matrix.astype(float)
        np.testing.assert_allclose(result[:rows, :width], expected, atol=1e-5)
        assert not result[rows:].any()


def test_a_nan_is_not_hidden():
    with forward_pass(kernels="ours"):
        assert np.isnan(BiLSTM(2)(tf.constant([[[np.nan]]]), tf.constant([[True]]))).all()
