"""The official SQuAD and GloVe files, fetched on first use."""

from pathlib import Path
from typing import NamedTuple

from .errors import InputError


class Download(NamedTuple):
    url: str
    sha256: str


_SQUAD = "https://rajpurkar.github.io/SQuAD-explorer/dataset"
SQUAD_TRAIN = Download(f"{_SQUAD}/train-v1.1.json", "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955")
SQUAD_DEV = Download(f"{_SQUAD}/dev-v1.1.json", "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9")
_GLOVE_6B = Download(
    "https://nlp.stanford.edu/data/glove.6B.zip", "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb"
)
_GLOVE_840B = Download(
    "https://nlp.stanford.edu/data/glove.840B.300d.zip",
    "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
)
GLOVE = {f"glove.6B.{width}d": _GLOVE_6B for width in (50, 100, 200, 300)} | {"glove.840B.300d": _GLOVE_840B}


def fetch(download: Download, folder: Path) -> Path:
    """The file's path in `folder`. It appears there only once it is whole and checked."""
    path = folder / download.url.rpartition("/")[2]
    if path.exists():
        return path
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(download.url, f"sha256:{download.sha256}", path.name, folder, progressbar=True)
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if type(error) is ValueError else error.args[-1]
        raise InputError(
            f"Could not download {download.url} ({cause}).\nFetch it yourself and save it as {path}"
        ) from None
    return path
