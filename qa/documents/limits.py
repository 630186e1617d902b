"""How large a document may be. The more memory a format takes to parse, the lower its limit."""

from qa.preprocess.errors import InputError

MAX_MEBIBYTES = {"plain text": 32, "Markdown": 2, "HTML": 16, "PDF": 256, "Word": 128, "Word's XML": 32}
MAX_PDF_PAGES = 10_000


def max_bytes(kind: str) -> int:
    return MAX_MEBIBYTES[kind] << 20


def check_size(size: int, kind: str) -> None:
    if size > max_bytes(kind):
        raise InputError(f"it is larger than the limit of {MAX_MEBIBYTES[kind]} MiB for {kind}, uncompressed")
