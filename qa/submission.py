"""A self-contained CodaLab bundle: code, model, pinned requirements and a script."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from qa.answering.graphs import find_graph, graph_file, networks
from qa.preprocess.errors import InputError
from qa.preprocess.sources import BUNDLED
from qa.storage import CONFIG, MODEL, VECTORS, read_model

_FOR_PREDICTION = (
    "absl-py msgspec numpy onnxruntime platformdirs regex safetensors tokenizers tqdm xxhash".split()  # noqa: SIM905
)
_NOT_FOR_PREDICTION = "__pycache__ analysis bundled documents export kernels layers models training".split()  # noqa: SIM905
_SCRIPT = """\
#!/bin/sh
# Usage: sh run.sh INPUT.json OUTPUT.json
set -eu
here=$(cd "$(dirname "$0")" && pwd)
PYTHONPATH="$here" "${{PYTHON:-python3}}" -P -m qa predict --engine=onnx {models} -- "$1" "$2"
"""
_DOCKERFILE = """\
FROM python:{0}.{1}-slim
COPY requirements.txt .
RUN pip install --no-cache-dir --no-deps -r requirements.txt
"""


def write_bundle(models: Sequence[str], out: Path) -> int:
    """Write the bundle, which appears whole or not at all, and return its size in bytes."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: already exists. Choose a new or empty folder.")
    stored = [read_model(model) for model in models]
    graphs = [{graph_file(one): find_graph(model, one) for one in networks(model)} for model in stored]
    requirements = pinned_requirements()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        folder = Path(scratch) / "bundle"
        shutil.copytree(Path(__file__).parent, folder / "qa", ignore=shutil.ignore_patterns(*_NOT_FOR_PREDICTION))
        for path in *_licence_files(), BUNDLED.parent / "MODEL_CARD.md":
            shutil.copyfile(path, folder / path.name)
        for number, (model, own_graphs) in enumerate(zip(stored, graphs, strict=True), 1):
            (copy := folder / f"model{number}").mkdir()
            for name in (CONFIG, MODEL, VECTORS):
                shutil.copyfile(model.folder / name, copy / name)
            for name, graph in own_graphs.items():
                (copy / name).write_bytes(graph)
        flags = " ".join(f'--model="$here/model{number}"' for number in range(1, len(models) + 1))
        (folder / "run.sh").write_text(_SCRIPT.format(models=flags), newline="\n")
        (folder / "run.sh").chmod(0o755)
        (folder / "Dockerfile").write_text(_DOCKERFILE.format(*sys.version_info))
        (folder / "requirements.txt").write_text("\n".join(requirements) + "\n")
        folder.replace(out)
    return sum(path.stat().st_size for path in out.rglob("*") if path.is_file())


def _licence_files() -> list[Path]:
    """Those of this clone, or else of the installed package."""
    root, names = Path(__file__).parent.parent, ("LICENSE", "NOTICE")
    if (root / "setup.py").exists():
        return [root / name for name in names]
    return [Path(file.locate()) for file in metadata.files("bidaf") or [] if file.name in names]


def pinned_requirements() -> list[str]:
    """The installed versions of all that prediction needs, directly or not."""
    pins, seen, pending = {}, set(), [(name, "") for name in _FOR_PREDICTION]
    while pending:
        name, extra = wanted = pending.pop()
        if wanted in seen:
            continue
        seen.add(wanted)
        try:
            installed = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            raise InputError(f"{name} is not installed, so the bundle cannot pin its version") from None
        pins[name] = installed.version
        for requirement in map(Requirement, installed.requires or []):
            if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
                pending += [(canonicalize_name(requirement.name), more) for more in ("", *requirement.extras)]
    return [f"{name}=={version}" for name, version in sorted(pins.items())]
