"""Each layer against a plain NumPy reading of its equation, on one example without its padding."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, log_softmax, softmax

from qa.forward_pass import forward_pass
from qa.kernels.factored import take_rows
from qa.layers.attention import AttentionFlow, Bilinear, SecondAttention, SelfAttention, Trilinear
from qa.layers.base import Skip
from qa.layers.convolutional import ConvEncoder, GatedEncoder, PooledEncoder, QuasiRecurrent
from qa.layers.dropout import Dropout
from qa.layers.embedding import CategoryEmbedding, CharacterCNN
from qa.layers.filtering import Filter
from qa.layers.highway import Highway
from qa.layers.masking import mask_logits
from qa.layers.normalization import EPSILON, BatchNorm, UnitRMS
from qa.layers.sequences import Alignment
from qa.layers.span import FlowPointer, Pointer, QuestionPointer, span_loss
from qa.models.weights import get_arrays

D, T, J = 6, 7, 3
RANDOM = np.random.default_rng(0)
WORDS = RANDOM.normal(size=(12, D)).astype("float32")  # row 0, the padding, is deliberately not zero
CONTEXT = np.int32([[1, 2, 3, 4, 2, 5, 6, 0, 0], [7, 8, 9, 1, 1, 2, 3, 4, 5]])
QUESTION = np.int32([[2, 10, 11, 0, 0], [3, 4, 5, 6, 7]])
X, Q = WORDS[CONTEXT[0, :T]], WORDS[QUESTION[0, :J]]
words, context, question = map(tf.constant, (WORDS, CONTEXT, QUESTION))
x, q, x_mask, q_mask = tf.gather(words, context), tf.gather(words, question), context > 0, question > 0


def randomised(layer, *arguments):
    """The layer's output and its weights, once those are random."""
    layer(*arguments)
    random = np.random.default_rng(1)
    for weight in layer.trainable_variables:
        weight.assign(random.normal(0, 0.4, weight.shape))
    return layer(*arguments), get_arrays(layer)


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
    y, w = randomised(Filter(pooling, max_question=4), x, words, context, question)
    sim = np.array([[a @ b / np.linalg.norm(a) / np.linalg.norm(b) for b in Q] for a in X])
    r = sim.max(1) if pooling == "max" else sim @ w["position_weights"][:J] / (J if pooling == "mean" else 1)
    check(y, r[:, None] * X)


def test_filter_gives_unknown_words_no_relevancy():
    assert not Filter("mean", 5)(x, words * 0, context, question).numpy().any()


def test_highway():
    y, w = randomised(Highway(), x)
    t = expit(dense(w, "gate", X))
    check(y, t * relu(dense(w, "transform", X)) + (1 - t) * X)


@pytest.mark.parametrize("factors", [None, {}], ids=["by token", "by word"])
def test_convolutions(factors):
    with forward_pass(factors=factors):
        y, w = randomised(ConvEncoder(4, (8, 3)), take_rows(words, context), x_mask)
        parts = convolve(w, "convolutions.0", X, range(-3, 5)), convolve(w, "convolutions.1", X, range(-1, 2))
        check(y, relu(np.hstack(parts)))

        y, w = randomised(GatedEncoder(4, 3, dilation=2), take_rows(words, context), x_mask)
        value, gate = np.hsplit(convolve(w, "convolution", X, (-2, 0, 2)), 2)
        check(y, value * expit(gate))


