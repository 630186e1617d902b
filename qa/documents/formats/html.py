"""Web pages: the text that a browser would show, less the navigation. Nothing that they link to is opened."""

import re
from collections.abc import Iterator

from lxml import etree

from qa.documents.blocks import CELL_SEPARATOR, Block, Extracted, Piece, make_block
from qa.preprocess.errors import InputError

_HEADINGS = {f"h{level}": level for level in range(1, 7)} | {"title": 1}
_BLOCKS = _HEADINGS.keys() | (
    """address article aside blockquote body caption center dd details div dl dt fieldset figcaption figure
    footer form header hr legend li main ol p pre section summary table tr ul""".split()  # noqa: SIM905
)
_CELLS = {"td", "th"}
_UNSHOWN = {"script", "style", "template", "noscript", "svg", "iframe", "select", "button", "nav", "annotation", "rt"}
_NAVIGATION_CLASSES = {"toc", "navheader", "navfooter", "headerlink", "toctree-wrapper", "mw-editsection"}
_HIDING_STYLE = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_LONGEST_ROW = 500  # characters; a longer row lays out a page, and its paragraphs stay apart


def extract(markup: str) -> Extracted:
    return Extracted(blocks(markup), "line")


def blocks(markup: str, first_line: int = 1) -> Iterator[Block]:
    # Browsers show what follows a misplaced end tag, but the parser would stop there.
    markup = re.sub(r"(?i)</(?:html|body)>", "", re.sub(r"\r\n?", "\n", markup))
    parser = etree.HTMLParser(encoding="utf-8", no_network=True, huge_tree=True)
    root = etree.fromstring(markup.encode(), parser)
    for error in parser.error_log.filter_from_fatals():
        raise InputError(f"the HTML cannot be read past line {error.line} ({error.message.strip()})")
    if root is not None:
        yield from _walk(root, first_line)


def _walk(root: etree._Element, first_line: int) -> Iterator[Block]:
    pieces: list[Piece] = []
    line, row, heading = first_line, None, None
    walk = etree.iterwalk(root, events=("start", "end", "comment", "pi"))
    for event, element in walk:
        tag, text = element.tag, element.tail
        if tag in _BLOCKS and (row is None or row is element) and (heading is None or heading is element):
            yield make_block(pieces, _HEADINGS[tag] if element is heading else 0)
            pieces = []
            row = element if event == "start" and tag == "tr" and _is_short(element) else None
            heading = element if event == "start" and tag in _HEADINGS and _is_short(element) else None
        elif event == "start" and tag in _CELLS and any(piece.text.strip() for piece in pieces):
            pieces.append(Piece(CELL_SEPARATOR, line))
        elif tag in _BLOCKS or tag == "br":
            pieces.append(Piece(" ", line))

        if event == "start":
            line, text = max(line, first_line - 1 + (element.sourceline or 0)), element.text
            if _is_unshown(element):
                walk.skip_subtree()
                line, text = line + _all_text(element).count("\n"), None
        elif event != "end":
            line += (element.text or "").count("\n")
        if text:
            pieces += [Piece(part, number) for number, part in enumerate(re.split(r"(?<=\n)", text), line)]
            line += text.count("\n")
    yield make_block(pieces)


def _is_unshown(element: etree._Element) -> bool:
    if element.tag in ("html", "body"):  # a page may hide itself until its script has run
        return False
    return bool(
        element.tag in _UNSHOWN
        or element.get("hidden") not in (None, "until-found")
        or element.get("role") == "navigation"
        or _NAVIGATION_CLASSES.intersection(element.get("class", "").split())
        or _HIDING_STYLE.search(element.get("style", ""))
    )


def _is_short(element: etree._Element) -> bool:
    return len(" ".join(_all_text(element).split())) <= _LONGEST_ROW


def _all_text(element: etree._Element) -> str:
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False)
