"""The manual's Python samples run as they are printed."""

import csv
import re
import runpy
import shlex

import numpy as np
import pytest
import typer

from gpukit.cli.app import app
from gpukit.snapshot import Settings
from tests.support import ROOT, python

PAGES = [page for page in sorted((ROOT / "docs").glob("*.md")) if "```python" in page.read_text()]


def samples(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


def commands(page):
    """The words after `gpukit` in each line of its shell samples."""
    shell = "\n".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", "")
    return [shlex.split(line, comments=True) for line in re.findall(r"^(?:\w+=\S+ )?gpukit (.*)", shell, re.MULTILINE)]


def test_readmes_example_prints_what_it_says(device):
    code = samples(ROOT / "README.md")
    done = python("-c", code.replace('"])', f'"], device="{device}")'))
    printed, promised = (np.array(re.findall(r"\[(.*?)\]", text)[-1].split(), float) for text in (done.stdout, code))
    np.testing.assert_allclose(printed, promised, rtol=0.005)


@pytest.mark.gpu
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages_samples_run(page, tmp_path):
    if "import torch" in samples(page):
        pytest.importorskip("torch")
    done = python(
        "-c", samples(page) + ("\nSquare().setup(2**16)" if "class Square" in samples(page) else ""), cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr


def test_samples_of_the_embeddings_run_without_a_gpu(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    code = re.sub(r"(lr=[\d.]+)", r'\1, device="cuda"', samples(ROOT / "docs/embeddings.md"))
    (tmp_path / "page.py").write_text(code.replace('"cuda"', '"cpu"'))
    assert runpy.run_path("page.py")["large"].count() == (10_000, 0)


def test_quick_start_runs_without_a_gpu():
    done = python("-c", samples(ROOT / "docs/quickstart.md").replace('device = "cuda"', 'device = "cpu"'))
    assert done.returncode == 0, done.stderr


def test_quick_starts_reports_find_their_results():
    shown = {"scoreboard": "primitives.scan", "compare": "faster  table.Insert", "explain": "machine code changed"}
    for command, expected in shown.items():
        [words] = (words for words in commands(ROOT / "docs/quickstart.md") if words[0] == command)
        done = python("-m", "gpukit", *words)
        assert expected in done.stdout, done.stderr


@pytest.mark.parametrize("page", list(filter(commands, sorted(ROOT.glob("docs/**/*.md")))), ids=lambda page: page.name)
def test_every_command_and_option_that_is_shown_exists(page):
    for words in commands(page):
        command = typer.main.get_command(app)
        while group := getattr(command, "commands", None):
            command = group[words.pop(0)] if words[0] in group else group["run"]
        known = {option for parameter in command.params for option in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= known


def test_snapshots_sample_settings_are_read(tmp_path):
    [sample] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/snapshots.md").read_text(), re.DOTALL)
    (tmp_path / "snapshot.toml").write_text(sample)
    assert Settings.read(tmp_path / "snapshot.toml").sbatch_options["mem"] == "64G"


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
