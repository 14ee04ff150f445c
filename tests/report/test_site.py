import json
import shutil

import pytest

from gpukit import SetupError
from gpukit.report import Project, build_site
from tests.report.samples import commit_all, git, make_project, save

pytest.importorskip("mkdocs")


@pytest.fixture
def project(tmp_path):
    return Project.find(make_project(tmp_path / "project") / "docs")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "site"


def points(site, machine):
    [path] = [p for p in (site / "asv/graphs").rglob("Sum.time_device.json") if f"machine-{machine}" in p.parts]
    return [values for _, values in json.loads(path.read_text())]


def test_site_joins_the_committed_history_and_this_machines_and_links_both_ways(project, out):
    save(project.results, commit_all(project.root), {"Sum.time_device": [3e-6, 4e-6]}, day=1)
    head = commit_all(project.root)
    save(project.results, head, {"Sum.time_device": [1.25e-6, 2e-6]}, day=2)
    save(project.local_results, head, {"Sum.time_device": [7.0, 8.0]}, gpu="T4", machine="t4")
    commit_all(project.root)
    build_site(project, out)
    front = (out / "index.html").read_text()
    assert all(text in front for text in ["1.25 µs", "7.00 s", "Book (stated baseline)", head[:8]])
    assert 'href="asv/index.html#Sum.time_device?machine=h100"' in front
    assert '<a href="../index.html">Manual</a>' in (out / "asv/index.html").read_text()
    assert points(out, "h100") == [[3e-6, 4e-6], [1.25e-6, 2e-6]]
    assert points(out, "t4") == [[7, 8]]
    assert git(project.root, "status", "--porcelain") == ""


def test_text_in_results_stays_text(project, out):
    save(project.results, commit_all(project.root), {"Sum.time_device": [1.0, 1.0]}, gpu="<b>*a* | [b](c)")
    build_site(project, out)
    assert "<h3>&lt;b&gt;*a* | [b](c)</h3>" in (out / "index.html").read_text()


def test_damaged_files_cost_only_themselves(project, out, caplog):
    save(project.results, commit_all(project.root), {"Sum.time_device": [1.0, 2.0]})
    path = save(project.results, commit_all(project.root), {"Sum.time_device": [3.0, 4.0]}, day=2)
    path.write_text(path.read_text()[:100])
    path.with_name("machine.json").write_text("{")
    build_site(project, out)
    assert points(out, "h100") == [[1, 2]]
    assert str(path) in caplog.text


def test_results_off_the_branch_reach_the_scoreboard_and_earn_a_warning(project, out, caplog):
    commit_all(project.root)
    save(project.results, "abc", {"Sum.time_device": [1.5, 2.0]})
    build_site(project, out)
    assert "1.50 s" in (out / "index.html").read_text()
    assert "git fetch --unshallow" in caplog.text


def test_without_results_or_a_repository_the_site_says_so(project, out):
    build_site(project, out)
    assert "no GPU results yet" in (out / "index.html").read_text()
    assert "no results yet" in (out / "asv/index.html").read_text()
    shutil.rmtree(project.root / ".git")
    save(project.results, "abc", {"Sum.time_device": [1.5, 2.0]})
    build_site(project, out)
    assert "1.50 s" in (out / "index.html").read_text()
    assert "`asv publish` failed" in (out / "asv/index.html").read_text()


def test_rebuild_drops_its_own_stale_pages_and_keeps_other_files(project, out):
    (project.root / "docs/old.md").write_text("# Old")
    build_site(project, out)
    assert (out / "old/index.html").exists()
    (project.root / "docs/old.md").unlink()
    (out / "CNAME").write_text("mine")
    for _ in range(2):
        build_site(project, out)
    assert not (out / "old").exists()
    assert (out / "CNAME").read_text() == "mine"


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
