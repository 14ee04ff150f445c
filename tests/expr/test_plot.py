import io
import itertools

import pytest

from gpukit.expr.files import plot
from gpukit.expr.files.measurements import Measurements
from gpukit.expr.files.scoring import Row
from gpukit.expr.files.table import read_table

pytest.importorskip("matplotlib")


def test_crowded_front_has_no_overprinted_clipped_or_raw_text(tmp_path):
    (tmp_path / "data.csv").write_text("x,$\\wrong{$\n1,2\n2,5\n")
    data = Measurements.of(read_table(tmp_path / "data.csv"), "gpukit")
    front = [Row(37 * size, " + ".join(["x"] * 2 * size), 1 / size**2, [], None, size, True) for size in range(1, 120)]
    figure = plot.figure(front, data, "mse")
    figure.savefig(svg := io.StringIO(), format="svg")
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].texts]
    assert len(boxes) > 20
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for corner in figure.texts[0].get_window_extent().corners())
    assert all(label.get_parse_math() for label in figure.axes[0].get_yticklabels())
    assert "measured $\\wrong{$" in svg.getvalue()
