"""A user's documents, indexed and kept up to date."""

import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from typing import Self

from qa.documents.cache import index_file
from qa.documents.discovery import File, find_files, stamp
from qa.documents.evidence import Query
from qa.documents.extraction import extract, read_content
from qa.documents.index import Hit, Index, Record
from qa.documents.limits import check_size
from qa.documents.updating import add_document, update
from qa.preprocess.errors import InputError
from qa.preprocess.files import PathLike

STANDARD_INPUT = "-"
_ALWAYS_LISTED_FILES, _LISTING_SECONDS = 100, 2.0  # more files take longer to list than a question takes to answer


class Documents:
    """Files and folders, or a mapping from names to texts, for `reader.search`. Threads may share one.

    `problems` maps the name of each file that was skipped, wholly or in part, to the reason.
    The index of files is kept under `cache_dir`. That of a mapping, a pipe or "-" stays in memory.
    """

    def __init__(
        self,
        sources: PathLike | Iterable[PathLike] | Mapping[str, str],
        *,
        cache_dir: PathLike | None = None,
        progress: bool = True,
    ) -> None:
        self.problems: dict[str, str] = {}
        self._progress, self._lock = progress, threading.RLock()
        self._roots: dict[str, str] = {}  # from an absolute path to its name
        self._files: dict[str, File] = {}
        self._listed = 0.0
        self._held: dict[str, str | None] = {}  # texts, and pipes, which can be read only once
        if isinstance(sources, Mapping):
            self._held = {name: _checked(name, text) for name, text in sources.items()}
        else:
            for path in [sources] if isinstance(sources, str | os.PathLike) else sources:
                self._add_path(os.fspath(path))
        try:
            self._path = index_file(self._roots, cache_dir) if self._roots and not self._held else None
        except OSError:
            if cache_dir:
                raise
            self._path = None  # the home folder is read-only, so the index stays in memory
        self._opened: Index | None = None
        if self._held:
            with self._index.writing():
                for name, text in self._held.items():
                    self._hold(name, text)
        self.refresh()

    def __len__(self) -> int:
        """The number of passages."""
        return self._guarded(lambda: len(self._index))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            if self._opened is not None:
                self._opened.close()

    def refresh(self) -> None:
        """Follow the files that were added, edited or deleted. Searches do this for themselves."""
        self._guarded(self._refresh)

    def retrieve(self, question: str) -> tuple[Query, list[Hit]]:
        """The question's weighted terms, and the passages that match them best."""
        return self._guarded(lambda: self._retrieve(question))

    @property
    def _index(self) -> Index:
        if self._opened is None:
            self._opened = Index(self._path)
        return self._opened

    def _add_path(self, name: str) -> None:
        if name != STANDARD_INPUT and not os.path.exists(name):
            raise InputError(f"{name}: No such file or directory")
        if name != STANDARD_INPUT and (os.path.isdir(name) or os.path.isfile(name)):
            self._roots[os.path.abspath(name)] = name
        else:
            self._held[name] = None

    def _hold(self, name: str, text: str | None) -> None:
        try:
            if text is None:
                with nullcontext(sys.stdin.buffer) if name == STANDARD_INPUT else open(name, "rb") as pipe:
                    kind, content = read_content(name, pipe)
            else:
                kind, content = "plain text", text.encode(errors="replace")
                check_size(len(content), kind)
            add_document(self._index, name, extract(kind, content))
        except InputError as error:
            self._index.add(name, "", Record(problem=f"skipped: {error}"), [])

    def _refresh(self) -> None:
        self._files, problems = find_files(self._roots)
        update(self._index, self._files, self._held, self._progress)
        records = self._index.records()
        self.problems = problems | {self._name(key): one.problem for key, one in records.items() if one.problem}
        self._listed = time.monotonic()

    def _retrieve(self, question: str) -> tuple[Query, list[Hit]]:
        if self._roots and (
            len(self._files) <= _ALWAYS_LISTED_FILES or time.monotonic() - self._listed > _LISTING_SECONDS
        ):
            self._refresh()
        query, hits = self._index.search(question)
        if not all(map(self._is_current, {hit.source for hit in hits})):
            self._refresh()
            query, hits = self._index.search(question)
        return query, [hit._replace(source=self._name(hit.source)) for hit in hits]

    def _is_current(self, key: str) -> bool:
        try:
            return key in self._held or self._files[key].stamp == stamp(os.stat(key))
        except KeyError, OSError:
            return False

    def _name(self, key: str) -> str:
        return self._files[key].name if key in self._files else key

    def _guarded[T](self, work: Callable[[], T]) -> T:
        """Do work on the index, in one thread at a time. A damaged index is built again."""
        with self._lock:
            try:
                return work()
            except sqlite3.OperationalError as error:
                raise OSError(f"{self._path or 'The index'}: {error}") from None
            except sqlite3.DatabaseError as error:
                if self._path is None or isinstance(error, sqlite3.ProgrammingError):
                    raise
            self.close()
            self._opened = None
            self._path.write_bytes(b"")
            self._refresh()
            return work()


def _checked(name: str, text: str) -> str:
    if not isinstance(name, str) or not isinstance(text, str):
        raise TypeError(f"names and texts must be str, not {type(name).__name__} and {type(text).__name__}")
    return text
