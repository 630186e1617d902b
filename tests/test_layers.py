"""Each layer against a plain NumPy reading of its equation, on one example without its padding."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, log_softmax, softmax

from qa.kernels.factored import Lookup
from qa.layers.attention import AttentionFlow, SecondAttention, SelfAttention
from qa.layers.convolutional import ConvEncoder, Convolution, GatedEncoder, PooledEncoder, QuasiRecurrent
from qa.layers.dropout import Dropout
from qa.layers.embedding import Alignment, CategoryEmbedding, CharacterCNN
from qa.layers.filtering import Filter
from qa.layers.highway import Highway
from qa.layers.masking import mask_logits
from qa.layers.normalization import EPSILON, BatchNorm, unit_rms
from qa.layers.span import Pointer, QuestionPointer, span_loss

D, T, J = 6, 7, 3
RANDOM = np.random.default_rng(0)
WORDS = RANDOM.normal(size=(12, D)).astype("float32")  # row 0, the padding, is deliberately not zero
CONTEXT = np.int32([[1, 2, 3, 4, 2, 5, 6, 0, 0], [7, 8, 9, 1, 1, 2, 3, 4, 5]])
QUESTION = np.int32([[2, 10, 11, 0, 0], [3, 4, 5, 6, 7]])
X, Q = WORDS[CONTEXT[0, :T]], WORDS[QUESTION[0, :J]]
words, context, question = map(tf.constant, (WORDS, CONTEXT, QUESTION))
x, q, x_mask, q_mask = tf.gather(words, context), tf.gather(words, question), context > 0, question > 0


def randomised(layer):
    random = np.random.default_rng(1)
    for weight in layer.trainable_variables:
        weight.assign(random.normal(0, 0.4, weight.shape))
    return layer, {name: weight.numpy() for name, weight in layer.named_weights()}


def check(batched, expected):
    np.testing.assert_allclose(np.asarray(batched)[0, : len(expected)], expected, atol=2e-5)


def dense(w, name, values):
    return values @ w[f"{name}.kernel"] + w[f"{name}.bias"]


def relu(values):
    return np.maximum(values, 0)


def convolve(w, name, values, offsets):
    zero = np.zeros(values.shape[1])
    rows = [[values[t + k] if 0 <= t + k < len(values) else zero for k in offsets] for t in range(len(values))]
    return dense(w, name, np.reshape(rows, (len(values), -1)))


@pytest.mark.parametrize("pooling", ["mean", "sum", "max"])
def test_filter(pooling):
    layer, w = randomised(Filter(pooling, max_question=4))
    sim = np.array([[a @ b / np.linalg.norm(a) / np.linalg.norm(b) for b in Q] for a in X])
    r = sim.max(1) if pooling == "max" else sim @ w["position_weights"][:J] / (J if pooling == "mean" else 1)
    check(layer(words, context, question), r[:, None])


def test_filter_gives_unknown_words_no_relevancy():
    assert not Filter("mean", 5)(words * 0, context, question).numpy().any()


def test_highway():
    layer, w = randomised(Highway(D))
    t = expit(dense(w, "gate", X))
    check(layer(x), t * relu(dense(w, "transform", X)) + (1 - t) * X)


@pytest.mark.parametrize("inputs", [x, Lookup(words, context)], ids=["by token", "by word"])
def test_convolutions(inputs):
    layer, w = randomised(ConvEncoder(D, 4, (8, 3)))
    parts = convolve(w, "convolutions.0", X, range(-3, 5)), convolve(w, "convolutions.1", X, range(-1, 2))
    check(layer(inputs, x_mask, False), relu(np.hstack(parts)))

    layer, w = randomised(GatedEncoder(D, 4, 3, dilation=2))
    value, gate = np.hsplit(convolve(w, "convolution", X, (-2, 0, 2)), 2)
    check(layer(inputs, x_mask, False), value * expit(gate))


def test_convolution_gradients_are_the_same_by_word():
    layer, _ = randomised(Convolution(D, 4, 8))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(words)
        losses = [tf.sin(layer(inputs, x_mask)) for inputs in (Lookup(words, context), tf.gather(words, context))]
    for ours, plain in zip(*(tape.gradient(loss, [words, layer.kernel.value]) for loss in losses), strict=True):
        np.testing.assert_allclose(tf.convert_to_tensor(ours), tf.convert_to_tensor(plain), atol=1e-4)


def test_pooled_encoder():
    layer, w = randomised(PooledEncoder(D, 4, 3))
    fine = relu(convolve(w, "fine", X, (-1, 0, 1)))
    coarse = relu(convolve(w, "coarse", np.array([fine[t : t + 2].max(0) for t in range(0, T, 2)]), (-1, 0, 1)))
    raised = [np.split(dense(w, "upsample", coarse[t // 2]), 2)[t % 2] for t in range(T)]
    check(layer(x, x_mask, False), fine + relu(np.array(raised)))


def test_quasi_recurrent():
    layer, w = randomised(QuasiRecurrent(D, 4, 2, max_length=9))
    halves = []
    for name, offsets, order in ("directions.0", (-1, 0), range(T)), ("directions.1", (0, 1), reversed(range(T))):
        z, f, o = np.hsplit(convolve(w, name, X, offsets), 3)
        cell, states = 0, np.zeros((T, 4))
        for t in order:
            cell = expit(f[t]) * cell + (1 - expit(f[t])) * np.tanh(z[t])
            states[t] = expit(o[t]) * cell
        halves.append(states)
    check(layer(x, x_mask, False), np.hstack(halves))


def test_batch_norm_counts_real_tokens_only():
    layer, w = randomised(BatchNorm(D, 0.95))
    real = WORDS[CONTEXT[CONTEXT > 0]]
    check(layer(x, x_mask, True), (X - real.mean(0)) / np.sqrt(real.var(0) + EPSILON) * w["scale"] + w["shift"])
    mean, variance = 0.05 * real.mean(0), 0.95 + 0.05 * real.var(0)
    check(layer(x, x_mask, False), (X - mean) / np.sqrt(variance + EPSILON) * w["scale"] + w["shift"])


@pytest.mark.parametrize("similarity", ["bilinear", "trilinear"])
def test_attention_flow(similarity):
    layer, w = randomised(AttentionFlow(D, similarity))
    if similarity == "bilinear":
        s = np.array([[h @ w["similarity.kernel"] @ u for u in Q] for h in X])
    else:
        joined = np.concatenate([w[f"similarity.{part}_weights"] for part in ("context", "question", "product")])
        s = np.array([[joined @ np.concatenate([h, u, h * u]) for u in Q] for h in X])
    attended, summary = softmax(s, axis=1) @ Q, softmax(s.max(1)) @ X
    g = np.hstack([X, attended, X * attended, X * summary])
    flow = layer(x, q, x_mask, q_mask)
    check(flow.whole(), g)

    random = np.random.default_rng(2)
    kernel, factors = (random.normal(size=shape).astype("float32") for shape in [(4 * D, 5), (2, 1, 4 * D)])
    check(flow.project(tf.constant(kernel)), g @ kernel)
    check(flow.scaled(tf.constant(factors)).whole(), g * factors[0])
    check(flow.scaled(tf.constant(factors)).project(tf.constant(kernel)), g * factors[0] @ kernel)


def test_second_attention():
    layer, w = randomised(SecondAttention(D))
    attended = softmax(X @ w["key"] @ (Q @ w["key"]).T / np.sqrt(D / 2), axis=1) @ Q
    check(layer(x, q, q_mask), relu(dense(w, "comparison", X * attended) + attended @ w["value"]))


def test_unit_rms():
    check(unit_rms(x), X / np.linalg.norm(X, axis=1, keepdims=True) * np.sqrt(D))
    assert not unit_rms(0 * x).numpy().any()


def test_self_attention():
    layer, w = randomised(SelfAttention(D))
    attention = softmax(X @ w["query"] @ (X @ w["key"]).T / np.sqrt(D / 2), axis=1)
    check(layer(x, x_mask), dense(w, "mix", attention @ X @ w["value"]))


def test_alignment():
    layer, w = randomised(Alignment(D))
    attention = softmax(relu(dense(w, "key", X)) @ relu(dense(w, "key", Q)).T / D**0.1, axis=1)
    check(layer(words, context, question), attention @ dense(w, "value", Q))


def test_word_embeddings():
    layer, w = randomised(CharacterCNN(4))
    spelling = np.int32([*b"lighthouse", *[0] * 6])
    windows = [dense(w, "window", w["table"][spelling[k : k + 5]].ravel()) for k in range(12)]
    check(layer(tf.constant([spelling]), Dropout()), relu(np.max(windows, 0)))

    layer, w = randomised(CategoryEmbedding())
    check(layer(tf.constant([[3, 50, 9]])), np.concatenate([w["tables.0"][3], w["tables.1"][50], w["tables.2"][9]]))


@pytest.mark.parametrize("for_end", [x, x * x], ids=["one modelling layer", "end layer"])
def test_pointers(for_end):
    layer, w = randomised(Pointer(D, D))
    start = np.hstack([-X, X]) @ np.r_[w["flow_kernel"][:, 0], w["start_kernel"][:, 0]]
    end = np.hstack([-X, for_end[0, :T]]) @ np.r_[w["flow_kernel"][:, 1], w["end_kernel"][:, 0]]
    check(layer(-x, x, for_end), np.c_[start, end])
    check(layer(-x, None, None), -X @ w["flow_kernel"])

    layer, w = randomised(QuestionPointer(D))
    start, end = np.split(dense(w, "conditioning", softmax(Q @ w["pooling"]) @ Q) / D**0.25, 2)
    check(layer(q, q_mask, x, for_end), np.c_[X @ start, for_end[0, :T].numpy() @ end])


def test_span_loss():
    logits = mask_logits(tf.transpose(x[..., :2], (0, 2, 1)), x_mask[:, None])
    plain = -log_softmax(X[:, 0])[2] - log_softmax(X[:, 1])[4]
    assert span_loss(logits, tf.constant([2, 0]), tf.constant([4, 0]), False)[0].numpy() == pytest.approx(plain, 1e-5)
    abstaining = -log_softmax(np.r_[X[:, 0], 0])[-1] - log_softmax(np.r_[X[:, 1], 0])[-1]
    assert span_loss(logits, tf.constant([-1, 0]), tf.constant([-1, 0]), True)[0].numpy() == pytest.approx(
        abstaining, 1e-5
    )


@pytest.mark.parametrize("per_element", [False, True])
def test_dropout(per_element):
    ones = tf.ones((50, 4, 200))
    drop, again = (Dropout(0.2, tf.constant([1, 2]), per_element=per_element) for _ in range(2))
    first, second = drop(ones).numpy(), drop(ones).numpy()
    assert set(np.unique(first)) == {0, 1.25}
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert (first[:, 0] == first[:, 1]).all() != per_element
    assert (first != second).any()
    np.testing.assert_array_equal(again(ones), first)
