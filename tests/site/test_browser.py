"""gpukit's own site in Chromium, and a project's whose every name is HTML. Screenshots go to build/screenshots."""

import functools
import html.parser
import json
import urllib.parse
import urllib.request

import pytest

from gpukit import scaffold
from gpukit.bench.quantities import duration
from gpukit.report import Project, build_site, read_results
from tests.report.samples import around, commit_all, git, kernel, save
from tests.support import ROOT

pytestmark = pytest.mark.browser

GRAPH_VIEWS = ["asv/index.html", "asv/index.html#/summarylist", "asv/index.html#expr.Loss.time_device"]
MARKUP = "<u class=live>x</u>\"'&amp;"
DRAWN = """() => {
    const plot = $('#main-graph').data('plot');
    const times = plot && plot.getData().flatMap(line => line.data.map(point => point[1])).filter(Boolean);
    return times && times.length ? times : null;
}"""
INK = """canvas => {
    const {data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    let coloured = 0;
    for (let i = 0; i < data.length; i += 4) coloured += data[i + 3] > 0 && Math.abs(data[i] - data[i + 2]) > 60;
    return coloured;
}"""


@pytest.fixture(scope="module")
def site(host):
    build_site(Project.find(ROOT), host[0] / "own")
    return f"{host[1]}/own"


