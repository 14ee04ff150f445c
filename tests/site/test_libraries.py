"""The site's libraries, from a registry on loopback."""

import base64
import functools
import hashlib
import http.server
import io
import tarfile
import threading

import pytest

from gpukit import SetupError
from gpukit.report import Project, build_site
from gpukit.report.site import graphs, npm
from tests.report.samples import commit_all, make_project, save

PAGE = '<script src="https://cdn.example/a/lib-1.0.min.js" integrity="x" onerror="f()"></script><script src="own.js">'


@pytest.fixture
def tarball(tmp_path, monkeypatch, empty_cache):
    (path := tmp_path / "registry/lib/-/lib-1.0.tgz").parent.mkdir(parents=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, content in {"dist/lib.js": b"code", "LICENSE": b"terms", "other.js": b""}.items():
            (member := tarfile.TarInfo(f"package/{name}")).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    pinned = base64.b64encode(hashlib.sha512(path.read_bytes()).digest()).decode()
    monkeypatch.setattr(graphs, "PACKAGES", [npm.Package("lib", "1.0", pinned, ["dist/lib.js"])])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "registry")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("NPM_CONFIG_REGISTRY", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield path
        server.shutdown()


def test_library_is_copied_with_its_licence_and_then_needs_no_network(tarball, tmp_path):
    for out in (tmp_path / "first", tmp_path / "second"):
        assert graphs.localize(PAGE, out) == '<script src="vendor/lib/lib.js"></script><script src="own.js">'
        assert {path.name: path.read_text() for path in out.glob("*/*/*")} == {"lib.js": "code", "LICENSE": "terms"}
        tarball.unlink(missing_ok=True)


def test_damaged_cache_is_fetched_again_and_a_changed_package_is_refused(tarball, tmp_path, empty_cache):
    graphs.localize(PAGE, tmp_path / "first")
    [kept] = empty_cache.with_name("npm").iterdir()
    kept.write_bytes(b"damaged")
    graphs.localize(PAGE, tmp_path / "second")
    assert kept.read_bytes() == tarball.read_bytes()
    kept.unlink()
    tarball.write_bytes(tarball.read_bytes() + b"\0")
    with pytest.raises(SetupError, match="does not have its pinned hash"):
        graphs.localize(PAGE, tmp_path / "third")
    assert not (tmp_path / "third").exists()


def test_library_that_is_not_known_is_named(tarball, tmp_path):
    with pytest.raises(SetupError, match=r"loads https://cdn\.example/new\.js, for which gpukit knows no package"):
        graphs.localize('<script src="https://cdn.example/new.js">', tmp_path)


def test_without_them_the_build_says_so_and_keeps_asvs_links(tarball, tmp_path, caplog):
    pytest.importorskip("mkdocs")
    project = Project.find(make_project(tmp_path / "project"))
    save(project.results, commit_all(project.root), {"Sum.time_device": [1.0, 1.0]})
    build_site(project, tmp_path / "site")
    page = (tmp_path / "site/asv/index.html").read_text()
    assert "https://code.jquery.com/" in page
    assert "Content-Security-Policy" not in page
    assert "could not be fetched" in caplog.text
    front = (tmp_path / "site/index.html").read_text()
    assert all(words in front for words in ["from CDNs", "have no charts", "cannot be compared in the browser"])
