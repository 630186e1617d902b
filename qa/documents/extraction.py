"""Which format a file has, and its text. Each format's library is imported when it is first needed."""

import gzip
import os
import re
import zlib
from typing import IO

from qa.documents.blocks import Extracted
from qa.documents.limits import check_size, max_bytes
from qa.preprocess.errors import InputError

_KINDS = {
    **dict.fromkeys([".txt", ".text", ".rst"], "plain text"),
    **dict.fromkeys([".md", ".markdown"], "Markdown"),
    **dict.fromkeys([".html", ".htm", ".xhtml"], "HTML"),
    ".pdf": "PDF",
    ".docx": "Word",
}
_UNSUPPORTED = {".doc", ".docm", ".odt", ".rtf", ".pages", ".epub", ".mht", ".mhtml", ".pptx", ".xlsx"}
_HTML_OPENING = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)")
_OPENING_BYTES = 4096


class BinaryFileError(InputError):
    """A file that is no kind of document, such as a picture."""


def suffix(name: str) -> str:
    return os.path.splitext(name.lower().removesuffix(".gz"))[1]


def needs_extraction(name: str) -> bool:
    """Whether a file's name says that it cannot be read as it is."""
    return _KINDS.get(suffix(name)) in ("HTML", "PDF", "Word")


def read_content(name: str, file: IO[bytes]) -> tuple[str, bytes]:
    """A file's format and its decompressed bytes. No more is read than the format's limit."""
    if suffix(name) in _UNSUPPORTED:
        raise InputError(f"{suffix(name)} files cannot be read. Save it as PDF or .docx.")
    stream = gzip.GzipFile(fileobj=file) if name.lower().endswith(".gz") else file
    try:
        opening = stream.read(_OPENING_BYTES)
        kind = _kind(name, opening)
        content = opening + stream.read(max_bytes(kind) + 1 - len(opening))
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise InputError("it is not a complete gzip file") from None
    check_size(len(content), kind)
    return kind, content


def extract(kind: str, content: bytes) -> Extracted:
    """Raises InputError, at once or while the blocks are read, with the reason why the file cannot be used."""
    if kind == "PDF":
        from qa.documents.formats import pdf

        return pdf.extract(content)
    if kind == "Word":
        from qa.documents.formats import word

        return word.extract(content)
    if kind == "HTML":
        from w3lib.encoding import html_to_unicode

        from qa.documents.formats import html

        encoding, _ = html_to_unicode(None, content)  # its own text would hide wrong bytes
        return html.extract(_decode(content, encoding))
    if kind == "Markdown":
        from qa.documents.formats import markdown

        return markdown.extract(_decode(content))
    from qa.documents.formats import text

    return text.extract(_decode(content))


def _kind(name: str, opening: bytes) -> str:
    if opening.startswith(b"%PDF-"):
        return "PDF"
    if suffix(name) in _KINDS:
        return _KINDS[suffix(name)]
    if not opening or b"\0" in opening:
        raise BinaryFileError("it is empty, binary, or text that is not UTF-8")
    return "HTML" if _HTML_OPENING.match(opening) else "plain text"


def _decode(content: bytes, encoding: str = "utf-8") -> str:
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start} is not {encoding.upper()}. Save the file as UTF-8.") from None
    if "\0" in text:
        raise InputError("it holds zero bytes, as UTF-16 and binary files do. Save the file as UTF-8.")
    return text.removeprefix("\ufeff")
