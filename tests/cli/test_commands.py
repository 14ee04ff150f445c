import json

import pytest

from tests.report.samples import H100, around, commit_all, kernel, make_project, save
from tests.support import python


def gpukit(*arguments, **options):
    return python("-m", "gpukit", *arguments, **options)


def test_scoreboard_prints_json_and_keeps_warnings_out_of_it(tmp_path):
    make_project(tmp_path)
    save(tmp_path / "results", "a", {"Sum.time_device": [2e-6, 1.0], "Loop.time_sum": [3.0]})
    save(tmp_path / "results", "b", {"Loop.time_sum": [3.0]}).write_text("{")
    done = gpukit("scoreboard", "--json", cwd=tmp_path / "docs")
    expected = {"id": "sum", "seconds": 2e-6, "peer": "Loop", "peer_seconds": 3.0, "limit_seconds": 1e-6}
    assert json.loads(done.stdout)[0].items() >= (expected | {"gpu": H100, "commit": "a".ljust(40, "0")}).items()
    assert done.stderr.startswith("gpukit: warning: skipping ")
    assert done.returncode == 0


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_scoreboard_prints_markup_and_escapes_as_text(tmp_path, encoding):
    make_project(tmp_path)
    path = save(tmp_path / "elsewhere", "abcd", {"Sum.time_device": [2e-6, 1.0]}, gpu="\x1b[2J")
    path.write_text(path.read_text().replace("abcd", "[/b]"))
    done = gpukit("scoreboard", "--results", "elsewhere", cwd=tmp_path, PYTHONIOENCODING=encoding)
    assert done.stdout.startswith("\\x1b[2J\n")
    assert "[/b]0000" in done.stdout


@pytest.mark.parametrize("command", ["scoreboard", "site"])
@pytest.mark.parametrize(("config", "message"), [(None, "there is no asv.conf.json"), ("{", "cannot read")])
def test_bad_set_up_is_one_line_and_status_2(tmp_path, command, config, message):
    if config:
        (tmp_path / "asv.conf.json").write_text(config)
    done = gpukit(command, cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith(f"gpukit: {message}")
    assert done.stderr.count("\n") == 1


def test_site_is_built_even_if_head_cannot_be_timed_and_the_status_says_so(tmp_path):
    pytest.importorskip("mkdocs")
    commit_all(make_project(tmp_path))
    (tmp_path / "asv.conf.json").write_text('{"version": 1, "repo": ".", "environment_type": "none-such"}')
    done = gpukit("site", "--benchmark", cwd=tmp_path)
    assert done.returncode == 1
    assert (tmp_path / "site/index.html").exists()


def test_doctor_names_what_is_missing_and_exits_1():
    done = gpukit("doctor", CUDA_VISIBLE_DEVICES="", NVCC_CCBIN="no-such-compiler")
    lines = {line.split("  ")[0]: line for line in done.stdout.splitlines()}
    assert {"driver", "toolkit", "PyCUDA"} < lines.keys()
    assert " missing " in lines["GPU"]
    assert "no-such-compiler was not found; install g++" in lines["host compiler"]
    assert " ok " in lines["git"]
    assert done.returncode == 1


@pytest.mark.gpu
def test_doctor_is_content_where_kernels_run():
    assert gpukit("doctor").returncode == 0


@pytest.mark.parametrize("form", ["text", "markdown", "json"])
def test_compare_needs_no_repository_and_exits_1_on_a_regression(tmp_path, form):
    save(tmp_path / "any", "aaaa", kernel(around(1e-4), syncs=0))
    save(tmp_path / "any", "bbbb", kernel(around(2e-4), syncs=1))
    slower, faster = (
        gpukit("compare", *commits, "--results", "any", "--format", form, cwd=tmp_path)
        for commits in [("aaaa", "bbbb"), ("bbbb", "aaaa")]
    )
    assert (slower.returncode, faster.returncode) == (1, 0)
    assert "+1 sync" in slower.stdout


def test_compare_and_export_take_gits_names_and_the_projects_thresholds(tmp_path):
    make_project(tmp_path)
    (tmp_path / "asv.conf.json").write_text('{"regressions_thresholds": {"K": 0.5}}')
    for seconds in (1.0, 1.2):
        save(tmp_path / "results", commit_all(tmp_path), kernel(around(seconds)))
    assert gpukit("compare", "HEAD~", "HEAD", cwd=tmp_path).returncode == 0
    assert gpukit("compare", "HEAD~", "HEAD", "--threshold", "0.1", cwd=tmp_path).returncode == 1
    assert gpukit("export", "HEAD", "-o", "out.json", cwd=tmp_path).returncode == 0
    assert json.loads((tmp_path / "out.json").read_text())["records"][0]["value"] == pytest.approx(1.2)


def test_damaged_configuration_is_reported_and_not_taken_for_none(tmp_path):
    (tmp_path / "asv.conf.json").write_text('{"regressions_thresholds": {"K"')
    for commit in "aaaa", "bbbb":
        save(tmp_path / "results", commit, kernel(around(1.0)))
    done = gpukit("compare", "aaaa", "bbbb", "--results", "results", cwd=tmp_path)
    assert (done.returncode, "asv.conf.json" in done.stderr) == (2, True)


def test_commit_whose_file_is_damaged_is_a_warning_and_status_2(tmp_path):
    save(tmp_path / "results", "aaaa", kernel(1.0))
    (path := save(tmp_path / "results", "bbbb", kernel(1.0))).write_text('{"commit')
    done = gpukit("compare", "aaaa", "bbbb", cwd=tmp_path)
    assert done.returncode == 2
    assert path.name in done.stderr
    assert "these have:\n  aaaa0000" in done.stderr


@pytest.mark.parametrize("command", [[], ["compare"], ["snapshot", "run"]])
def test_help_shows_no_type_after_a_flag(command):
    shown = python("-m", "gpukit", *command, "--help").stdout
    assert ("--help" in shown, "bool" in shown) == (True, False)
