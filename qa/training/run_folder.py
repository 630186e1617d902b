"""A run folder: who may write to it, what it may be resumed with, and its checkpoint and logs."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import msgspec
import numpy as np

from qa.answering.decoding import Calibration
from qa.config import changed
from qa.preprocess.arrays import read_arrays, write_arrays
from qa.preprocess.errors import DamagedFileError, InputError
from qa.preprocess.files import PARTIAL_SUFFIX, replacing, write_bytes
from qa.preprocess.vectors import Vectors
from qa.storage import CONFIG, MODEL, VECTORS, Description, read_description, write_description

CHECKPOINT, METRICS, LEFT_OUT, EVENTS = "checkpoint.safetensors", "metrics.jsonl", "left-out.jsonl", "tensorboard"
DEV_PREDICTION = "dev-prediction.json"


class Progress(msgspec.Struct):
    """How far a run has come. With the weights and the optimiser's state, it is all that resuming needs."""

    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, Any]] = []  # one record for each validation
    loss_sum: float = 0.0  # this and the next two count from the last record
    examples: int = 0
    training_seconds: float = 0.0

    def best(self) -> dict[str, Any]:
        return max(reversed(self.history), key=lambda record: record["validation_f1"])


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. The lock dies with its process, so a killed run leaves none."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{self.path}: another process is training in this run folder") from None
        try:
            yield
        finally:
            lock.release()

    def claim(self, description: Description, vectors: Vectors, left_out: Mapping[str, str]) -> None:
        """Start a run here, or check that this is the run that was started here."""
        if (self.path / CONFIG).exists():
            self._check_same_run(read_description(self.path), description)
            if (self.path / MODEL).exists() and not (self.path / CHECKPOINT).exists():
                raise InputError(f"{self.path}: holds a model but no checkpoint. Use a new run_dir, with init_from.")
        else:
            for name in (MODEL, VECTORS, CHECKPOINT, METRICS, LEFT_OUT, EVENTS, DEV_PREDICTION):
                if (self.path / name).exists():
                    raise InputError(f"{self.path}: holds {name} but no {CONFIG}. Use a new run_dir.")
        for leftover in self.path.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        write_description(self.path, description)
        self._link(vectors)
        self._write_lines(LEFT_OUT, [{"id": key, "reason": reason} for key, reason in left_out.items()])

    def read_checkpoint(self) -> tuple[dict[str, np.ndarray], Progress] | None:
        if not (self.path / CHECKPOINT).exists():
            return None
        arrays, notes, _ = read_arrays(self.path / CHECKPOINT)
        return arrays, msgspec.convert(notes, Progress)

    def write_checkpoint(self, state: Mapping[str, np.ndarray], progress: Progress) -> None:
        write_arrays(self.path / CHECKPOINT, state, msgspec.to_builtins(progress))

    def write_model(self, weights: Mapping[str, np.ndarray], calibration: Calibration, step: int) -> None:
        write_arrays(self.path / MODEL, weights, {"calibration": calibration._asdict(), "step": step})

    def write_logs(self, history: list[dict[str, Any]]) -> None:
        """Write both logs whole from the history, so that resuming never repeats or loses a record."""
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        self._write_lines(METRICS, history)
        # TensorBoard follows a growing file by offset, and earlier records are always written the same.
        with replacing(self.path / EVENTS / "events.out.tfevents.0") as partial, open(partial, "wb") as file:
            writer = RecordWriter(file)
            writer.write(Event(file_version="brain.Event:2").SerializeToString())
            for record in history:
                event = Event(step=record["step"], wall_time=record["seconds"])
                for tag, value in record.items():
                    event.summary.value.add(tag=tag, simple_value=value)
                writer.write(event.SerializeToString())

    def _write_lines(self, name: str, records: list[dict[str, Any]]) -> None:
        write_bytes(self.path / name, "".join(json.dumps(record) + "\n" for record in records).encode())

    def _link(self, vectors: Vectors) -> None:
        target = self.path / VECTORS
        try:
            if target.samefile(vectors.path) or read_arrays(target).checksum == vectors.fingerprint:
                return
        except (FileNotFoundError, DamagedFileError):
            pass
        with replacing(target) as partial:
            try:
                os.link(vectors.path, partial)
            except OSError:  # another file system
                shutil.copyfile(vectors.path, partial)

    def _check_same_run(self, stored: Description, wanted: Description) -> None:
        # The vectors are compared by content below, so their file may move.
        old, new = stored.settings, changed(wanted.settings, vectors=stored.settings.vectors)
        names = [name for name in old.__struct_fields__ if getattr(old, name) != getattr(new, name)]
        longer = {"epochs"} if new.epochs > old.epochs else set()
        if old.max_steps and (new.max_steps > old.max_steps or not new.max_steps):
            longer.add("max_steps")
        differences = [
            f"{name} was {getattr(old, name)}, not {getattr(new, name)}"
            for name in names
            if name not in longer or old.cooldown
        ] + [f"{name} has changed" for name, value in wanted.inputs.items() if stored.inputs.get(name) != value]
        if differences:
            why = " Its schedule depends on its length." if longer and old.cooldown else ""
            raise InputError(
                f"{self.path} holds a different run: {'; '.join(differences)}.{why}\n"
                f"Use a new run_dir, with --init_from={self.path} to start from this model."
            )
