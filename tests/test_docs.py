"""The manual's Python samples run as they are printed."""

import csv
import re
import shlex

import numpy as np
import pytest

from tests.support import ROOT, python

PAGES = [page for page in sorted((ROOT / "docs").glob("*.md")) if "```python" in page.read_text()]


def samples(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


def test_readmes_example_prints_what_it_says(device):
    code = samples(ROOT / "README.md")
    done = python("-c", code.replace('"])', f'"], device="{device}")'))
    printed, promised = (np.array(re.findall(r"\[(.*?)\]", text)[-1].split(), float) for text in (done.stdout, code))
    np.testing.assert_allclose(printed, promised, rtol=0.005)


@pytest.mark.gpu
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages_samples_run(page, tmp_path):
    done = python(
        "-c", samples(page) + ("\nSquare().setup(2**16)" if "class Square" in samples(page) else ""), cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr


def test_tutorials_commands_print_what_it_says(device, tmp_path):
    page = ROOT / "docs" / "tutorial.md"
    assert python("-c", samples(page), cwd=tmp_path).returncode == 0
    steps = re.findall(r"```sh\n(gpukit .*?)\n```(?:\s+```csv\n(.*?)```)?", page.read_text(), re.DOTALL)
    assert len(steps) == 3
    for command, promised in steps:
        done = python("-m", *shlex.split(command), "--device", device, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        for got, row in zip(*(csv.DictReader(text.splitlines()) for text in (done.stdout, promised)), strict=True):
            assert got["expression"] == row["expression"]
            assert float(got["loss"]) == pytest.approx(float(row["loss"]), rel=0.01)
