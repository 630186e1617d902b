"""What every preset must do."""

import numpy as np
import pytest
import tensorflow as tf
from keras.src.backend.tensorflow import rnn as keras_rnn
from scipy.special import log_softmax, softmax
from support import SINGLE, all_windows, first_shard, small

import qa
from qa.backend import PADDING
from qa.config import changed
from qa.models.building import build_for_vectors
from qa.models.weights import get_arrays
from qa.preprocess.batching import Batcher, Padding
from qa.preprocess.tokens import tokenize_pairs
from qa.preprocess.windows import covering_windows
from qa.presets import PRESETS
from qa.training.feeding import Sharder
from qa.training.step import make_stepper

# The presets left out differ from another only in a size, but for `reread`, which has its own tests.
VARIANTS = {name: small(name) for name in PRESETS if not name.startswith(("hidden150", "glove300", "reread"))} | {
    "as the authors coded it": small(
        "filtered", filter="sum", shared_encoder=False, dropout_at="inputs", dropout_mask="element"
    )
}


def windows_and_batcher(config, dataset, vectors):
    return all_windows(config, dataset)[::7], Batcher(dataset.corpus, vectors, config)


def tensors(batch):
    return {name: tf.constant(array) for name, array in batch.items()}


@pytest.mark.parametrize("config", VARIANTS.values(), ids=VARIANTS)
def test_overfits_and_ignores_padding(config, dataset, vectors):
    config = changed(config, dropout=0.01)  # enough to run that code, too little to stop memorising
    windows, batcher = windows_and_batcher(config, dataset, vectors)
    stepper = make_stepper(config, vectors.width, SINGLE)
    shard, model = Sharder(config, batcher, PADDING, 1, range(1), 1), stepper.model
    before = get_arrays(model)
    assert len(before) == len(model.weights)
    for number in range(200):
        gradients = stepper.accumulate(shard(number, windows).passes)
        stepper.apply(gradients.values, (5.0 if config.optimizer == "adadelta" else 0.01) * min(1, 2 - number / 100))
        if number == 10:  # past the symmetric start, and before the logits grow large
            assert [name for name, array in get_arrays(model).items() if (array == before[name]).all()] == []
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
    batch, model = batcher(windows[:1], Padding()), build_for_vectors(config, vectors.width, SINGLE)
    w = get_arrays(model)

    def bilstm(stack, values):
        return stack.blocks[1](values[None], mask=np.ones((1, len(values)), bool))[0].numpy()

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
    model, batch = build_for_vectors(config, vectors.width, SINGLE), tensors(first_shard(config, dataset, vectors))
    logits, (start, end) = np.array([member(batch) for member in model.members]), batch["spans"].numpy().T
    assert not np.allclose(*logits)
    np.testing.assert_allclose(model(batch), logits.mean(0), rtol=1e-6)
    log_p = log_softmax(np.pad(logits, [(0, 0)] * 3 + [(0, 1)]), axis=3)  # with the choice to abstain
    rows = np.arange(len(start))
    entropy = -(log_p[:, rows, 0, start] + log_p[:, rows, 1, end]).mean()
    assert model.training_loss(batch, batch["spans"]).numpy() == pytest.approx(entropy, 1e-5)


def test_millers_loss_adds_unsquared_norms(dataset, vectors):
    config = small("conv", dropout=0, norm_penalty=0.01)
    model, batch = build_for_vectors(config, vectors.width, SINGLE), tensors(first_shard(config, dataset, vectors))
    log_p, (start, end) = log_softmax(model(batch, training=True), axis=2), batch["spans"].numpy().T
    rows = np.arange(len(start))
    entropy = -(log_p[rows, 0, start] + log_p[rows, 1, end]).mean()
    norms = sum(np.linalg.norm(weight.numpy()) for weight in model.trainable_variables)
    assert model.training_loss(batch, batch["spans"]).numpy() == pytest.approx(entropy + 0.01 * norms, 1e-5)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("filtered", {"filter_widths": (3,)}),
        ("qrnn", {"filter_widths": (2, 3)}),
        ("baseline", {"batch_norm_decay": 0.5}),
        ("conv", {"crop_tokens": 20}),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(name, changes):
    with pytest.raises(qa.InputError, match=f"would ignore {next(iter(changes))}"):
        qa.preset(name, **changes)


def test_abstaining_is_a_setting_of_its_own():
    assert qa.preset("baseline", abstain=True).can_abstain
    assert qa.preset("best", distractors=0).can_abstain
    assert not qa.preset("baseline").can_abstain
    with pytest.raises(qa.InputError, match="distractors need abstain"):
        qa.preset("best", abstain=False)


def test_cudnn_preconditions(dataset, vectors):
    config = small("end_lstm", max_context=30)
    model = build_for_vectors(config, vectors.width, changed(SINGLE, lstm_kernel="keras"))
    for stack in model.encoder, model.modelling, model.end_modelling:
        for lstm in stack.blocks[1].forward_layer, stack.blocks[1].backward_layer:
            assert lstm.recurrent_dropout == 0
            assert keras_rnn._do_lstm_arguments_support_cudnn(
                lstm.activation, lstm.recurrent_activation, lstm.unroll, lstm.use_bias
            )
    pairs = [("", "A passage."), ("zzz?", ""), ("\u200b", "zzz yyy")] + [
        (e.question, e.context) for e in dataset.examples
    ]
    corpus, passage_of = tokenize_pairs(pairs)
    windows, batcher = covering_windows(corpus, passage_of, 30, 5), Batcher(corpus, vectors, config)
    for some in windows, windows[:3]:  # the second leaves a replica with only filler
        for shard in Sharder(config, batcher, Padding(8, 4, 4), 4, range(4), 1)(0, some).passes[0]:
            for name in "context", "question":
                keras_rnn._assert_valid_mask(tf.constant(shard[name] > 0))
