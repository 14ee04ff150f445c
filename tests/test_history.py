"""asv's own commands on a fresh repository of these sources, and the results that are committed."""

import json
import re

import pytest

from gpukit.report import Project, Store, compare, read_results, read_targets, scoreboard
from gpukit.report.site.changes import all_changes
from gpukit.report.site.history import History
from tests.report.samples import commit_all, git
from tests.support import ROOT, copy_sources, python

RELEASE = 1_798_300_000_000  # milliseconds; later commits need not each be timed
QUICKLY = ["--quick", "--show-stderr", "--bench", r"expr\.(Cpu.*matrix|Matrix.time_device.*fast)"]


def test_plain_asv_commands_work_with_no_prompt_and_no_gpu(tmp_path):
    def asv(*arguments):
        done = python("-m", "asv", *arguments, cwd=tmp_path, CUDA_VISIBLE_DEVICES="")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    copy_sources(tmp_path)
    git(tmp_path, "init")
    commit_all(tmp_path)
    for folder in ("expr", "bench"):  # an old commit has neither the family nor today's timer
        git(tmp_path, "rm", "-r", f"gpukit/{folder}")
    old = commit_all(tmp_path)
    git(tmp_path, "checkout", "HEAD~", "--", "gpukit")
    new = commit_all(tmp_path)

    assert "GPU benchmarks are skipped on this machine: the" in asv("run", "HEAD~2..HEAD", *QUICKLY)
    timed = {(r.commit, r.case) for r in read_results(tmp_path / "results") if not r.skipped}
    assert timed == {(new, "expr.Cpu.time_call('matrix')")}
    assert "expr.Cpu.time_call('matrix')" in asv("compare", old, new)
    assert "expr.Cpu.time_call" in asv("continuous", old, new, *QUICKLY)
    asv("publish")
    assert set(json.loads((tmp_path / ".asv/html/index.json").read_text())["revision_to_hash"].values()) == {old, new}


def test_every_row_of_the_scoreboard_has_committed_results_and_any_peers_too():
    project = Project.find(ROOT)
    targets = read_targets(project.targets)
    rows = [row for row in scoreboard(targets, read_results(project.results)) if row.gpu == targets[0].stated_for]
    assert [row.id for row in rows if row.seconds] == [target.id for target in targets]
    assert [row.id for row in rows if not row.peer_seconds] == [
        "tfhe.bootstrap.multibit.128",
        "tfhe.bootstrap.multibit.4096",
        "call.find",
        "call.insert",
        "call.evaluate",
    ]


@pytest.mark.parametrize(
    ("base", "head", "changed"),
    [
        ("6643c36", "7abd1dd", ""),
        ("7abd1dd", "22b8451", ""),
        ("22b8451", "33f200c", "table"),
        ("835d9c2", "33f200c", ""),
    ],
)
def test_our_own_history_has_changes_only_where_kernels_changed(base, head, changed):
    changes = compare(Store(ROOT / "results"), base, head, peers=["peers"]).changes  # with no threshold to help
    found = [change.label for change in changes if change.verdict.is_change or change.verdict == "removed"]
    assert {label.partition(".")[0] for label in found} == {changed} - {""}
    assert ("table.Insert.time_device" in found) == bool(changed)


def test_each_change_of_a_device_time_names_its_commit_and_kernel(tmp_path):
    found = [
        entry
        for entry in all_changes(History.read(Project.find(ROOT), tmp_path / "scratch"))
        if entry.line.benchmark.endswith("time_device") and entry.commit.date < RELEASE
    ]
    assert len(found) > 20
    for entry in found:
        assert re.search(r": (machine code changed|launch changed|added|gone)", entry.row["causes"][0]), entry.row
        assert entry.range.commits is None or entry.range.culprits == (entry.commit.hash,), entry.row


def test_committed_results_are_named_for_their_gpu_and_hold_no_path():
    records = list(ROOT.glob("results/nvidia-*/*.json"))
    assert records
    for path in [*records, ROOT / "results/benchmarks.json"]:
        assert not re.search(r"/(home|root|tmp|usr|opt)/", path.read_text()), path


def test_manual_builds_strictly_with_every_figure(tmp_path):
    pytest.importorskip("material")
    done = python("-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "expr.loss.medium" in (tmp_path / "index.html").read_text()
    for page in set((ROOT / "docs/speed").iterdir()) - {ROOT / "docs/speed/calls.md"}:
        wanted = len(re.findall("gpukit:(throughput|time|roofline)", page.read_text()))
        assert (tmp_path / "speed" / f"{page.stem}.html").read_text().count("<small>NVIDIA H100") == wanted > 0, page
    assert not [page for page in tmp_path.glob("speed/*.html") if "not measured" in page.read_text()]
    assert "insert_and_evict" in (tmp_path / "reference/table.html").read_text()
    assert "@triton" in re.sub("<.*?>", "", (tmp_path / "examples.html").read_text())
    assert "--time-limit" in (tmp_path / "reference/cli.html").read_text()
