import math
import xml.etree.ElementTree as ET

import pytest

from gpukit import SetupError
from gpukit.report import read_results
from gpukit.report.site import plots
from tests.report.samples import save

PATTERN = "Sum.time_device(LINE, 'i4', SIZE)"


def grid(folder, commit, times, lines=("'a'", "'b'"), **options):
    save(folder, commit, {"Sum.time_device": times}, sizes=[list(lines), ["'i4'", "'i8'"], ["16", "64"]], **options)


def test_each_point_is_the_newest_time_that_its_case_has(tmp_path):
    grid(tmp_path, "a", [1.0, 2.0, 9.0, 9.0, 3.0, 4.0, 9.0, 9.0], day=1)
    grid(tmp_path, "b", [5.0, None, 9.0, 9.0, math.nan, 6.0, 9.0, 9.0], day=2)
    [lines] = plots.curves(PATTERN, read_results(tmp_path)).values()
    times = {name: {size: result.value for size, result in points.items()} for name, points in lines.items()}
    assert times == {"a": {16: 5, 64: 2}, "b": {16: 3, 64: 6}}


def test_each_machine_gets_a_figure_in_which_names_stay_text(tmp_path):
    grid(tmp_path, "a", [1.0] * 8, lines=["'<script>$x^$'", "'b'"], gpu="<b>")
    grid(tmp_path, "a", [1.0] * 8, gpu="T4", machine="t4")
    first, _ = ET.fromstring(f"<div>{plots.figures(PATTERN, read_results(tmp_path))}</div>")
    assert {"<script>$x^$", "<b>, commit a0000000", "16", "64"} <= set(first.itertext())


def test_time_can_be_plotted_in_place_of_throughput(tmp_path):
    grid(tmp_path, "a", [0.1] * 4 + [10.0] * 4)
    words = set(ET.fromstring(plots.figures(PATTERN, read_results(tmp_path), times=True, against="calls")).itertext())
    assert {"calls", "16", "100 ms", "10 s"} <= words


def test_plot_without_results_says_so():
    assert "no results yet for <code>Sum" in plots.figures(PATTERN, [])


def test_pattern_needs_a_line_and_a_size():
    with pytest.raises(SetupError, match="needs one LINE and one SIZE"):
        plots.figures("Sum.time_device(SIZE)", [])
