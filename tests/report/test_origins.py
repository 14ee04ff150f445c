"""Stored comparisons in a repository: the commits behind each change, accepted slowdowns, and a release's summary."""

import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpukit import ArgumentError
from gpukit.report import Project, Result, Store, compare, tables, terminal, trailers
from gpukit.report.ancestry import Ancestry
from gpukit.report.comparison import Comparison, sections_of
from gpukit.report.markdown import markdown
from gpukit.report.model import Spread
from gpukit.report.origins import Locator
from gpukit.report.site import in_browser
from gpukit.report.verdicts import Rules
from tests.report.samples import around, git, kernel, make_project, save
from tests.site.samples import commit, configured, data_of, read

ACCEPT = "Slow down\n\nAccept-slowdown: table.Insert*: the second bucket"


@pytest.fixture
def project(tmp_path):
    return Project.find(make_project(tmp_path))


def timed(project, micros, message="Change", path="src/kernel.cu", **others):
    if path:
        commit(project, message, path)
    else:
        git(project.root, "commit", "--allow-empty", "--message", message)
    made, times = git(project.root, "rev-parse", "HEAD"), {"table.Insert": micros} | others
    if values := {k: v for name, own in times.items() if own for k, v in kernel(around(own * 1e-6), name).items()}:
        save(project.results, made, values)
    return made


def compared(project, base, head, **options):
    return compare(Store(project.results), base, head, peers=project.peers, project=project, **options)


def text(comparison, **options):
    return "\n".join(terminal.comparison_lines(comparison, 200, **options))


def statuses(project):
    return [entry.status for entry in reversed(read(project)[1])]


def test_each_step_is_named_by_its_commit_or_range_unless_it_was_undone(project):
    base, _, _ = (timed(project, micros) for micros in (100, 200, 100))
    first, _ = timed(project, None, "Add a bucket"), timed(project, 120, "Explain", "README.md")
    unmeasured, second, head = (timed(project, micros) for micros in (None, 150, 150))
    printed = text(compared(project, base, head))
    assert f"+20% from {first[:8]} Add a bucket\n" in printed
    assert re.search(rf"\+25% from one of 2 commits in \w+\.\.{second[:8]}: {second[:8]}, {unmeasured[:8]}\n", printed)
    assert printed.count("% from") == 2


@settings(max_examples=25)
@given(st.integers(2, 1500), st.data())
def test_steps_of_a_long_history_are_found_from_few_of_its_results(count, data):
    names = [f"{number + 1:040x}" for number in range(count)]
    steps = sorted(data.draw(st.sets(st.integers(1, count - 1), min_size=1, max_size=3)))
    listing = "\n".join(f"1 {name} {' '.join(names[max(n - 1, 0) : n])}" for n, name in enumerate(names))
    asked = set()

    def results(name):
        asked.add(name)
        value = 1.2 ** sum(step < int(name, 16) for step in steps)
        result = Result("K.time_device", (), value, "1", name, 0, 0, "m", "gpu", spread=Spread(9, *[value] * 4))
        return {result.line: result}

    sections = sections_of(*(list(results(name).values()) for name in (names[0], names[-1])), {}, Rules())
    locator = Locator(Rules(), Ancestry(dict.fromkeys(names, 0), listing=listing), names, results)
    [change] = locator.located(Comparison(names[0], names[-1], sections), bool).changes
    assert [(own.base, own.head) for own in change.origins] == [(names[step - 1], names[step]) for step in steps]
    assert len(asked) <= 34 + 32 * len(steps)


def test_slow_creep_is_credited_to_the_shortest_range_that_shows_it(project):
    commits = [timed(project, micros) for micros in (100, 100, 103, 106, 106)]
    [origin] = compared(project, commits[0], commits[4]).changes[0].origins
    assert (origin.base, origin.head) == (commits[1], commits[3])


def test_accepted_slowdown_passes_everywhere_and_a_later_one_fails_again(project):
    base, accepted, later = timed(project, 100, Other=100), timed(project, 120, ACCEPT, Other=100), timed(project, 150)
    comparison = compared(project, base, accepted)
    assert not comparison.has_findings
    assert f"accepted in {accepted[:8]}: the second bucket" in text(comparison)
    assert tables.summary(comparison.changes) == "Slower but accepted: 1, no change: 1"
    assert tables.as_json(comparison)["rows"][0]["origins"][0]["waiver"]["reason"] == "the second bucket"
    assert compared(project, accepted, later).has_findings
    assert compared(project, base, later).has_findings
    assert statuses(project) == ["accepted", "standing"]
    assert "the second bucket" in read(project)[1][1].row["causes"][0]
    data = data_of(project)
    rows = [in_browser.compare(data.get, base, head)["rows"][0] for head in (accepted, later)]
    assert [(row["tone"], row["status"]) for row in rows] == [("plain", "accepted"), ("loss", "")]


def test_trailer_accepts_no_other_case_no_failure_and_no_earlier_slowdown(project):
    base, _ = timed(project, 100, Other=100, **{"table.InsertMany": 100}), timed(project, 120)
    head = timed(project, None, ACCEPT)
    save(
        project.results,
        head,
        kernel(around(120e-6), "table.Insert") | kernel(around(1), "Other") | kernel(None, "table.InsertMany"),
    )
    assert [change.is_finding for change in compared(project, base, head).changes] == [True] * 3
    assert statuses(project) == ["standing"] * 3


