import gzip
import io
import textwrap
import zipfile

import pytest
from document_files import locked_pdf_bytes, pdf_bytes, word_bytes
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given, settings
from hypothesis import strategies as st

import qa
from qa.documents import limits
from qa.documents.extraction import extract, read_content
from qa.documents.passages import LONGEST, make_passages

PROSE = "Maud Ferrier built the café’s tower in 1874. It warned the grain ships that came to Lume from the north."


def passages(name, content):
    content = content.encode() if isinstance(content, str) else content
    return list(make_passages(extract(*read_content(name, io.BytesIO(content))).blocks))


def paragraphs(name, content):
    return [text for passage in passages(name, content) for text in passage.text.split("\n\n")]


def locate(name, content, words):
    """The line or page of some words, and the headings above them."""
    (passage,) = (passage for passage in passages(name, content) if words in passage.text)
    return passage.place(passage.text.index(words)), passage.headings


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", PROSE.encode("utf-8-sig")),
        *(("a.txt", end.join(textwrap.wrap(PROSE, 37))) for end in ("\n", "\r\n", "\r", " \n\t")),
        ("README", PROSE.replace("tower", "to\xadwer").replace("in ", "in\xa0")),
        ("a.TXT.GZ", gzip.compress(PROSE.encode())),
        ("a.md", PROSE.replace("Maud Ferrier", "[Maud\n**Ferrier**](http://example.invalid)")),
        ("a.html", f"<p>{PROSE.replace('Ferrier', '<b>Fer</b>rier').replace('é', '&eacute;')}"),
        ("a.htm", f'<meta charset="iso-8859-1"><p>{PROSE}'.encode("cp1252")),
        ("a.html", f"<p>{PROSE}".encode("utf-16")),
        ("a.html", f"<p>{PROSE}".encode("cp1252")),
        ("a.xhtml", f'<?xml version="1.0" encoding="UTF-8"?><html><body>{PROSE}</body></html>'),
        ("a.xhtml", f'<html><head><title/><script src="a.js"/></head><body>{PROSE}</body></html>'),
        ("saved", f"<!DOCTYPE html><html></html><p>{PROSE}"),
        ("a.html", "<font>" * 500 + PROSE),
        ("a.docx", word_bytes(lambda document: document.add_paragraph(PROSE))),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)
def test_every_way_of_saving_gives_the_same_text(name, content):
    assert paragraphs(name, content) == [PROSE]


def test_plain_text_keeps_lists_apart_and_joins_wrapped_lines():
    text = """Harbour notes
=============

The keeper of the light was a well-
known friend of the pilots. Every light-
house here has one, and this lighthouse had
Maud Ferrier.

Bring these:
- lamp oil
- dry wicks

Keeper: Maud Ferrier of the north quay
Pilot: Tom Arkle of the old south quay
"""
    assert paragraphs("a.txt", text) == [
        "Harbour notes",
        "The keeper of the light was a well-known friend of the pilots. "
        "Every lighthouse here has one, and this lighthouse had Maud Ferrier.",
        "Bring these:",
        "- lamp oil",
        "- dry wicks",
        "Keeper: Maud Ferrier of the north quay",
        "Pilot: Tom Arkle of the old south quay",
    ]
    assert locate("a.txt", text, "here has") == (6, ["Harbour notes"])


def test_a_long_rule_that_ends_in_words_is_text():
    assert paragraphs("a.txt", "-" * 70 + " cut here") == ["-" * 70 + " cut here"]


def test_html_gives_what_a_browser_shows():
    page = """<title>Lume</title><style>p { color: red }</style>
<nav><a href="/">Home</a></nav><!-- a
comment --><h1>Harbour</h1><script>let
hidden</script><p hidden>Old</p><p style="display: none">Older</p>
<h2>2.1. Fees<a class="headerlink">¶</a></h2><p>Install <code>libffi</code>,<br>then
pay &lt;5.<table><tr><th>Boat<th>Fee
<tr><td><p>Skiff</p><td>3</table>"""
    expected = ["Lume", "Harbour", "Fees", "Install libffi, then pay <5.", "Boat | Fee", "Skiff | 3"]
    assert paragraphs("a.html", page) == expected
    assert locate("a.html", page, "pay") == (6, ["Harbour", "2.1. Fees"])
    assert [locate("a.html", page, words)[0] for words in ("libffi", "Skiff")] == [5, 7]


