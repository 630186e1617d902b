"""Process-wide tuning. The commands ask for it; importing the library never does."""

import ctypes
import gc
import mmap
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from qa.devices import is_installed
from qa.preprocess.errors import InputError

_MAX_CPU_REPLICAS = 8
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX, _MADV_HUGEPAGE = -1, -4, -8, 14
_HUGE_PAGE_BYTES = 2_000_000_000


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def replica_count() -> int:
    """How many shares of a batch the CPU works on at once."""
    return min(core_count(), _MAX_CPU_REPLICAS)


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's large blocks back to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_ARENA_MAX, 1)  # other arenas cannot hold a block over 64 MB
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    # Ask for huge pages where the heap will grow. This takes addresses, not memory.
    libc.malloc.restype = ctypes.c_void_p
    if block := libc.malloc(_HUGE_PAGE_BYTES):
        libc.madvise(ctypes.c_void_p(block - block % mmap.PAGESIZE), _HUGE_PAGE_BYTES, _MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))


def tune_process(*, training: bool = True) -> None:
    """Load the backend quietly, set up for speed. Call it before anything imports TensorFlow.

    TensorFlow splits small operations across threads badly, so each core gets a replica of its own.
    Environment variables that are already set are respected.
    """
    if not is_installed("keras"):
        raise InputError("This needs the full install, not the one for answering alone. In a clone: pip install -e .")
    replicas = 1 if training and "TF_CONFIG" in os.environ else replica_count()  # a worker is one replica
    defaults = {
        "KERAS_BACKEND": "tensorflow",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "TF_NUM_INTRAOP_THREADS": str(core_count() // replicas),
        "OPENBLAS_NUM_THREADS": "1",
    }
    # oneDNN speeds up the backward pass on any x86, but building its kernels doubles a lone question's time.
    if training and platform.machine().lower() in ("x86_64", "amd64"):
        defaults["TF_ENABLE_ONEDNN_OPTS"] = "1"
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    keep_freed_memory()
    if os.environ["KERAS_BACKEND"] == "tensorflow":
        with _silenced_stderr(), _uncollected():
            import tensorflow as tf

            tf.get_logger().setLevel("ERROR")
            if training and replicas > 1 and not tf.config.list_physical_devices("GPU"):
                cpu = tf.config.list_physical_devices("CPU")[0]
                tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * replicas)


@contextmanager
def _uncollected() -> Iterator[None]:
    """An import's objects live for ever, and scanning them again and again takes a fifth of its time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _silenced_stderr() -> Iterator[None]:
    """TensorFlow's native code writes its first messages before any log level applies."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as null:
            os.dup2(null.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)
