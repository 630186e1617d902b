"""The official SQuAD and GloVe files, fetched on first use."""

import hashlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .errors import InputError


class Download(NamedTuple):
    url: str
    sha256: str


class Squad(NamedTuple):
    train: Download
    dev: Download


_SQUAD = "https://rajpurkar.github.io/SQuAD-explorer/dataset"
SQUAD = {
    "squad1.1": Squad(
        Download(f"{_SQUAD}/train-v1.1.json", "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955"),
        Download(f"{_SQUAD}/dev-v1.1.json", "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9"),
    ),
    "squad2.0": Squad(
        Download(f"{_SQUAD}/train-v2.0.json", "68dcfbb971bd3e96d5b46c7177b16c1a4e7d4bdef19fb204502738552dede002"),
        Download(f"{_SQUAD}/dev-v2.0.json", "80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8"),
    ),
}
_STANFORD, _MIRROR = "https://nlp.stanford.edu/data", "https://huggingface.co/stanfordnlp/glove/resolve/main"
_GLOVE_6B = (
    Download(f"{_STANFORD}/glove.6B.zip", "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb"),
    Download(f"{_MIRROR}/glove.6B.zip", "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837"),
)
_GLOVE_840B = tuple(
    Download(f"{host}/glove.840B.300d.zip", "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f")
    for host in (_STANFORD, _MIRROR)
)
GLOVE: dict[str, Sequence[Download]] = {f"glove.6B.{width}d": _GLOVE_6B for width in (50, 100, 200, 300)}
GLOVE["glove.840B.300d"] = _GLOVE_840B

_PAUSES = (1.0, 3.0, 9.0)  # seconds before each retry; a try that gains ground starts them again
_TIMEOUT_SECONDS = 30


def fetch(mirrors: Sequence[Download], folder: Path) -> Path:
    """The file's path in `folder`, from the first mirror that works. It appears only once it is whole and checked."""
    path = folder / mirrors[0].url.rpartition("/")[2]
    if path.exists():
        return path
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    # Named by checksum, so that a later run resumes it, and never with another mirror's different bytes.
    parts = [folder / f".{path.name}.{mirror.sha256[:8]}.download" for mirror in mirrors]
    with filelock.FileLock(folder / f".{path.name}.lock"):
        if path.exists():  # another process fetched it meanwhile
            return path
        failures = []
        for mirror, part in zip(mirrors, parts, strict=True):
            if cause := _try_mirror(mirror, part):
                failures.append(f"{mirror.url} ({cause})")
                continue
            part.replace(path)
            for unfinished in parts:
                unfinished.unlink(missing_ok=True)
            return path
    raise InputError(f"Could not download {' or '.join(failures)}.\nTry again, or fetch it and save it as {path}")


def _try_mirror(download: Download, part: Path) -> str | None:
    """Complete `part`, or return why that failed."""
    import requests

    pauses, furthest = list(_PAUSES), _size(part)
    while True:
        resumed = _size(part) > 0
        try:
            _receive(download.url, part)
            with open(part, "rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == download.sha256:
                    return None
            part.unlink()
            cause, may_pass = "its checksum is wrong", resumed
        except requests.RequestException as error:
            if error.response is None:
                cause, may_pass = f"the connection failed: {_root_cause(error)}", True
            else:
                status = error.response.status_code
                cause, may_pass = f"HTTP {status}", status in (408, 429) or status >= 500
        if _size(part) > furthest:
            pauses, furthest = list(_PAUSES), _size(part)
        if not (may_pass and pauses):
            return cause
        time.sleep(pauses.pop(0))


def _receive(url: str, part: Path) -> None:
    import requests
    from tqdm import tqdm

    have = _size(part)
    # Ranges count the bytes as they are sent, so they must not be compressed on the way.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if have and response.status_code == requests.codes.range_not_satisfiable:
            return  # nothing is left to send
        response.raise_for_status()
        if response.status_code != requests.codes.partial_content:
            have = 0
        length = response.headers.get("Content-Length", "")
        total = have + int(length) if length.isdecimal() else None
        bar = tqdm(desc=url.rpartition("/")[2], total=total, initial=have, unit="B", unit_scale=True, mininterval=1)
        with bar, open(part, "ab" if have else "wb") as file:
            for block in response.iter_content(1 << 16):
                bar.update(file.write(block))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _root_cause(error: BaseException) -> BaseException:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return error
