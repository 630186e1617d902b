"""Bringing an index into line with the files."""

import os
import time
from collections.abc import Iterator, Mapping
from itertools import chain

import xxhash
from tqdm import tqdm

from qa.documents.blocks import Extracted
from qa.documents.discovery import File
from qa.documents.extraction import BinaryFileError, extract, read_content
from qa.documents.index import Index, Record
from qa.documents.passages import Passage, make_passages
from qa.preprocess.errors import InputError

_CLOCK_STEP_SECONDS = 2  # the coarsest file system's; a second write within it may leave the same stamp


def update(index: Index, files: Mapping[str, File], texts: Mapping[str, object], progress: bool) -> None:
    """Extract the files that are new or differ, and forget all others but `texts`."""
    records = index.records()
    if records.keys() == {*files, *texts} and all(records[path].stamp == file.stamp for path, file in files.items()):
        return
    with index.writing():
        records = index.records()  # another process may have done the work meanwhile
        for key in records.keys() - {*files, *texts}:
            index.remove(key)
        stale = [path for path, file in files.items() if records.get(path, Record()).stamp != file.stamp]
        for path in tqdm(stale, "Indexing", unit=" files", leave=False, delay=0.5, disable=None if progress else True):
            _update_file(index, path, files[path], records.get(path, Record()).digest)


def add_document(index: Index, key: str, extracted: Extracted, stamp: str = "", digest: str = "") -> None:
    passages: Iterator[Passage] = make_passages(extracted.blocks)
    first = next(passages, None)
    if first is None:
        raise InputError("it holds no text")
    title = os.path.splitext(os.path.basename(key).removesuffix(".gz"))[0]
    index.add(key, title, Record(stamp, digest, extracted.unit, extracted.warning), chain([first], passages))


def _update_file(index: Index, path: str, file: File, known_digest: str) -> None:
    stamp = file.stamp if abs(time.time() - file.changed) > _CLOCK_STEP_SECONDS else ""
    digest = ""
    try:
        with open(path, "rb") as stream:
            kind, content = read_content(path, stream)
        digest = xxhash.xxh3_128_hexdigest(content)
        if digest == known_digest:
            index.restamp(path, stamp)
        else:
            add_document(index, path, extract(kind, content), stamp, digest)
    except InputError as error:
        is_clutter = isinstance(error, BinaryFileError) and not file.named
        index.add(path, "", Record(stamp, digest, problem="" if is_clutter else f"skipped: {error}"), [])
    except OSError as error:  # it may pass, so without a stamp the file is tried again
        index.add(path, "", Record(problem=f"skipped: {error.strerror}"), [])
