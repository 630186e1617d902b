"""TensorBoard's log. A running TensorBoard keeps its file open, so events are only ever appended."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter


class EventLog:
    """Each process that trains writes a file of its own."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"events.out.tfevents.{time.time():.6f}.{os.urandom(4).hex()}"

    def write(self, step: int, values: Mapping[str, float]) -> None:
        event = Event(step=step)
        for tag, value in values.items():
            event.summary.value.add(tag=tag, simple_value=value)
        self._append(event)

    def start(self, step: int) -> None:
        """TensorBoard forgets what a killed process logged from this step on."""
        self._path.parent.mkdir(exist_ok=True)
        self._append(Event(file_version="brain.Event:2"))
        self._append(Event(step=step, session_log=SessionLog(status=SessionLog.START)))

    def _append(self, event: Event) -> None:
        event.wall_time = time.time()
        with open(self._path, "ab") as file:
            RecordWriter(file).write(event.SerializeToString())
