import os
import subprocess
import time

from gpukit.snapshot import relocate
from tests.snapshot.toy import trackers


def test_frozen_copies_keep_their_own_content_and_paths_and_share_the_rest(tmp_path):
    working, places = tmp_path / "working/env", [tmp_path / commit / "env" for commit in ("aaa", "bbb", "ccc")]
    for number, place in enumerate(places):
        place.parent.mkdir()
        relocate.move_in(working, place)
        if not number:
            (place / "lib").mkdir(parents=True)
            (place / "lib/large").write_bytes(b"the same")
            (place / "lib/gone").touch()
            (place / "script").write_text(f"#!{place}/python")
            (place / "script").chmod(0o555)
            (place / "link").symlink_to(place / "lib")
        if number == 1:
            (place / "lib/gone").unlink()
        # As a reproducible build does: in place, with the same size and the same time.
        (place / "lib/project").write_text(str(number))
        os.utime(place / "lib/project", (0, 0))
        time.sleep(0.02)  # past a tick of the file system's clock
        relocate.move_out(place, working, places)
    for number, place in enumerate(places):
        assert (place / "link/project").read_text() == str(number)
        assert (place / "script").read_text() == f"#!{place}/python"
        assert os.access(place / "script", os.X_OK)
        assert (place / "lib/gone").exists() == (number == 0)
        assert (place / "lib/large").samefile(places[0] / "lib/large")
        assert not (place / "lib/large").samefile(working / "lib/large")


def test_working_folder_that_an_install_was_interrupted_in_is_not_used_again(tmp_path):
    working, first, second = (tmp_path / name / "env" for name in ("working", "aaa", "bbb"))
    first.mkdir(parents=True)
    relocate.move_out(first, working, [])
    second.parent.mkdir()
    relocate.move_in(working, second)
    (second / "half-installed").touch()
    relocate.move_in(working, second)
    assert not second.exists()
    assert relocate.stamp(first).exists()


def test_real_virtualenv_gives_each_commit_its_own_wheel_and_scripts(make_toy):
    suite = trackers(1).replace("note('track_0')", "int(os.popen('toy-number').read()) * toy.NUMBER")
    config = {
        "environment_type": "virtualenv",
        "build_command": ["python -m pip wheel --no-deps --no-build-isolation -w {build_cache_dir} {build_dir}"],
        "install_command": ["in-dir={env_dir} pip install --no-deps {wheel_file}"],
        "uninstall_command": None,
    }
    toy = make_toy(suite, name="with space", commits=0, **config)
    (toy.root / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["setuptools>=70.1"]\n[project]\nname = "toy"\nversion = "1"\n'
        'scripts = {toy-number = "toy:main"}\n[tool.setuptools]\npy-modules = ["toy"]\n'
    )
    toy.commits = [toy.commit(f"NUMBER = {number}\ndef main(): print(NUMBER)") for number in (1, 2)]
    toy.run("ALL", "--executor", "local")
    assert toy.values() == {(1, "track_0"): 100, (2, "track_0"): 400}
    [kept] = toy.folder.glob(f"environments/{toy.commits[-1]}/*/bin/toy-number")
    assert subprocess.check_output([kept], text=True) == "2\n"
