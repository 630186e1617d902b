"""A run folder: who may write to it, what it may be resumed with, and its checkpoint and logs."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import msgspec
import numpy as np

from qa.answering.decoding import Calibration
from qa.answering.graphs import GRAPH_FILES
from qa.config import Config, changed, ignored_settings
from qa.history import DEV_PREDICTION, METRICS, best_record
from qa.migration import upgrade_checkpoint
from qa.preprocess.arrays import read_arrays, write_arrays
from qa.preprocess.errors import DamagedFileError, InputError
from qa.preprocess.files import PARTIAL_SUFFIX, replacing, write_bytes
from qa.preprocess.vectors import Vectors
from qa.storage import (
    CONFIG,
    FORMAT_VERSION,
    MODEL,
    VECTORS,
    Description,
    read_description,
    read_weights,
    write_description,
    write_weights,
)

CHECKPOINT, LEFT_OUT, EVENTS = "checkpoint.safetensors", "left-out.jsonl", "tensorboard"
_BEST = "best."


class Progress(msgspec.Struct):
    """How far a run has come. With the weights and the optimiser's state, it is all that resuming needs."""

    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, Any]] = []  # one record for each validation
    loss_sum: float = 0.0  # this and the next two count from the last record
    examples: int = 0
    training_seconds: float = 0.0

    def count(self, examples: int, loss: float, seconds: float) -> None:
        """Count one step."""
        self.step += 1
        self.examples += examples
        self.loss_sum += loss * examples
        self.training_seconds += seconds

    def loss_and_speed(self) -> tuple[float, float]:
        return self.loss_sum / self.examples, self.examples / self.training_seconds

    def close_record(self, record: dict[str, Any]) -> None:
        self.history.append(record)
        self.loss_sum, self.examples, self.training_seconds = 0.0, 0, 0.0


class Best(NamedTuple):
    """The model with the best validation score so far."""

    weights: dict[str, np.ndarray]
    calibration: Calibration
    step: int


class Checkpoint(NamedTuple):
    state: dict[str, np.ndarray]
    progress: Progress
    best: Best | None


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def description(self) -> Description | None:
        """That of the run that was started here, if one was."""
        return read_description(self.path) if (self.path / CONFIG).exists() else None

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
            for name in (MODEL, *GRAPH_FILES, VECTORS, CHECKPOINT, METRICS, LEFT_OUT, EVENTS, DEV_PREDICTION):
                if (self.path / name).exists():
                    raise InputError(f"{self.path}: holds {name} but no {CONFIG}. Use a new run_dir.")
        for leftover in self.path.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        write_description(self.path, description)
        self._link(vectors)
        self._write_lines(LEFT_OUT, [{"id": key, "reason": reason} for key, reason in left_out.items()])

    def has_checkpoint(self) -> bool:
        return (self.path / CHECKPOINT).exists()

    def read_checkpoint(self) -> Checkpoint | None:
        if not self.has_checkpoint():
            return None
        stored = read_arrays(self.path / CHECKPOINT)
        arrays, progress = upgrade_checkpoint(stored, self._config()), msgspec.convert(stored.notes, Progress)
        weights = {name.removeprefix(_BEST): arrays.pop(name) for name in list(arrays) if name.startswith(_BEST)}
        if not weights:
            return Checkpoint(arrays, progress, self._read_model() if progress.history else None)
        best = Best(weights, Calibration(**stored.notes["calibration"]), best_record(progress.history)["step"])
        return Checkpoint(arrays, progress, best)

    def write_checkpoint(self, state: Mapping[str, np.ndarray], progress: Progress, best: Best | None) -> None:
        arrays, notes = dict(state), msgspec.to_builtins(progress) | {"format_version": FORMAT_VERSION}
        if best:
            arrays |= {_BEST + name: array for name, array in best.weights.items()}
            notes["calibration"] = best.calibration._asdict()
        write_arrays(self.path / CHECKPOINT, arrays, notes)

    def write_outputs(self, history: list[dict[str, Any]], best: Best | None) -> None:
        """Bring the model and the metrics into line with the checkpoint. A model that is right is left alone."""
        if best and not ((saved := self._read_model()) and saved.step == best.step):
            write_weights(self.path, *best)
        self._write_lines(METRICS, history)

    def _read_model(self) -> Best | None:
        try:
            weights, notes, _ = read_weights(self.path, self._config())
        except FileNotFoundError, DamagedFileError:
            return None
        return Best(weights, Calibration(**notes["calibration"]), notes["step"])

    def _config(self) -> Config:
        return read_description(self.path).settings

    def _write_lines(self, name: str, records: list[dict[str, Any]]) -> None:
        write_bytes(self.path / name, "".join(json.dumps(record) + "\n" for record in records).encode())

    def _link(self, vectors: Vectors) -> None:
        target = self.path / VECTORS
        try:
            if target.samefile(vectors.path) or read_arrays(target).checksum == vectors.fingerprint:
                return
        except FileNotFoundError, DamagedFileError:
            pass
        with replacing(target) as partial:
            try:
                os.link(vectors.path, partial)
            except OSError:  # another file system
                shutil.copyfile(vectors.path, partial)

    def _check_same_run(self, stored: Description, wanted: Description) -> None:
        # The vectors are compared by content below, so their file may move.
        old, new = stored.settings, changed(wanted.settings, vectors=stored.settings.vectors)
        names = [name for name in old.__struct_fields__ if _in_effect(old, name) != _in_effect(new, name)]
        longer = {"epochs"} if (new.epochs or 0) > (old.epochs or 0) else set()
        if old.max_steps and (new.max_steps > old.max_steps or not new.max_steps):
            longer.add("max_steps")
        differences = [
            f"{name} was {getattr(old, name)}, not {getattr(new, name)}"
            for name in names
            if name not in longer or old.cooldown
        ] + [f"{name} has changed" for name, value in wanted.inputs.items() if stored.inputs.get(name) != value]
        if stored.subclass != wanted.subclass:
            differences.append(f"model was {stored.subclass}, not {wanted.subclass}")
        if differences:
            why = " Its schedule depends on its length." if longer and old.cooldown else ""
            raise InputError(
                f"{self.path} holds a different run: {'; '.join(differences)}.{why}\n"
                f"Use a new run_dir, with --init_from={self.path} to start from this model."
            )


def _in_effect(config: Config, name: str) -> Any:
    """A setting's value, less what the model ignores."""
    if name not in ignored_settings(config):
        return getattr(config, name)
    return config.filter_widths[:1] if name == "filter_widths" and config.encoder != "lstm" else None
