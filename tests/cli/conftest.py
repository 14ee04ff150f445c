import sys
from types import SimpleNamespace

import pytest

from gpukit.cli import main


@pytest.fixture
def run_gpukit(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, with tmp_path as its folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpukit", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    return run