@pytest.fixture(scope="module")
def marked_up(host, tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    git(root, "init")
    scaffold.init(root)
    project, name = Project.find(root), f"g{MARKUP}.K{MARKUP}"
    row = {"id": MARKUP, "work": MARKUP, "case": f"{name}.time_device", "peer": MARKUP, "peer_source": MARKUP}
    lines = [f"{key} = {json.dumps(value)}" for key, value in (row | {"stated_for": MARKUP, "peer_seconds": 1}).items()]
    project.targets.write_text("\n".join(["version = 1", "[[row]]", *lines]))
    for day in range(1, 9):
        commit_all(root)
        git(root, "commit", "--amend", "--allow-empty", "--message", f"Subject {MARKUP}")
        seconds = 1.0 if day < 5 else 2.0
        values = kernel(around(seconds), name) | {"Sum.time_device": [seconds] * 2}
        head = git(root, "rev-parse", "HEAD")
        save(project.results, head, values, day=day, gpu=MARKUP, sizes=[[repr(MARKUP), "2"]], cpu=MARKUP)
    git(root, "tag", "<u>tag", "HEAD~3")
    listed = json.loads((path := project.results / "benchmarks.json").read_text())
    for entry in filter(lambda entry: entry != 2, listed.values()):
        entry.update(code=MARKUP, param_names=[MARKUP] * len(entry["params"]))
    path.write_text(json.dumps(listed))
    build_site(project, host[0] / "other")
    return f"{host[1]}/other"


def drawn(page):
    return page.wait_for_function(DRAWN, polling=50).json_value()


def test_row_leads_to_a_graph_of_its_real_times_and_back(site, visit):
    case = "expr.Loss.time_device('small')"
    times = [r.value for r in read_results(ROOT / "results") if r.case == case and not r.skipped]
    page = visit(f"{site}/index.html")
    row = page.locator(".gk-row", has_text="expr.loss.small").first
    shown = row.locator(".gk-time").first.inner_text()
    row.get_by_text("history").click()
    page.wait_for_url("**/asv/**")
    assert sorted(drawn(page)) == pytest.approx(sorted(times))
    assert shown in map(duration, times)
    assert page.locator("#main-graph canvas").first.evaluate(INK) > 500
    page.get_by_text("Manual").click()
    row.get_by_text("method").click()
    assert "Nikuradse" in page.locator("#method ~ p").nth(1).inner_text()


def test_grid_list_and_regressions_load(site, visit):
    page = visit(f"{site}/asv/index.html")
    page.locator(".benchmark-plot canvas").first.wait_for()
    page.get_by_text("Benchmark list").click()
    page.locator("#summarylist-body a", has_text="primitives.Reduce.time_device").first.hover()
    page.get_by_role("link", name="Regressions", exact=True).click()
    page.locator("#regressions-body th", has_text="Factor").first.wait_for()


def test_search_finds_a_page(site, visit):
    page = visit(f"{site}/index.html")
    page.get_by_placeholder("Search").press_sequentially("preemption", delay=30)
    page.locator(".md-search-result__link", has_text="Snapshots on Slurm").first.click()
    page.wait_for_url("**/snapshots.html*")


class Links(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.addresses, self.loaded, self.ids = set(), set(), set()
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self.ids.add(found.get("id"))
        if address := found.get("href") or found.get("src"):
            (self.addresses if tag == "a" else self.loaded).add(address)


def test_no_link_is_broken_and_nothing_is_loaded_from_elsewhere(site, host):
    @functools.cache
    def fetch(address):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as answer:
            return answer.read().decode(errors="replace")

    parsed = functools.cache(lambda address: Links(fetch(address)))
    benchmarks = json.loads(fetch(f"{site}/asv/index.json"))["benchmarks"]
    pages = [f"{site}/{path.relative_to(host[0] / 'own')}" for path in (host[0] / "own").rglob("*.html")]
    assert len(pages) > 30
    for page in pages:
        assert all(urllib.parse.urljoin(page, address).startswith(site) for address in parsed(page).loaded), page
        for link in parsed(page).addresses | parsed(page).loaded:
            address, fragment = urllib.parse.urldefrag(urllib.parse.urljoin(page, link))
            if "://" in link:
                continue
            assert address.startswith(site), (page, link)
            fetch(address)
            if fragment and address.endswith("asv/index.html"):
                assert fragment[0] == "/" or fragment.partition("?")[0] in benchmarks, (page, link)
            elif fragment:
                assert urllib.parse.unquote(fragment) in parsed(address).ids, (page, link)


def test_every_page_opens_cleanly_and_fits_a_phone(site, host, visit):
    page, folder = visit(f"{site}/index.html", phone=True), host[0] / "own"
    manual = [path.relative_to(folder) for path in folder.rglob("*.html") if "asv" not in path.parts]
    for address in [*manual, *GRAPH_VIEWS]:
        page.goto(f"{site}/{address}")
        page.wait_for_timeout(1000 if address in GRAPH_VIEWS else 0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, address
    drawn(page)
    assert page.locator(".legendLabel").count() == 3
    assert page.locator("#main-graph").bounding_box()["width"] > 330


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_manual_and_graphs_follow_the_system_and_then_the_switch(site, visit, scheme):
    def is_dark():
        if "asv" in page.url:
            return "invert" in page.evaluate("getComputedStyle(document.documentElement).filter")
        return page.locator("body").get_attribute("data-md-color-scheme") == "slate"

    page = visit(f"{site}/asv/index.html", scheme)
    assert is_dark() == (scheme == "dark")
    page.goto(f"{site}/index.html")
    assert is_dark() == (scheme == "dark")
    page.locator("form[data-md-component=palette] label:visible").click()
    page.wait_for_function(f"document.body.dataset.mdColorScheme == '{'default' if scheme == 'dark' else 'slate'}'")
    page.goto(f"{site}/{GRAPH_VIEWS[-1]}")
    drawn(page)
    assert is_dark() != (scheme == "dark")


def test_names_and_subjects_with_html_stay_text(marked_up, visit):
    def assert_text(selector):
        page.locator(selector, has_text=MARKUP).first.wait_for()
        assert page.locator("u").count() == 0

    page = visit(f"{marked_up}/index.html")
    for selector in (".gk-machine", ".gk-what", ".gk-label", ".gk-note", ".gk-changes strong", ".gk-changes a"):
        assert_text(selector)
    page.get_by_placeholder("Search").press_sequentially("baseline", delay=30)
    assert_text(".md-search-result__item")
    page.keyboard.press("Escape")

    page.get_by_text("history", exact=True).click()
    page.wait_for_url("**/asv/**")
    assert drawn(page) == [1, 1, 1, 1, 2, 2, 2, 2]
    assert_text("#title")
    assert_text("label.nav-header")
    assert "<u>tag" in page.locator("#main-graph").inner_text()
    page.locator("#graphdisplay-state-params .btn").first.hover()
    assert_text(".tooltip")
    page.goto(f"{marked_up}/asv/index.html#Sum.time_device")
    assert_text(".panel-heading")
    assert_text(".legendLabel")

    page.get_by_text("Benchmark grid").click()
    assert_text(".benchmark-group h1")
    page.locator(".benchmark-container", has_text=MARKUP).locator("canvas").last.hover()
    assert_text(".tooltip")
    page.locator(".benchmark-container", has_text=MARKUP).click()
    drawn(page)
    assert_text("#title")
    page.get_by_text("Benchmark list").click()
    assert_text("#summarylist-body a")
    page.locator("#summarylist-navigation .btn").first.hover()
    assert_text(".tooltip")
    page.get_by_role("link", name="Regressions", exact=True).click()
    row = page.locator("#regressions-body tr", has_text="<u class=live>")
    assert "2.00x" in row.inner_text()
    row.get_by_role("link").last.click()
    assert_text(".benchmark-group h1")
