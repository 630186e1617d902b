"""What every preset must do."""

import numpy as np
import pytest
import tensorflow as tf
from keras.src.backend.tensorflow import rnn as keras_rnn
from scipy.special import log_softmax, softmax
from support import SINGLE, small

from qa.answering.reader import make_batcher
from qa.backend import PADDING
from qa.config import changed
from qa.models.bidaf import build_model
from qa.preprocess.batching import Padding
from qa.preprocess.tokens import tokenize_pairs
from qa.preprocess.windows import covering_windows
from qa.presets import PRESETS
from qa.training.plan import Plan, Sharder
from qa.training.step import make_stepper

VARIANTS = {name: small(name) for name in PRESETS} | {
    "as the authors coded it": small(
        "filtered", filter="sum", shared_encoder=False, dropout_at="inputs", dropout_mask="element"
    )
}


def windows_and_batcher(config, dataset, vectors):
    plan = Plan(config, dataset, np.ones(len(dataset.examples), bool))
    return plan.windows[::7], make_batcher(config, dataset.corpus, vectors)


def tensors(batch):
    return {name: tf.constant(array) for name, array in batch.items()}


@pytest.mark.parametrize("config", VARIANTS.values(), ids=VARIANTS)
def test_overfits_and_ignores_padding(config, dataset, vectors):
    config = changed(config, dropout=0.01)  # enough to run that code, too little to stop memorising
    windows, batcher = windows_and_batcher(config, dataset, vectors)
    stepper = make_stepper(config, vectors.width, SINGLE)
    shard, model = Sharder(config, batcher, PADDING, 1, range(1), 1), stepper.model
    before = model.get_arrays()
    assert len(before) == len(model.weights)
    for number in range(200):
        gradients = stepper.accumulate(shard(number, windows).passes)
        stepper.apply(gradients.values, (5.0 if config.optimizer == "adadelta" else 0.01) * min(1, 2 - number / 100))
        if number == 10:  # past the symmetric start, and before the logits grow large
            assert [name for name, array in model.get_arrays().items() if (array == before[name]).all()] == []
            assert_padding_is_ignored(model, batcher, windows)
    best = model(tensors(batcher(windows, Padding()))).numpy().argmax(2)
    assert best.tolist() == [[window["start"], window["end"]] for window in windows]


def assert_padding_is_ignored(model, batcher, windows):
    together = model(tensors(batcher(windows, Padding()))).numpy()
    row = windows["length"].argmin()
    length = windows["length"][row]
    for padding in Padding(), Padding(rows=3, context=101, question=33, words=500):
        alone = model(tensors(batcher(windows[[row]], padding))).numpy()
        np.testing.assert_allclose(alone[0, :, :length], together[row, :, :length], atol=1e-4, rtol=0)
        assert softmax(alone[0], axis=1)[:, length:].sum() == 0


def test_the_filtered_model_follows_the_paper(dataset, vectors):
    config = small("filtered")
    windows, batcher = windows_and_batcher(config, dataset, vectors)
    batch, model = batcher(windows[:1], Padding()), build_model(config, vectors.width, SINGLE)
    w = model.get_arrays()

    def bilstm(stack, values):
        return stack.blocks[0].stock(values[None])[0].numpy()

    x, q = batch["vectors"][batch["context"][0]], batch["vectors"][batch["question"][0]]
    r = 3 * (x @ q.T / np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(q, axis=1))).mean(1, keepdims=True)
    h, u = bilstm(model.encoder, r * x), bilstm(model.encoder, q)
    s = h @ w["attention.similarity.kernel"] @ u.T
    attended = softmax(s, axis=1) @ u
    g = np.hstack([h, attended, h * attended, h * (softmax(s.max(1)) @ h)])
    output = np.vstack([w["pointer.flow_kernel"], np.hstack([w["pointer.start_kernel"], w["pointer.end_kernel"]])])
    np.testing.assert_allclose(
        model(tensors(batch))[0], (np.hstack([g, bilstm(model.modelling, g)]) @ output).T, atol=1e-6
    )


