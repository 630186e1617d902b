import hashlib
import http.server
import os
import random
import threading

import pytest

from qa.preprocess import downloads
from qa.preprocess.downloads import SQUAD, Download, Squad, fetch
from qa.preprocess.errors import InputError
from qa.preprocess.sources import Sources

PIECE = 1 << 16
BODY = random.Random(0).randbytes(6 * PIECE)
STARTS = []  # of each request's range


class Handler(http.server.BaseHTTPRequestHandler):
    """The first part of the path chooses the fault."""

    def do_GET(self):
        fault = self.path.split("/")[1]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        STARTS.append(start)
        if fault == "dropped" or (fault == "down-midway" and start):
            return
        if fault == "missing" or (fault == "busy" and len(STARTS) < 3) or start >= len(BODY):
            self.send_error({"missing": 404, "busy": 503}.get(fault, 416))
            return
        start = 0 if fault.startswith("no-ranges") else start
        body = (BODY[::-1] if fault == "changed" else BODY)[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:PIECE] if fault in ("cut", "down-midway", "no-ranges-cut") else body)


@pytest.fixture
def download(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "_PAUSES", (0, 0, 0))
    STARTS.clear()
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield lambda fault, name="file", body=BODY: Download(
            f"http://127.0.0.1:{server.server_port}/{fault}/{name}", hashlib.sha256(body).hexdigest()
        )
        server.shutdown()


def test_download_then_reuse(tmp_path, download, capsys):
    before = os.umask(0o002)
    try:
        path = fetch([download("whole")], tmp_path / "new")
    finally:
        os.umask(before)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (BODY, 0o664)
    assert "100%" in capsys.readouterr().err
    path.write_text("mine")
    assert fetch([download("whole")], tmp_path / "new").read_text() == "mine"


@pytest.mark.parametrize(("fault", "starts"), [("busy", [0, 0, 0]), ("cut", list(range(0, len(BODY), PIECE)))])
def test_retries_go_on_from_where_they_were(tmp_path, download, fault, starts):
    assert fetch([download(fault)], tmp_path).read_bytes() == BODY
    assert starts == STARTS


@pytest.mark.parametrize(
    ("fault", "kept", "starts"),
    [
        ("whole", BODY[:PIECE], [PIECE]),
        ("no-ranges", BODY[:PIECE], [PIECE]),
        ("whole", BODY, [len(BODY)]),
        ("whole", b"damaged", [7, 0]),
    ],
    ids=range(4),
)
def test_a_later_run_resumes(tmp_path, download, fault, kept, starts):
    with pytest.raises(InputError):
        fetch([download("down-midway")], tmp_path)
    (part,) = tmp_path.glob("*.download")
    part.write_bytes(kept)
    STARTS.clear()
    assert fetch([download(fault)], tmp_path).read_bytes() == BODY
    assert starts == STARTS


def test_a_mirror_has_its_own_checksum(tmp_path, download):
    assert fetch([download("down-midway"), download("changed", body=BODY[::-1])], tmp_path).read_bytes() == BODY[::-1]
    assert not list(tmp_path.glob("*.download"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("no-ranges-cut", "connection"), ("changed", "checksum"), ("missing", "HTTP 404"), ("dropped", "connection")],
)
def test_a_failure_says_why_and_what_to_do(tmp_path, download, fault, cause):
    with pytest.raises(InputError, match=f"{cause}.*\n.*save it as {tmp_path / 'file'}"):
        fetch([download(fault)], tmp_path)
    assert not (tmp_path / "file").exists()


@pytest.mark.parametrize(
    ("given", "train", "dev"),
    [
        ({}, ["train-1.1"], "dev-1.1"),
        ({"train_file": "squad2.0"}, ["train-2.0"], "dev-2.0"),
        ({"train_file": ["squad2.0", "mine", "squad1.1"]}, ["train-2.0", "mine", "train-1.1"], "dev-2.0"),
        ({"train_file": "mine", "dev_file": "squad2.0"}, ["mine"], "dev-2.0"),
        ({"train_file": ["mine"]}, ["mine"], False),
    ],
)
def test_official_datasets_by_name(tmp_path, download, monkeypatch, given, train, dev):
    for name in list(SQUAD):
        monkeypatch.setitem(SQUAD, name, Squad(*(download("whole", f"{part}-{name[5:]}") for part in Squad._fields)))
    sources = Sources(data_dir=tmp_path, **given)
    assert list(map(os.path.basename, sources.training_paths())) == train
    assert (sources.has_dev() and sources.dev_path().name) == dev
