"""A wheel, an sdist and a git URL, each in an empty environment outside the checkout. `make test-install` runs this."""

import csv
import json
import os
import re
import subprocess
import sys

import pytest

from tests.report.samples import commit_all, git
from tests.support import ROOT, copy_sources, python

pytestmark = pytest.mark.install

IDENTITY = {f"GIT_{role}_{key}": "test@example.com" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    copy_sources(root := tmp_path_factory.mktemp("source"))
    git(root, "init")
    commit_all(root)
    done = python("-m", "build", cwd=root)
    assert done.returncode == 0, done.stderr
    return {
        "wheel": next(root.glob("dist/*.whl")),
        "sdist": next(root.glob("dist/*.gz")),
        "git": f"git+{root.as_uri()}",
    }


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_installed_package_does_the_manuals_jobs(sources, kind, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    (project := tmp_path / "my project").mkdir()
    variables = os.environ | IDENTITY | {"PATH": f"{tmp_path}/venv/bin:{os.defpath}", "PYTHONPATH": ""}

    def run(script, status=0):
        done = subprocess.run(["sh", "-ec", script], cwd=project, env=variables, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stdout + done.stderr
        return done.stdout + done.stderr

    run(f"pip install --quiet '{sources[kind]}'")
    assert "gpukit[cuda] @ " in run("gpukit doctor", status=1)
    (tmp_path / "models.txt").write_text("p1 * x + p2\n")
    (tmp_path / "data.csv").write_text("x,y\n0,1\n1,3\n2,5\n")
    run("gpukit expr fit ../models.txt ../data.csv --device cpu -o ../fits.csv")
    [fit] = csv.DictReader((tmp_path / "fits.csv").read_text().splitlines())
    assert [float(number) for number in re.findall(r"[\d.e+-]+", fit["params"])] == pytest.approx([2, 1], abs=1e-3)

    run("git init && gpukit init")
    assert "gpukit[snapshot] @ " in run("gpukit snapshot HEAD", status=2)
    assert "gpukit[plot] @ " in run("gpukit expr fit ../models.txt ../data.csv --device cpu --plot ../a.png", status=2)
    run(re.search(r"`(pip install .*)`", run("gpukit site", status=2))[1])
    run(re.search(r"```sh\n(.*?)```", (ROOT / "docs/project.md").read_text(), re.DOTALL)[1])
    [(_, seconds)] = json.loads((project / "site/asv/graphs/summary/sample.HostCopy.time_copy.json").read_text())
    assert seconds > 0
