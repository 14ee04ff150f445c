"""The data of the pages of results, and the cache from which a later build makes the same."""

import json
import math
import shutil
import subprocess
import sys
import zlib

import pytest

from gpukit.report import Project, Store, compare, drift, tables
from gpukit.report.site import in_browser
from gpukit.report.site.gathering import Source
from gpukit.report.site.rows import case_id, commit_id
from gpukit.report.site.writing import write_files
from tests.report.samples import annotate, around, git, kernel, launch, make_project, save, traced
from tests.site.samples import commit, configured, data_of, random_history, read

ISOLATED = """
import json, pathlib, sys
folder = pathlib.Path(sys.argv[1])
sys.path.insert(0, str(folder / "compare/gpukit.zip"))
from gpukit.report.site.in_browser import compare
print(json.dumps([compare(lambda name: (folder / name).read_bytes(), *pair) for pair in json.load(sys.stdin)]))
"""


@pytest.fixture
def project(tmp_path):
    return Project.find(make_project(tmp_path / "project"))


def page_of(project, benchmark="K.time_device", *params):
    return data_of(project)[f"cases/{case_id(benchmark, params)}.json"]


def test_case_has_its_spread_its_peer_and_its_limit(project):
    for seconds, peer in [(2e-6, 8e-6), (None, 9e-6), (3e-6, math.nan)]:
        samples = seconds and [seconds * share for share in (0.8, 0.9, 1, 1.2, 1.3)]
        save(project.results, commit(project), {"Sum.time_device": [samples, 1.0], "Loop.time_sum": [peer]})
    [curve] = page_of(project, "Sum.time_device", "1")["curves"]
    assert (curve["values"], curve["q25"], curve["q75"]) == ([2e-6, None, 3e-6], [-1000, 0, -1000], [2000, 0, 2000])
    assert (curve["states"], curve["limit"]) == ({"1": "failed"}, 1e-6)
    assert (curve["peer"]["name"], curve["peer"]["values"]) == ("Loop", [8e-6, 9e-6, None])
    [curve] = page_of(project, "Sum.time_device", "'big'")["curves"]
    assert (curve["peer"], curve["limit"]) == ({"name": "Book", "stated": 0.5, "source": "page 7"}, None)


def test_case_without_a_row_is_held_to_the_floor_that_its_run_measured(project):
    save(project.results, commit(project), kernel(8e-6, ceiling_ratio=4))
    assert page_of(project)["curves"][0]["limit"] == pytest.approx(2e-6)


def test_machine_code_is_marked_across_untraced_results_and_kernels_share_the_time(project):
    traced(project.results, commit(project), 100, launch("a", 100, "old"))
    traced(project.results, commit(project), 100, launch("a", 100, "old", grid=[9, 1, 1]))
    save(project.results, commit(project), kernel(around(100e-6)))
    traced(project.results, commit(project), 100, launch("b", 25), launch("a", 60, "new", grid=[9, 1, 1]), gaps=5e-6)
    save(project.results, commit(project), kernel(around(100e-6)))
    [curve] = page_of(project)["curves"]
    assert curve["marks"] == [{"commit": 3, "causes": ["b: added", "a: machine code changed"]}]
    shares = {part["name"]: part["share"] for part in curve["kernels"]["parts"]}
    expected = {"a": 0.6, "b": 0.25, "before and after the kernels": 0.1, "gaps between kernels": 0.05}
    assert (curve["kernels"]["commit"], list(shares), shares) == (3, list(expected), pytest.approx(expected))


def test_each_branch_and_environment_has_a_curve_of_its_own(project):
    start = commit(project)
    git(project.root, "branch", "old")
    save(project.results, start, kernel(1.0))
    save(project.results, later := commit(project), kernel(2.0))
    save(project.results, later, kernel(3.0), env="other")
    curves = page_of(configured(project, branches=["HEAD", "old"]))["curves"]
    found = {curve["title"].partition(", ")[2]: curve["values"] for curve in curves}
    assert found == {"env, HEAD": [1, 2], "env, old": [1], "other, HEAD": [3]}


def test_odd_values_and_names_give_files_that_a_browser_can_read_within_the_site(project):
    for day, odd in enumerate([1, math.inf, "text", 0, -1, 1e300, True], 1):
        path = save(
            project.results, f"{day:04}", {"../a/" * 80 + "\ud800": [odd], "Sum.time_device": [odd, 1e-320]}, day=day
        )
    path.write_text(path.read_text().replace("0007" + "0" * 36, "../../<b>"))
    data = data_of(project)
    assert all(len(name.split("/")) <= 2 and len(name) < 120 and ".." not in name for name in data)
    assert data["commits.json"]["commits"][-1]["id"] == commit_id("../../<b>")
    assert len(data["cases.json"]["cases"]) == 3


