"""False alarms and cost, on this repository's own scoreboard. It needs a GPU, and leaves results/ alone.

    python -m tools.verdicts.unchanged RUNS

makes RUNS paired runs of HEAD against itself, and counts their verdicts. After them, an `asv run` of the same cases
shows what they should cost. Both kinds of run build and compile what they lack, so compare warm ones.
"""

import collections
import re
import sys
import tempfile
import time
from pathlib import Path

from gpukit.report import Project, read_results, read_targets
from tools.verdicts.scratch import ROOT, compared


def main(runs: str) -> None:
    project = Project.find(ROOT)
    labels = {target.case for target in read_targets(project.targets)}
    cases = {result.case for result in read_results(project.results) if result.label in labels}
    own = [word for case in sorted(cases) for word in ("--bench", f"^{re.escape(case)}$")]
    verdicts = collections.Counter[str]()
    for number in range(1, int(runs) + 1):
        start = time.monotonic()
        rows = compared(ROOT, "HEAD", "HEAD", "--run", *own)
        verdicts.update(row["verdict"] for row in rows)
        pairs, seconds = sum(len(row["current"]["pairs"]) for row in rows), time.monotonic() - start
        print(f"Paired run {number}: {seconds:.0f} s, {pairs} pairs. So far: {dict(verdicts)}", flush=True)
    with tempfile.TemporaryDirectory() as results:
        start = time.monotonic()
        with project.asv(["run", "HEAD^!", *own], Path(results)) as process:
            printed = process.communicate()[0]
        if process.returncode:
            sys.exit(printed)
        print(f"asv run of {len(cases)} cases: {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
