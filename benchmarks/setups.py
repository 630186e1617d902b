"""Who takes part in a race, and on which files."""

from pathlib import Path
from typing import NamedTuple


class Setup(NamedTuple):
    framework: str  # ours, our reader, our skimmer, torch, onnx (the PyTorch peer, exported), keras, bert or plain
    precision: str = "float32"
    allocator: bool = False  # our allocator settings
    replicas: bool = False  # our thread settings: a single-threaded replica for each core

    def __str__(self) -> str:
        return " ".join([*self[:2], *(name for name in ("allocator", "replicas") if getattr(self, name))])


class Files(NamedTuple):
    train: Path
    dev: Path
    vectors: str
    cache: Path
