"""A browser, and a server on loopback that has the sites under a prefix."""

import functools
import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest

PREFIX = "some where/review/pr-7"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
QUIET += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
SCREENSHOTS = Path(__file__).parents[2] / "build" / "screenshots"


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """The folder that is served at the prefix, and its address."""
    top = tmp_path_factory.mktemp("host")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=top)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield top / PREFIX, f"http://127.0.0.1:{server.server_port}/{PREFIX.replace(' ', '%20')}"
        server.shutdown()


@pytest.fixture(scope="session")
def chromium():
    from playwright.sync_api import sync_playwright

    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.fail("needs Chromium: install Debian's chromium, or set CHROMIUM to a browser", pytrace=False)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(chromium, host, request):
    """Opens a page. The test fails on an error in its console, a failed request, or one that leaves the prefix."""
    faults, contexts = [], []

    def guard(sent):
        if not sent.url.startswith(host[1]):
            faults.append(f"asked for {sent.url}")

    def open_page(address, scheme="light", phone=False):
        size = {"width": 375, "height": 740} if phone else {"width": 1280, "height": 800}
        contexts.append(context := chromium.new_context(viewport=size, is_mobile=phone, color_scheme=scheme))
        context.set_default_timeout(20_000)
        context.on("request", guard)
        context.on("console", lambda message: message.type == "error" and faults.append(message.text))
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on("response", lambda answer: answer.status >= 400 and faults.append(f"{answer.status} {answer.url}"))
        (page := context.new_page()).goto(address)
        return page

    yield open_page
    for number, context in enumerate(contexts):
        context.pages[0].screenshot(path=SCREENSHOTS / f"{request.node.name.replace('/', '-')}-{number}.png")
        context.close()
    assert faults == []
