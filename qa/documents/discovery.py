"""Finding the files under the paths that a user gave, and noticing when one changes."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from qa.documents.extraction import suffix

# Text for programs, such as the files beside a saved web page, and private keys.
_PASSED_OVER = {".css", ".js", ".map", ".json", ".xml", ".svg", ".ps", ".eps", ".pem", ".key"}
_HIDDEN = (".", "~$")  # Word keeps a "~$" file beside a document that is open


class File(NamedTuple):
    name: str  # as the user would write it
    stamp: str  # differs after a write
    changed: float  # when, in seconds
    named: bool  # given by name, and not just found in a folder


def stamp(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def find_files(roots: Mapping[str, str]) -> tuple[dict[str, File], dict[str, str]]:
    """The files by absolute path, and why any path could not be opened. `roots` gives each root's name."""
    files: dict[str, File] = {}
    problems: dict[str, str] = {}
    seen = set()
    for root, root_name in roots.items():
        for path, name in _walk(root, root_name, problems) if os.path.isdir(root) else [(root, root_name)]:
            try:
                status = os.stat(path)
            except OSError as error:
                problems[name] = f"skipped: {error.strerror}"
                continue
            identity = (status.st_dev, status.st_ino or path)  # a link leads to a file that may be here already
            if identity not in seen:
                seen.add(identity)
                files[path] = File(name, stamp(status), status.st_ctime, path in roots)
    return files, problems


def _walk(root: str, root_name: str, problems: dict[str, str]) -> Iterator[tuple[str, str]]:
    folders = [(root, root_name)]
    while folders:
        folder, folder_name = folders.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            problems[folder_name] = f"skipped: {error.strerror}"
            continue
        for entry in entries:
            if entry.name.startswith(_HIDDEN):
                continue
            name = os.path.join(folder_name, entry.name)
            if entry.is_dir(follow_symlinks=False):
                folders.append((entry.path, name))
            elif suffix(entry.name) not in _PASSED_OVER and os.path.isfile(entry):
                yield entry.path, name
