"""Whether `gpukit compare` names the right kernel. It needs a GPU, with PyCUDA, PyTorch, CuPy and Triton.

    python -m tools.verdicts.causes

commits planted.py twice, the second time with its ten slowdowns, times both with asv, and compares them. Exits 1 unless
each is slower, and its first cause is the right kernel with the right change.
"""

import re
import sys
import tempfile
from pathlib import Path

from tools.verdicts.scratch import Scratch, compared

EXPECTED = {
    "pycuda_loads": r"^second .*machine code changed.*global loads",
    "pycuda_block": r"^third .*launch changed.*block 256 → 32",
    "pycuda_spills": r"^first .*machine code changed.*spills 0 →",
    "pytorch_copy": r"(?i)^.*copy.* \+.*: added",
    "pytorch_precision": r"gemm.* \+",
    "cupy_arithmetic": r"^smooth\w* .*machine code changed",
    "cupy_atomic": r"^tally .*machine code changed.*atomics",
    "triton_warps": r"^scale_rows .*block 256 → 32",
    "triton_arithmetic": r"^scale_rows .*machine code changed",
    "graph_loads": r"^graph_second .*machine code changed.*global loads",
}

SUITE = f"""
import importlib
from gpukit.bench import GpuBenchmark

class Planted(GpuBenchmark):
    params, one_process, time_call, track_energy = [{list(EXPECTED)}], True, None, None
    repeat = (5, 100, 0.1)

    def prepare(self, name):
        self.call = getattr(importlib.import_module("planted"), name)()

    def run(self, name):
        self.call()
"""


def main(root: Path) -> int:
    project, source = Scratch(root, SUITE), Path(__file__).with_name("planted.py").read_text()
    project.commit({})
    base, head = (project.commit({"planted.py": source.replace("SLOW = False", f"SLOW = {slow}")}) for slow in (0, 1))
    if (done := project.run("asv", "run", "HEAD~2..HEAD", "--show-stderr")).returncode:
        print(done.stdout[-6000:], done.stderr)
    print(project.run("gpukit", "compare", base, head).stdout)
    rows = {row["name"].split("'")[1]: row for row in compared(root, base, head)}
    wrong = [
        name
        for name, pattern in EXPECTED.items()
        if rows[name]["verdict"] != "slower" or not re.search(pattern, rows[name]["causes"][0])
    ]
    print(f"The right kernel and change: {len(EXPECTED) - len(wrong)} of {len(EXPECTED)}", *wrong)
    return bool(wrong)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
