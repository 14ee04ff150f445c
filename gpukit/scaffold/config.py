"""asv's configuration for a new project, by how that is built and timed."""

import json
import shlex
from typing import Any

_PIP = "in-dir={env_dir} python -m pip install --quiet"
_REQUIREMENTS = f"{_PIP} -r {{conf_dir}}/benchmarks/requirements.txt"
_WHEEL = "python -m pip wheel --quiet --no-deps -w {build_cache_dir} {build_dir}"
_ON_PATH = (
    "in-dir={env_dir} python -c \"import site, sys; open(site.getsitepackages()[0] + '/project.pth', 'w')"
    ".write(sys.argv[1] + chr(10) + sys.argv[1] + '/src')\" {build_dir}"
)


def asv_config(name: str, results: str, *, package: bool, extension: bool, build: str | None, run: str | None) -> str:
    """Return the file's text. `extension` says that the package is compiled against PyTorch."""
    # The first install brings the dependencies. The second replaces a build that has the same version number.
    wheel = [f"{_PIP} {{wheel_file}}", f"{_PIP} --no-deps --force-reinstall {{wheel_file}}"]
    if build:  # asv has no shell of its own, and fills in braces
        building, install = [shlex.join(["/bin/sh", "-c", build.replace("{", "{{").replace("}", "}}")])], []
    elif package and extension:  # it must be built against the PyTorch that will load it
        building, install = (
            [f"{_REQUIREMENTS} setuptools wheel ninja", f"{_WHEEL} --no-build-isolation"],
            [_REQUIREMENTS, *wheel],
        )
    elif package:
        building, install = [_WHEEL], [_REQUIREMENTS, *wheel]
    else:
        building, install = [], [_REQUIREMENTS, _ON_PATH]
    thresholds = {r".*\.(time_call|track_energy)": 0.25} | ({} if run else {r"sample\.HostCopy\.": 1.0})
    own: dict[str, Any] = {"gpukit": {"command": run}} if run else {}
    config = {
        "version": 1,
        "project": name,
        "project_url": "../",
        "repo": ".",
        "branches": ["HEAD"],
        "plugins": [".gpukit.bench.asv_plugin"],
        "environment_type": "virtualenv",
        "launch_method": "forkserver",
        "build_command": building,
        "install_command": install,
        "uninstall_command": [],
        **own,
        "regressions_thresholds": thresholds,
        "env_dir": ".asv/env",
        "results_dir": results,
        "html_dir": ".asv/html",
    }
    return json.dumps(config, indent=4) + "\n"
