"""A self-contained CodaLab bundle: code, model, pinned requirements and a script."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from qa.preprocess.errors import InputError
from qa.storage import CONFIG, MODEL, VECTORS, model_folder, read_model

_FOR_PREDICTION = (
    "absl-py keras msgspec nltk numba numpy safetensors scipy tensorflow tokenizers tqdm xxhash".split()  # noqa: SIM905
)
_SCRIPT = """\
#!/bin/sh
# Usage: sh run.sh INPUT.json OUTPUT.json
set -eu
here=$(cd "$(dirname "$0")" && pwd)
# The bundle and the home folder may both be read-only.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export NUMBA_CACHE_DIR="$scratch" KERAS_HOME="$scratch" KERAS_BACKEND=tensorflow PYTHONPATH="$here"
"${{PYTHON:-python3}}" -P -m qa predict {models} -- "$1" "$2"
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
    for model in models:
        read_model(model)
    requirements = pinned_requirements()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        folder = Path(scratch) / "bundle"
        unwanted = shutil.ignore_patterns("__pycache__", "bundled", "analysis", "training")
        shutil.copytree(Path(__file__).parent, folder / "qa", ignore=unwanted)
        for number, model in enumerate(models, 1):
            (folder / f"model{number}").mkdir()
            for name in (CONFIG, MODEL, VECTORS):
                shutil.copyfile(model_folder(model) / name, folder / f"model{number}" / name)
        flags = " ".join(f'--model="$here/model{number}"' for number in range(1, len(models) + 1))
        (folder / "run.sh").write_text(_SCRIPT.format(models=flags), newline="\n")
        (folder / "run.sh").chmod(0o755)
        (folder / "Dockerfile").write_text(_DOCKERFILE.format(*sys.version_info))
        (folder / "requirements.txt").write_text("\n".join(requirements) + "\n")
        folder.replace(out)
    return sum(path.stat().st_size for path in out.rglob("*") if path.is_file())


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