def test_pooled_encoder():
    y, w = randomised(PooledEncoder(4, 3), x, x_mask)
    fine = relu(convolve(w, "fine", X, (-1, 0, 1)))
    coarse = relu(convolve(w, "coarse", np.array([fine[t : t + 2].max(0) for t in range(0, T, 2)]), (-1, 0, 1)))
    raised = [np.split(dense(w, "upsample", coarse[t // 2]), 2)[t % 2] for t in range(T)]
    check(y, fine + relu(np.array(raised)))


def test_quasi_recurrent():
    y, w = randomised(QuasiRecurrent(4, 2, max_length=9), x, x_mask)
    halves = []
    for name, offsets, order in ("directions.0", (-1, 0), range(T)), ("directions.1", (0, 1), reversed(range(T))):
        z, f, o = np.hsplit(convolve(w, name, X, offsets), 3)
        cell, states = 0, np.zeros((T, 4))
        for t in order:
            cell = expit(f[t]) * cell + (1 - expit(f[t])) * np.tanh(z[t])
            states[t] = expit(o[t]) * cell
        halves.append(states)
    check(y, np.hstack(halves))


def test_batch_norm_counts_real_tokens_of_real_rows():
    _, w = randomised(layer := BatchNorm(0.95), x, x_mask)
    real = WORDS[CONTEXT[CONTEXT > 0]]
    normalised = layer(x, x_mask, training=True)
    check(normalised, (X - real.mean(0)) / np.sqrt(real.var(0) + EPSILON) * w["scale"] + w["shift"])
    mean, variance = 0.05 * real.mean(0), 0.95 + 0.05 * real.var(0)
    check(layer(x, x_mask), (X - mean) / np.sqrt(variance + EPSILON) * w["scale"] + w["shift"])
    with forward_pass(real_rows=tf.constant([True, False])):
        check(layer(x, x_mask, training=True), (X - X.mean(0)) / np.sqrt(X.var(0) + EPSILON) * w["scale"] + w["shift"])


@pytest.mark.parametrize("similarity", [Bilinear, Trilinear])
def test_attention_flow(similarity):
    g, w = randomised(AttentionFlow(similarity()), x, q, x_mask, q_mask)
    if similarity is Bilinear:
        s = np.array([[h @ w["similarity.kernel"] @ u for u in Q] for h in X])
    else:
        joined = np.concatenate([w[f"similarity.{part}_weights"] for part in ("context", "question", "product")])
        s = np.array([[joined @ np.concatenate([h, u, h * u]) for u in Q] for h in X])
    attended, summary = softmax(s, axis=1) @ Q, softmax(s.max(1)) @ X
    check(g, np.hstack([X, attended, X * attended, X * summary]))


def test_second_attention():
    y, w = randomised(SecondAttention(), x, q, q_mask)
    attended = softmax(X @ w["key"] @ (Q @ w["key"]).T / np.sqrt(D / 2), axis=1) @ Q
    check(y, relu(dense(w, "comparison", X * attended) + attended @ w["value"]))


def test_unit_rms():
    check(UnitRMS()(x), X / np.linalg.norm(X, axis=1, keepdims=True) * np.sqrt(D))
    assert not UnitRMS()(0 * x).numpy().any()


def test_self_attention():
    y, w = randomised(SelfAttention(), x, x_mask)
    attention = softmax(X @ w["query"] @ (X @ w["key"]).T / np.sqrt(D / 2), axis=1)
    check(y, dense(w, "mix", attention @ X @ w["value"]))


def test_alignment():
    y, w = randomised(Alignment(D), words, context, question)
    attention = softmax(relu(dense(w, "key", X)) @ relu(dense(w, "key", Q)).T / D**0.1, axis=1)
    check(y, attention @ dense(w, "value", Q))


def test_word_embeddings():
    spelling = np.int32([*b"lighthouse", *[0] * 6])
    y, w = randomised(CharacterCNN(4, Skip()), tf.constant([spelling]))
    windows = [dense(w, "window", w["table"][spelling[k : k + 5]].ravel()) for k in range(12)]
    check(y, relu(np.max(windows, 0)))

    y, w = randomised(CategoryEmbedding(), tf.constant([[3, 50, 9]]))
    check(y, np.concatenate([w["tables.0"][3], w["tables.1"][50], w["tables.2"][9]]))


@pytest.mark.parametrize("for_end", [x, x * x], ids=["one modelling layer", "end layer"])
def test_pointers(for_end):
    y, w = randomised(Pointer(Skip()), -x, x, for_end, x_mask)
    start = np.hstack([-X, X]) @ np.r_[w["flow_kernel"][:, 0], w["start_kernel"][:, 0]]
    end = np.hstack([-X, for_end[0, :T]]) @ np.r_[w["flow_kernel"][:, 1], w["end_kernel"][:, 0]]
    check(np.swapaxes(y, 1, 2), np.c_[start, end])

    y, w = randomised(FlowPointer(Skip()), -x, x, for_end, x_mask)
    check(np.swapaxes(y, 1, 2), -X @ w["flow_kernel"])

    y, w = randomised(QuestionPointer(Skip()), q, x, for_end, x_mask, q_mask)
    start, end = np.split(dense(w, "conditioning", softmax(Q @ w["pooling"]) @ Q) / D**0.25, 2)
    check(np.swapaxes(y, 1, 2), np.c_[X @ start, for_end[0, :T].numpy() @ end])


def test_span_loss():
    logits = mask_logits(tf.transpose(x[..., :2], (0, 2, 1)), x_mask[:, None])
    plain = -log_softmax(X[:, 0])[2] - log_softmax(X[:, 1])[4]
    assert span_loss(logits, tf.constant([[2, 4], [0, 0]]), False)[0].numpy() == pytest.approx(plain, 1e-5)
    abstaining = -log_softmax(np.r_[X[:, 0], 0])[-1] - log_softmax(np.r_[X[:, 1], 0])[-1]
    assert span_loss(logits, tf.constant([[-1, -1], [0, 0]]), True)[0].numpy() == pytest.approx(abstaining, 1e-5)


@pytest.mark.parametrize("per_element", [False, True])
def test_dropout(per_element):
    ones, drop = tf.ones((50, 4, 200)), Dropout(0.2, per_element=per_element)
    first, second = (drop(ones, training=True).numpy() for _ in range(2))
    assert set(np.unique(first)) == {0, 1.25}
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert (first[:, 0] == first[:, 1]).all() != per_element
    assert (first != second).any()
    assert drop(ones).numpy().min() == 1
    with forward_pass(seeds=iter([tf.constant([1, 2])] * 2)):
        np.testing.assert_array_equal(drop(ones, training=True), drop(ones, training=True))
