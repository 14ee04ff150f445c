"""The list of changes: their verdicts, the commits that they are credited to, and which of them stand."""

import functools
import math
import re
import xml.etree.ElementTree as ET

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpukit import SetupError
from gpukit.report import Project, Store, compare
from gpukit.report.attribution import cause
from gpukit.report.site import recent
from gpukit.report.site.links import Links
from tests.report.samples import around, git, kernel, launch, make_project, save, traced
from tests.site.samples import commit, configured, random_history, read


@pytest.fixture
def project(tmp_path):
    return Project.find(make_project(tmp_path))


def listing(project, pattern=""):
    parts = ET.fromstring(recent.listing(*read(project), pattern, Links()))
    return [" ".join(" ".join(part.itertext()).split()) for part in parts]


def timed(project, micros, subject="Change", path="src/kernel.cu", name="K"):
    samples = around(micros * 1e-6) if micros and micros == micros else micros
    save(project.results, made := commit(project, subject, path), kernel(samples, name))
    return made


@settings(max_examples=2)
@given(st.integers(0, 1000))
def test_changes_are_those_of_gpukit_compare(tmp_path_factory, seed):
    project = Project.find(make_project(tmp_path_factory.mktemp("project")))
    names = random_history(project.results, seed, 24)
    store, expected, ran, sound = Store(project.results), set(), {}, {}
    compared = functools.cache(lambda base, head: compare(store, base, head, peers=project.peers))
    for number, head in enumerate(names):
        for result in store.results(head):
            nearest = names[number - 1] if result.skipped and number else ran.get(result.label)
            bases = {nearest, sound.get(result.label) if result.number is not None else None} - {None}
            for base, change in ((own, change) for own in bases for change in compared(own, head).changes):
                if change.label == result.label and change.verdict.is_change and not change.peer:
                    expected.add((base, head, change.label, change.verdict.value, *cause(change).lines))
            if not result.skipped:
                ran[result.label] = head
            if result.number is not None:
                sound[result.label] = head
    found = {(e.range.base, e.range.head, e.row["label"], e.row["verdict"], *e.row["causes"]) for e in read(project)[1]}
    assert found == expected
    assert len(found) > 5


def test_changes_come_newest_first_with_commit_and_cause(project):
    history = [(100, 0, "Start"), (102, 0, "Within noise"), (204, 1, "Allocate <b>"), (math.nan, 0, "Skipped")]
    for day, (micros, allocations, subject) in enumerate([*history, (102, 0, "Mend"), (None, 0, "Break")], 1):
        samples = around(micros * 1e-6) if micros and micros == micros else micros
        values = kernel(samples, allocations=allocations) | kernel(around(1e-3 * day), "peers.Other")
        save(project.results, commit(project, subject), values, day=day)
    expected = [
        "All 4 changes · 1 standing regression",
        r"^\w{8} Break",
        "newly failing K.time_device",
        r"^One of 2 commits since \w{8}",
        r"^\w{8} Mend \w{8} Skipped$",
        "2.00. faster K.time_device 204 µs → 102 µs -1 allocation kernels were not recorded",
        r"^\w{8} Skipped",
        "no longer runs K.time_device 204 µs → skipped",
        "Allocate <b>",
        r"2.00. slower K.time_device 102 µs → 204 µs · undone \+1 allocation",
    ]
    listed = listing(project, r"K\.")
    assert all(re.search(pattern, line) for pattern, line in zip(expected, listed, strict=True)), listed
    assert "no change beyond the drift" in listing(project, "Absent")[1]


def test_rebased_commit_is_blamed_for_its_own_kernel_and_a_side_branch_for_nothing(project):
    def add(subject, day, micros, code):
        traced(project.results, commit(project, subject), micros, launch("<b>", micros, code), day=day)

    add("Start", 1, 100, "old")
    git(project.root, "switch", "--create", "side")
    add("Side", 2, 300, "other")
    git(project.root, "switch", "--detach", "HEAD~")
    add("Earlier", 5, 100, "old")
    add("Rebased", 3, 200, "new")
    [_, title, entry] = listing(project)
    assert "Rebased" in title
    assert re.fullmatch(r"2.00. slower K.time_device 100 µs → 200 µs <b> \+100 µs: machine code changed", entry)


