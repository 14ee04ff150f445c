"""Projects with a history, and what the site makes of them, without mkdocs."""

import json
import random
import tempfile
from pathlib import Path

from gpukit.report import Project
from gpukit.report.site import cases, commits, comparing
from gpukit.report.site.changes import all_changes
from gpukit.report.site.facts import Facts
from gpukit.report.site.history import History
from tests.report.samples import annotate, around, git, kernel, launch, save


def commit(project, subject="Change", path="src/kernel.cu"):
    """Make a commit that changes one file."""
    (project.root / path).parent.mkdir(parents=True, exist_ok=True)
    with (project.root / path).open("a") as file:
        print(subject, file=file)
    git(project.root, "add", path)
    git(project.root, "commit", "--message", subject)
    return git(project.root, "rev-parse", "HEAD")


def configured(project, **config):
    return Project(project.root, project.config | config)


def read(project):
    """The project's history and its changes."""
    with tempfile.TemporaryDirectory() as scratch:
        history = History.read(project, Path(scratch, "results"))
        assert history.newest is not None  # it reads files, so it must be done before they are gone
    return history, all_changes(history)


def data_of(project):
    """The data files of the pages of results, by name."""
    history, entries = read(project)
    found = dict(commits.data_files(history, entries)) | dict(
        cases.data_files(history, Facts(project, history.newest), entries)
    )
    return json.loads(json.dumps(found, allow_nan=False)) | dict(comparing.data_files(history))


def random_history(folder, seed, count):
    """Save results that drift, step, fail, skip and change their cards, for commits that git does not know."""
    rng, names = random.Random(seed), [f"{number:04x}".ljust(40, "0") for number in range(1, count + 1)]
    micros, code = [100.0, 100.0], [0, 0]
    for number, name in enumerate(names):
        for case in (case for case in range(2) if rng.random() < 0.2):
            micros[case], code[case] = micros[case] * rng.choice([0.7, 0.96, 1.03, 1.04, 1.3]), number
        times = [around(own * 1e-6 * rng.gauss(1, 0.002), count=11) for own in micros]
        values = {
            "Sum.time_device": [rng.choice([None, float("nan")]) if rng.random() < 0.1 else own for own in times],
            "Loop.time_sum": [around(rng.choice([1, 1, 1, 1.02, 1.3]), count=11)],
            "track_count": [rng.choice([8, 8, 8, 9])],
            "track_flag": [rng.random() < 0.9],
        } | kernel(around(rng.gauss(1, 0.002) * (1 + 0.035 * (number == 54)), count=11), allocations=1)
        record = {"occasion": str(number // 2), "card": str(rng.random() < 0.1), "selected": True}
        traces = [record | {"kernels": [launch("k", own, which)]} for own, which in zip(micros, code, strict=True)]
        path = save(folder, name, values)
        path.write_text(path.read_text().replace('"date": 86400000', f'"date": {86400000 * (number + 1)}'))
        annotate(path, {"Sum.time_device": traces, "K.time_device": [record | {"kernels": [launch("k", 1e6)]}]})
    return names
