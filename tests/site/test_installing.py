import json
import signal
from pathlib import Path

import pytest

from gpukit import SetupError
from gpukit.report.site.installing import MANIFEST, files_in, install


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def content(folder):
    names = files_in(folder, [path.name for path in folder.iterdir()]) - {MANIFEST}
    return {name: (folder / name).read_text() for name in names}


def test_file_and_folder_can_take_each_others_place_but_not_a_users(tmp_path, out):
    install(write(tmp_path / "1", {"a": "1", "b/c/d": "1"}), out)
    install(write(tmp_path / "2", {"a/x": "2", "b": "2"}), out)
    write(out, {"a/mine": "mine", "mine": "mine"})
    for number, name in enumerate(["a", "a/mine", "mine/page"]):
        with pytest.raises(SetupError, match="is not from an earlier build"):
            install(write(tmp_path / f"clash {number}", {name: ""}), out)
    assert content(out) == {"a/x": "2", "b": "2", "a/mine": "mine", "mine": "mine"}


def test_site_with_a_manifest_of_version_1_is_replaced_and_loses_nothing(tmp_path, out):
    manifest = json.dumps({"version": 1, "entries": ["assets", "index.html", "old.html"]})
    write(out, {MANIFEST: manifest, "index.html": "1", "old.html": "1", "assets/a.css": "1", "assets/logo.png": "mine"})
    for _ in range(2):
        install(write(tmp_path / "built", {"index.html": "2", "assets/a.css": "2"}), out)
    assert content(out) == {"index.html": "2", "assets/a.css": "2", "assets/logo.png": "mine"}


def test_manifest_cannot_name_a_file_outside_the_site(tmp_path, out):
    write(tmp_path, {"precious": "mine", f"out/{MANIFEST}": json.dumps({"version": 2, "files": ["../precious"]})})
    install(write(tmp_path / "built", {"index.html": ""}), out)
    assert (tmp_path / "precious").exists()


@pytest.mark.parametrize("step", range(5))
def test_ctrl_c_while_files_move_leaves_the_whole_new_site(tmp_path, out, monkeypatch, step):
    install(write(tmp_path / "1", dict.fromkeys(["a", "b/c", "gone"], "1")), out)
    moves, replace, new = [], Path.replace, dict.fromkeys(["a", "b/c", "d"], "2")

    def interrupted(*arguments):
        if len(moves) == step:
            signal.raise_signal(signal.SIGINT)
        moves.append(replace(*arguments))

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        install(write(tmp_path / "2", new), out)
    assert content(out) == new