def test_empty_commit_accepts_the_latest_slowdown_before_it(project):
    _, old, _ = (
        timed(project, 100, **{"table.InsertMany": 100}),
        timed(project, 100, **{"table.InsertMany": 200}),
        timed(project, 120),
    )
    head = timed(project, None, ACCEPT, path=None)
    assert statuses(project) == ["standing", "accepted"]
    save(project.results, head, kernel(around(120e-6), "table.Insert"))
    assert not compared(project, old, head).has_findings


@pytest.mark.parametrize(
    "message",
    [
        "Slow\r\n\r\naccept-slowdown:   table.Insert :  the second bucket \r\n",
        "Squashed (#7)\n\n* Slow\n\nAccept-slowdown: `table.*`: the second\n  bucket\n\n* Tidy up\n\nMore text.",
        "Squashed commit of the following:\n\n    Slow\n\n    Accept-slowdown: table: the second bucket\n    Acked: no",
    ],
)
def test_trailer_is_read_as_people_type_it_and_as_a_squash_leaves_it(project, message):
    [change] = compared(project, timed(project, 100), timed(project, 120, message)).changes
    assert change.origins[0].waiver.reason == "the second bucket"


@pytest.mark.parametrize(
    ("value", "label", "matches"),
    [
        ("a.B.time({'n': [1]}): why: so", "a.B.time({'n': [1]})", True),
        ("test.py::test_it[8]: why", "test.py::test_it[8]", True),
        ("a.B.time(1): why", "a.B.time(16)", False),
        ("a.B: why", "a.Big.time", False),
        ("*a" * 200 + "b: why", "a" * 500, False),
    ],
)
def test_pattern_is_a_name_or_its_first_parts_with_wildcards(value, label, matches):
    assert bool(re.match(trailers.parse(value)[0], label)) == matches


@pytest.mark.parametrize(("value", "note"), [("table.Insert", "lacks the form"), ("table.Isnert: why", "names none")])
def test_mistyped_trailer_is_pointed_out(project, value, note):
    comparison = compared(project, timed(project, 100), timed(project, 120, f"Slow\n\nAccept-slowdown: {value}"))
    assert comparison.has_findings
    assert note in text(comparison)
    assert "names none" not in text(compared(project, comparison.base, comparison.head, bench=["Insert"]))


def test_first_commits_of_asv_ignore_only_what_came_up_to_them(project):
    base, first, head = (timed(project, micros) for micros in (100, 120, 150))

    def fails(stated, *ends):
        return compared(configured(project, regressions_first_commits=stated), *ends).has_findings

    assert [fails({"table": first[:8]}, *ends) for ends in [(base, first), (base, head), (first, head)]] == [0, 1, 1]
    assert [fails({pattern: None}, base, head) for pattern in ("table", ".*@HEAD", "Other")] == [0, 0, 1]


def test_summary_leads_with_means_keeps_peers_apart_and_folds_the_rest(project):
    steady = {f"scan.K{number}": 100 for number in range(13)}
    base = timed(project, 100, **steady, **{"table.Find": 100, "table.Evict": 100, "peers.Cub": 100})
    head = timed(project, 50, **steady, **{"table.Find": 25, "table.Evict": 80, "peers.Cub": 300})
    comparison = compared(project, base, head)
    means = {own["name"]: own["ratio"] for own in tables.as_json(comparison)["means"]}
    assert means == pytest.approx({"all but peers": 0.1 ** (1 / 16), "scan": 1, "table": 0.1 ** (1 / 3), "peers": 3})
    for printed in text(comparison), markdown(comparison).partition("<details>")[0]:
        assert re.findall(r"Geometric|\w+(?=\.time_device)", printed) == ["Geometric", "Find", "Insert", "Evict"]
    assert "scan.K12" in text(comparison, everything=True)
    assert "scan.K12" in markdown(comparison).partition("<summary>14 other cases")[2]
    assert [own.label for own in compared(project, base, head, bench=["Find"]).changes] == ["table.Find.time_device"]
    with pytest.raises(ArgumentError, match="matches Nothing"):
        compared(project, base, head, bench=["Nothing"])


def test_tag_without_results_takes_each_cases_nearest_ancestor_and_says_so(project):
    old = timed(project, 100, Rare=100, Idle=100)
    git(project.root, "tag", "v1", timed(project, None))
    rare, near = timed(project, 300, Rare=50), timed(project, 80)
    git(project.root, "tag", "--annotate", "--message", "Release", "v2", timed(project, None))
    git(project.root, "tag", "v2.1", timed(project, None))
    timed(project, 999, Rare=999, Idle=999)
    comparison = compared(project, "v1", "v2")
    found = {change.label[:4]: (change.verdict, change.ratio or math.nan) for change in comparison.changes}
    assert (found["tabl"], found["Rare"]) == (("faster", pytest.approx(0.8)), ("faster", pytest.approx(0.5)))
    assert found["Idle"][0] == "not measured"
    assert re.search(
        rf"v1 → v2\nv1 has no .*{old[:8]} for 3 cases.\nv2 .*{near[:8]} for 1 case, {rare[:8]}", text(comparison)
    )
    with pytest.raises(ArgumentError, match=r"no commit between v2 and v2\.1 has results"):
        compared(project, "v2", "v2.1")
    with pytest.raises(ArgumentError, match="has no results"):  # or a job that forgot to time its commit would pass
        compared(project, "v1", "HEAD~1")
