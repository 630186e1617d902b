"""Word documents, with tracked changes accepted. They have no fixed pages, so paragraphs are counted."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import groupby

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import nsmap, qn
from lxml import etree

from qa.documents.blocks import CELL_SEPARATOR, Block, Extracted, Piece, make_block
from qa.documents.limits import check_size
from qa.preprocess.errors import InputError

_NAMESPACES = {"w": nsmap["w"], "mc": "http://schemas.openxmlformats.org/markup-compatibility/2006"}
_STYLE = etree.XPath("string(w:pPr/w:pStyle/@w:val)", namespaces=_NAMESPACES)
# python-docx's own `paragraph.text` leaves out insertions, form fields and text boxes.
_RUN_PARTS = etree.XPath(
    ".//w:r[not(ancestor::w:del | ancestor::w:moveFrom | ancestor::mc:Fallback)]"
    "[not(w:rPr/w:vanish[not(@w:val='0' or @w:val='false')])]/*",
    namespaces=_NAMESPACES,
)
_CHARACTERS = {qn("w:tab"): " ", qn("w:br"): " ", qn("w:cr"): " ", qn("w:noBreakHyphen"): "-"}
_OLD_OR_ENCRYPTED = b"\xd0\xcf\x11\xe0"


def extract(content: bytes) -> Extracted:
    if content.startswith(_OLD_OR_ENCRYPTED):
        raise InputError("it is encrypted, or in Word's old format. Save it as .docx without a password.")
    try:
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        check_size(sum(member.file_size for member in members), "Word")
        check_size(sum(member.file_size for member in members if member.filename.endswith(".xml")), "Word's XML")
        document = docx.Document(io.BytesIO(content))
        parts = document.part.package.iter_parts()
        notes = [parse_xml(part.blob) for part in parts if part.partname.endswith(("footnotes.xml", "endnotes.xml"))]
        styles = {style.style_id: (style.name or "").lower() for style in document.styles}
    except InputError:
        raise
    except Exception:  # zipfile, zlib, lxml and python-docx raise a dozen kinds between them
        raise InputError("it is damaged, or not a Word document") from None
    return Extracted(_blocks([document.element, *notes], styles), "paragraph")


def _blocks(parts: list[etree._Element], styles: dict[str, str]) -> Iterator[Block]:
    paragraphs = (paragraph for part in parts for paragraph in part.iter(qn("w:p")))
    count = 0
    for _, group in groupby(paragraphs, _row_or_self):
        cells = list(group)
        text = CELL_SEPARATOR.join(text for text in map(_text, cells) if text.strip())
        style = styles.get(_STYLE(cells[0]), "")
        count += bool(text)
        if not style.startswith("toc "):
            heading = re.fullmatch(r"heading (\d)", style)
            yield make_block([Piece(text, count)], int(heading[1]) + 1 if heading else int(style == "title"))


def _row_or_self(paragraph: etree._Element) -> etree._Element:
    return next(paragraph.iterancestors(qn("w:tr")), paragraph)


def _text(paragraph: etree._Element) -> str:
    # A text box's paragraphs lie inside another paragraph, and are read in their own turn.
    own = (part for part in _RUN_PARTS(paragraph) if next(part.iterancestors(qn("w:p"))) is paragraph)
    return "".join((part.text or "") if part.tag == qn("w:t") else _CHARACTERS.get(part.tag, "") for part in own)
