import json
import math
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from gpukit import SetupError
from gpukit.report import Project, build_site
from tests.report.samples import annotate, commit_all, git, make_project, save
from tests.support import python

pytest.importorskip("mkdocs")


@pytest.fixture
def project(tmp_path):
    return Project.find(make_project(tmp_path / "project") / "docs")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "site"


def points(site, machine, name="Sum.time_device"):
    [path] = [p for p in (site / "asv/graphs").rglob(f"{name}.json") if f"machine-{machine}" in p.parts]
    return [values for _, values in json.loads(path.read_text())]


def test_site_joins_the_committed_history_and_this_machines_and_links_both_ways(project, out):
    save(project.results, commit_all(project.root), {"Sum.time_device": [3e-6, 4e-6]}, day=1)
    head = commit_all(project.root)
    save(project.results, head, {"Sum.time_device": [1.25e-6, 2e-6]}, day=2)
    save(project.local_results, head, {"Sum.time_device": [7.0, 8.0]}, gpu="T4", machine="t4")
    commit_all(project.root)
    build_site(project, out)
    front = (out / "index.html").read_text()
    assert all(text in front for text in ["1.25 µs", "7.00 s", "* Book is a stated baseline: page 7.", head[:8]])
    [case] = set(re.findall(r'href="results/case/\?id=([^&]*)&amp;machine=h100">sum<', front))
    curves = json.loads((out / f"results/data/1/cases/{case}.json").read_text())["curves"]
    assert {curve["machine"]: curve["values"] for curve in curves} == {"h100": [3e-6, 1.25e-6], "t4": [7]}
    assert '<a href="../index.html">Manual</a>' in (out / "asv/index.html").read_text()
    assert points(out, "h100") == [[3e-6, 4e-6], [1.25e-6, 2e-6]]
    assert points(out, "t4") == [[7, 8]]
    assert git(project.root, "status", "--porcelain") == ""


def test_value_that_asv_cannot_draw_leaves_a_gap_and_hides_no_other(project, out):
    for day, odd in enumerate([1.0, math.inf, "text", 2.0], 1):
        save(project.results, commit_all(project.root), {"Sum.time_device": [odd, day]}, day=day)
    build_site(project, out)
    assert points(out, "h100") == [[1, 1], [None, 2], [None, 3], [2, 4]]


def test_text_in_results_stays_text(project, out):
    save(project.results, commit_all(project.root), {"Sum.time_device": [1.0, 1.0]}, gpu="<b>*a* | [b](c)")
    build_site(project, out)
    assert "<strong>&lt;b&gt;*a* | [b](c)</strong>" in (out / "index.html").read_text()


def test_damaged_files_cost_only_themselves(project, out, caplog):
    save(project.results, commit_all(project.root), {"Sum.time_device": [1.0, 2.0]})
    path = save(project.results, commit_all(project.root), {"Sum.time_device": [3.0, 4.0]}, day=2)
    path.write_text(path.read_text()[:100])
    path.with_name("machine.json").write_text("{")
    build_site(project, out)
    assert points(out, "h100") == [[1, 2]]
    assert str(path) in caplog.text


def test_results_of_an_unknown_commit_are_shown_and_earn_a_warning(project, out, caplog):
    commit_all(project.root)
    save(project.results, "abc", {"Sum.time_device": [1.5, 2.0]})
    build_site(project, out)
    assert "1.50 s" in (out / "index.html").read_text()
    assert points(out, "h100") == [[1.5, 2]]
    assert "git does not know 1 commit with results" in caplog.text


def test_shallow_clone_builds_and_says_what_it_lacks(project, out, tmp_path):
    for day, seconds in enumerate([1.0, 2.0], 1):
        save(project.results, commit_all(project.root), {"Sum.time_device": [seconds, 1.0]}, day=day)
    commit_all(project.root)
    (project.root / "docs/changes.md").write_text("<!-- gpukit:changes -->")
    commit_all(project.root)
    git(tmp_path, "clone", "--depth=1", project.root.as_uri(), "shallow")
    build_site(Project.find(tmp_path / "shallow"), out)
    assert all(words in (out / "index.html").read_text() for words in ["2.00 s", "git fetch --unshallow"])
    assert all(words in (out / "changes/index.html").read_text() for words in ["slower", "git does not know here"])


def test_series_are_drawn_for_the_latest_results_and_times_for_all(project, out, monkeypatch):
    monkeypatch.setattr("gpukit.report.site.timeline.SERIES_RUNS", 2)
    for day in (1, 2, 3):
        values = {"Sum.time_device": [day, day], "Sum.track_syncs": [day, day], "Sum.track_own": [day, day]}
        save(project.results, commit_all(project.root), values, day=day)
    build_site(project, out)
    firsts = {name: points(out, "h100", name)[0][0] for name in values}
    assert firsts == {"Sum.time_device": 1, "Sum.track_syncs": 2, "Sum.track_own": 1}


