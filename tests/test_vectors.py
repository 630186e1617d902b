import gzip
import zipfile

import numpy as np
import pytest

from qa.preprocess import vector_text
from qa.preprocess.errors import InputError
from qa.preprocess.vectors import UNKNOWN, load_vectors, open_vectors
from qa.storage import BUNDLED, VECTORS

ROWS = "the 1 2\nParis 3 4\nparis 5 6e-1\n. . . 7 8\ncafe -9 1\nthe 0 0\nat\xa0x 2 2\n"
WORDS = ["the", "The", "Paris", "PARIS", ". . .", "Café", "at\xa0x", "absent"]
EXPECTED = [[1, 2], [1, 2], [3, 4], [5, 0.6], [7, 8], [-9, 1], [2, 2], [0, 0]]


def load(path, content=None):
    if content is not None:
        path.write_bytes(content)
    return load_vectors(str(path), path.parent, path.parent / "cache")


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "7 2\n" + ROWS.replace("\n", " \n"),
        "\ufeff" + ROWS.replace("\n", "\r\n") + "\r\n",
        ROWS.replace(" ", "\t").rstrip(),
        ROWS.replace("6e-1", ".6").replace(" 3 ", "  +3 "),
    ],
    ids=["glove", "fasttext", "windows", "tabs", "loose"],
)
def test_values(tmp_path, text):
    values, ranks = load(tmp_path / "v.txt", text.encode()).lookup(WORDS)
    np.testing.assert_array_equal(values, np.float32(EXPECTED))
    assert ranks.tolist() == [0, 0, 1, 2, 3, 4, 6, UNKNOWN]


def test_archives_and_names(tmp_path):
    with zipfile.ZipFile(tmp_path / "glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.50d.txt", "the 9\n")
        archive.writestr("glove.6B.300d.txt", ROWS)
    (tmp_path / "v.vec.gz").write_bytes(gzip.compress(ROWS.encode()))
    for source in "glove.6B.300d", tmp_path / "glove.6B.zip" / "glove.6B.300d.txt", tmp_path / "v.vec.gz":
        np.testing.assert_allclose(load_vectors(str(source), tmp_path, tmp_path).lookup(WORDS)[0], EXPECTED)
    with pytest.raises(InputError, match="name one of its files"):
        load(tmp_path / "glove.6B.zip")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2\nb 1\n", "line 2: 1 numbers"),
        ("a 1 2\n\nb 1 2 3\n", "line 3: 3 numbers"),
        ("a 1 2\nb 1 x\n", "line 2"),
        ("a 1 2\nb 1 nan\n", "line 2: .* finite"),
        ("a 1 2\nb 1 1e99\n", "line 2: .* finite"),
        ("a 1 2\nb 0,5 0,5\n", "line 2"),
        ("3 2\na 1 2\n", "promises 3 rows"),
        ("just words\n", "line 1"),
        ("", "no word vectors"),
        ("a" * (3 << 20), "longer than the limit"),
    ],
    ids=range(10),
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path / "v.txt", text.encode())
    assert not list((tmp_path / "cache").iterdir())


def test_rows_span_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_text, "MAX_ROW_BYTES", 5000)
    values = np.random.default_rng(0).normal(size=(40, 300)).round(5)
    text = "".join(f"w{i} {' '.join(map(str, row))}\n" for i, row in enumerate(values))
    found, _ = load(tmp_path / "v.txt", text.encode()).lookup([f"w{i}" for i in range(40)])
    np.testing.assert_array_equal(found, np.float32(values))


def test_cache_is_mapped_and_follows_edits(tmp_path):
    path = tmp_path / "v.txt"
    first = load(path, b"a 1 2\n")
    assert not first.table.flags.owndata
    assert not first.table.flags.writeable
    assert load(path).path == first.path
    assert load(path, b"a 1 30\n").lookup(["a"])[0].tolist() == [[1, 30]]


def test_bundled_pieces_cover_new_words():
    values, ranks = open_vectors(BUNDLED / VECTORS).lookup(["river", "Stream", "piano", "Skerrowish", "the", "🐈"])
    assert values[0] @ values[1] > values[0] @ values[2]
    assert ranks[4] < ranks[0] < ranks[3]
    assert values[3].any()
    assert ranks[5] == UNKNOWN
