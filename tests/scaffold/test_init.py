import json
import runpy
from importlib import metadata

import pytest
import yaml

from gpukit import ArgumentError, SetupError, extras, scaffold
from gpukit.report import Store
from gpukit.scaffold import source
from tests.report.samples import commit_all, git
from tests.support import copy_sources, python


def contents(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_nothing_is_overwritten_and_a_second_run_adds_nothing(tmp_path):
    mine = {"mkdocs.yml": b"mine", ".gitignore": b"\xff", "asv.conf.json": b'{"benchmark_dir": "perf"}'}
    for name, data in mine.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "perf").mkdir()
    (tmp_path / "perf/__init__.py").symlink_to("nowhere")
    outcome = scaffold.init(tmp_path)
    after = contents(tmp_path)
    assert after.items() >= mine.items()
    assert sorted(outcome.kept) == sorted([*mine, "perf/__init__.py"])
    assert sorted(outcome.created) == sorted(after.keys() - mine.keys())
    assert all(any(word in line for line in outcome.advice) for word in ["asv_plugin", "mkdocs.yml", ".gitignore"])
    assert (scaffold.init(tmp_path).created, contents(tmp_path)) == ([], after)


def test_folders_name_stays_text_and_existing_docs_are_left_alone(tmp_path):
    root = tmp_path / 'a "b": $(c) #d'
    (root / "docs").mkdir(parents=True)
    scaffold.init(root)
    assert json.loads((root / "asv.conf.json").read_text())["project"] == "a-b-c-d"
    assert yaml.safe_load((root / "mkdocs.yml").read_text())["docs_dir"] == "benchmarks/docs"
    assert not list((root / "docs").iterdir())


@pytest.mark.parametrize("table", ["project", "tool.poetry"])
def test_name_is_that_of_pyproject_and_the_workflows_can_be_left_out(tmp_path, run_gpukit, table):
    (tmp_path / "pyproject.toml").write_bytes(f'\ufeff[{table}]\r\nname = "fast-sort"\r\n'.encode())
    assert run_gpukit("init", "--no-workflows").status == 0
    assert json.loads((tmp_path / "asv.conf.json").read_text())["project"] == "fast-sort"
    assert yaml.safe_load((tmp_path / "mkdocs.yml").read_text())["site_name"] == "fast-sort"
    assert not (tmp_path / ".github").exists()


@pytest.mark.parametrize(
    ("name", "text", "step"),
    [
        ("requirements-docs.txt", "", "-r requirements-docs.txt"),
        ("pyproject.toml", "project.optional-dependencies.docs = ['x']", "'.[docs]'"),
        ("pyproject.toml", "dependency-groups.doc = ['x']", "--group doc"),
        ("pyproject.toml", "", "mkdocs get-deps"),
    ],
)
def test_workflow_installs_the_plugins_of_an_existing_site(tmp_path, name, text, step):
    (tmp_path / "mkdocs.yaml").write_text("site_name: mine")
    (tmp_path / name).write_text(text)
    assert "mkdocs.yml" not in scaffold.init(tmp_path).created
    steps = yaml.safe_load((tmp_path / ".github/workflows/site.yml").read_text())["jobs"]["build"]["steps"]
    assert step in steps[-3]["run"]


def test_obstacle_is_named_before_anything_is_written(tmp_path):
    (tmp_path / ".github").write_text("")
    with pytest.raises(SetupError, match=r"\.github is not a folder"):
        scaffold.init(tmp_path)
    with pytest.raises(ArgumentError, match="the source must be a URL"):
        scaffold.init(tmp_path, "https://a\n--pre")
    assert list(contents(tmp_path)) == [".github"]


@pytest.mark.parametrize(
    ("origin", "line"),
    [
        (
            {"url": "https://example.com/g", "vcs_info": {"vcs": "git", "commit_id": "ab"}},
            " @ git+https://example.com/g@ab",
        ),
        ({"url": "file:///g", "vcs_info": {"vcs": "git", "commit_id": "ab"}}, " @ git+file://localhost/g@ab"),
        ({"url": "file:///g.whl", "archive_info": {}}, " @ file:///g.whl"),
    ],
)
def test_installed_gpukit_is_fetched_again_from_where_it_came(tmp_path, monkeypatch, origin, line):
    (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(extras, "__file__", str(tmp_path / "gpukit/extras.py"))
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.PathDistribution(tmp_path))
    assert source.requirement(None) == f"gpukit[bench]{line}"
    assert extras.install_hint("site") == f"run `pip install 'gpukit[site]{line}'`"


@pytest.mark.parametrize("package", [False, True])
def test_new_project_is_timed_at_each_commit_and_gets_a_site(tmp_path, package):
    pytest.importorskip("material")
    root = tmp_path / "new project"
    root.mkdir()
    copy_sources(tmp_path / "gpukit")
    if package:
        (root / "pyproject.toml").write_text('[project]\nname = "mine"\nversion = "1"\n')
    git(root, "init")
    assert python("-m", "gpukit", "init", "--source", tmp_path / "gpukit", cwd=root).returncode == 0
    (root / "benchmarks/own.py").write_text("import mine\ndef track_value(): return mine.VALUE\n")
    commits = [(root / "mine.py").write_text(f"VALUE = {value}") and commit_all(root) for value in range(3)]
    done = python("-m", "asv", "run", "HEAD~2..HEAD", "--quick", cwd=root, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 0, done.stdout
    store = Store(root / "benchmarks/results")
    assert [r.value for commit in commits[1:] for r in store.results(commit) if r.method == "track_value"] == [1, 2]
    assert python("-m", "gpukit", "site", cwd=root).returncode == 0
    assert "Manual" in (root / "site/asv/index.html").read_text()


@pytest.mark.gpu
def test_sample_benchmark_passes_its_check(tmp_path):
    scaffold.init(tmp_path)
    case = runpy.run_path(tmp_path / "benchmarks/sample.py")["Copy"]()
    case.setup(2**20)
    assert case.track_ps_per_byte(2**20) > 0


def test_existing_suite_gets_no_sample_that_its_environments_could_not_import(tmp_path):
    (tmp_path / "asv.conf.json").write_text("{}")
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/mine.py").write_text("def time_it(): pass")
    assert not [name for name in scaffold.init(tmp_path).created if name.endswith(".py")]
    assert "[[row]]" not in (tmp_path / "benchmarks/scoreboard.toml").read_text()


def test_build_command_reaches_a_shell_as_it_was_typed(tmp_path):
    from asv.util import interpolate_command

    typed = "make -j${JOBS:-2} && echo 'a \"b\"' {x}"
    scaffold.init(tmp_path, build=typed, run="./bench")
    config = json.loads((tmp_path / "asv.conf.json").read_text())
    assert interpolate_command(config["build_command"][0], {})[0] == ["/bin/sh", "-c", typed]
    assert "gpukit snapshot run HEAD" in (tmp_path / ".github/workflows/gpu-benchmarks.yml").read_text()
    with pytest.raises(ArgumentError, match="--build needs one and --run"):
        scaffold.init(tmp_path, build="make")