def test_asv_lists_a_set_by_its_name_and_no_series_as_a_regression(project, out):
    sets = [[repr({"name": name, "rows": 8}) for name in ("wide", "tall")]]
    for day in range(1, 9):
        values = {f"Sum.{name}": [1.0 + (day > 4), 1.0] for name in ("time_device", "track_syncs")}
        save(project.results, commit_all(project.root), values, day=day, sizes=sets)
    build_site(project, out)
    listed = json.loads((out / "asv/regressions.json").read_text())["regressions"]
    assert sorted(entry[0] for entry in listed) == ["Sum.time_device('wide')"]


def test_feed_of_regressions_keeps_text_as_text(project, out):
    name, sizes = "Sum.time_device", [['"><img src=x>\x01', "2"]]
    for day in range(1, 9):
        values = {key: [1.0 + (day > 4), 1.0] for key in (name, "Sum.track_syncs")}
        save(project.results, commit_all(project.root), values, day=day, sizes=sizes)
    listed = json.loads((project.results / "benchmarks.json").read_text())
    listed[name]["unit"] = "<script>"
    (project.results / "benchmarks.json").write_text(json.dumps(listed))
    build_site(project, out)
    [entry] = ElementTree.parse(out / "asv/regressions.xml").findall("{*}entry")
    assert entry.findtext("{*}title") == '+100% Sum.time_device("><img src=x> )'
    link = ElementTree.fromstring(entry.findtext("{*}content"))
    assert (link.tag, list(link), link.keys()) == ("a", [], ["href"])
    assert link.text.startswith("From 1 <script> to 2 <script> on ")


@pytest.mark.parametrize(
    ("marker", "message"),
    [("nonsense", "no marker gpukit:nonsense"), ("changes (", "no regular expression"), ("time x", "one LINE")],
)
def test_wrong_marker_is_named_with_its_page(project, out, marker, message):
    (project.root / "docs/index.md").write_text(f"<!-- gpukit:{marker} -->")
    with pytest.raises(SetupError, match=rf"index\.md: .*{message}"):
        build_site(project, out)


def test_page_of_the_manual_is_not_replaced_by_a_page_of_results(project, out):
    (project.root / "docs/results").mkdir()
    (project.root / "docs/results/compare.md").write_text("# Mine")
    with pytest.raises(SetupError, match=r"writes results/compare\.md itself"):
        build_site(project, out)


def test_without_results_or_a_repository_the_site_says_so(project, out):
    build_site(project, out)
    assert "no GPU results yet" in (out / "index.html").read_text()
    assert "no results yet" in (out / "asv/index.html").read_text()
    shutil.rmtree(project.root / ".git")
    save(project.results, "abc", {"Sum.time_device": [1.5, 2.0]})
    build_site(project, out)
    assert "1.50 s" in (out / "index.html").read_text()
    assert "git does not know 1 commit" in (out / "index.html").read_text()
    assert points(out, "h100") == [[1.5, 2]]


def test_results_alone_make_a_site(tmp_path, out):
    save(tmp_path / "results", "abc", {"Sum.time_device": [1.5, 2.0]})
    (tmp_path / "results/benchmarks.json").unlink()
    assert build_site(Project.find_or_assume(tmp_path), out).cases == 2


def test_source_archive_gets_its_site_though_it_cannot_be_timed(project, out):
    shutil.rmtree(project.root / ".git")
    done = python("-m", "gpukit", "site", "--benchmark", "--out", out, cwd=project.root)
    assert (done.returncode, "has no git history" in done.stdout) == (0, True)
    assert (out / "index.html").exists()


def test_timing_head_prints_a_short_summary_and_the_address(project, run_gpukit, monkeypatch):
    def asv(self, arguments, results):
        script = "for i in range(500): print(f'[{i / 5:6.2f}%] ' + 'x' * 450)\nexit(2)"
        values = {"Sum.time_device": [1.0, math.nan], "Loop.time_sum": [None]}
        reasons = {"Sum.time_device": [None, {"reason": "needs a GPU"}], "Loop.time_sum": [{"reason": "KeyError: 1"}]}
        annotate(save(results, head, values), reasons)
        return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)

    head = commit_all(project.root)
    monkeypatch.setattr(Project, "asv", asv)
    monkeypatch.chdir(project.root)
    done = run_gpukit("site", "--benchmark")
    assert (done.status, len(done.err.splitlines()) < 10) == (1, True)
    assert done.out.splitlines() == [
        "Timed 1 case of HEAD.",
        "Skipped 1 case: needs a GPU",
        "Failed: Loop.time_sum: KeyError: 1",
        "asv's output is in .asv/run.log, and says why it could not time all.",
        "The site has 2 cases on 1 commit, with 0 changes and 0 standing regressions.",
        "To browse it, run  python3 -m http.server --bind 127.0.0.1 --directory site",
        "and open           http://127.0.0.1:8000/",
    ]
    assert (project.root / ".asv/run.log").read_text().count("\n") == 500