def test_browser_compares_as_the_command_does_with_the_standard_library_alone(project, tmp_path):
    names = random_history(project.results, 0, drift.WINDOW + 14)
    write_files(tmp_path / "data", data_of(project).items())
    pairs = [(names[base], names[head]) for base, head in [(0, 1), (9, 10), (10, 40), (53, 54), (63, 52), (60, 60)]]
    arguments = [sys.executable, "-I", "-S", "-c", ISOLATED, tmp_path / "data"]
    answers = json.loads(subprocess.check_output(arguments, input=json.dumps(pairs), text=True))
    store, by_history = Store(project.results), 0
    for pair, answer in zip(pairs, answers, strict=True):
        comparison = compare(store, *pair, peers=project.peers)
        expected = [(row["name"], row["verdict"], row["causes"]) for row in tables.as_json(comparison)["rows"]]
        assert [(row["label"], row["verdict"], row["causes"]) for row in answer["rows"]] == expected
        assert answer["summary"] == tables.summary(comparison.changes)
        by_history += sum(
            change.verdict.is_change and 1.02 < (change.ratio or 0) < 1.05 for change in comparison.changes
        )
    assert by_history  # the default drift would have hidden these


def test_comparison_loads_only_its_own_files_and_refuses_other_gpus(project):
    for day, (name, gpu) in enumerate([("a", "One"), ("b", "One"), ("c", "One"), ("d", "Two")], 1):
        save(project.results, name, kernel(around(1.0)), day=day, gpu=gpu, machine=gpu)
    data, asked = data_of(project), []
    a, _, c, d = (commit["id"] for commit in data["commits.json"]["commits"])
    assert in_browser.compare(lambda name: asked.append(name) or data[name], a, c)["summary"] == "No change: 1"
    assert len(asked) == 3
    assert "different GPUs" in in_browser.compare(data.get, a, d)["error"]


def test_samples_and_profiles_are_not_published(project):
    path = save(project.results, "a", kernel(1.0))
    document = json.loads(path.read_text())
    document["results"]["K.time_device"] += [None] * 20
    document["results"]["K.time_device"][document["result_columns"].index("profile")] = "secret"
    path.write_text(json.dumps(document))
    assert b"secret" not in zlib.decompress(read(project)[0].timelines[0].runs[0].packed)


@pytest.fixture
def files_read(monkeypatch):
    found, plain = [], Source.read
    monkeypatch.setattr(Source, "read", lambda source, skip: found.append(source.commit) or plain(source, skip))
    return found


def test_rebuild_reads_only_what_is_new_and_gives_what_a_first_build_gives(project, tmp_path, files_read):
    def assert_as_from_nothing():
        cached = data_of(project)
        shutil.rmtree(project.site_cache.parent)
        assert cached == data_of(project)

    names = random_history(project.results, 1, 24)
    paths = sorted(project.results.glob("h100/0*"))
    paths[-1].rename(tmp_path / "aside")
    data_of(project)
    (tmp_path / "aside").rename(paths[-1])
    files_read.clear()
    data_of(project)
    assert names[-1] in files_read
    assert set(files_read) <= set(names[-4:])
    assert_as_from_nothing()
    annotate(paths[12], {})
    assert_as_from_nothing()
    paths[20].unlink()
    assert_as_from_nothing()
    project = configured(project, regressions_thresholds={"": 0.5})
    assert_as_from_nothing()


@pytest.mark.parametrize("damage", [lambda data: data[:99], lambda data: data[:200] + b"?" + data[201:], lambda _: b""])
def test_damaged_cache_is_made_again(project, damage):
    random_history(project.results, 2, 3)
    before = data_of(project)
    project.site_cache.write_bytes(damage(project.site_cache.read_bytes()))
    assert data_of(project) == before


def test_damaged_result_is_named_once_in_every_build(project, caplog):
    path = save(project.results, "a", kernel(1.0) | {"Sum.time_device": [1.0, 1.0]})
    path.write_text(path.read_text().replace("[1.0, 1.0]", "[1.0]"))
    save(project.results, "b", kernel(1.0), day=2)
    for _ in range(2):
        caplog.clear()
        read(project)
        assert caplog.text.count("a value for each") == 1
