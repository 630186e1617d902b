"""Markdown, without its marks."""

from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from qa.documents.blocks import CELL_SEPARATOR, Block, Extracted, Piece, make_block
from qa.documents.formats import html


def extract(source: str) -> Extracted:
    return Extracted(_blocks(source), "line")


def _blocks(source: str) -> Iterator[Block]:
    pieces: list[Piece] = []
    line = 1
    for token in MarkdownIt("commonmark", {"maxNesting": 100}).enable("table").parse(source):
        line = token.map[0] + 1 if token.map else line
        if token.type == "inline":
            if pieces:  # only a table's row has several
                pieces.append(Piece(CELL_SEPARATOR, line))
            pieces += _inline_pieces(token, line)
        elif token.type in ("paragraph_close", "heading_close", "tr_close"):
            yield make_block(pieces, int(token.tag[1]) if token.type == "heading_close" else 0)
            pieces = []
        elif token.type in ("fence", "code_block"):
            lines = enumerate(token.content.split("\n"), line + (token.type == "fence"))
            yield make_block(Piece(text + " ", number) for number, text in lines)
        elif token.type == "html_block":
            yield from html.blocks(token.content, line)


def _inline_pieces(token: Token, line: int) -> Iterator[Piece]:
    for child in token.children or []:
        if child.type in ("text", "code_inline"):
            yield Piece(child.content, line)
        elif child.type in ("softbreak", "hardbreak"):
            yield Piece(" ", line)
            line += 1
        elif child.type == "html_inline" and child.content.lower().startswith("<br"):
            yield Piece(" ", line)
