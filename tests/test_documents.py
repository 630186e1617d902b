import math
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from document_files import locked_pdf_bytes

import qa
from qa.documents import collection, index, updating


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "tower.txt").write_text("Maud Ferrier built the tower.")
    (tmp_path / "notes" / "mill.md").write_text("The mill grinds *barley*.")
    return tmp_path / "notes"


@pytest.fixture
def extracted(monkeypatch):
    """The contents that have been extracted."""
    contents, extract = [], updating.extract
    monkeypatch.setattr(updating, "extract", lambda kind, content: contents.append(content) or extract(kind, content))
    return contents


def opened(*paths):
    return qa.Documents(paths or "notes", cache_dir="cache")


def texts(documents, question="What is there?"):
    return {hit.source: hit.passage.text for hit in documents.retrieve(question)[1]}


def test_clutter_is_passed_over_and_unusable_documents_are_named(folder):
    (folder / ".git").mkdir()
    for name in ".git/log.txt", ".env", "~$draft.docx", "page.js":
        (folder / name).write_text("Hidden words.")
    (folder / "photo.png").write_bytes(b"\x89PNG\0\0")
    (folder / "locked.pdf").write_bytes(locked_pdf_bytes())
    (folder / "loop").symlink_to(folder)
    (folder / "twin.txt").symlink_to("tower.txt")
    os.mkfifo(folder / "pipe.txt")
    for _ in range(2):  # the second time, from the cache
        documents = opened()
        assert set(texts(documents)) == {"notes/mill.md", "notes/tower.txt"}
        assert documents.problems == {"notes/locked.pdf": "skipped: it is encrypted. Save a copy without a password."}
    assert "binary" in opened("notes/photo.png").problems["notes/photo.png"]
    with pytest.raises(qa.InputError, match="absent: No such file"):
        opened("notes", "absent")


def test_searches_follow_edits_additions_and_deletions(folder):
    documents, before = opened(), (folder / "tower.txt").stat()
    (folder / "tower.txt").write_text("Anna Ferrier built the tower.")
    os.utime(folder / "tower.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "mill.md").unlink()
    (folder / "quay.txt").write_text("The quay is new.")
    assert texts(documents) == {
        "notes/tower.txt": "Anna Ferrier built the tower.",
        "notes/quay.txt": "The quay is new.",
    }
    stored = b"".join(path.read_bytes() for path in folder.parent.glob("cache/*/*")).lower()
    assert [word in stored for word in (b"anna", b"maud", b"barley")] == [True, False, False]


def test_a_large_collection_never_gives_text_that_has_gone(folder, monkeypatch):
    monkeypatch.setattr(collection, "_ALWAYS_LISTED_FILES", 0)
    monkeypatch.setattr(collection, "_LISTING_SECONDS", math.inf)
    documents = opened()
    (folder / "mill.md").unlink()
    assert set(texts(documents)) == {"notes/tower.txt"}


def test_unchanged_files_are_not_extracted_again(folder, extracted):
    opened()
    assert len(extracted) == 2
    (folder / "mill.md").touch()
    (folder / "tower.txt").write_text("It fell.")
    assert len(opened()) == 2
    assert extracted[2:] == [b"It fell."]


def test_interrupted_indexing_resumes(folder, extracted, monkeypatch):
    extract = updating.extract

    def interrupted(kind, content):
        if extracted:
            raise KeyboardInterrupt
        return extract(kind, content)

    with monkeypatch.context() as patch:
        patch.setattr(updating, "extract", interrupted)
        with pytest.raises(KeyboardInterrupt):
            opened()
    assert (len(opened()), len(extracted)) == (2, 2)


def test_the_index_is_private_and_is_rebuilt_or_expired(folder):
    opened().close()
    (path,) = folder.parent.glob("cache/*/*")
    assert [stat.S_IMODE(one.stat().st_mode) for one in (path, path.parent)] == [0o600, 0o700]
    path.write_bytes(b"damaged" * 1000)
    assert len(texts(opened())) == 2
    os.utime(path, (0, 0))
    opened("notes/mill.md")
    assert not path.exists()


def test_a_mapping_is_never_written_to_disk(tmp_path):
    documents = qa.Documents({"a": "Ada rang.", "b": " "}, cache_dir=tmp_path)
    assert (texts(documents), list(documents.problems), list(tmp_path.iterdir())) == ({"a": "Ada rang."}, ["b"], [])


def test_names_survive_other_encodings_and_a_change_of_folder(folder, monkeypatch):
    name = os.fsdecode(b"caf\xe9.txt")
    (folder / name).write_text("It sells tea.")
    documents = opened()
    monkeypatch.chdir(folder)
    assert texts(documents)[f"notes/{name}"] == "It sells tea."


@pytest.fixture(scope="module")
def harbour():
    boats = {f"boat {number}": f"The boat has a sail and {number} oars." for number in range(100)}
    return qa.Documents(boats | {"inn": "The CAFÉ is near the boat, and not far from the sailing school."})


@pytest.mark.parametrize("question", ["cafes", 'NOT "café', "body_terms: café*", "NEAR(cafe\u0301 -x) AND ^\0\ud800"])
def test_questions_are_words_and_never_syntax(harbour, question):
    assert set(texts(harbour, question)) == {"inn"}


def test_common_terms_are_dropped_only_when_rarer_ones_match_enough(harbour, monkeypatch):
    monkeypatch.setattr(index, "_SCORED_ROWS", 1)
    sources = list(texts(harbour, "Which boat has 57 oars?"))
    assert (sources[0], len(sources)) == ("boat 57", 30)


def test_evidence_weighs_terms_by_rarity():
    documents = qa.Documents({"x": "Red kites fly. Boats sail.", "y": "Boats are red."})
    red, kites, swim = (math.log(202 / (holders + 1)) for holders in (2, 1, 0))
    first, second = (hit.evidence for hit in documents.retrieve("Do red kites swim?")[1])
    total = red + kites + swim
    assert (first.passage, first.phrases) == pytest.approx(((red + kites) / total, (red + kites) / 2 / total))
    assert (second.passage, second.phrases) == pytest.approx((red / total, 0))


def test_threads_may_open_and_share_an_index(folder):
    with ThreadPoolExecutor(4) as pool:
        collections = list(pool.map(lambda _: opened(), range(4)))
        assert {len(found) for found in pool.map(texts, collections * 5)} == {2}


def test_with_no_cache_to_write_to_the_index_stays_in_memory(tmp_path, monkeypatch):
    (notes := tmp_path / "notes.txt").write_text("Ada rang the bell.")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: notes / name)  # not a folder
    with qa.Documents(notes) as documents:
        assert len(documents) == 1
