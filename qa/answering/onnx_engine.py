"""Answering on ONNX Runtime. A batch runs on the thread that brings it, and the engines survive a fork."""

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Mapping

import numpy as np

from qa.preprocess.batching import Batch, Padding, same_shape_batches
from qa.preprocess.errors import InputError

# ONNX Runtime sends usage events to its makers, unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

if os.environ["ORT_DISABLE_TELEMETRY"] == "1":
    onnxruntime.disable_telemetry_events()  # in case the program had already imported it

_BATCH_TOKENS = 4000  # beyond this, a batch's tensors leave the core's cache
_SLOWER = ["SkipLayerNormFusion"]  # than the operators that it joins
_PADDING = Padding(context=8, question=16)
_LARGEST_TEAM = 4  # threads; an excerpt's products are too small for more

Weights = Mapping[str, np.ndarray]


class OnnxEngine:
    """`weights` holds the arrays that the graph names and does not contain."""

    def __init__(self, graph: bytes, weights: Weights | None = None) -> None:
        self._graph, self._weights = graph, weights or {}
        # Threads that shared a session would hand each other buffers that lie in another core's cache.
        self._idle = {0: _session(graph, self._weights)}  # each under the thread that used it last
        self._inputs = [one.name for one in self._idle[0].get_inputs()]

    def batches(self, windows: np.ndarray, threads: int) -> list[np.ndarray]:
        return same_shape_batches(windows, _BATCH_TOKENS, threads, _PADDING)

    def padding(self, rows: int) -> Padding:
        return _PADDING

    def logits(self, batch: Batch) -> np.ndarray:
        return self.run(batch)[0]

    def run(self, batch: Batch) -> list[np.ndarray]:
        thread = threading.get_ident()
        try:
            session = self._idle.pop(thread, None) or self._idle.popitem()[1]
        except KeyError:
            session = _session(self._graph, self._weights)
        try:
            return session.run(None, {name: batch[name] for name in self._inputs})
        finally:
            self._idle[thread] = session


class OnnxRereader:
    """An excerpt that comes alone gets several cores. Many excerpts get a core each."""

    def __init__(self, graph: bytes, weights: Weights, threads: int) -> None:
        self._open_solo = functools.cache(lambda: OnnxEngine(graph, weights))
        self._team: onnxruntime.InferenceSession | None = None
        self._team_is_busy = threading.Lock()
        if threads > 1:
            self._team = _session(graph, weights, min(threads, _LARGEST_TEAM))
            _WITH_TEAMS.add(self)

    def logits(self, batch: Batch, alone: bool) -> np.ndarray:
        if not (alone and self._team and self._team_is_busy.acquire(blocking=False)):
            return self._open_solo().logits(batch)
        try:
            return self._team.run(None, batch)[0]
        finally:
            self._team_is_busy.release()

    def abandon_team(self) -> None:
        """A forked process has none of the team's threads. Even freeing the session would wait for them for ever."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._team))
        self._team = None


def _abandon_teams() -> None:
    for rereader in _WITH_TEAMS:
        rereader.abandon_team()


_WITH_TEAMS: weakref.WeakSet[OnnxRereader] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_teams)


def _session(graph: bytes, weights: Weights, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between questions, threads sleep
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # it would keep a plan for every shape
    # A graph's weights are in it, or are given here. Nothing can be found under this folder.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    if weights:
        buffers = [array.reshape(-1).view(np.uint8) for array in weights.values()]
        options.add_external_initializers_from_files_in_memory(list(weights), buffers, list(map(len, buffers)))
    try:
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], disabled_optimizers=_SLOWER)
    except Exception as error:  # its errors share no other base
        raise InputError(f"ONNX Runtime cannot load the model's graph: {error}") from None
