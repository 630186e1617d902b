"""The one format for stored arrays: safetensors, with JSON notes and a checksum."""

import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
import xxhash

from .errors import DamagedFileError
from .files import replacing

_DTYPES = {"F32": "<f4", "I8": "i1", "U8": "u1", "I32": "<i4", "I64": "<i8", "U64": "<u8"}
_BLOCK_BYTES, _MAX_HEADER_BYTES = 1 << 20, 100_000_000


class Stored(NamedTuple):
    arrays: dict[str, np.ndarray]
    notes: dict[str, Any]
    checksum: str


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], notes: Mapping[str, Any]) -> None:
    """Write arrays and their notes atomically."""
    ordered = {name: np.asarray(arrays[name], order="C") for name in sorted(arrays)}
    encoded = json.dumps(notes)
    checksum = xxhash.xxh3_128(encoded.encode())
    for array in ordered.values():
        checksum.update(array.reshape(-1).data)
    with replacing(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors would leave it readable by its owner alone
        try:
            metadata = {"notes": encoded, "checksum": checksum.hexdigest()}
            safetensors.numpy.save_file(ordered, partial, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from None
        partial.chmod(mode)


def read_arrays(path: Path) -> Stored:
    """Check a file against its checksum, and map its arrays into memory."""
    with open(path, "rb") as file:
        try:
            # The library only hands out copies, and would open the path again, which a live run may replace.
            header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), _MAX_HEADER_BYTES)))
            metadata = header.pop("__metadata__")
            base, mapped = file.tell(), np.asarray(np.memmap(file, mode="r"))
            checksum = xxhash.xxh3_128(metadata["notes"].encode())
            arrays = {}
            for name in sorted(header):
                entry = header[name]
                first, last = (base + offset for offset in entry["data_offsets"])
                arrays[name] = mapped[first:last].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
                # Read, not mapped: checking a large table must not make it resident.
                file.seek(first)
                for _ in range(math.ceil((last - first) / _BLOCK_BYTES)):
                    checksum.update(file.read(min(_BLOCK_BYTES, last - file.tell())))
            if checksum.hexdigest() == metadata["checksum"]:
                return Stored(arrays, json.loads(metadata["notes"]), metadata["checksum"])
        except ValueError, KeyError, TypeError, AttributeError:
            pass
    raise DamagedFileError(f"{path}: damaged (its content does not match its checksum)")


def cached(path: Path, build: Callable[[Path], None]) -> Stored:
    """Read a cache entry, calling `build(path)` first if it is missing or damaged."""
    try:
        return read_arrays(path)
    except FileNotFoundError, DamagedFileError:
        build(path)
        return read_arrays(path)
