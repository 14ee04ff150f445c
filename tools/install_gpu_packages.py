"""Where there are a GPU and a toolkit, install PyCUDA, NVML's bindings and the peers into the running environment.

asv runs this after installing each commit. Its own list of requirements cannot depend on the machine, and PyCUDA
does not build without the toolkit. The Makefile runs it with the source folder's `cuda` extra as its argument.
A cluster's login node needs no GPU: `gpukit snapshot` says in GPUKIT_FOR_GPU_NODES that the environment will get one.
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from gpukit.bench.machine import describe, find_nvcc


def pip_install(*arguments: str) -> int:
    # PyCUDA's build finds the toolkit through PATH.
    nvcc = find_nvcc()
    assert nvcc
    path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(nvcc).parent)])
    command = [sys.executable, "-m", "pip", "install", "--quiet", *arguments]
    return subprocess.call(command, env=os.environ | {"PATH": path})


def main(extra: str | None = None) -> int:
    if os.environ.get("GPUKIT_FOR_GPU_NODES"):
        if not find_nvcc():
            sys.exit("PyCUDA needs nvcc to build; add a set-up line that loads the CUDA toolkit")
    elif not describe().get("toolkit"):
        return 0
    if extra:
        return pip_install("--editable", extra)
    # SciPy checks the fits.
    for module, package in {"ml_dtypes": "ml_dtypes", "pynvml": "nvidia-ml-py", "scipy": "scipy"}.items():
        if importlib.util.find_spec(module) is None:
            pip_install(package)
    if importlib.util.find_spec("pyoperon") is None:
        # Its dependencies serve only its scikit-learn wrapper. If it has no wheel here, its benchmark is skipped.
        pip_install("--no-deps", "--only-binary=:all:", "pyoperon==0.6.2")
    return 0 if importlib.util.find_spec("pycuda") else pip_install("pycuda")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
