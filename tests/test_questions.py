import pytest

from qa.preprocess.questions import plain_question
from qa.preprocess.tokens import tokenize_pairs
from qa.preprocess.windows import covering_windows

CONTEXT = "Ada built the mill in 1874. Its tower is 41 metres tall. Bo runs it today."
CHAT = "I am going through some notes for a class next week, and would be glad of help with one thing from our reading."


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("how tall is it ", "how tall is it?"),
        ("Name the builder.", "Name the builder?"),
        ("Is it in the U.S.", "Is it in the U.S.?"),
        ('Who asked "why?"', 'Who asked "why?"'),
        (" ", ""),
        (f"{CHAT} How tall is the tower?", "How tall is the tower?"),
        (f"{CHAT}\n\nhow tall is the tower", "how tall is the tower?"),
        (f"How tall is the tower? {CHAT} What do you think?", "How tall is the tower?"),
        (f"Can you help? {CHAT} Who is Dr. Moss of the mill? Thanks!", "Who is Dr. Moss of the mill?"),
        (f'{CHAT} He said "ask." is J. Moss in the U.S. mill?', "is J. Moss in the U.S. mill?"),
        (f"{CHAT} The mill has a tower. How tall is it?", "The mill has a tower. How tall is it?"),
        (f"{CHAT[:-1]} and {CHAT[:-1]}: in what year was it built?", "in what year was it built?"),
    ],
)
def test_plain_question(typed, read):
    assert plain_question(typed, CONTEXT) == read


@pytest.mark.parametrize(
    ("question", "kept"),
    [("so tell me now who built it", "who built it ?"), ("Who built it in the end", "Who built it in")],
)
def test_a_question_over_the_limit_keeps_the_part_that_asks(question, kept):
    corpus, passage_of = tokenize_pairs([(question, CONTEXT)])
    (window,) = covering_windows(corpus, passage_of, 100, 4)
    ids = corpus.ids[window["question_first"] :][: window["question_length"]]
    assert " ".join(corpus.words[word] for word in ids) == kept
