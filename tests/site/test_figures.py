"""The bars, the changes and the rooflines, without building a site."""

import math
import re
import xml.etree.ElementTree as ET

import pytest

from gpukit.report import Project, read_results
from gpukit.report.results import read_benchmarks
from gpukit.report.site import bars, changes, roofline
from gpukit.report.site.facts import Facts
from tests.report.samples import H100, TARGETS, around, commit_all, git, kernel, launch, make_project, save, traced

ROOFED = f"""version = 1
stated_for = "{H100}"
ceilings = {{memory = 1e12, float32 = 1e13}}
row = [{{id = "k.one", case = "K.time_device"}}]
"""


@pytest.fixture
def project(tmp_path):
    return Project.find(make_project(tmp_path))


def facts(project):
    return Facts(project, read_results(project.results), read_benchmarks(project.results / "benchmarks.json"))


def board(project):
    return ET.fromstring(bars.board(facts(project), "", "../", lambda page: f"to/{page}").replace("<br>", ""))


def text_of(element):
    return " ".join(" ".join(element.itertext()).split())


@pytest.mark.parametrize(
    ("seconds", "kind", "words", "widths"),
    [
        (2e-6, "faster", "2.00x faster 50% of the limit", [50, 100, 25]),
        (8e-6, "slower", "2.00x slower 12% of the limit", [100, 50, 12.5]),
        (4.04e-6, "level", "level 25% of the limit", [100, 99.01, 24.75]),
        (None, "failed", "failed", [100, 25]),
    ],
)
def test_bars_are_to_scale_and_a_loss_is_shown_as_a_win_is(project, seconds, kind, words, widths):
    save(project.results, "a", {"Sum.time_device": [seconds, math.nan], "Loop.time_sum": [4e-6]})
    [row] = board(project).findall(f"div[@class='gk-row gk-{kind}']")
    assert text_of(row[2]).replace("\N{MULTIPLICATION SIGN}", "x") == words
    assert [float(bar.get("style")[7:-1]) for bar in row.findall(".//span[@style]")] == widths
    assert f"1 {kind}" in text_of(board(project)[0])


def test_each_row_links_to_its_own_case_and_to_its_groups_method(project):
    project.targets.write_text(TARGETS + '[[group]]\nprefix = "sum.b"\ntitle = "Big"\nmethod = "big.md#how"\n')
    save(project.results, "a", {"Sum.time_device": [1.0, 1.0]})
    assert [link.get("href") for link in board(project).findall("div//a")] == [
        "../asv/index.html#Sum.time_device?machine=h100&p-n=1",
        "#gk-method",
        "../asv/index.html#Sum.time_device?machine=h100&p-n=%27big%27",
        "to/big.md#how",
    ]


def test_changes_come_newest_first_with_commit_and_cause(project):
    history = [(100, 0, "Start"), (102, 0, "Within noise"), (204, 1, "Allocate <b>"), (math.nan, 0, "Skipped")]
    for day, (micros, allocations, subject) in enumerate([*history, (102, 0, "Mend"), (None, 0, "Break")], 1):
        commit_all(project.root)
        git(project.root, "commit", "--amend", "--allow-empty", "--message", subject)
        samples = around(micros * 1e-6) if micros and micros == micros else micros
        values = kernel(samples, allocations=allocations) | kernel(around(1e-3 * day), "Peer")
        save(project.results, git(project.root, "rev-parse", "HEAD"), values, day=day)
    listed = [text_of(part) for part in ET.fromstring(changes.listing(facts(project), r"K\.", ""))]
    expected = [
        "Break",
        "newly failing K.time_device",
        "Mend",
        "2.00. faster K.time_device 204 µs → 102 µs · since \\w+ -1 allocation kernels were not recorded",
        r"The cause may be in 1 earlier commit \w+ Skipped$",
        "Skipped",
        "no longer runs K.time_device 204 µs → skipped",
        "Allocate <b>",
        r"2.00. slower K.time_device 102 µs → 204 µs · since \w+ \+1 allocation",
    ]
    assert all(re.search(pattern, line) for pattern, line in zip(expected, listed, strict=True)), listed
    assert "no change beyond the drift" in changes.listing(facts(project), "Absent", "")


def test_rebased_commit_is_blamed_for_its_own_kernel_and_a_side_branch_for_nothing(project):
    def commit(subject, day, micros, code):
        git(project.root, "commit", "--allow-empty", "--message", subject)
        traced(project.results, git(project.root, "rev-parse", "HEAD"), micros, launch("<b>", micros, code), day=day)

    commit("Start", 1, 100, "old")
    git(project.root, "switch", "--create", "side")
    commit("Side", 2, 100.5, "old")
    git(project.root, "switch", "--detach", "HEAD~")
    commit("Docs", 5, 100, "old")
    commit("Rebased", 3, 200, "new")
    [title, entry] = map(text_of, ET.fromstring(changes.listing(facts(project), "", "")))
    assert "Rebased" in title
    assert re.fullmatch(
        r"2.00. slower K.time_device 100 µs → 200 µs · since \w+ <b> \+100 µs: machine code changed", entry
    )


@pytest.mark.parametrize(
    ("gpu", "ps_per_flop", "legend"),
    [(H100, 0.2, {"one: 50%", "1 TB/s, 10 Top/s"}), (H100, 4, {"one: 25%"}), ("T4", 4, {"one: 100%", "250 GB/s"})],
)
def test_roofline_gives_the_share_of_the_roof_that_is_over_a_point(project, gpu, ps_per_flop, legend):
    project.targets.write_text(ROOFED)
    copy = kernel(1.0, "Copy", ps_per_byte=8, ceiling_ratio=1.9) | kernel(1.0, "Read", ps_per_byte=8, ceiling_ratio=2)
    save(project.results, "a", kernel(1.0, ps_per_byte=4, ps_per_flop=ps_per_flop) | copy, gpu=gpu)
    assert legend <= set(ET.fromstring(roofline.figures(facts(project), "float32", "k.", "")).itertext())
    assert "states its work" in roofline.figures(facts(project), "items", "k.", "")


def test_value_is_the_newest_time_of_its_case(project):
    for day, seconds in enumerate([1.0, 0.002], 1):
        save(project.results, "ab"[day - 1], {"Sum.time_device": [seconds, 1.0]}, day=day)
    [result, _] = facts(project).history.values()
    assert "2.00 ms" in facts(project).newest_time(result[-1].label, "")
    assert facts(project).newest_time("Sum.time_other", "") == "not measured"


def test_benchmark_that_asv_no_longer_lists_gets_no_link(project):
    save(project.results, "a", {"Sum.time_device": [1.0, 1.0]})
    (project.results / "benchmarks.json").write_text('{"version": 2}')
    assert {link.get("href") for link in board(project).findall("div//a")} == {"#gk-method"}


def test_machines_with_a_gpu_come_first(project):
    for machine, gpu in [("cpu", None), ("t4", "T4")]:
        save(project.results, "a", {"Sum.time_device": [1.0, 1.0]}, machine=machine, gpu=gpu)
    assert [title.text for title in board(project).findall("p/strong")] == ["T4", "cpu"]
