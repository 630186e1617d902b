"""Frozen word vectors: parsed once, then memory-mapped whole, so that no known word is ever missing."""

import functools
import tempfile
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from .arrays import Stored, cached, read_arrays, write_arrays
from .downloads import GLOVE, fetch
from .errors import InputError
from .files import STANDARD_STREAM, scratch_path, text_hash
from .vector_text import read_vector_blocks

UNKNOWN = -1
_CACHE_VERSION = 1


class Vectors(ABC):
    def __init__(self, path: Path, stored: Stored) -> None:
        self.path = path
        self.fingerprint = stored.checksum
        self.table = stored.arrays["vectors"]
        self.width: int = self.table.shape[1]

    @abstractmethod
    def lookup(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each word's vector, and its rank by frequency. Unknown words get zeros and UNKNOWN."""

    def pieces(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The words' pieces, end to end, and how many each word has."""
        raise InputError(f"{self.path}: a re-reader needs the bundled vectors, which are of word pieces")


class WordVectors(Vectors):
    """One row a word, found through a sorted index of 64-bit hashes."""

    def __init__(self, path: Path, stored: Stored) -> None:
        super().__init__(path, stored)
        self._keys, self._rows = stored.arrays["keys"], stored.arrays["rows"]

    def lookup(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        # The exact spelling first, so that cased and uncased files need no setting.
        rows = self._find(words)
        for respell in (str.lower, _lower_without_accents):
            missing = np.flatnonzero(rows == UNKNOWN)
            rows[missing] = self._find([respell(words[index]) for index in missing.tolist()])
        vectors = self.table[rows]
        vectors[rows == UNKNOWN] = 0
        return vectors, rows

    def _find(self, words: Sequence[str]) -> np.ndarray:
        keys = np.fromiter(map(text_hash, words), np.uint64, len(words))
        places = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        return np.where(self._keys[places] == keys, self._rows[places], UNKNOWN)


class PieceVectors(Vectors):
    """One int8 row a word piece. A word is the sum of its pieces, and as rare as the rarest."""

    def __init__(self, path: Path, stored: Stored) -> None:
        from tokenizers import Tokenizer

        super().__init__(path, stored)
        self._scales, self._ranks = stored.arrays["scales"], stored.arrays["ranks"]
        self._tokenizer = Tokenizer.from_str(stored.arrays["tokenizer"].tobytes().decode())
        self._unknown_piece = stored.notes["unknown_piece"]
        self._pieces = functools.lru_cache(1 << 15)(self._split)

    def _split(self, word: str) -> list[int]:
        """A word at a time: the library's batches start threads, which a forked process would not have."""
        if word.isascii() and word.isalpha() and (whole := self._tokenizer.token_to_id(word.lower())) is not None:
            return [whole]
        pieces = self._tokenizer.encode(word.encode(errors="replace").decode(), add_special_tokens=False).ids
        return pieces or [self._unknown_piece]

    def pieces(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        pieces = list(map(self._pieces, words))
        return np.fromiter(chain.from_iterable(pieces), np.int64), np.array([len(ids) for ids in pieces])

    def lookup(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        flat, counts = self.pieces(words)
        firsts = counts.cumsum() - counts
        sums = self.table[flat[firsts]] * self._scales[flat[firsts], None]
        for place in range(1, counts.max()):  # few words have a second piece, and reduceat is slow on rows
            longer = np.flatnonzero(counts > place)
            further = flat[firsts[longer] + place]
            sums[longer] += self.table[further] * self._scales[further, None]
        ranks = np.where(flat[firsts] == self._unknown_piece, UNKNOWN, np.maximum.reduceat(self._ranks[flat], firsts))
        return sums * ((ranks != UNKNOWN) / np.sqrt(counts)).astype(np.float32)[:, None], ranks


def open_vectors(path: Path) -> Vectors:
    """Open a table that this package wrote."""
    stored = read_arrays(path)
    if "vectors" not in stored.arrays:
        raise InputError(f"{path}: not a table of word vectors")
    return (PieceVectors if "tokenizer" in stored.arrays else WordVectors)(path, stored)


def load_vectors(source: str, glove_dir: Path, cache_dir: Path) -> Vectors:
    """Vectors by GloVe name, or from a text file, ARCHIVE.zip/MEMBER or a table of ours."""
    path, member = Path("/dev/stdin" if source == STANDARD_STREAM else source).expanduser(), None
    if source in GLOVE:
        path = glove_dir / f"{source}.txt"
        if not path.exists():
            path, member = fetch(GLOVE[source], glove_dir), path.name
    elif path.parent.is_file():
        path, member = path.parent, path.name
    elif not path.exists():
        raise InputError(f"{source}: no such vector file, and not one of bundled, {', '.join(GLOVE)}")
    if path.suffix == ".safetensors":
        return open_vectors(path)
    if not path.is_file():
        return _read_pipe(path, cache_dir)
    # Hashing gigabytes of text would cost more than the load. Any write changes the change time.
    status = path.stat()
    key = f"{path.resolve()} {member} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {_CACHE_VERSION}"
    entry = cache_dir / f"vectors-{text_hash(key):016x}.safetensors"
    return WordVectors(entry, cached(entry, lambda entry: _convert(path, member, entry)))


def _read_pipe(path: Path, cache_dir: Path) -> Vectors:
    """A pipe's name and times say nothing of what comes through it, so its entry is named by what did."""
    scratch = scratch_path(cache_dir / "vectors")
    try:
        _convert(path, None, scratch)
        stored = read_arrays(scratch)
        return WordVectors(scratch.replace(cache_dir / f"vectors-{stored.checksum}.safetensors"), stored)
    finally:
        scratch.unlink(missing_ok=True)


def _convert(path: Path, member: str | None, entry: Path) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    keys: list[int] = []
    with tempfile.TemporaryFile(dir=entry.parent) as scratch:
        for words, vectors in read_vector_blocks(path, member):
            # Curly quotes and the like keep rows of their own, which must not shadow the plain ones.
            keys += [text_hash(unicodedata.normalize("NFC", word)) for word in words]
            scratch.write(vectors.data)
        scratch.flush()
        table = np.memmap(scratch, np.float32, "r").reshape(len(keys), -1)
        distinct, first_rows = np.unique(np.array(keys, np.uint64), return_index=True)
        write_arrays(entry, {"keys": distinct, "rows": first_rows.astype(np.int32), "vectors": table}, {})


def _lower_without_accents(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", word.lower()) if not unicodedata.combining(c))
