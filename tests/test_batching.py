import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qa.preprocess.batching import Batcher, Padding, shuffled_batches, sorted_batches
from qa.preprocess.features import WordFeatures
from qa.preprocess.tokens import tokenize, tokenize_pairs
from qa.preprocess.windows import NO_ANSWER, WINDOW, answer_windows, covering_windows, cropped, stitch
from qa.presets import preset


@given(st.integers(1, 200), st.integers(1, 50))
def test_windows_stitch_back_to_the_passage(tokens, limit):
    corpus, passage_of = tokenize_pairs([("Q", "w " * tokens)])
    windows = covering_windows(corpus, passage_of, limit, 5)
    assert windows["length"].max() <= limit
    assert windows["length"].sum() <= 4 / 3 * tokens + 2 * limit
    pieces = [np.arange(w["offset"], w["offset"] + w["length"]) for w in windows]
    assert stitch(windows["offset"].tolist(), pieces).tolist() == list(range(tokens))


@given(st.integers(0, 95), st.integers(0, 4))
def test_a_late_answer_has_a_window(start, extra):
    corpus, passage_of = tokenize_pairs([("Q", "w " * 100)])
    (window,) = answer_windows(covering_windows(corpus, passage_of, 20, 5), np.array([[start, start + extra]]))
    assert (window["offset"] + window["start"], window["end"] - window["start"]) == (start, extra)
    assert 0 <= window["start"] <= window["end"] < 20


@given(st.integers(1, 60), st.integers(1, 20), st.data())
def test_every_answer_no_longer_than_a_window_gets_one(length, max_context, data):
    start = data.draw(st.integers(0, length - 1))
    end = data.draw(st.integers(start, min(length, start + max_context) - 1))
    corpus, passage_of = tokenize_pairs([("Q?", "x " * length)])
    (window,) = answer_windows(covering_windows(corpus, passage_of, max_context, 5), np.array([[start, end]]))
    assert (window["offset"] + window["start"], window["offset"] + window["end"]) == (start, end)
    assert 0 <= window["start"] <= window["end"] < window["length"] <= length - window["offset"]
    assert window["first"] == corpus.bounds[1] + window["offset"]


def test_a_batch_holds_each_words_vector(vectors):
    corpus, passage_of = tokenize_pairs([("Who built the tower", "the lamp burned paraffin"), ("", "zzz tower")])
    batch = Batcher(corpus, vectors, preset("baseline"))(
        covering_windows(corpus, passage_of, 9, 3), Padding(3, 5, 4, 16)
    )
    lookup = {name: batch["vectors"][batch[name]] for name in ("context", "question")}
    np.testing.assert_array_equal(lookup["question"][0], vectors.lookup(["who", "built", "the", ""])[0])
    np.testing.assert_array_equal(lookup["context"][1], vectors.lookup(["", "tower", "", "", ""])[0])
    assert (batch["context"] > 0).sum(1).tolist() == [4, 2, 4]  # an unknown word is not padding
    assert (batch["question"] > 0).sum(1).tolist() == [3, 1, 3]
    assert batch["weight"].tolist() == [1, 1, 0]


def test_buckets_hold_each_window_once_with_little_padding():
    windows = np.zeros(5003, WINDOW)
    windows["example"] = range(5003)
    windows["length"] = np.random.default_rng(0).integers(20, 300, 5003)
    shuffled = shuffled_batches(windows, 50, np.random.default_rng(1))
    assert sorted(map(len, shuffled)) == [3] + [50] * 100
    for batches in shuffled, [windows[indices] for indices in sorted_batches(windows, 8000, 2)]:
        assert sorted(np.concatenate(batches)["example"]) == list(range(5003))
        assert sum(len(b) * b["length"].max() for b in batches) < 1.05 * windows["length"].sum()


@pytest.mark.parametrize(
    ("count", "length", "sizes"), [(32, 700, [8] * 4), (150, 30, [75, 75]), (3, 300, [2, 1]), (3, 30, [3])]
)
def test_threads_get_equal_shares_of_a_job_worth_sharing(count, length, sizes):
    windows = np.zeros(count, WINDOW)
    windows["length"] = length
    assert list(map(len, sorted_batches(windows, 11_000, 2))) == sizes


def test_one_long_passage_does_not_pad_many_short_ones():
    windows = np.zeros(300, WINDOW)
    windows["length"] = [600] + [10] * 299
    assert max(len(b) * windows["length"][b].max() for b in sorted_batches(windows, 4000, 2)) <= 4000


@given(st.integers(1, 12), st.integers(1, 12), st.data())
def test_crops_are_all_the_stretches_that_hold_the_answer(length, tokens, data):
    start = data.draw(st.integers(NO_ANSWER, length - 1))
    end = start if start == NO_ANSWER else data.draw(st.integers(start, length - 1))
    windows = np.zeros(500, WINDOW)
    windows[["first", "length", "start", "end"]] = 100, length, start, end
    size = min(length, max(tokens, 2 * (end - start + 1)))
    expected = {
        (100 + shift, size, *((start, end) if start == NO_ANSWER else (start - shift, end - shift)))
        for shift in range(length - size + 1)
        if start == NO_ANSWER or shift <= start <= end < shift + size
    }
    crops = cropped(windows, tokens, np.random.default_rng(0))
    assert set(crops[["first", "length", "start", "end"]].tolist()) == expected


def test_match_features():
    corpus = tokenize(["Who rings the bell", "Ada sang . The bell ringed"])
    features = WordFeatures(corpus.words, np.full(len(corpus.words), 30_000))
    context, question = features.matches(np.r_[corpus.ids[4:], 0][None], corpus.ids[None, :4])
    exact, lower, stem, bigram, _, _, sentence, previous, *_ = context[0, :6].T.tolist()
    assert exact == [0, 0, 0, 0, 1, 0]
    assert lower == bigram == [0, 0, 0, 1, 1, 0]
    assert stem == [0, 0, 0, 1, 1, 1]
    np.testing.assert_allclose(sentence, [0, 0, 0, 1.5, 1.5, 1.5], atol=1e-5)
    assert previous == [0] * 6
    assert question[0, :, 2].tolist() == [0, 1, 1, 1]
