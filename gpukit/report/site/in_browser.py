"""Compares two commits for the site's page, inside the visitor's browser, with the code of `gpukit compare`.

comparing.py ships this module and all that it imports, so none of them may need more than the standard library.
"""

import base64
import functools
import json
import zlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gpukit.errors import Error
from gpukit.report import drift, tables
from gpukit.report.ancestry import Ancestry
from gpukit.report.comparison import Comparison, sections_of
from gpukit.report.model import Result, Waiver
from gpukit.report.origins import Locator, waived
from gpukit.report.results import results_of
from gpukit.report.site import rows, steps
from gpukit.report.verdicts import Change, Rules
from gpukit.report.waivers import Waivers

RULES_FILE, ANCESTRY_FILE = "compare/rules.zlib", "compare/ancestry.zlib"


def run_file(digest: str) -> str:
    return f"compare/{digest}.zlib"


def steps_file(timeline: int, chunk: int) -> str:
    """A chunk has the steps of `drift.WINDOW` runs, so a window lies within two."""
    return f"compare/steps-{timeline}-{chunk}.zlib"


def compare(fetch: Callable[[str], bytes], base: str, head: str) -> dict[str, Any]:
    """Compare two commits, by their ids. `fetch` returns the content of one of the site's data files."""

    @functools.cache
    def load(name: str) -> Any:
        return json.loads(zlib.decompress(fetch(name)))

    places: dict[int, list[int]] = {}  # of each result: its commit's rank, its timeline, and its run in that

    def results(commit: str) -> Iterator[Result]:
        for digest, *place in load(RULES_FILE)["runs"][commit]:
            for result in results_of(load(run_file(digest))):
                places[id(result)] = place
                yield result

    def history(pairs: Sequence[tuple[Result, Result]]) -> Iterator[list[drift.Step]]:
        for pair in pairs:
            earlier = min(pair, key=lambda result: places[id(result)][0])
            _, timeline, run = places[id(earlier)]
            packed, last = array("d"), run // drift.WINDOW
            for chunk in range(max(last - 1, 0), last + 1) if run >= drift.LEAST_STEPS else ():
                packed.frombytes(base64.b64decode(load(steps_file(timeline, chunk)).get(json.dumps(earlier.line), "")))
            yield steps.window(packed, run)

    before, after, shared = list(results(base)), list(results(head)), load(RULES_FILE)
    rules = Rules(**shared["rules"])
    try:
        sections = sections_of(before, after, shared["benchmarks"], rules, history)
    except Error as error:
        return {"error": str(error)}
    comparison = Comparison(before[0].commit, after[0].commit, sections)
    waivers = Waivers(**shared["waivers"] | {"waivers": [Waiver(**own) for own in shared["waivers"]["waivers"]]})

    def may_be_waived(change: Change) -> bool:
        return change.is_finding and change.verdict.is_slowdown and waivers.may_cover(change.label)

    @functools.cache
    def by_line(commit: str) -> dict[object, Result]:
        return {result.line: result for own in shared["runs"][commit] for result in results_of(load(run_file(own[0])))}

    if any(map(may_be_waived, comparison.changes)):  # only these need the results between the two
        ancestry = Ancestry(dict.fromkeys([*shared["runs"], *waivers.commits], 0), listing=load(ANCESTRY_FILE))
        located = Locator(rules, ancestry, shared["runs"], by_line).located(comparison, may_be_waived)
        comparison = waived(located, waivers.up_to(comparison.head, ancestry), ancestry)
    return {
        "summary": tables.summary(comparison.changes),
        "empty": comparison.why_empty,
        "settle": " ".join(comparison.settling(comparison.changes)),
        "notes": [f"{section.title}: {note}" for section in sections for note in section.notes],
        "rows": [rows.row_of(change) | {"on": own.title} for own in comparison.sections for change in own.changes],
    }
