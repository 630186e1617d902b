"""Passages in SQLite, found by its FTS5 engine's BM25."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from qa.documents.blocks import Unit
from qa.documents.evidence import Evidence, Query, indexed_form
from qa.documents.passages import Passage
from qa.documents.terms import terms

_CANDIDATES = 30
_SCORED_ROWS = 3000  # FTS5 scores every row that matches, so the commonest terms are left out of its query
_WAIT_SECONDS = 3600  # for another process that is indexing the same files

_SCHEMA = """
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
CREATE TABLE IF NOT EXISTS documents (
    id INTEGER PRIMARY KEY, key BLOB UNIQUE, stamp TEXT, digest TEXT, unit TEXT, problem TEXT);
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY, document INTEGER, heading_terms TEXT, body_terms TEXT, passage TEXT);
CREATE INDEX IF NOT EXISTS passages_by_document ON passages (document);
CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5 (
    heading_terms, body_terms, content = passages, content_rowid = id, tokenize = ascii);
CREATE VIRTUAL TABLE IF NOT EXISTS vocabulary USING fts5vocab (search, row);
-- The vocabulary counts afresh at each look-up, so its counts are copied. The empty term counts every passage.
CREATE TABLE IF NOT EXISTS counts (term TEXT PRIMARY KEY, passages INTEGER) WITHOUT ROWID;
"""
_CANDIDATE = """
SELECT key, unit, own.passage, own.body_terms, own.heading_terms,
    ifnull(earlier.body_terms, '') || ifnull(later.body_terms, '')
FROM passages AS own JOIN documents ON documents.id = own.document
LEFT JOIN passages AS earlier ON earlier.id = own.id - 1 AND earlier.document = own.document
LEFT JOIN passages AS later ON later.id = own.id + 1 AND later.document = own.document
WHERE own.id = ?
"""


class Record(NamedTuple):
    """What is remembered of a document, besides its passages."""

    stamp: str = ""
    digest: str = ""
    unit: Unit = "line"
    problem: str = ""


class Hit(NamedTuple):
    source: str
    unit: Unit
    passage: Passage
    evidence: Evidence


class Index:
    """Documents by key. They may be changed only within `writing()`."""

    def __init__(self, path: Path | None) -> None:
        self._db = sqlite3.connect(
            path or ":memory:", timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._added = self._removed = False
        try:
            self._db.executescript(_SCHEMA)
        except sqlite3.Error:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def __len__(self) -> int:
        return self._counts([""]).get("", 0)

    def records(self) -> dict[str, Record]:
        rows = self._db.execute("SELECT key, stamp, digest, unit, problem FROM documents")
        return {os.fsdecode(key): Record(*fields) for key, *fields in rows}

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction. If it is interrupted, the documents that were finished are kept."""
        self._added = self._removed = False
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield
            except KeyboardInterrupt:
                self._finish()
                raise
            self._finish()

    def add(self, key: str, title: str, record: Record, passages: Iterable[Passage]) -> None:
        """Add or replace a document: wholly, or if `passages` raises, not at all."""
        self._db.execute("SAVEPOINT document")
        try:
            self.remove(key)
            row = (os.fsencode(key), *record)
            document = self._db.execute("INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
            rows = (
                (document, indexed_form("\n\n".join([title, *one.headings])), indexed_form(one.text), json.dumps(one))
                for one in passages
            )
            self._added |= self._db.executemany("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", rows).rowcount > 0
            self._db.execute(
                "INSERT INTO search (rowid, heading_terms, body_terms) "
                "SELECT id, heading_terms, body_terms FROM passages WHERE document = ?",
                (document,),
            )
        except BaseException:
            if self._db.in_transaction:  # a full disk ends it
                self._db.execute("ROLLBACK TO document")
            raise
        self._db.execute("RELEASE document")

    def restamp(self, key: str, stamp: str) -> None:
        self._db.execute("UPDATE documents SET stamp = ? WHERE key = ?", (stamp, os.fsencode(key)))

    def remove(self, key: str) -> None:
        for document in self._db.execute("SELECT id FROM documents WHERE key = ?", (os.fsencode(key),)).fetchall():
            self._db.execute(
                "INSERT INTO search (search, rowid, heading_terms, body_terms) "
                "SELECT 'delete', id, heading_terms, body_terms FROM passages WHERE document = ?",
                document,
            )
            self._removed |= self._db.execute("DELETE FROM passages WHERE document = ?", document).rowcount > 0
            self._db.execute("DELETE FROM documents WHERE id = ?", document)

    def search(self, question: str) -> tuple[Query, list[Hit]]:
        """Passages that may hold the answer, whose sources are their documents' keys."""
        with self._db:
            self._db.execute("BEGIN")  # one view of the tables, whatever another process writes
            counts = self._counts(terms(question))
            query = Query(question, counts, len(self))
            rows = [self._db.execute(_CANDIDATE, row).fetchone() for row in self._best_rows(counts)]
        return query, [
            Hit(os.fsdecode(key), unit, Passage(*json.loads(passage)), query.evidence(*indexed))
            for key, unit, passage, *indexed in rows
        ]

    def _best_rows(self, counts: dict[str, int]) -> list[tuple[int]]:
        chosen: list[str] = []
        matches = 0
        for term in sorted(counts, key=counts.__getitem__):
            if matches >= _CANDIDATES and matches + counts[term] > _SCORED_ROWS:
                break
            chosen.append(f'"{term}"')
            matches += counts[term]
        if not chosen or len(self) <= _CANDIDATES:  # there is a best guess even where no word matches
            return self._db.execute("SELECT id FROM passages LIMIT ?", (_CANDIDATES,)).fetchall()
        ranked = "SELECT rowid FROM search WHERE search MATCH ? ORDER BY bm25(search) LIMIT ?"
        return self._db.execute(ranked, (" OR ".join(chosen), _CANDIDATES)).fetchall()

    def _counts(self, words: list[str]) -> dict[str, int]:
        """How many passages hold each word, for the words that any does."""
        count = "SELECT term, passages FROM counts WHERE term = ?"
        return dict(row for word in dict.fromkeys(words) for row in self._db.execute(count, (word,)))

    def _finish(self) -> None:
        if self._removed:  # until FTS5 merges its segments, they keep a deleted document's words
            self._db.execute("INSERT INTO search (search) VALUES ('optimize')")
        if self._added or self._removed:
            self._db.execute("DELETE FROM counts")
            self._db.execute("INSERT INTO counts SELECT term, doc FROM vocabulary")
            self._db.execute("INSERT INTO counts SELECT '', count(*) FROM passages")
        self._db.commit()
