import threading

import numpy as np
import pytest
import safetensors.numpy

from qa.preprocess.arrays import read_arrays, write_arrays
from qa.preprocess.errors import DamagedFileError

ARRAYS = {"b": np.float32([[1, 2, 3], [4, 5, 6]]), "a": np.int64(7), "c": np.zeros(0, np.uint8)}


def test_the_library_reads_the_same(tmp_path):
    write_arrays(tmp_path / "x", ARRAYS, {"note": 1})
    np.testing.assert_equal(read_arrays(tmp_path / "x")[:2], (ARRAYS, {"note": 1}))
    np.testing.assert_equal(safetensors.numpy.load_file(tmp_path / "x"), ARRAYS)


def test_every_truncation_is_named(tmp_path):
    write_arrays(tmp_path / "x", ARRAYS, {})
    whole = (tmp_path / "x").read_bytes()
    for size in range(len(whole)):
        (tmp_path / "x").write_bytes(whole[:size])
        with pytest.raises(DamagedFileError):
            read_arrays(tmp_path / "x")


def test_reading_while_a_run_replaces_the_file(tmp_path):
    def write(numbers):
        for number in numbers:
            write_arrays(tmp_path / "x", {"a": np.full(3, number)}, {"number": number})

    write([0])
    writer = threading.Thread(target=write, args=(range(200),))
    writer.start()
    while writer.is_alive():
        arrays, notes, _ = read_arrays(tmp_path / "x")
        assert arrays["a"].tolist() == [notes["number"]] * 3
