"""Each contestant lives in a process of its own, so that its settings touch no other."""

import importlib
import multiprocessing
import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

from qa.process import keep_freed_memory, tune_process


class Setup(NamedTuple):
    framework: str  # ours, our reader, torch, keras, bert or plain
    precision: str = "float32"
    allocator: bool = False  # our allocator settings
    replicas: bool = False  # our thread settings: a single-threaded replica for each core

    def __str__(self) -> str:
        return " ".join([*self[:2], *(name for name in ("allocator", "replicas") if getattr(self, name))])


class Worker:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (setup,))

    def prepare(self, job: str, *arguments: Any) -> None:
        """Call `job` of benchmarks.jobs, which warms up and returns the function to time."""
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
    if setup.framework in ("ours", "our reader"):
        tune_process(training=setup.framework == "ours")
    elif setup.allocator:
        keep_freed_memory()


def _prepare(setup: Setup, job: str, arguments: tuple[Any, ...]) -> None:
    global _timed
    _timed = getattr(importlib.import_module("benchmarks.jobs"), job)(setup, *arguments)


def _time(round_number: int) -> tuple[float, Any]:
    started = time.perf_counter()
    result = _timed(round_number)
    return time.perf_counter() - started, result
