import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.tokenize import NLTKWordTokenizer

from qa.preprocess.tokens import normal_form, tokenize
from qa.preprocess.unicode import normalized


def words(text):
    corpus = tokenize([text])
    return [corpus.words[word] for word in corpus.ids]


@pytest.mark.parametrize(
    "sentence",
    [
        "Mr. Pryce didn't pay $1,200.50 (or 30%) to the U.S. office at 10:30.",
        "They're sure it's Ada's; we'll see, won't we?",
        "In the 1990s, the 3rd keeper waited ... and left -- alone!",
    ],
)
def test_agrees_with_the_treebank_tokeniser(sentence):
    assert words(sentence) == NLTKWordTokenizer().tokenize(sentence)


def test_splits_where_answers_end():
    assert " ".join(words("It sank. A twelve-year 1902–78 and/or")) == "It sank . A twelve - year 1902 – 78 and / or"


def test_typography_does_not_change_the_words():
    plain = 'The café didn\'t say "naïve" in Łódź, cooperatively'
    fancy = "\ufeffThe\xa0café didn’t\r\nsay “naïve”\u200b in Łódź, co\xadoperatively "
    assert words(unicodedata.normalize("NFD", fancy)) == words(plain)


@given(st.lists(st.text(st.characters() | st.sampled_from(" \n.'’nt1,\u200b\xad\u0301")), min_size=1, max_size=4))
def test_offsets_cover_all_visible_text(texts):
    corpus = tokenize(texts)
    for text, first, beyond in zip(texts, corpus.bounds[:-1], corpus.bounds[1:], strict=True):
        assert beyond > first
        reached = 0
        for token in range(first, beyond):
            start, end = corpus.starts[token], corpus.ends[token]
            assert all(c.isspace() or unicodedata.category(c) == "Cf" for c in text[reached:start])
            assert reached <= start <= end <= len(text)
            assert corpus.words[corpus.ids[token]] == normal_form(text[start:end])
            assert corpus.ids[token] > 0
            reached = end
        assert all(c.isspace() or unicodedata.category(c) == "Cf" for c in text[reached:])


def test_offsets_hold_in_a_long_text():
    text = "one  two, " * 30_000 + " " * 150_000 + "x" * 150_000 + " end"
    corpus = tokenize([text])
    assert [text[a:b] for a, b in zip(corpus.starts, corpus.ends, strict=True)] == text.replace(",", " ,").split()


def test_what_pdfs_and_web_pages_do_to_words_is_undone():
    damaged = "The ﬁrst oﬃce in Nort\u200bhamp\u2060ton was well equip-\r\n  ped and inde\xad\npendent"
    assert words(damaged) == words("The first office in Northampton was well equipped and independent")
    assert words("Anglo-\nSaxon 12-\nfold") == ["Anglo", "-", "Saxon", "12", "-", "fold"]


def test_a_long_run_of_accents_is_one_short_word():
    (word,) = words("a" + "\u0301\u0316" * 200_000)
    assert len(word) <= 200


@given(st.text(max_size=25), st.sampled_from(["NFC", "NFD", "NFKD"]))
def test_normal_forms_are_unicodes(text, form):
    assert normalized(form, text) == unicodedata.normalize(form, text)


def test_accents_are_never_sorted_in_a_long_run():
    assert normalized("NFD", "\u0301\u0316" * 30) == 2 * ("\u0316" * 15 + "\u0301" * 15)
