"""What holds for the output of every command."""

import os
import resource
import stat
import subprocess
import sys

import pytest

from gpukit import files
from gpukit.report.archive import write_archive
from tests.report.samples import save
from tests.support import ROOT, python

TABLE = "tfhe", "table", "--precision", "1-2", "--failure", "1e-9"


def run(*arguments, unbuffered="", **options):
    variables = os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "gpukit", *arguments]
    return subprocess.run(command, cwd=ROOT, env=variables, stderr=subprocess.PIPE, text=True, **options)


def test_output_never_replaces_an_input_under_any_name(run_gpukit, tmp_path):
    result = save(tmp_path / "results", "a" * 40, {"Sum.time_device": [1.0, 2.0]})
    members = {path.relative_to(tmp_path).as_posix(): path for path in (tmp_path / "results").rglob("*.json")}
    write_archive("s.zip", {}, members)
    os.link("s.zip", "twin.zip")
    for results, output in ("s.zip", "s.zip"), ("s.zip", "twin.zip"), ("results", result):
        before = (tmp_path / output).read_bytes()
        done = run_gpukit("export", "aaaa", "--results", results, "-o", output)
        assert (done.status, "already one of this command's files" in done.err) == (2, True)
        assert (tmp_path / output).read_bytes() == before


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replaced_file_keeps_its_mode(run_gpukit, tmp_path, mode):
    (path := tmp_path / "table.txt").touch()
    path.chmod(mode)
    assert run_gpukit(*TABLE, "-o", path).status == 0
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()[:8]) == (mode, "security")


def test_standard_output_by_name_is_appended_to(tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as file:
        assert run(*TABLE, "-o", "/dev/stdout", stdout=file).returncode == 0
    assert log.read_text().startswith("earlier\nsecurity level")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_is_cut_short_is_one_error(tmp_path, unbuffered):
    with (tmp_path / "out").open("w") as file:
        done = run(
            *TABLE,
            unbuffered=unbuffered,
            stdout=file,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        )
    assert (done.returncode, done.stderr) == (2, "gpukit: [Errno 27] File too large\n")


def test_what_a_killed_writer_left_is_cleared_and_a_live_ones_is_not(tmp_path):
    killed = "import os; from gpukit import files\nwith files.replacing('a'): os.kill(os.getpid(), 9)"
    elsewhere, long_ago = (tmp_path / f"{files.STAGING}{name}" for name in ("elsewhere", "long-ago"))
    with files.replacing(tmp_path / "live") as file:
        elsewhere.mkdir(), long_ago.mkdir(), os.utime(long_ago, (0, 0))
        for _ in range(3):
            python("-c", killed, cwd=tmp_path)
        assert len(list(tmp_path.iterdir())) == 3
        python("-c", "from gpukit import files; files.write_text('b', '')", cwd=tmp_path)
        file.write(b"whole")
    assert {path.name for path in tmp_path.iterdir()} == {"b", "live", elsewhere.name}
    assert (tmp_path / "live").read_text() == "whole"


def test_running_out_of_host_memory_is_one_error(run_gpukit, monkeypatch):
    monkeypatch.setattr("gpukit.tfhe.search.cases.parameter_table", lambda *_, **__: bytearray(2**62))
    done = run_gpukit(*TABLE)
    assert (done.status, done.err) == (2, "gpukit: out of host memory\n")
