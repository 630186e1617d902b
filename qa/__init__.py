"""Extractive question answering with BiDAF. Names load on first use, so importing this costs nothing."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qa.answering.decoding import Answer
    from qa.answering.reader import Reader, load
    from qa.config import Config, Runtime
    from qa.documents.collection import Documents
    from qa.preprocess.errors import InputError
    from qa.presets import fine_tuning, preset
    from qa.process import tune_process
    from qa.training.loop import train

__all__ = [
    "Answer",
    "Config",
    "Documents",
    "InputError",
    "Reader",
    "Runtime",
    "fine_tuning",
    "load",
    "preset",
    "train",
    "tune_process",
]

_HOMES = {
    "Answer": "qa.answering.decoding",
    "Config": "qa.config",
    "Documents": "qa.documents.collection",
    "InputError": "qa.preprocess.errors",
    "Reader": "qa.answering.reader",
    "Runtime": "qa.config",
    "fine_tuning": "qa.presets",
    "load": "qa.answering.reader",
    "preset": "qa.presets",
    "train": "qa.training.loop",
    "tune_process": "qa.process",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qa' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
