"""Follows a new user from `gpukit init` to the cause of a regression, on a GPU with PyTorch installed.

    VIRTUALENV_SYSTEM_SITE_PACKAGES=1 python -m tools.find_planted_regression

makes a PyTorch project of eight commits in a temporary folder. The sixth adds a harmless-looking check that waits
for the GPU. Exits 1 unless `asv find` names that commit and `gpukit compare` names the cause.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

COMMITS, PLANTED = 8, 6

LAYER = """\
import torch

VERSION = {number}


def normalise(x):
    scale = x.abs().amax(dim=1, keepdim=True){check}
    return x / scale
"""
CHECK = '\n    assert scale.min() > 0, "a row is all zeros"'

BENCHMARK = """\
import torch

from gpukit.bench import GpuBenchmark
from layers import normalise


class Normalise(GpuBenchmark):
    def prepare(self):
        self.x = torch.randn(2048, 2048, device="cuda")

    def run(self):
        self.y = normalise(self.x)

    def check(self):
        assert self.y.abs().max() == 1
"""


def main(root: Path) -> bool:
    def run(*command: str) -> str:
        done = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if command[0] != "git":
            print("$", *command[2:], "\n" + done.stdout, flush=True)
        return done.stdout

    run("git", "init")
    run(sys.executable, "-m", "gpukit", "init")
    (root / "benchmarks/layer.py").write_text(BENCHMARK)
    hashes = []
    for number in range(1, COMMITS + 1):
        (root / "layers.py").write_text(LAYER.format(number=number, check=CHECK if number >= PLANTED else ""))
        run("git", "add", "--all")
        run("git", "-c", "user.name=example", "-c", "user.email=example@example.com", "commit", "-m", f"Step {number}")
        hashes.append(run("git", "rev-parse", "HEAD")[:8])
    good, bad = hashes[PLANTED - 2 : PLANTED]

    found = run(
        sys.executable, "-m", "asv", "find", f"{hashes[0]}..HEAD", "layer.Normalise.time_device", "--show-stderr"
    )
    run(sys.executable, "-m", "asv", "run", f"{good}~..{bad}", "--bench", "layer", "--show-stderr")
    table = run(sys.executable, "-m", "gpukit", "compare", good, bad, "--format", "markdown")
    return f"regression found: {bad}" in found and any(
        "slower" in row and "+1 sync" in row for row in table.split("\n")
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if main(Path(folder)) else "The regression or its cause was not found.")
