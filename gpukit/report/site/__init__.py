"""The site: mkdocs, with asv's graphs and with figures made from the results."""

from gpukit.report.site.building import build_site
from gpukit.report.site.installing import install

__all__ = ["build_site", "install"]
