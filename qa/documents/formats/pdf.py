"""PDFs: the lines of each page, with where they are drawn."""

import ctypes
import math
import re
import threading
from collections.abc import Iterator
from contextlib import closing

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from qa.documents.blocks import Extracted
from qa.documents.formats.layout import Line, page_blocks
from qa.documents.limits import MAX_PDF_PAGES, check_size
from qa.preprocess.errors import InputError

_PDFIUM = threading.Lock()  # it is not thread-safe, even across documents
_PAGES_WITH_A_COVER = 10  # in a document this long, a picture as the first page is no scan
_LINE = re.compile(r"\S[^\r\n\ufffe]*\ufffe?")  # PDFium puts U+FFFE in place of a hyphen and a line end
_PLAIN = str.maketrans({"\ufffe": "-", "ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


def extract(content: bytes) -> Extracted:
    try:
        with _PDFIUM, closing(pdfium.PdfDocument(content)) as document:
            pages, scanned = _read_pages(document)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise InputError("it is encrypted. Save a copy without a password.") from None
        raise InputError("it is damaged, or not a PDF") from None
    if not any(pages):
        raise InputError("it holds no text, so it may be a scan. Run OCR on it first.")
    warning = ""
    if scanned and (scanned != [1] or len(pages) < _PAGES_WITH_A_COVER):
        warning = f"partly skipped: pages that are pictures with no text ({len(scanned)}, from page {scanned[0]})"
    return Extracted(page_blocks(pages), "page", warning)


def _read_pages(document: pdfium.PdfDocument) -> tuple[list[list[Line]], list[int]]:
    """Each page's lines, and the numbers of the pages that hold only pictures."""
    if len(document) > MAX_PDF_PAGES:
        raise InputError(f"it has {len(document):,} pages; the limit is {MAX_PDF_PAGES:,}")
    pages, scanned, characters = [], [], 0
    for number, page in enumerate(document, 1):
        with closing(page), closing(page.get_textpage()) as text_page:
            characters += text_page.count_chars()
            check_size(characters, "plain text")
            pages.append(list(_lines(text_page, number)))
            if not pages[-1] and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                scanned.append(number)
    return pages, scanned


def _lines(text_page: pdfium.PdfTextPage, number: int) -> Iterator[Line]:
    text = text_page.get_text_range(errors="replace")
    position = units = 0  # PDFium counts in UTF-16
    for match in _LINE.finditer(text):
        line = match[0].rstrip()
        units += _utf16_length(text[position : match.start()])
        position = match.start()
        left, baseline, first_size = _character(text_page, units)
        right, _, last_size = _character(text_page, units + _utf16_length(line) - 1)
        yield Line(line.translate(_PLAIN), number, left, right, baseline, round(min(first_size, last_size), 1))


def _character(text_page: pdfium.PdfTextPage, position: int) -> tuple[float, float, float]:
    """A character's x, y and size, in points."""
    index = raw.FPDFText_GetCharIndexFromTextIndex(text_page, position)
    x, y, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_MATRIX()
    raw.FPDFText_GetCharOrigin(text_page, index, x, y)
    raw.FPDFText_GetMatrix(text_page, index, matrix)
    return x.value, y.value, raw.FPDFText_GetFontSize(text_page, index) * math.hypot(matrix.c, matrix.d)


def _utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
