"""The kernel behind a change, in each form of output."""

import pytest

from gpukit import ArgumentError, SetupError
from gpukit.report import Store, attribution, compare, explaining, tables, terminal
from gpukit.report.markdown import markdown
from tests.report.samples import annotate, around, kernel, launch, save, traced
from tests.report.test_comparison import only

ROUTE, PLACE = launch("route", 20), launch("place", 80, mix={"instructions": 90, "global loads": 14, "atomics": 1})
EDITED = launch("place", 135, "new", registers=72, mix={"instructions": 99, "global loads": 22, "atomics": 1})


def comparison_of(folder, *launches, **record):
    traced(folder, "aaaa", 100, ROUTE, PLACE)
    traced(folder, "bbbb", 155, *launches, day=2, **record)
    return compare(Store(folder), "aaaa", "bbbb")


@pytest.mark.parametrize(
    ("launches", "gaps", "lines"),
    [
        (
            [ROUTE, EDITED],
            0,
            ["place +55.0 µs: machine code changed: registers 32 → 72, global loads 14 → 22, instructions 90 → 99"],
        ),
        (
            [launch("route", 75, block=[32, 2, 1]), PLACE],
            0,
            ["route +55.0 µs: launch changed: block 256 → 32\N{MULTIPLICATION SIGN}2"],
        ),
        ([launch("route", 75, launches=3), PLACE], 0, ["route +55.0 µs: launch changed: launches 1 → 3"]),
        ([launch("route", 75, "new", spills=48), PLACE], 0, ["route +55.0 µs: machine code changed: spills 0 → 48 B"]),
        ([launch("fill", 75), PLACE], 0, ["fill +75.0 µs: added", "route -20.0 µs: gone"]),
        (
            [ROUTE | {"name": "hash", "seconds": 75e-6}, PLACE],
            0,
            ["hash +55.0 µs: was route", "same machine code and launches"],
        ),
        ([ROUTE, PLACE], 55e-6, ["gaps between kernels +55.0 µs", "same machine code and launches"]),
        (
            [launch("route", 21), PLACE | {"seconds": 134e-6}],
            0,
            ["place +54.0 µs: same", "same machine code and launches"],
        ),
        (
            [{k: v for k, v in launch("route", 75).items() if k != "code"}, PLACE],
            0,
            ["route +55.0 µs: machine code not recorded"],
        ),
    ],
)
def test_cause_names_the_kernel_and_what_changed_in_it(tmp_path, launches, gaps, lines):
    assert attribution.cause(only(comparison_of(tmp_path, *launches, gaps=gaps))).lines == lines


def test_calls_time_beyond_its_kernels_is_the_hosts(tmp_path):
    for commit, call in [("aaaa", 120e-6), ("bbbb", 220e-6)]:
        path = save(tmp_path, commit, kernel(around(100e-6)) | {"K.time_call": [around(call)]})
        place = {"occasion": commit}
        annotate(path, {"K.time_device": [place | {"kernels": [ROUTE, PLACE]}], "K.time_call": [place]})
    assert [(c.verdict, attribution.cause(c).lines) for c in compare(Store(tmp_path), "aaaa", "bbbb").changes] == [
        ("slower", ["host time +100 µs", "same machine code and launches"]),
        ("no change", ["same machine code and launches"]),
    ]


def test_calls_time_splits_in_two_without_kernel_records(tmp_path):
    for commit, device, call in [("aaaa", 100e-6, 120e-6), ("bbbb", 101e-6, 220e-6)]:
        save(tmp_path, commit, kernel(around(device), marks=0) | {"K.time_call": [around(call)]})
    lines = attribution.cause(compare(Store(tmp_path), "aaaa", "bbbb").changes[0]).lines
    assert lines == ["host time +99.0 µs", "device time +1.00 µs", "kernels were not recorded"]


def test_every_form_has_the_cause_and_text_fits_the_terminal(tmp_path):
    comparison = comparison_of(tmp_path, ROUTE, EDITED, launch("k<" + "x, " * 90 + ">", 1))
    assert "<code>place +55.0 µs&#58; machine code changed" in markdown(comparison)
    part = tables.as_json(comparison)["rows"][0]["parts"][0]
    assert (part["name"], part["seconds"]) == ("place", pytest.approx(55e-6))
    lines = list(terminal.comparison_lines(comparison, 60))
    assert lines[2:4] == [
        "slower  K.time_device  100 µs → 155 µs  +55%",
        "    place   +55.0 µs  machine code changed: registers 32 →",
    ]
    assert max(map(len, lines)) <= 60


def test_explain_shows_one_commits_kernels_or_two_side_by_side(tmp_path):
    comparison_of(tmp_path, EDITED)

    def explained(*commits):
        [found] = explaining.find(Store(tmp_path), "K", commits)
        return [" ".join(line.split()) for line in explaining.lines(found, "seconds", 100)]

    assert {"route", "time 20.0 µs", "global loads 14", "block 256"} <= set(explained("aaaa"))
    assert {"whole call 100 µs 155 µs", "registers 32 72", "global loads 14 22", "-20.0 µs: gone"} <= set(
        explained("aaaa", "bbbb")
    )


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("Sum", ArgumentError, r"any of these:\n  Sum.time_device\('big'\)"),
        ("Sun", ArgumentError, "no case Sun"),
        ("Sum(1)", SetupError, "no kernel records"),
    ],
)
def test_explain_says_what_it_lacks(tmp_path, name, error, message):
    save(tmp_path, "aaaa", {"Sum.time_device": [1.0, 2.0]})
    with pytest.raises(error, match=message):
        explaining.find(Store(tmp_path), name, ["aaaa"])
