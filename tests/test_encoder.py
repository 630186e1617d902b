"""The pretrained encoder against the hub's own graph of it, and its compiled steps against the plain ones."""

import numpy as np
import onnx
import pytest
import tensorflow as tf
from huggingface_hub import hf_hub_download

import qa
from qa.answering.onnx_engine import OnnxEngine
from qa.forward_pass import forward_pass
from qa.kernels.fused import biased_gelu, normalised_sum
from qa.models.pretrained import pretrained_weights
from qa.models.rereader import Rereader
from qa.models.weights import assign, get_arrays, named_weights
from qa.preprocess.pieces import PieceBatcher, blank_pieces
from qa.preprocess.sources import Sources
from qa.preprocess.tokens import tokenize_pairs


@pytest.mark.parametrize(("dtype", "tolerance"), [(tf.float32, 1e-4), (tf.bfloat16, 2e-2)])
@pytest.mark.parametrize(("step", "tensors", "weights"), [(biased_gelu, 1, 1), (normalised_sum, 2, 3)])
def test_compiled_steps_have_the_plain_ones_values_and_gradients(step, tensors, weights, dtype, tolerance):
    random = np.random.default_rng(0)
    upstream, *arguments = [tf.cast(3 * random.standard_normal((5, 40, 24)), dtype) for _ in range(1 + tensors)]
    arguments += [tf.constant(random.standard_normal(24), tf.float32) for _ in range(weights)]

    def results(kernels):
        with forward_pass(kernels=kernels), tf.GradientTape() as tape:
            tape.watch(arguments)
            y = step(*arguments)
        return [np.asarray(x, np.float32) for x in (y, *tape.gradient(y, arguments, upstream))]

    for compiled, plain in zip(results("ours"), results("keras"), strict=True):
        assert np.abs(compiled - plain).max() <= tolerance * np.abs(plain).max()


def test_the_encoder_gives_the_hub_models_states():
    """The reference is another party's ONNX export of the same model."""
    try:
        hub_graph = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    except OSError as error:
        pytest.skip(f"the hub cannot be reached: {error}")
    config = qa.preset("reread", rereader="sentence-transformers/all-MiniLM-L6-v2", rereader_layers=6)
    vectors, model = Sources().vectors("bundled"), Rereader(config)
    model(blank_pieces())
    weights = pretrained_weights(config, vectors)
    assign(named_weights(model), get_arrays(model) | weights)
    corpus, _ = tokenize_pairs([("Who rang?", "Zoë Quennell rang the unforgettable bell in 1874."), ("When?", "Noon.")])
    texts = [np.arange(*corpus.bounds[text : text + 2]) for text in range(4)]
    batch = PieceBatcher(corpus, vectors)(texts[:2], texts[2:], [np.arange(len(text)) for text in texts[2:]], 9)
    real = batch["pieces"] > 0
    inputs = {"input_ids": batch["pieces"], "token_type_ids": batch["segments"], "attention_mask": real}

    def differences():
        expected = OnnxEngine(hub_graph.SerializeToString()).logits({k: v.astype(np.int64) for k, v in inputs.items()})
        for kernels in "keras", "ours":
            with forward_pass(kernels=kernels):
                yield np.abs(model.encode(batch["pieces"], batch["segments"]) - expected)[real]

    assert all(difference.mean() < 0.01 for difference in differences())
    # What is left of that comes from keeping the pieces' table in int8.
    (table,) = (tensor for tensor in hub_graph.graph.initializer if "word_embeddings" in tensor.name)
    table.raw_data = (weights["embedding.table"] * weights["embedding.table_scales"]).tobytes()
    assert all(difference.max() < 1e-4 for difference in differences())
