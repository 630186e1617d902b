"""A model's ONNX graphs: in its folder if training saved them, and otherwise in the cache, made on first use."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import xxhash

from qa.devices import is_installed
from qa.preprocess.errors import InputError
from qa.preprocess.files import default_folder, write_bytes
from qa.storage import StoredModel

NETWORKS = MAIN, REREADER = "model", "rereader"  # the first is the skimmer, in a model that has the second
_DOC_STRING = b"\x32\x20"  # ONNX's field for a description, with a length of 32
_SEAL_BYTES = 34


def graph_file(network: str = MAIN, float32: bool = False) -> str:
    """The graph that answers by default, and beside one that takes shortcuts such as int8, the exact one."""
    return f"{network}.float32.onnx" if float32 else f"{network}.onnx"


GRAPH_FILES = [graph_file(network, float32) for network in NETWORKS for float32 in (False, True)]


def networks(stored: StoredModel) -> tuple[str, ...]:
    return NETWORKS if stored.config.rereader else (MAIN,)


def find_graph(stored: StoredModel, network: str = MAIN, float32: bool = False, subclass: type | None = None) -> bytes:
    cached = default_folder("cache") / f"graphs-{_identity(stored)}"
    for folder in stored.folder, cached:
        if graph := read_graph(folder, stored, network, float32):
            return graph
    graphs = _exported(stored, subclass)
    with suppress(OSError):  # with no cache to write to, each load exports again
        cached.mkdir(0o700, parents=True, exist_ok=True)
        write_graphs(cached, graphs)
    return graphs.get(graph_file(network, float32), graphs[graph_file(network)])


def read_graph(folder: Path, stored: StoredModel, network: str = MAIN, float32: bool = False) -> bytes | None:
    """The graph, if it is whole and was made from these weights."""
    # Where there is no int8 graph, the default one is the float32 one, and its seal says so.
    name = graph_file(network, float32)
    for file, role in [(name, name), (graph_file(network), "both")]:
        with suppress(OSError):
            content = (folder / file).read_bytes()
            if content[-_SEAL_BYTES:] == _seal(content[:-_SEAL_BYTES], role, stored):
                return content
    return None


def write_graphs(folder: Path, graphs: dict[str, bytes]) -> None:
    for name in GRAPH_FILES:
        if name in graphs:
            write_bytes(folder / name, graphs[name])
        else:
            (folder / name).unlink(missing_ok=True)


def sealed(stored: StoredModel, network: str, exact: bytes, fast: bytes | None) -> dict[str, bytes]:
    """A network's graphs by file name. Each ends in a checksum of itself and its model, and is still an ONNX file."""
    if fast is None:
        return {graph_file(network): exact + _seal(exact, "both", stored)}
    graphs = {graph_file(network): fast, graph_file(network, float32=True): exact}
    return {name: graph + _seal(graph, name, stored) for name, graph in graphs.items()}


def _seal(graph: bytes, role: str, stored: StoredModel) -> bytes:
    checksum = xxhash.xxh3_128(graph)
    checksum.update(f"{role} {_identity(stored)}".encode())
    return _DOC_STRING + checksum.hexdigest().encode()


def _identity(stored: StoredModel) -> str:
    """The weights, and the settings that could change a graph without changing a weight's shape."""
    config = stored.config
    settings = config.filter, config.encoder, config.hidden, config.filter_widths, config.max_context
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode([stored.fingerprint, *settings]))


def _exported(stored: StoredModel, subclass: type | None) -> dict[str, bytes]:
    if stored.subclass and not subclass:
        raise InputError(
            f"{stored.folder}: it has no graph of its best weights, and was trained with the class {stored.subclass}. "
            f"Repeat its qa.train() call, or use qa.load(..., subclass={stored.subclass})."
        )
    if not (is_installed("tensorflow") and is_installed("tf2onnx")):
        raise InputError(
            f"{stored.folder}: this needs an ONNX graph that only the full install can make. Use that install, or "
            "run `bidaf bundle` on a machine that has it, and use the bundle's model1 folder here."
        )
    if subclass:
        from qa.export import export_graphs

        return export_graphs(stored, subclass=subclass)
    print(f"Preparing {stored.folder} for ONNX Runtime. This happens once.", file=sys.stderr)
    # In a process of its own: TensorFlow would keep a gigabyte here, and hang any process forked later.
    paths = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])])
    finished = subprocess.run(
        [sys.executable, "-P", "-m", "qa.export", stored.folder, stored.fingerprint],
        env=os.environ | {"PYTHONPATH": paths, "KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": ""},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if finished.returncode:
        cause = (finished.stderr.decode(errors="replace").strip().splitlines() or ["its process was killed"])[-1]
        raise InputError(f"{stored.folder}: could not make its ONNX graph. {cause}")
    return msgspec.msgpack.decode(finished.stdout, type=dict[str, bytes])
