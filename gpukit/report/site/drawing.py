"""Matplotlib figures as SVG that suits both themes of a page."""

import io
import re
from collections.abc import Callable, Iterable
from html import escape
from typing import Any

from gpukit.extras import require
from gpukit.report.model import Result

COLOURS = ["#0d9488", "#e8790c", "#8b6fe8", "#3b8fe0", "#d6409f", "#8a9a1b", "#a9745b", "#7d8590"]
MARKERS = "os^DvPX<>"

_INK = "#010101"  # stands in for the page's text colour
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "gpukit",
    "text.parse_math": False,
    "font.size": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
} | dict.fromkeys(["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color", "grid.color"], _INK)


def figure(draw: Callable[[Any], None], title: str, used: Iterable[Result], height: float = 3.1) -> str:
    """HTML. `draw` gets the axes. The caption says where and when the results that it `used` were measured."""
    require("matplotlib", "site")
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        canvas, drawn = Figure((4.8, height), layout="constrained"), io.StringIO()
        axes = canvas.subplots()
        axes.grid(alpha=0.15)
        draw(axes)
        unsigned = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        canvas.savefig(drawn, format="svg", transparent=True, metadata=unsigned)
    # Its style sheet would apply to the whole page.
    svg = re.sub(r"<style.*?</style>", "", drawn.getvalue().partition("<svg")[2], flags=re.DOTALL)
    svg = re.sub(r' id="\w+_\d+"', "", svg).replace(_INK, "currentColor")
    results = list(used)
    source = f"{results[0].gpu or results[0].machine}, commit {', '.join(sorted({r.commit[:8] for r in results}))}"
    return (
        f'<figure class="gk-figure" data-search-exclude=""><figcaption>{escape(title)}</figcaption>'
        f'<svg role="img" aria-label="{escape(title or "A plot")}"{svg}<small>{escape(source)}</small></figure>'
    )


def prefixed(number: float, _: object = None) -> str:
    """Spell a number with an SI prefix, as in 250 G. It serves as a formatter of ticks."""
    power = next((power for power in (5, 4, 3, 2, 1) if abs(number) >= 0.999 * 1000**power), 0)
    return f"{number / 1000**power:.4g} {' kMGTP'[power]}".rstrip()
