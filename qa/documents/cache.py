"""Where indexes are kept. They hold the documents' text, so only their owner may read them."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from qa.preprocess.files import PathLike, text_hash

_FORMAT = 1  # raise it when extraction, passages, terms or the tables change
_UNUSED_SECONDS = 30 * 24 * 3600


def index_file(roots: Iterable[str], cache_dir: PathLike | None) -> Path:
    """The index of these paths, which is empty if it is new. Indexes that have long been unused are deleted."""
    # Even in a clone, so that a copy of the project never carries its owner's documents.
    cache = Path(cache_dir or platformdirs.user_cache_path("bidaf") / "cache")
    folder = cache.expanduser().absolute() / "document-indexes"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    path = folder / f"{text_hash(repr((_FORMAT, sorted(roots)))):016x}.sqlite"
    path.touch(0o600)
    for entry in os.scandir(folder):
        try:
            if entry.name.endswith(".sqlite") and time.time() - entry.stat().st_mtime > _UNUSED_SECONDS:
                os.unlink(entry)
        except OSError:
            continue  # another process has removed it, or has it open
    return path
