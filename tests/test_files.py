import gzip
import json
import os
import sys
import threading

import pytest
import xxhash
from support import SAMPLE_TEST, finish, record, start_python

from qa.preprocess.dataset import load_dataset
from qa.preprocess.files import PARTIAL_SUFFIX, replacing, write_bytes
from qa.preprocess.squad import read_dataset, read_predictions
from qa.preprocess.vectors import load_vectors


@pytest.fixture
def piped(tmp_path):
    """Sends bytes through one named pipe, again and again. A second read would wait for ever."""
    os.mkfifo(pipe := tmp_path / "pipe")

    def send(content):
        threading.Thread(target=pipe.write_bytes, args=(content,), daemon=True).start()
        return pipe

    return send


def test_each_pipe_has_its_own_tokens(piped, tmp_path):
    for word in "Ada", "Bo":
        content = json.dumps(record("a", context=f"{word} rang", text=word)).encode()
        dataset = load_dataset(piped(content), tmp_path)
        assert word in dataset.corpus.words
        assert dataset.fingerprint == xxhash.xxh3_128_hexdigest(content)
    assert read_predictions(piped(b'{"a": "Bo"}')) == {"a": "Bo"}


def test_each_pipe_has_its_own_vectors(piped, tmp_path):
    tables = [load_vectors(str(piped(row)), tmp_path, tmp_path / "cache") for row in (b"a 1 2\n", b"a 3 4\n")]
    assert [table.lookup(["a"])[0].tolist() for table in tables] == [[[1, 2]], [[3, 4]]]
    assert set((tmp_path / "cache").iterdir()) == {table.path for table in tables}
    (tmp_path / "v.txt").write_text("a 3 4\n")
    assert load_vectors(str(tmp_path / "v.txt"), tmp_path, tmp_path).fingerprint == tables[1].fingerprint


def test_a_fingerprint_is_of_the_compressed_bytes(tmp_path):
    (tmp_path / "d.gz").write_bytes(packed := gzip.compress(SAMPLE_TEST.read_bytes()))
    assert read_dataset(tmp_path / "d.gz").fingerprint == xxhash.xxh3_128_hexdigest(packed)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_a_small_file_needs_little_memory():
    script = f"""
import resource
resource.setrlimit(resource.RLIMIT_AS, (500 << 20, 500 << 20))
from qa.preprocess.squad import read_examples
print(len(read_examples("{SAMPLE_TEST}")))
"""
    assert finish(start_python("-c", script))[0] == "20\n"


@pytest.mark.parametrize("mode", [0o600, 0o775])
def test_replacing_keeps_the_mode(tmp_path, mode):
    path = tmp_path / ("long" * 62)
    path.touch()
    path.chmod(mode)
    write_bytes(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", mode)


def test_replacing_by_a_link_leaves_its_source_alone(tmp_path):
    (tmp_path / "source").touch(0o400)
    (tmp_path / "target").touch(0o600)
    with replacing(tmp_path / "target") as partial:
        os.link(tmp_path / "source", partial)
    assert (tmp_path / "source").stat().st_mode & 0o777 == 0o400


def test_writers_with_one_process_id_do_not_collide(tmp_path):
    with replacing(tmp_path / "x") as first, replacing(tmp_path / "x") as second:
        first.write_text("first")
        second.write_text("second")
        assert set(tmp_path.glob(f".*{PARTIAL_SUFFIX}")) == {first, second}
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]
