"""Writes gpukit's own workflows from the templates of `gpukit init`. Run it after changing those."""

from pathlib import Path

from gpukit.files import write_text
from gpukit.scaffold.workflows import workflows

OWN = workflows(
    install="'.[bench,github]'",
    site_install="'.[site]'",
    test=".ci/run",
    gpu_test="make test PYTEST_ARGS=--require-gpu",
    results="results",
)

if __name__ == "__main__":
    for name, text in OWN.items():
        write_text(Path(__file__).parents[1] / name, text)
