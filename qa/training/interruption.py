"""Turning SIGINT and SIGTERM into a stop between two steps."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, after writing a checkpoint."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.number = number


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list that receives the first signal. One that comes a second later has its usual effect.

    A signal to a whole job reaches a sweep's trial twice at once: directly, and passed on by the sweep.
    """
    received: list[int] = []
    times: list[float] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.getsignal(number) or signal.SIG_DFL for number in numbers}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        times.append(time.monotonic())
        if not received:
            received.append(number)
        elif times[-1] - times[0] > 1:
            restore()
            signal.raise_signal(number)

    for number in numbers:
        signal.signal(number, note)
    try:
        yield received
    finally:
        restore()
