"""gpukit's own site in Chromium, and a project's whose every name is HTML. Screenshots go to build/screenshots."""

import functools
import html.parser
import json
import urllib.parse
import urllib.request
from importlib import resources

import pytest

from gpukit import scaffold
from gpukit.bench.quantities import duration
from gpukit.report import Project, Store, build_site, compare, read_results, tables
from gpukit.report.site.rows import case_id
from tests.report.samples import annotate, around, git, kernel, launch, save
from tests.site.samples import commit
from tests.support import ROOT

pytestmark = pytest.mark.browser

GRAPH_VIEWS = ["asv/index.html", "asv/index.html#/summarylist", "asv/index.html#expr.Loss.time_device"]
INSERT = f"results/case.html?id={case_id('table.Insert.time_device', ())}"
COMMIT_URL = "/some%20where/review/pr-7/own/index.html?commit="
MARKUP = "<u class=live>x</u>\"'&amp;"
DRAWN = """() => {
    const plot = window.$?.('#main-graph').data('plot');
    const times = plot && plot.getData().flatMap(line => line.data.map(point => point[1])).filter(Boolean);
    return times && times.length ? times : null;
}"""
FIRST_POINT = """() => {
    const plot = window.$?.('#main-graph').data('plot');
    const [x, y] = plot.getData().flatMap(line => line.data).find(point => point[1]);
    const {left, top} = plot.pointOffset({x, y});
    return [$.asv.get_commit_hash(x), {x: left, y: top}];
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
    manual = root / "mkdocs.yml"
    manual.write_text(manual.read_text().replace("use_directory_urls: false", "use_directory_urls: true"))
    project, name = Project.find(root), f"g{MARKUP}.K{MARKUP}"
    project.root.joinpath("asv.conf.json").write_text(json.dumps(project.config | {"show_commit_url": COMMIT_URL}))
    row = {"id": MARKUP, "work": MARKUP, "case": f"{name}.time_device", "peer": MARKUP, "peer_source": MARKUP}
    lines = [f"{key} = {json.dumps(value)}" for key, value in (row | {"stated_for": MARKUP, "peer_seconds": 1}).items()]
    project.targets.write_text("\n".join(["version = 1", "[[row]]", *lines]))
    for day in range(1, 9):
        head = commit(project, f"Subject {MARKUP}")
        seconds = 1.0 if day < 5 else 2.0
        values = kernel(around(seconds), name) | {"Sum.time_device": [seconds] * 2}
        path = save(project.results, head, values, day=day, gpu=MARKUP, sizes=[[repr(MARKUP), "2"]], cpu=MARKUP)
        annotate(path, {f"{name}.time_device": [{"kernels": [launch(MARKUP, seconds * 1e6, seconds)]}]})
    git(root, "tag", "<u>tag", "HEAD~3")
    listed = json.loads((path := project.results / "benchmarks.json").read_text())
    for entry in filter(lambda entry: entry != 2, listed.values()):
        entry.update(code=MARKUP, param_names=[MARKUP] * len(entry["params"]))
    path.write_text(json.dumps(listed))
    build_site(project, host[0] / "other")
    return f"{host[1]}/other"


def drawn(page):
    return page.wait_for_function(DRAWN, polling=50).json_value()


def cells(page, column):
    page.locator(f"td.gk-cell-{column}").first.wait_for()
    return [text.strip() for text in page.locator(f"td.gk-cell-{column}:visible").all_inner_texts()]


def test_row_leads_to_its_case_with_real_times_and_on_to_asvs_graph(site, visit):
    case = "expr.Loss.time_device('small')"
    times = [r.value for r in read_results(ROOT / "results") if r.case == case and not r.skipped]
    page = visit(f"{site}/index.html")
    row = page.locator(".gk-row", has_text="expr.loss.small").first
    shown, asked = row.locator(".gk-time").first.inner_text(), []
    page.on("request", lambda request: asked.append(request.url))
    row.get_by_text("history").click()
    page.locator(".gk-chart canvas").wait_for()
    assert page.locator("h1").inner_text() == case
    assert page.locator(".gk-figures strong").first.inner_text().startswith(shown)
    assert all(words in page.locator(".gk-legend").inner_text() for words in ("quartiles", "EvoGP", "machine code"))
    assert page.locator(".gk-chart canvas").evaluate(INK) > 500
    assert [url.rpartition("/data/1/")[2][:6] for url in asked if "/data/" in url or "pyodide" in url] == [
        "cases/",
        "commit",
    ]
    page.locator(".gk-results summary").click()
    listed = page.locator(".gk-results td.gk-cell-value").all_inner_texts()
    assert sorted(text.partition(" ±")[0] for text in listed if text != "skipped") == sorted(map(duration, times))
    page.get_by_text("Open it in asv").click()
    assert sorted(drawn(page)) == pytest.approx(sorted(times))
    assert page.locator("#main-graph canvas").first.evaluate(INK) > 500
    page.get_by_text("Manual").click()
    row.get_by_text("method").click()
    assert "Nikuradse" in page.locator("#method ~ p").nth(1).inner_text()


def test_keyboard_leads_from_a_chart_to_the_commit_and_kernel_of_a_change(site, visit):
    page = visit(f"{site}/{INSERT}", "dark")
    assert sum(int(float(share[:-1]) + 0.5) for share in cells(page, "share")) == pytest.approx(100, abs=3)
    page.locator(".gk-legend input").last.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Home")
    for _ in range(20):
        if "faster" in page.locator(".gk-readout").inner_text():
            break
        page.keyboard.press("ArrowRight")
    assert "lookup -77.1 µs: gone" in page.locator(".gk-readout").inner_text()
    page.keyboard.press("Enter")
    page.wait_for_url("**/commit.html?id=10e3b238*")
    assert "table.Insert.time_device" in cells(page, "case")


def test_comparison_has_the_commands_verdicts_and_an_address_that_keeps_its_view(site, visit):
    def expected(base, head):
        project = Project.find(ROOT)
        return tables.as_json(compare(Store(project.results), base, head, None, project.thresholds, project.peers))[
            "rows"
        ]

    page = visit(f"{site}/results/compare.html?base=22b8451&head=33f200c&show=all", phone=True)
    rows = expected("22b8451", "33f200c")
    assert cells(page, "case") == [row["name"] for row in rows[:100]]
    assert all(map(str.endswith, cells(page, "verdict"), (row["verdict"] for row in rows)))
    assert cells(page, "cause") == ["\n".join(row["causes"]) for row in rows[:100]]
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.get_by_text("Show more").click()
    assert len(cells(page, "case")) == min(len(rows), 200)
    page.get_by_label("Filter").fill("table.load faster")
    page.get_by_role("button", name="Case").click()
    page.get_by_role("button", name="Case").click()
    chosen = sorted(
        (row["name"] for row in rows if "table.Load" in row["name"] and row["verdict"] == "faster"), reverse=True
    )
    assert cells(page, "case") == chosen != []
    page.reload()
    assert cells(page, "case") == chosen
    page.get_by_label("Filter").fill("")
    page.get_by_text("Swap").click()
    page.locator(".gk-summary", has_text="Slower").wait_for()
    assert "base=33f200c&head=22b8451" in page.url


def test_lists_can_be_filtered_and_an_unknown_name_is_explained(site, visit):
    page = visit(f"{site}/results/changes.html?find=10e3b23+insert.time")
    assert cells(page, "case") == ["table.Insert.time_device"]
    page.goto(f"{site}/results/cases.html?find=table.Insert")
    assert {name.partition("\n")[0] for name in cells(page, "case")} == {
        "table.Insert.time_call",
        "table.Insert.time_device",
    }
    page.goto(f"{site}/results/commit.html?id=nothing")
    assert "No commit with results is named" in page.get_by_role("alert").inner_text()


def test_click_on_a_point_of_asvs_graph_opens_its_commit(site, marked_up, visit):
    for address, ending in [
        (f"{site}/{GRAPH_VIEWS[-1]}", "/commit.html?id="),
        (f"{marked_up}/asv/#Sum.time_device", COMMIT_URL),
    ]:
        drawn(page := visit(address))
        clicked, position = page.evaluate(FIRST_POINT)
        with page.expect_popup() as popup:
            page.locator("#main-graph").click(position=position)
        popup.value.wait_for_url(f"**{clicked}")
        assert popup.value.url.endswith(ending + clicked)
        if ending != COMMIT_URL:
            assert popup.value.locator("gk-page code").first.inner_text().startswith(clicked)


def test_back_turns_the_log_scale_off(site, visit):
    is_log = "!!window.$ && !!$('#main-graph').data('plot')?.getOptions().yaxis.transform"
    drawn(page := visit(f"{site}/{GRAPH_VIEWS[-1]}"))
    page.locator("#log-scale").press("Enter")
    page.wait_for_function(f"() => {is_log}")
    with page.expect_event("load"):
        page.go_back()
    drawn(page)
    assert not page.evaluate(is_log)
    page.go_forward()
    page.wait_for_function(f"() => {is_log}")


def test_asvs_scripts_are_unedited_and_draw_without_gpukits(marked_up, host, visit):
    for path in (resources.files("asv") / "www").glob("*.js"):
        assert (host[0] / "other/asv" / path.name).read_bytes() == path.read_bytes()
    page = visit(f"{marked_up}/")
    page.route("**/gpukit.js", lambda route: route.fulfill(body=""))
    page.goto(f"{marked_up}/asv/#Sum.time_device")
    assert len(drawn(page)) == 16


def test_grid_list_and_regressions_load(site, visit):
    page = visit(f"{site}/asv/index.html")
    page.locator(".benchmark-plot canvas").first.wait_for()
    page.get_by_text("Benchmark list").click()
    page.get_by_label("Filter").fill("primitives.Reduce")
    page.locator("#summarylist-body a", has_text="primitives.Reduce.time_device").first.hover()
    assert page.locator("#summarylist-body tbody tr:visible").count() == 2
    page.get_by_role("link", name="Regressions", exact=True).click()
    page.locator("#regressions-body th", has_text="Factor").first.wait_for()
    page.goto(f"{site}/asv/index.html#renamed.long.ago")
    page.locator("#summarygrid-display").wait_for()


def test_search_finds_a_page_and_a_method(site, visit):
    page = visit(f"{site}/index.html")
    page.get_by_placeholder("Search").press_sequentially("preemption", delay=30)
    page.locator(".md-search-result__link", has_text="Snapshots on Slurm").first.click()
    page.wait_for_url("**/snapshots.html*")
    page.get_by_placeholder("Search").press_sequentially("HashTable.find", delay=30)
    page.locator(".md-search-result__link[href$='#gpukit.table.HashTable.find']").click()
    assert page.locator(".md-sidebar--secondary a[href='#gpukit.table.HashTable.find']").is_visible()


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
    manual = [path.relative_to(folder) for path in folder.rglob("*.html") if not {"asv", "results"} & set(path.parts)]
    results = [
        INSERT,
        "results/commit.html?id=10e3b23",
        *(f"results/{name}.html" for name in ("changes", "cases", "commits")),
    ]
    assert page.get_by_text("history", exact=True).first.bounding_box()["height"] >= 24
    for address in [*manual, *results, *GRAPH_VIEWS]:
        page.goto(f"{site}/{address}")
        if address in results:
            cells(page, "case")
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
    def assert_text(selector, text=MARKUP):
        page.locator(selector, has_text=text).first.wait_for()
        assert page.locator("u").count() == 0

    page = visit(f"{marked_up}/index.html")
    for selector in (".gk-machine", ".gk-what", ".gk-label", ".gk-note", ".gk-changes strong", ".gk-changes li a"):
        assert_text(selector)
    page.get_by_placeholder("Search").press_sequentially("baseline", delay=30)
    assert_text(".md-search-result__item")
    page.keyboard.press("Escape")

    page.get_by_text("history", exact=True).click()
    for selector in ("h1", ".gk-readout", ".gk-legend", ".gk-figures", ".gk-cell-cause", ".gk-cell-case"):
        assert_text(selector)
    case = page.url
    for name in ("commits", "cases", "changes"):
        page.goto(f"{marked_up}/results/{name}/")
        assert_text("td.gk-cell-case")
    page.locator(".gk-cell-commit a").first.click()
    assert_text("h1")
    assert_text("gk-page li")
    page.goto(f"{marked_up}/results/compare/?base=%3Cu%3Etag")
    assert_text("td.gk-cell-case")
    page.goto(case)
    page.get_by_text("Open it in asv").click()
    assert drawn(page) == [1, 1, 1, 1, 2, 2, 2, 2]
    markup = MARKUP.translate({ord(c): ord(c) + 0xFEE0 for c in '<>"&/'})  # as names are shown in asv's page
    assert_text("#title", markup)
    assert_text("label.nav-header", markup)
    assert "<u>tag" in page.locator("#main-graph").inner_text()
    page.locator("#graphdisplay-state-params .btn").first.hover()
    assert_text(".tooltip")
    page.goto(f"{marked_up}/asv/#Sum.time_device")
    assert_text(".panel-heading", "class=live")
    assert_text(".legendLabel", "<u class=live>")

    page.get_by_text("Benchmark grid").click()
    assert_text(".benchmark-group h1", markup)
    page.locator(".benchmark-container", has_text=MARKUP).locator("canvas").last.hover()
    assert_text(".tooltip")
    page.locator(".benchmark-container", has_text=MARKUP).click()
    drawn(page)
    page.get_by_text("Benchmark list").click()
    assert_text("#summarylist-body a")
    page.locator("#summarylist-navigation .btn").first.hover()
    assert_text(".tooltip")


def test_asvs_regressions_are_ours_and_fit_a_phone(marked_up, visit):
    page = visit(f"{marked_up}/asv/#/regressions", phone=True)
    factors = page.locator("#regressions-body td", has_text="2.00x")
    factors.first.wait_for()
    boxes, count = [cell.bounding_box() for cell in page.locator("#regressions-body td:visible").all()], factors.count()
    assert max(box["x"] + box["width"] for box in boxes) <= 375
    page.get_by_text("the list of changes").click()
    assert len(cells(page, "case")) == count == 3
