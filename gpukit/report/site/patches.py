"""Corrections to asv's scripts, which paste names into HTML and into paths as they are."""

from pathlib import Path

from gpukit.errors import SetupError

_SUMMARY = "'graphs/summary/' + {} + '.json'", "$.asv.graph_to_path({}, {{summary: ''}})"
_TOOLTIPS = "html: true", "html: false"
_LINES = "details.join('<br/>')", r"details.join('\n')"


def _as_text(before: str, value: str) -> tuple[str, str]:
    return f"{before} + {value}", f"{before} + as_text({value})"


def _as_link(value: str) -> tuple[str, str]:
    return f"href=\"#' + {value}", f"href=\"#' + encodeURIComponent({value})"


def _summary(value: str) -> tuple[str, str]:
    return _SUMMARY[0].format(value), _SUMMARY[1].format(value)


# assets/asv.js defines as_text.
PATCHES = {
    "asv.js": [
        (r".replace(/\/+/, '/').split('/')", r".split('\0')"),  # a name may have a slash
        # An old bookmark, or a commit's link in a project without `show_commit_url`, leads to the grid.
        ("show_page('graphdisplay', ", "show_page(info.location[0] in main_json.benchmarks ? 'graphdisplay' : '', "),
    ],
    "asv_ui.js": [_as_text("\">'", "heading"), _summary("benchmark_basename")],
    "graphdisplay.js": [
        _as_text("/> '", "parts[j]"),
        _as_link("bm_name"),
        _as_text("'\">'", "name"),
        _as_text("smaller;'>\"", "tag"),
        _TOOLTIPS,
        _LINES,
        # A load that a later one has overtaken would draw each line twice.
        ("var failures = 0;", "var failures = 0, own_graphs = orig_graphs;"),
        ("$.each(item[1], ", "$.each(own_graphs === orig_graphs ? item[1] : [], "),
    ],
    "summarygrid.js": [
        ("bm_name.slice(0, i)", "bm_name.slice(0, Math.max(i, 0))"),  # an imported name may have no dot
        _as_link("bm.name"),
        _as_text("summarygrid-'", "bm.name"),
        _as_text("\">'", "display_name"),
        _as_text("<h1>'", "group"),
        _summary("bm.name"),
        ("shadowSize: 0", "shadowSize: 0, points: {show: data.length == 1}"),  # or its tile would be empty
        _TOOLTIPS,
    ],
    "summarylist.js": [_TOOLTIPS, _LINES],
}


def apply(out: Path) -> None:
    """Patch the scripts that `asv publish` put in `out`. A patch that no longer fits could leave markup live."""
    for name, patches in PATCHES.items():
        text = (out / name).read_text("utf-8")
        for old, new in patches:
            if old not in text:
                raise SetupError(f"{name} of this release of asv is not as gpukit knows it; install asv 0.6.6")
            text = text.replace(old, new)
        (out / name).write_text(text, "utf-8")
