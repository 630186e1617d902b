"""Extractive question answering with BiDAF. Names load on first use, so importing this costs nothing."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qa.answering.decoding import Answer
    from qa.answering.loading import load
    from qa.answering.reader import Reader
    from qa.config import Config, Runtime
    from qa.documents.collection import Documents
    from qa.models.bidaf import BiDAF
    from qa.models.building import build_model
    from qa.models.residual import ResidualReader
    from qa.preprocess.errors import InputError
    from qa.presets import fine_tuning, preset
    from qa.process import tune_process
    from qa.training.feeding import batches
    from qa.training.loop import train

__version__ = "0.2.0"
__all__ = [
    "Answer",
    "BiDAF",
    "Config",
    "Documents",
    "InputError",
    "Reader",
    "ResidualReader",
    "Runtime",
    "batches",
    "build_model",
    "fine_tuning",
    "load",
    "preset",
    "train",
    "tune_process",
]

_HOMES = {
    "Answer": "qa.answering.decoding",
    "BiDAF": "qa.models.bidaf",
    "Config": "qa.config",
    "Documents": "qa.documents.collection",
    "InputError": "qa.preprocess.errors",
    "Reader": "qa.answering.reader",
    "ResidualReader": "qa.models.residual",
    "Runtime": "qa.config",
    "batches": "qa.training.feeding",
    "build_model": "qa.models.building",
    "fine_tuning": "qa.presets",
    "load": "qa.answering.loading",
    "preset": "qa.presets",
    "train": "qa.training.loop",
    "tune_process": "qa.process",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qa' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