def test_members_learn_alone_and_answer_together(dataset, vectors):
    config = small("best", dropout=0)
    windows, batcher = windows_and_batcher(config, dataset, vectors)
    ((shard,),) = Sharder(config, batcher, PADDING, 1, range(1), 1)(0, windows).passes
    model, batch = build_model(config, vectors.width, SINGLE), tensors(shard)
    logits, rows = np.array([member(batch) for member in model.members]), np.arange(len(windows))
    assert not np.allclose(*logits)
    np.testing.assert_allclose(model(batch), logits.mean(0), rtol=1e-6)
    log_p = log_softmax(np.pad(logits, [(0, 0)] * 3 + [(0, 1)]), axis=3)  # with the choice to abstain
    entropy = -(log_p[:, rows, 0, shard["start"]] + log_p[:, rows, 1, shard["end"]]).mean()
    assert model.loss(batch, batch["seed"]).numpy() == pytest.approx(entropy, 1e-5)


def test_millers_loss_adds_unsquared_norms(dataset, vectors):
    config = small("conv", dropout=0, norm_penalty=0.01)
    windows, batcher = windows_and_batcher(config, dataset, vectors)
    ((shard,),) = Sharder(config, batcher, PADDING, 1, range(1), 1)(0, windows).passes
    model, batch = build_model(config, vectors.width, SINGLE), tensors(shard)
    log_p, rows = log_softmax(model.read(batch, batch["seed"]).logits, axis=2), np.arange(len(windows))
    entropy = -(log_p[rows, 0, shard["start"]] + log_p[rows, 1, shard["end"]]).mean()
    norms = sum(np.linalg.norm(weight.numpy()) for weight in model.trainable_variables)
    assert model.loss(batch, batch["seed"]).numpy() == pytest.approx(entropy + 0.01 * norms, 1e-5)


@pytest.mark.parametrize("name", ["filtered", "conv", "fast"])
@pytest.mark.parametrize(
    ("other", "tolerance"), [({"lstm_kernel": "keras"}, 1e-4), ({"precision": "bfloat16"}, 0.15)], ids=["keras", "bf16"]
)
def test_kernels_and_precisions_agree(name, other, tolerance, dataset, vectors):
    config = small(name)
    windows, batcher = windows_and_batcher(config, dataset, vectors)
    passes = Sharder(config, batcher, PADDING, 1, range(1), 1)(0, windows).passes
    usual, varied = (
        np.concatenate([np.ravel(g) for g in make_stepper(config, vectors.width, runtime).accumulate(passes).values])
        for runtime in (SINGLE, changed(SINGLE, **other))
    )
    assert np.linalg.norm(usual - varied) <= tolerance * np.linalg.norm(usual)
    assert "precision" not in other or (usual != varied).any()


def test_cudnn_preconditions(dataset, vectors):
    config = small("end_lstm", max_context=30)
    model = build_model(config, vectors.width, changed(SINGLE, lstm_kernel="keras"))
    for stack in model.encoder, model.modelling, model.end_modelling:
        for lstm in stack.blocks[0].stock.forward_layer, stack.blocks[0].stock.backward_layer:
            assert lstm.recurrent_dropout == 0
            assert keras_rnn._do_lstm_arguments_support_cudnn(
                lstm.activation, lstm.recurrent_activation, lstm.unroll, lstm.use_bias
            )
    pairs = [("", "A passage."), ("zzz?", ""), ("\u200b", "zzz yyy")] + [
        (e.question, e.context) for e in dataset.examples
    ]
    corpus, passage_of = tokenize_pairs(pairs)
    windows, batcher = covering_windows(corpus, passage_of, 30, 5), make_batcher(config, corpus, vectors)
    for some in windows, windows[:3]:  # the second leaves a replica with only filler
        for shard in Sharder(config, batcher, Padding(8, 4, 4), 4, range(4), 1)(0, some).passes[0]:
            for name in "context", "question":
                keras_rnn._assert_valid_mask(tf.constant(shard[name] > 0))
