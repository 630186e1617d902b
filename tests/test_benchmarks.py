from support import SAMPLE_TEST, SAMPLE_TRAIN

from benchmarks.cases import Bench
from benchmarks.setups import Files


def test_a_benchmark_does_not_train_into_an_earlier_ones_run(monkeypatch, tmp_path):
    commands = []
    monkeypatch.setattr("subprocess.run", lambda command, **_: commands.append(command))
    files = Files(SAMPLE_TRAIN, SAMPLE_TEST, "vectors.txt", tmp_path / "cache")
    first, second = (Bench(files, 1, ["float32"], tmp_path / scratch).trained for scratch in ("one", "two"))
    assert first != second
    assert f"--run_dir={first}" in commands[0]
    assert f"--run_dir={second}" in commands[1]
