"""The data of asv's page, beside what `asv publish` writes."""

import itertools
import json
import math

import pytest

from gpukit.report import Project
from gpukit.report.site import asv_data
from tests.report.samples import around, git, make_project, save
from tests.site.samples import commit, read
from tests.support import python


@pytest.fixture
def project(tmp_path):
    return Project.find(make_project(tmp_path / "project"))


def data_of(project):
    return json.loads(json.dumps(dict(asv_data.data_files(*read(project), "#")), allow_nan=False))


def test_graphs_and_index_are_those_of_asv_publish(project, tmp_path):
    for day in range(1, 9):
        commit(project, "Untimed")
        values = {"Sum.time_device": [around(1.0 + (day > 4)), None if day == 2 else day], "Loop.time_sum": [3.0]}
        values["Sum.track_syncs"] = [day, None if day == 2 else 0]
        save(project.results, head := commit(project), values, day=day, driver="a/b" if day < 3 else "")
        if day % 2:
            save(project.results, head, values, day=day, machine="cpu", gpu=None)
    git(project.root, "tag", "--annotate", "--message", "Release", "v1", "HEAD~3")
    done = python("-m", "asv", "publish", "--no-pull", "--html-dir", tmp_path / "html", cwd=project.root)
    assert done.returncode == 0, done.stdout
    ours = data_of(project)
    theirs = {str(p.relative_to(tmp_path / "html")): json.loads(p.read_text()) for p in tmp_path.glob("html/**/*.json")}
    graphs = [name for name in theirs if name.startswith("graphs/") and "summary" not in name]
    assert len(graphs) == 9
    assert {name: ours[name] for name in graphs} == {name: theirs[name] for name in graphs}
    index, expected = ours["index.json"], theirs["index.json"]
    assert all(index[key] == expected[key] for key in ("project", "revision_to_hash", "tags", "hash_length"))
    assert {k: set(v) for k, v in index["params"].items()} == {k: set(v) for k, v in expected["params"].items()}
    assert all(setting in index["graph_param_list"] for setting in expected["graph_param_list"])
    for name, key in itertools.product(expected["benchmarks"], ("name", "params", "param_names", "unit")):
        assert index["benchmarks"][name][key] == expected["benchmarks"][name][key]
    lists = [name for name in theirs if name.endswith("summary.json")]
    assert {frozenset(row) for name in lists for row in ours[name]} == {frozenset(theirs[lists[0]][0])}


def test_regressions_are_the_standing_ones_and_the_list_has_the_last_change_but_no_series(project):
    for first, second in [(1.0, 1.0), (2.0, 2.0), (2.0, 1.0)]:
        commit(project, "Untimed")
        save(project.results, commit(project), {"Sum.time_device": [first, second], "Sum.track_syncs": [first, 0]})
    data = data_of(project)
    [[label, path, _, case, _, _, jumps]] = data["regressions.json"]["regressions"]
    assert (label, case, jumps, path in data) == ("Sum.time_device(1)", 0, [[1, 3, 1, 2]], True)
    [rows] = (rows for name, rows in data.items() if name.endswith("/summary.json"))
    assert [(row["prev_value"], row["last_value"], row["change_rev"]) for row in rows] == [
        (1, 2, [1, 3]),
        (2, 1, [3, 5]),
    ]


def test_tile_moves_only_when_a_case_does(project):
    for values in [[4.0, math.nan], [4.0, 100.0], [math.nan, 25.0], [1.0, None]]:
        save(project.results, commit(project), {"Sum.time_device": values})
    assert [value for _, value in data_of(project)["graphs/summary/Sum.time_device.json"]] == pytest.approx(
        [20, 20, 10, 5]
    )


def test_no_name_holds_markup_or_leaves_the_folder(project):
    markup = "<img src=x>\"'&/#?%(::*|^\\"
    save(project.results, commit(project), {markup: [1.0], "x" * 300: [1.0]}, **{markup: markup, "..": ""})
    listed = json.loads((path := project.results / "benchmarks.json").read_text())
    listed[markup] |= dict.fromkeys(["code", "unit", "pretty_name"], markup)
    path.write_text(json.dumps(listed))
    git(project.root, "tag", "<b>")
    data = data_of(project)
    assert all(".." not in name.split("/") and max(map(len, name.split("/"))) < 200 for name in data)
    pasted = [data["index.json"][key] for key in ("benchmarks", "machines", "tags")] + list(
        data["index.json"]["params"]
    )
    assert "<" not in json.dumps(pasted)
    assert [f"graphs/summary/{name}.json" in data for name in data["index.json"]["benchmarks"]] == [True, True]
