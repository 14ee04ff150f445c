"""The `gpukit` command. Its exit status is 0 if all is well, 1 for a finding, and 2 for bad input or set-up."""

from gpukit.cli.app import main

__all__ = ["main"]
