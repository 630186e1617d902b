"""Real processes, stopped and started again. BIDAF_TEST_KILLS sets the number of kills."""

import os
import random
import signal
import time

import pytest
from support import SAMPLE_TRAIN, assert_same_arrays, finish, start_python, two_workers

from qa.training.run_folder import RunFolder

KILLS = int(os.environ.get("BIDAF_TEST_KILLS", 2))


@pytest.fixture
def command(vector_file, cache):
    def arguments(folder, *more):
        data = f"--train_file={SAMPLE_TRAIN}", f"--vectors={vector_file}", f"--cache_dir={cache}"
        return (
            "train.py",
            f"--run_dir={folder}",
            "--hidden=8",
            "--batch_size=3",
            "--validation_share=0.05",
            *data,
            *more,
        )

    return arguments


def step(folder):
    checkpoint = RunFolder(folder).read_checkpoint()
    return checkpoint.progress.step if checkpoint else 0


def wait_beyond(reached, folder, process):
    deadline = time.monotonic() + 180
    while step(folder) <= reached:
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_killed_run_ends_with_the_same_weights(command, tmp_path):
    flags = "--preset=filtered", "--batch_norm", "--weight_averaging=0.9", f"--epochs={2 + KILLS}"
    whole, broken, chance = tmp_path / "whole", tmp_path / "broken", random.Random(0)
    finish(start_python(*command(whole, *flags)))
    for number in [signal.SIGTERM] + [signal.SIGKILL] * KILLS:
        reached = step(broken)
        process = start_python(*command(broken, *flags, "--checkpoint_minutes=0"))
        wait_beyond(reached + chance.randrange(18), broken, process)
        time.sleep(chance.uniform(0, 0.03))
        process.send_signal(number)
        _, messages = finish(process, 143 if number == signal.SIGTERM else -9)
        assert number == signal.SIGKILL or f"Stopped after step {step(broken)}." in messages
    finish(start_python(*command(broken, *flags)))
    for name in "checkpoint.safetensors", "model.safetensors":
        assert_same_arrays(whole / name, broken / name)
    assert sorted(os.listdir(whole)) == sorted(os.listdir(broken))
    assert len((broken / "metrics.jsonl").read_text().splitlines()) == 2 + KILLS


def test_a_job_resumes_after_losing_a_worker(command, tmp_path):
    def start(*more):
        arguments = command(tmp_path, "--preset=conv", "--strategy=multi_worker", "--epochs=30", *more)
        return [start_python(*arguments, TF_CONFIG=config) for config in two_workers()]

    chief, other = start("--checkpoint_minutes=0", "--max_steps=1000")
    try:
        wait_beyond(3, tmp_path, chief)
    finally:
        other.kill()
        time.sleep(1)
        chief.kill()
        other.communicate()
        chief.communicate()
    reached = step(tmp_path)

    chief, other = start()  # checkpoints come only at the ends of epochs now, and on a signal to any worker
    wait_beyond(reached, tmp_path, chief)
    other.send_signal(signal.SIGINT)
    out, messages = finish(other, 130)
    assert (out, "Epoch" in messages) == ("", False)
    _, messages = finish(chief, 143)
    assert f"{reached} of 570 steps are already done" in messages
    assert f"Stopped after step {step(tmp_path)}." in messages
