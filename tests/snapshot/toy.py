"""A small asv project whose results show which commit ran, and which keeps a diary of what ran where."""

import collections
import json
import os
import subprocess
import sys
import textwrap
import time

import psutil

from gpukit.report import read_results
from tests.report.samples import commit_all, git
from tests.support import ROOT, python

# An environment without pip, which takes no time and no network to make.
PLUGIN = """
import pathlib, venv
import asv_runner
from asv.environment import Environment

class Bare(Environment):
    tool_name = "bare"

    def __init__(self, conf, python, requirements, variables):
        self._requirements = requirements
        super().__init__(conf, python, requirements, variables)

    def _setup(self):
        venv.create(self._path, symlinks=True)
        [packages] = pathlib.Path(self._path).glob("lib/*/site-packages")
        (packages / "asv.pth").write_text(str(pathlib.Path(asv_runner.__file__).parents[1]))
        pathlib.Path(self._path, "bin/pip").symlink_to("python")

    def run(self, args, **kwargs):
        return self.run_executable("python", args, **kwargs)
"""

# It overwrites a file in place, and records its own path: both must stay right for every commit.
INSTALL = """
import os, pathlib, sys, sysconfig
source = pathlib.Path("toy.py").read_text()
compile(source, "toy.py", "exec")
pathlib.Path(sysconfig.get_path("purelib"), "toy.py").write_text(f"{source}\\nCHECKOUT = {os.getcwd()!r}\\n")
with open(os.path.join(os.environ["ASV_CONF_DIR"], "installs.txt"), "a") as diary:
    print(os.environ["ASV_COMMIT"], os.environ.get("GPUKIT_FOR_GPU_NODES", "0"), file=diary)
"""

PRELUDE = """
import json, os, pathlib, signal, time
import toy

ROOT = pathlib.Path(os.environ["ASV_CONF_DIR"]) if "ASV_CONF_DIR" in os.environ else None

def note(name):
    assert pathlib.Path(toy.CHECKOUT, "toy.py").read_text() == f"NUMBER = {toy.NUMBER}"
    facts = [name, toy.NUMBER, *map(os.environ.get, ["CUDA_VISIBLE_DEVICES", "SLURM_ARRAY_TASK_ID", "FROM_SETUP"])]
    with open(ROOT / "diary.txt", "a") as diary:
        print(json.dumps(facts), file=diary)
    return toy.NUMBER

def hold(name):
    # It waits for as long as the test keeps this file.
    note(name)
    while (ROOT / "hold").exists():
        time.sleep(0.05)
    return toy.NUMBER
"""

# It only names its GPUs, one for each word of $GPUS, as CUDA_VISIBLE_DEVICES chooses among them.
DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int words(const char* text) { int n = *text != 0; while (*text) n += *text++ == ','; return n; }
static const char* visible(void) { return getenv("CUDA_VISIBLE_DEVICES"); }
int cuDeviceGetCount(int* count) { *count = words(visible() ? visible() : getenv("GPUS")); return 0; }
int cuInit(int flags) { int count; cuDeviceGetCount(&count); return count && *getenv("GPUS") ? 0 : 100; }
int cuDeviceGetName(char* name, int size, int device) {
    const char* model = getenv("GPUS");
    const char* own = visible();
    for (int skip = own ? device : 0; skip--;) own = strchr(own, ',') + 1;
    for (int skip = own ? atoi(own) : device; skip--;) model = strchr(model, ',') + 1;
    snprintf(name, size, "%.*s", (int)strcspn(model, ","), model);
    return 0;
}
"""

AWKWARD = """it's a "name" $(touch hit) `touch hit`; & *#{x}"""

Run = collections.namedtuple("Run", "name number gpu task from_setup")


def build_driver(folder):
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libcuda.so.1"], input=DRIVER.encode(), check=True
    )
    return folder


def trackers(count, seconds=0.0):
    return "".join(
        f"def track_{i}():\n    time.sleep({seconds})\n    return 100 * note('track_{i}') + {i}\n" for i in range(count)
    )


HELD = trackers(1) + "def track_held():\n    return hold('held')\n"


class Toy:
    """Commit n, from 1, has `toy.NUMBER == n`. Every command sees the GPUs that are named in `gpus`."""

    def __init__(self, root, driver, suite, commits=2, gpus="", **config):
        self.root, self.folder, self.results = root, root / ".asv/snapshot", root / "results"
        self.variables = {"LD_LIBRARY_PATH": str(driver), "GPUS": gpus}
        (root / "benchmarks").mkdir(parents=True)
        settings = {
            "version": 1,
            "project": "toy",
            "repo": ".",
            "branches": ["HEAD"],
            "plugins": [".bare", ".gpukit.bench.asv_plugin"],
            "environment_type": "bare",
            "launch_method": "forkserver",
            "build_command": [],
            "install_command": ["python install.py"],
            "uninstall_command": [],
            "env_dir": ".asv/env",
        }
        texts = {"asv.conf.json": json.dumps(settings | config), "bare.py": PLUGIN, "install.py": INSTALL}
        for name, text in (texts | {"benchmarks/__init__.py": "", ".gitignore": "/.asv\n/results\n*.txt\n"}).items():
            (root / name).write_text(text)
        self.write_suite(suite)
        git(root, "init")
        self.commits = [self.commit(f"NUMBER = {number}") for number in range(1, commits + 1)]

    def write_suite(self, suite):
        (self.root / "benchmarks/suite.py").write_text(PRELUDE + textwrap.dedent(suite))

    def commit(self, source):
        (self.root / "toy.py").write_text(source)
        return commit_all(self.root)

    def run(self, *arguments, status=0, module=("gpukit", "snapshot"), **variables):
        done = python("-m", *module, *arguments, cwd=self.root, **self.variables | variables)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def start(self, *arguments):
        with (self.root / "output.txt").open("a") as output:
            return subprocess.Popen(
                [sys.executable, "-m", "gpukit", "snapshot", *map(str, arguments)],
                cwd=self.root,
                env=os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])} | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def status(self, *arguments):
        return json.loads(python("-m", "gpukit", "snapshot", "status", "--json", *arguments, cwd=self.root).stdout)

    def lines(self, name):
        return (self.root / name).read_text().splitlines() if (self.root / name).exists() else []

    @property
    def diary(self):
        return [Run(*json.loads(line)) for line in self.lines("diary.txt")]

    @property
    def saved(self):
        """The head of each whole line in the journals."""
        texts = (path.read_text() for path in sorted(self.folder.glob("journals/*")))
        return [json.loads(line.partition("\t")[0]) for text in texts for line in text.split("\n")[1:-1]]

    def values(self, source=None):
        """By the commit's number and the case. No case may be there twice."""
        found = read_results(source or self.results)
        values = {(self.commits.index(r.commit) + 1, r.case.removeprefix("suite.")): r.value for r in found}
        assert len(values) == len(found)
        return values

    def tracked(self, count):
        """What `values` must be for a suite of `trackers`."""
        return {(n, f"track_{i}"): 100 * n + i for n in range(1, len(self.commits) + 1) for i in range(count)}

    def processes(self):
        """Those that any command on this project has started, and that are still alive."""
        found = psutil.process_iter(["environ", "cwd", "status"])
        return [
            process
            for process in found
            if process.info["status"] != psutil.STATUS_ZOMBIE
            and "GPUKIT_SNAPSHOT" in (variables := process.info["environ"] or {})
            and str(self.root) in (process.info["cwd"], variables.get("ASV_CONF_DIR"))
        ]


def wait_until(condition, seconds=120, pause=0.02):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(pause)
    return value
