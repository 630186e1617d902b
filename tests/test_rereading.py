"""Skim, then re-read: the shortlist, its pieces, training both networks, and answering with them."""

import json
import shutil
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from support import KERAS, SAMPLE_TEST, SAMPLE_TRAIN, SINGLE, assert_same_arrays, record, small, write_records
from tokenizers import Tokenizer

import qa
from qa.answering.graphs import REREADER, graph_file
from qa.answering.rereading import Rereading
from qa.models.pretrained import pretrained_weights
from qa.preprocess.arrays import read_arrays
from qa.preprocess.batching import Padding
from qa.preprocess.dataset import load_dataset
from qa.preprocess.pieces import POSITIONS, PieceBatcher
from qa.preprocess.sentences import best_sentences, sentence_openings
from qa.preprocess.sources import Sources
from qa.preprocess.squad import read_examples
from qa.preprocess.tokens import tokenize, tokenize_pairs
from qa.preprocess.windows import NEAR_MISS
from qa.rounding import in_float32, in_int8
from qa.storage import read_model
from qa.training.interruption import Interrupted
from qa.training.plan import Plan
from qa.training.starting import starting_weights

PAIRS = [(example.question, example.context) for example in read_examples(SAMPLE_TEST)]
PIECES = Sources().vectors("bundled")
TOKENIZER = Tokenizer.from_str(read_arrays(PIECES.path).arrays["tokenizer"].tobytes().decode())
WIDTH = 64


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Settings for a one-layer BERT with random weights, in a folder as transformers saves one."""
    folder, random = tmp_path_factory.mktemp("bert"), np.random.default_rng(0)
    shapes = {f"embeddings.{name}_embeddings.weight": (n, WIDTH) for name, n in [("word", 30522), ("position", 512)]}
    shapes["embeddings.token_type_embeddings.weight"] = 2, WIDTH
    products = {
        f"attention.{name}": (WIDTH, WIDTH) for name in ("self.query", "self.key", "self.value", "output.dense")
    }
    for name, shape in (products | {"intermediate.dense": (256, WIDTH), "output.dense": (WIDTH, 256)}).items():
        shapes |= {f"encoder.layer.0.{name}.weight": shape, f"encoder.layer.0.{name}.bias": shape[:1]}
    weights = {name: random.normal(0, 0.05, shape).astype(np.float32) for name, shape in shapes.items()}
    for name in "embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output":
        weights |= {f"{name}.LayerNorm.weight": np.ones(WIDTH, "f"), f"{name}.LayerNorm.bias": np.zeros(WIDTH, "f")}
    save_file(weights, folder / "model.safetensors")
    (folder / "vocab.txt").write_text("\n".join(map(TOKENIZER.id_to_token, range(30522))), "utf-8")
    sizes = {"hidden_size": WIDTH, "intermediate_size": 256, "num_attention_heads": 2, "num_hidden_layers": 1}
    sizes |= {"model_type": "bert", "hidden_act": "gelu", "vocab_size": 30522, "max_position_embeddings": 512}
    (folder / "config.json").write_text(json.dumps(sizes))
    shape = {"rereader_layers": 1, "rereader_width": WIDTH, "rereader_heads": 2}
    return small("reread", rereader=folder, learning_rate=0.005, epochs=4, **shape)


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory, cache):
    folder = tmp_path_factory.mktemp("reread") / "run"
    qa.train(tiny, folder, train_file=SAMPLE_TRAIN, cache_dir=cache)
    return folder


def sentences(text):
    corpus = tokenize([text])
    edges = sentence_openings(corpus)
    return [text[corpus.starts[a] : corpus.ends[b - 1]] for a, b in zip(edges, edges[1:], strict=False)]


def test_sentences_end_at_stops_but_not_inside_names_or_addresses():
    expected = ['Dr. J. Moss said "Ring it."', "see notes.txt or www.bell.example for v2.1!", "Why?", "(Nobody knew.)"]
    assert sentences("\n ".join(expected)) == expected
    assert [len(part.split()) for part in sentences("row " * 170)] == [56, 57, 57]


@pytest.mark.parametrize(
    ("tokens", "fewest", "expected"),
    [(1, 1, [2]), (1, 2, [0, 2]), (6, 1, [0, 2]), (8, 1, [0, 2, 3]), (99, 1, range(4))],
)
def test_the_shortlist_is_whole_sentences_in_their_own_order(tokens, fewest, expected):
    edges = np.array([0, 4, 10, 13, 15])
    found = best_sentences(edges, np.array([0.3, 0.0, 0.6, 0.1]), tokens, fewest)
    assert found.tolist() == [token for s in expected for token in range(edges[s], edges[s + 1])]


def test_pieces_are_those_of_berts_own_tokenizer():
    question, context = "Who rang the carillon?", "At 10:30, Zoë Quennell rang it."
    corpus, _ = tokenize_pairs([(question, context)])
    batch = PieceBatcher(corpus, PIECES).alone(*(np.arange(*corpus.bounds[text : text + 2]) for text in (0, 1)))
    expected, tokens = TOKENIZER.encode(question, context), slice(corpus.bounds[1], None)
    assert (batch["pieces"][0].tolist(), batch["segments"][0].tolist()) == (expected.ids, expected.type_ids)
    assert [expected.offsets[piece][0] for piece in batch["first_pieces"][0]] == corpus.starts[tokens].tolist()
    assert [expected.offsets[piece][1] for piece in batch["last_pieces"][0]] == corpus.ends[tokens].tolist()


@given(st.lists(st.text("xqzj", min_size=1, max_size=40), min_size=1, max_size=9), st.integers(1, 33))
def test_every_token_of_an_excerpt_has_a_piece_however_long_its_words(words, repeats):
    corpus, _ = tokenize_pairs([(" ".join(words), " ".join(words * repeats))])
    batch = PieceBatcher(corpus, PIECES).alone(*(np.arange(*corpus.bounds[text : text + 2]) for text in (0, 1)))
    (first,), (last,) = batch["first_pieces"], batch["last_pieces"]
    assert last[-1] + 2 == batch["pieces"].shape[1] <= POSITIONS
    assert (first <= last).all()
    assert (first[1:] == last[:-1] + 1).all()


def test_training_excerpts_hold_the_answer_and_the_sentence_most_like_the_question(tiny, tmp_path):
    filler = "Rain fell on a grey and empty square all through that long afternoon in late autumn. " * 6
    decoy, answer = "Bo polished Torvald's carillon. ", "It was Ada. She rang it"
    question, context = "Who rang Torvald's carillon?", f"{filler}{decoy}{filler}{answer}."
    records = [record(n, question, context, answer[7:], context.index("Ada")) for n in range(20)]
    records.append({"id": "none", "question": question, "context": context, "is_impossible": True})
    plan = Plan(tiny, load_dataset(write_records(tmp_path / "train.jsonl", records), tmp_path), np.ones(21, bool))
    batcher, lengths = plan.batcher(PIECES), set()
    assert plan.windows["start"][-1] == NEAR_MISS
    for windows in plan.epoch(0):
        for window, pieces in zip(windows, batcher(windows, Padding())["pieces"], strict=True):
            text = TOKENIZER.decode(pieces)
            assert "bo polished" in text
            assert window["start"] < 0 or "it was ada. she rang it." in text
            lengths.add(np.count_nonzero(pieces))
    assert len(lengths) > 2


def test_logits_are_the_rereaders_plus_a_share_of_the_skimmers():
    context = "Ada rang. " + "Rain fell on the square all day. " * 40 + "Bo rang too."
    corpus, passage_of = tokenize_pairs([("Who rang?", context)])
    skim, seen = np.full((2, corpus.bounds[2] - corpus.bounds[1]), -9, np.float32), []
    skim[:, 0], skim[:, -4] = 3, 1

    class Skimmer:
        config, vectors, threads = qa.preset("reread", skimmer_weight=0.5), PIECES, 1

        def logits(self, *_):
            return [skim]

    def reread(batch, _):
        seen.append(TOKENIZER.decode(batch["pieces"][0]))
        return np.log(np.float32([[[2, 1e-9, 1e-9, 6, 1e-9, 1e-9, 1e-9]] * 2]))

    (logits,) = Rereading(Skimmer(), reread).logits(corpus, passage_of, int)
    assert seen == ["who rang? ada rang. bo rang too."]
    ada, bo = 2 * np.exp(1.5), 6 * np.exp(0.5)
    np.testing.assert_allclose(np.exp(logits[0, [0, -4]]), [8 * ada / (ada + bo), 8 * bo / (ada + bo)], rtol=1e-3)


def test_both_networks_learn_and_the_pieces_table_does_not(tiny, run):
    stored, start = read_model(run), pretrained_weights(tiny, PIECES)
    first, *_, last = (json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines())
    assert last < 0.9 * first
    moved = {name for name, array in start.items() if not np.array_equal(array, stored.weights[f"rereader.{name}"])}
    assert start.keys() - moved == {"embedding.table", "embedding.table_scales"}
    assert stored.weights["skimmer.pointer.pooling"].any()  # it starts at zero


def test_keras_can_fit_it_from_the_pretrained_weights(tiny, cache):
    model = qa.build_model(tiny, runtime=SINGLE)
    expected = pretrained_weights(tiny, PIECES)["blocks.0.key"]
    np.testing.assert_array_equal(model.rereader.blocks[0].key.numpy(), expected)
    model.compile(optimizer="adam")
    first, _, last = model.fit(qa.batches(tiny, SAMPLE_TRAIN, cache_dir=cache), epochs=3, verbose=0).history["loss"]
    assert last < first


@pytest.mark.parametrize("reread", [True, False])
def test_the_engines_agree(run, reread):
    pairs = [*PAIRS[:4], ("", "Ada"), ("Who " + "rang " * 90, "xqzj" * 9 + " xqzjxqzjxqzj" * 700)]
    on_onnx, on_keras = (
        np.concatenate([passage.logits for passage in qa.load(run, reread=reread, runtime=runtime).read(pairs)], 1)
        for runtime in (qa.Runtime(precision="float32"), KERAS)
    )
    np.testing.assert_allclose(on_onnx, on_keras, atol=2e-4)


def test_a_graph_names_the_stored_weights_and_does_not_repeat_them(run):
    assert (run / graph_file(REREADER, float32=True)).stat().st_size < 30522 * WIDTH / 4


def test_a_stopped_run_ends_with_the_same_weights_and_needs_no_encoder(tiny, run, tmp_path, cache, monkeypatch):
    monkeypatch.setattr("qa.training.loop.save_graphs", lambda *_: False)
    with monkeypatch.context() as patch:
        patch.setattr("qa.training.loop.deferred_signals", lambda: nullcontext([15]))
        with pytest.raises(Interrupted):
            qa.train(tiny, tmp_path, train_file=SAMPLE_TRAIN, cache_dir=cache)
    monkeypatch.setattr("qa.training.starting.pretrained_weights", None)
    qa.train(tiny, tmp_path, train_file=SAMPLE_TRAIN, cache_dir=cache)
    assert_same_arrays(tmp_path / "checkpoint.safetensors", run / "checkpoint.safetensors")


def test_a_stored_model_starts_any_number_of_members_with_or_without_a_rereader(run):
    stored, name = read_model(run), "pointer.pooling"
    pair = starting_weights(small("best"), PIECES, stored, {})
    assert np.array_equal(pair[f"members.1.{name}"], stored.weights[f"skimmer.{name}"])
    pair[f"members.0.{name}"] = pair[f"members.0.{name}"] + 1
    one = starting_weights(stored.config, PIECES, stored._replace(config=small("best"), weights=pair), {})
    assert np.array_equal(one[f"skimmer.{name}"], stored.weights[f"skimmer.{name}"] + 1)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("vocab.txt", "the\nof", "not BERT's uncased"),
        ("model.safetensors", "", "does not hold a BERT"),
        ("config.json", '{"model_type": "roberta"}', "model_type is roberta"),
        ("config.json", "{", "config.json is damaged"),
    ],
)
def test_another_kind_of_encoder_is_refused(tiny, tmp_path, file, content, message):
    folder = shutil.copytree(tiny.rereader, tmp_path / "encoder")
    (folder / file).write_text(content)
    with pytest.raises(qa.InputError, match=message):
        pretrained_weights(qa.config.changed(tiny, rereader=str(folder)), PIECES)


def test_rounding_a_stored_matrix_again_changes_nothing():
    stored = in_int8("kernel", np.random.default_rng(0).standard_normal((50, 7), np.float32))
    np.testing.assert_array_equal(in_int8("kernel", in_float32(stored)["kernel"])["kernel"], stored["kernel"])