def test_change_is_credited_to_the_commit_that_touched_code_and_not_to_the_one_that_was_timed(project):
    timed(project, 100)
    commit(project, "Results", "results/notes.txt")
    culprit = commit(project, "Unroll")
    commit(project, "Readme", "src/README.md")
    head = timed(project, 50, "Manual", "docs/page.txt")
    [entry] = read(project)[1]
    assert (entry.range.commits, entry.range.culprits) == (4, (culprit,))
    assert re.fullmatch(rf"{culprit[:8]} Unroll .* timed at {head[:8]}", listing(project)[1])
    timed(project, 100, "More manual", "docs/page.txt")
    assert listing(project)[1].startswith(f"No commit since {head[:8]} touched its code")


def test_sources_narrow_a_range_to_the_paths_of_all_patterns_that_match(project):
    timed(project, 100)
    shared, _, own = (commit(project, path=f"src/{name}/a.cu") for name in ("common", "other", "k"))
    timed(project, 200, path="tests/test_k.py")
    sources = {"K": ["src/k"], "": ["src/common/*.cu"], "Other": ["src/other"]}
    assert read(configured(project, gpukit={"sources": sources}))[1][0].range.culprits == (own, shared)
    assert len(read(configured(project, gpukit={"sources": {"Other": ["src/other"]}}))[1][0].range.culprits) == 4


@pytest.mark.parametrize("sources", [["src"], {"(": ["src"]}, {"K": "src"}, {"K": [1]}, {"K": [""]}, {"K": [":(no)a"]}])
def test_wrong_sources_are_refused(project, sources):
    timed(project, 100), timed(project, 200)
    with pytest.raises(SetupError, match=r"gpukit\.sources"):
        read(configured(project, gpukit={"sources": sources}))


def test_merge_is_no_culprit_for_what_its_branch_did(project):
    start = timed(project, 100)
    side = commit(project, "Side")
    git(project.root, "switch", "--detach", start)
    timed(project, 100, "Trunk", "src/other.cu")
    git(project.root, "merge", "--no-ff", "--no-edit", side)
    save(project.results, git(project.root, "rev-parse", "HEAD"), kernel(around(200e-6)))
    [entry] = read(project)[1]
    assert (entry.range.commits, entry.range.culprits) == (2, (side,))


def test_every_change_is_listed_however_old(project):
    names = [timed(project, 100 * (1 + number % 2)) for number in range(9)]
    assert [entry.commit.hash for entry in read(project)[1]] == names[:0:-1]
    assert listing(project)[0].startswith("All 8 changes")


@pytest.mark.parametrize(
    ("history", "status"),
    [
        ([200], "standing"),
        ([200, 180], "standing"),
        ([200, 110], "undone"),
        ([200, 100, 200], "standing"),
        ([200, None], "standing"),
        ([None, None], "standing"),
        ([None, 100], "undone"),
    ],
)
def test_regression_stands_until_the_newest_result_is_back(project, history, status):
    for micros in [100, *history]:
        timed(project, micros)
    assert read(project)[1][-1].status == status


@pytest.mark.parametrize("between", [kernel(None), kernel(around(200e-6), throttling=1)], ids=["failed", "disturbed"])
def test_no_regression_hides_behind_a_run_that_was_unsound(project, between):
    start = timed(project, 100)
    save(project.results, commit(project), between)
    timed(project, 200), timed(project, 200)
    [entry] = (entry for entry in read(project)[1] if entry.status == "standing")
    assert (entry.row["verdict"], entry.range.base, len(entry.range.culprits)) == ("slower", start, 2)


def test_first_commits_of_asv_ignore_what_came_before(project):
    timed(project, 100)
    first, _ = timed(project, 200), timed(project, 400)
    statuses = [
        [entry.status for entry in read(configured(project, regressions_first_commits=stated))[1]]
        for stated in ({"K": first[:8]}, {r"K\.time_device@HEAD$": None}, {"Other": None})
    ]
    assert statuses == [["standing", "ignored"], ["ignored"] * 2, ["standing"] * 2]


def test_changes_of_an_earlier_workload_are_left_out(project):
    timed(project, 100), timed(project, 200)
    save(project.results, commit(project), kernel(around(1.0)), version="2")
    assert read(project)[1] == []
