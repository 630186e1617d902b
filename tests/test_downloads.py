import hashlib
import http.server
import threading

import pytest

from qa.preprocess.downloads import Download, fetch
from qa.preprocess.errors import InputError

BODY = b"content" * 1000


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/dropped":
            return
        self.send_response(404 if self.path == "/missing" else 200)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write({"/partial": BODY[:100], "/changed": BODY.upper()}.get(self.path, BODY))


@pytest.fixture
def download(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield lambda name: Download(f"http://127.0.0.1:{server.server_port}/{name}", hashlib.sha256(BODY).hexdigest())
        server.shutdown()


def test_download_then_reuse(tmp_path, download, capsys):
    path = fetch(download("whole"), tmp_path / "new")
    assert path.read_bytes() == BODY
    assert "100%" in capsys.readouterr().err
    path.write_text("mine")
    assert fetch(download("whole"), tmp_path / "new").read_text() == "mine"


@pytest.mark.parametrize("name", ["partial", "changed", "missing", "dropped"])
def test_a_failure_leaves_nothing_and_says_what_to_do(tmp_path, download, name):
    with pytest.raises(InputError, match=f"save it as {tmp_path / name}"):
        fetch(download(name), tmp_path)
    assert not list(tmp_path.iterdir())