def test_rebuild_drops_its_own_stale_pages_and_keeps_other_files(project, out):
    (project.root / "docs/old.md").write_text("# Old")
    build_site(project, out)
    assert (out / "old/index.html").exists()
    (project.root / "docs/old.md").unlink()
    mine = [out / name for name in ("CNAME", "assets/logo.png", "asv/notes/mine.txt")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    for _ in range(2):
        build_site(project, out)
    assert not (out / "old").exists()
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_file_that_no_build_wrote_is_never_overwritten(project, out):
    out.mkdir()
    (out / "index.html").write_text("mine")
    with pytest.raises(SetupError, match=r"index\.html is not from an earlier build"):
        build_site(project, out)
    assert [path.read_text() for path in out.iterdir()] == ["mine"]
    with pytest.raises(SetupError, match="among the manual's sources"):
        build_site(project, project.root / "docs/site")


def test_failed_build_leaves_the_last_site(project, out):
    build_site(project, out)
    before = (out / "index.html").read_text()
    (project.root / "docs/index.md").write_text("[broken](nowhere.md)")
    with pytest.raises(SetupError, match="mkdocs failed"):
        build_site(project, out)
    assert (out / "index.html").read_text() == before


def test_existing_project_needs_no_manual_and_keeps_the_results_of_merged_branches(project, out, caplog):
    (project.root / "mkdocs.yml").unlink()
    start = commit_all(project.root)
    commits = {"start": start}
    for branch in "merged", "abandoned", "trunk":
        git(project.root, "checkout", "-b", branch, start)
        (project.root / branch).touch()
        commits[branch] = commit_all(project.root)
    git(project.root, "merge", "--no-ff", "--no-edit", "merged")
    for value, commit in enumerate(commits.values(), 1):
        save(project.results, commit, {"Sum.time_device": [value, value]}, day=value)
    build_site(project, out)
    assert sorted(points(out, "h100")) == [[1, 1], [2, 2], [4, 4]]
    assert "leave out 1 commit outside the history of HEAD" in caplog.text
    assert "shallow" not in caplog.text
    assert "asv/index.html" in (out / "index.html").read_text()


def test_site_whose_rows_match_nothing_names_them_and_shows_every_case(tmp_path, run_gpukit):
    project = Project.find(make_project(tmp_path))
    save(project.results, commit_all(tmp_path), {"Sum.time_device": [0.25, 0.5], "track_size": [7]}, sizes=[["2", "3"]])
    build_site(project, tmp_path / "site")
    shown = re.sub("<.*?>", " ", (tmp_path / "site/index.html").read_text())
    assert re.search(r"row\s+sum\s+of scoreboard.toml names\s+Sum.time_device\(1\)\s+, which has no result", shown)
    assert re.search(r"Sum.time_device\(2\)\s+250 ms.*track_size\s+7", shown)
    assert "no GPU results" not in shown
    printed = run_gpukit("scoreboard")
    assert "Sum.time_device(3)" in printed.out
    assert "Did you mean `Sum.time_device(" in printed.err


def test_existing_site_is_built_with_its_own_plugins_and_gains_the_results(tmp_path):
    project = Project.find(make_project(tmp_path))
    save(project.results, commit_all(tmp_path), {"Sum.time_device": [0.25, 0.5]})
    (tmp_path / "mkdocs.yml").unlink()
    own = {"site_name": "p", "strict": True, "nav": ["index.md"], "hooks": ["hook.py"], "plugins": ["search"]}
    (tmp_path / "mkdocs.yaml").write_text(json.dumps(own))
    (tmp_path / "docs/index.md").write_text("# Mine")
    (tmp_path / "word").write_text("Started")
    (tmp_path / "hook.py").write_text(
        "def on_startup(**_): global word; word = open('word').read()\n"
        "def on_page_markdown(markdown, **_): return markdown.replace('Mine', word)\n"
    )
    build_site(project, tmp_path / "site")
    assert re.search(r'(?s)href="results/changes/".*Started', (tmp_path / "site/index.html").read_text())
    assert "250 ms" in (tmp_path / "site/results/index.html").read_text()
