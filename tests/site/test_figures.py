"""The bars and the rooflines, without building a site."""

import math
import xml.etree.ElementTree as ET

import pytest

from gpukit.report import Project, read_results
from gpukit.report.site import bars, roofline
from gpukit.report.site.facts import Facts
from gpukit.report.site.links import Links
from gpukit.report.site.rows import case_id
from tests.report.samples import H100, TARGETS, kernel, make_project, save

ROOFED = f"""version = 1
stated_for = "{H100}"
ceilings = {{memory = 1e12, float32 = 1e13}}
row = [{{id = "k.one", case = "K.time_device"}}]
"""


@pytest.fixture
def project(tmp_path):
    return Project.find(make_project(tmp_path))


def facts(project):
    return Facts(project, read_results(project.results))


def board(project):
    return ET.fromstring(bars.board(facts(project), "", Links("../"), lambda page: f"to/{page}").replace("<br>", ""))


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
    small, big = (f"../results/case.html?id={case_id('Sum.time_device', (n,))}&machine=h100" for n in ("1", "'big'"))
    commit = f"../results/commit.html?id={'a':0<40}"
    found = [link.get("href") for link in board(project).findall("div//a")]
    assert found == [small, small, "#gk-method", commit, big, big, "to/big.md#how", commit]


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
    assert "2.00 ms" in facts(project).newest_time(result[-1].label, Links())
    assert facts(project).newest_time("Sum.time_other", Links()) == "not measured"


def test_machines_with_a_gpu_come_first(project):
    for machine, gpu in [("cpu", None), ("t4", "T4")]:
        save(project.results, "a", {"Sum.time_device": [1.0, 1.0]}, machine=machine, gpu=gpu)
    assert [title.text for title in board(project).findall("p/strong")] == ["T4", "cpu"]
