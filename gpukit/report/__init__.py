"""Reading asv's results: comparisons, records, the scoreboard and the site. Nothing here needs a GPU."""

from gpukit.report.comparison import Comparison
from gpukit.report.export import records
from gpukit.report.model import Result
from gpukit.report.project import Project
from gpukit.report.scoreboard import Row, scoreboard
from gpukit.report.site import build_site
from gpukit.report.store import Store, read_results
from gpukit.report.stored import compare
from gpukit.report.targets import Target, read_targets
from gpukit.report.verdicts import Verdict

__all__ = [
    "Comparison",
    "Project",
    "Result",
    "Row",
    "Store",
    "Target",
    "Verdict",
    "build_site",
    "compare",
    "read_results",
    "read_targets",
    "records",
    "scoreboard",
]