def test_markdown_keeps_lines_and_headings():
    text = "# Lume\n\n## Who keeps it?\n\nIt is\n*Maud*.\n\n## Fees\n\n|Boat|Fee|\n|-|-|\n|Skiff|3|\n\n"
    text += "```sh\npay now\n```\n\n<p>\nCash only</p>"
    assert paragraphs("a.md", text) == [
        "Lume",
        "It is Maud.",
        "Fees",
        "Boat | Fee",
        "Skiff | 3",
        "pay now",
        "Cash only",
    ]
    assert locate("a.md", text, "Maud") == (6, ["Lume", "Who keeps it?"])
    assert locate("a.md", text, "Skiff") == (12, ["Lume", "Fees"])
    assert [locate("a.md", text, words)[0] for words in ("pay", "Cash")] == [15, 19]


def test_word_accepts_tracked_changes_and_reads_tables():
    def fill(document):
        document.add_heading("Fees")
        document.add_paragraph()
        paragraph = document.add_paragraph("The fee is ")
        paragraph.add_run("secretly ").font.hidden = True
        for change in (
            "<w:del {}><w:r><w:delText>2</w:delText></w:r></w:del>",
            "<w:ins {}><w:r><w:t>3</w:t></w:r></w:ins>",
        ):
            paragraph._p.append(parse_xml(change.format(nsdecls("w"))))
        first, second = document.add_table(1, 2).rows[0].cells
        first.text, second.text = "Skiff", "4"

    content = word_bytes(fill)
    assert paragraphs("a.docx", content) == ["Fees", "The fee is 3", "Skiff | 4"]
    assert locate("a.docx", content, "Skiff") == (3, ["Fees"])


def test_pdf_paragraphs_run_across_lines_and_pages():
    first = [
        (700, 16, "The tower"),
        (670, 10, "The lighthouse stands on a rock. This light-"),
        (658, 10, "house is well-known, and its even more well-"),
        (646, 10, "known lamp is red."),
        (634, 10, "Its first keeper came from the town and was"),
    ]
    second = [(700, 10, "Maud Ferrier, who stayed for thirty years."), (670, 10, "Nobody followed her.")]
    heads = "Lume Harbour Guide", "Keepers"
    content = pdf_bytes([[(760, 9, heads[i]), *page, (40, 9, i + 1)] for i, page in enumerate([first, second])])
    assert paragraphs("a.pdf", content) == [
        *heads,
        "The tower",
        "The lighthouse stands on a rock. This lighthouse is well-known, and its even more well-known lamp is red.",
        "Its first keeper came from the town and was Maud Ferrier, who stayed for thirty years.",
        "Nobody followed her.",
    ]
    assert [locate("a.pdf", content, words) for words in ("town", "Maud")] == [(1, ["The tower"]), (2, ["The tower"])]


def test_figures_at_the_foot_of_each_page_are_not_taken_for_page_numbers():
    content = pdf_bytes([[(700, 10, "A bill."), (40, 10, f"Total {total}")] for total in (150, 275, 310)])
    assert locate("a.pdf", content, "Total 275")[0] == 2


def test_scanned_pages_are_named():
    assert "(2, from page 2)" in extract("PDF", pdf_bytes([[(700, 10, "Text.")], None, [], None])).warning


def zipped(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", pdf_bytes([None]), "scan"),
        ("a.pdf", locked_pdf_bytes(), "encrypted"),
        ("a.pdf", pdf_bytes([[(700, 10, "Text.")]])[:60], "damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "encrypted"),
        ("a.docx", zipped("other", "x"), "damaged"),
        ("a.doc", b"x", "Save it as"),
        ("a.txt", PROSE.encode("cp1252"), "byte 26 is not UTF-8"),
        ("a.txt", "Maud".encode("utf-16-le"), "UTF-16"),
        ("a.html", f"<meta charset=utf-8>{PROSE}".encode("cp1252"), "not UTF-8"),
        ("a.html", "<div>" * 3000 + "Maud", "cannot be read past line 1"),
        ("a.txt.gz", gzip.compress(PROSE.encode())[:-9], "gzip"),
        ("a.md.gz", gzip.compress(b"a" * (3 << 20)), "limit of 2 MiB"),
        ("a.docx", zipped("word/document.xml", b"a" * (2 << 20)), "limit of 1 MiB"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_unusable_files_name_their_cause(name, content, cause, monkeypatch):
    monkeypatch.setitem(limits.MAX_MEBIBYTES, "Word's XML", 1)
    with pytest.raises(qa.InputError, match=cause):
        passages(name, content)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 400), st.sampled_from(["", ".", ":"])), max_size=8))
def test_passages_keep_every_word_in_order_with_its_line(lines):
    text = "\n".join(
        " ".join(f"L{n}x{i}" + end * (i % 9 == 0) for i in range(size)) for n, (size, end) in enumerate(lines, 1)
    )
    found = passages("a.txt", text)
    assert [word for passage in found for word in passage.text.split()] == text.split()
    for passage in found:
        assert len(passage.text) < 1.5 * LONGEST
        for word in passage.text.split():
            assert word.startswith(f"L{passage.place(passage.text.index(word))}x")
