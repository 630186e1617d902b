"""A stored model: config.json, model.safetensors and vectors.safetensors, in one folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from qa.answering.decoding import Calibration
from qa.config import Config, changed
from qa.migration import upgrade_description, upgrade_weights
from qa.preprocess.arrays import Stored, read_arrays, write_arrays
from qa.preprocess.errors import DamagedFileError, InputError
from qa.preprocess.files import PathLike, write_bytes
from qa.preprocess.sources import BUNDLED
from qa.preprocess.vectors import Vectors, open_vectors

FORMAT_VERSION = 2
CONFIG, MODEL, VECTORS = "config.json", "model.safetensors", "vectors.safetensors"


class Description(msgspec.Struct, kw_only=True):
    """The content of config.json."""

    format_version: int = FORMAT_VERSION
    settings: Config
    inputs: dict[str, str | None]  # fingerprints of the files that the run started from
    subclass: str | None = None  # the name of the user's model class. It is only ever shown or compared.


class StoredModel(NamedTuple):
    folder: Path
    subclass: str | None
    config: Config
    vectors: Vectors
    weights: dict[str, np.ndarray]
    calibration: Calibration
    fingerprint: str

    def skimmer(self) -> StoredModel:
        """The model without its re-reader."""
        if not self.config.rereader:
            return self
        config, weights = changed(self.config, rereader=""), part_of(self.weights, "skimmer")
        return self._replace(config=config, weights=weights, calibration=self.calibration.of_skimmer())


def part_of(weights: Mapping[str, np.ndarray], part: str) -> dict[str, np.ndarray]:
    """The weights of one of a model's networks, under that network's own names."""
    return {name.removeprefix(f"{part}."): array for name, array in weights.items() if name.startswith(f"{part}.")}


def model_folder(model: PathLike) -> Path:
    return BUNDLED if model == "bundled" else Path(model).expanduser()


def read_description(folder: Path) -> Description:
    path = folder / CONFIG
    if not path.is_file():
        raise InputError(f"{folder}: not a model or run folder (it has no {CONFIG})")
    try:
        content = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        version = msgspec.convert(content.get("format_version"), int)
        if version > FORMAT_VERSION:
            raise InputError(f"{path}: format {version} is newer than this release reads; upgrade the package")
        content = upgrade_description(content)
        description = msgspec.convert(content, Description)
        if missing := [name for name in Config.__struct_fields__ if content["settings"].get(name) is None]:
            raise DamagedFileError(f"{path}: damaged (it has no value for {missing[0]})")
        return description
    except msgspec.DecodeError as error:
        if "unknown field" in str(error):
            raise InputError(f"{path}: written by a newer release, or edited ({error})") from None
        raise DamagedFileError(f"{path}: damaged, or not written by this package ({error})") from None


def write_description(folder: Path, description: Description) -> None:
    write_bytes(folder / CONFIG, json.dumps(msgspec.to_builtins(description), indent=2).encode() + b"\n")


def read_model(model: PathLike) -> StoredModel:
    """Read and check a folder's model, without building it."""
    folder = model_folder(model)
    description = read_description(folder)
    if not (folder / MODEL).exists():
        raise InputError(f"{folder}: no {MODEL} yet; one is saved after the first epoch")
    weights, notes, fingerprint = read_weights(folder, description.settings)
    vectors = open_vectors(folder / VECTORS)
    if vectors.fingerprint != description.inputs.get("vectors"):
        raise DamagedFileError(f"{folder / VECTORS}: not the vectors that this model was trained with")
    calibration = Calibration(**notes["calibration"])
    return StoredModel(folder, description.subclass, description.settings, vectors, weights, calibration, fingerprint)


def read_weights(folder: Path, config: Config) -> Stored:
    stored = read_arrays(folder / MODEL)
    return stored._replace(arrays=upgrade_weights(stored, config))


def write_weights(folder: Path, weights: Mapping[str, np.ndarray], calibration: Calibration, step: int) -> None:
    notes = {"format_version": FORMAT_VERSION, "calibration": calibration._asdict(), "step": step}
    write_arrays(folder / MODEL, weights, notes)
