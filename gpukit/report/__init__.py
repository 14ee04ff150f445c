"""Reading asv's results: the scoreboard and the site. Nothing here needs a GPU."""

from gpukit.report.project import Project
from gpukit.report.results import Result, read_results
from gpukit.report.scoreboard import Row, scoreboard
from gpukit.report.site import build_site
from gpukit.report.targets import Target, read_targets

__all__ = ["Project", "Result", "Row", "Target", "build_site", "read_results", "read_targets", "scoreboard"]
