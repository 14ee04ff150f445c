import threading

import pytest

from tests.github.mock import GitHub


@pytest.fixture
def github(tmp_path, monkeypatch):
    pytest.importorskip("github")
    server = GitHub()
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    settings = {"API_URL": server.url, "SERVER_URL": server.url, "REPOSITORY": "o/r", "RUN_ID": 1, "TOKEN": "t"}
    for name, value in (settings | {"EVENT_PATH": tmp_path / "event", "OUTPUT": tmp_path / "output"}).items():
        monkeypatch.setenv(f"GITHUB_{name}", str(value))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("github.Requester.Requester._Requester__deferRequest", lambda *_: None)  # its polite pauses
    monkeypatch.chdir(tmp_path)
    (tmp_path / "asv.conf.json").write_text("{}")
    (tmp_path / "out").mkdir()
    yield server
    server.shutdown()
    server.server_close()
