"""Each contestant lives in a process of its own, so that its settings touch no other."""

import multiprocessing
import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.setups import Setup
from qa.process import keep_freed_memory, tune_process

Job = Callable[..., Callable[[int], Any]]


class Worker:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (setup,))

    def prepare(self, job: Job, *arguments: Any) -> None:
        """Call `job(setup, *arguments)` there. It warms up, and returns the function to time."""
        self._pool.submit(_prepare, self.setup, job, arguments).result()

    def time(self, round_number: int) -> tuple[float, Any]:
        """The seconds that one round takes, and what it returns."""
        time.sleep(0.25)  # lets the last contestant's threads stop spinning
        return self._pool.submit(_time, round_number).result()

    def close(self) -> None:
        self._pool.shutdown()


_timed: Callable[[int], Any]


def _start(setup: Setup) -> None:
    os.environ.update(TQDM_DISABLE="1", TF_CPP_MIN_LOG_LEVEL="3", TRANSFORMERS_VERBOSITY="error")
    warnings.simplefilter("ignore")
    if setup.framework == "ours":  # as `train` is; answering needs no tuning
        tune_process()
    elif setup.allocator:
        keep_freed_memory()


def _prepare(setup: Setup, job: Job, arguments: tuple[Any, ...]) -> None:
    global _timed
    _timed = job(setup, *arguments)


def _time(round_number: int) -> tuple[float, Any]:
    started = time.perf_counter()
    result = _timed(round_number)
    return time.perf_counter() - started, result
