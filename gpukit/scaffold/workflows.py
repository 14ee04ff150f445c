"""The GitHub workflows. gpukit's own are made from the same templates."""

import re
from collections.abc import Sequence
from pathlib import Path

TEMPLATES = Path(__file__).with_name("templates")
ASV_RUN = "asv run --show-stderr 'HEAD^!'"


def template(name: str, /, **values: str) -> str:
    """A template's text, with each `@name@` filled in."""
    return re.sub(r"@([a-z_]+)@", lambda place: values[place[1]], (TEMPLATES / f"{name}.in").read_text("utf-8"))


def workflows(
    *,
    install: str,
    site_install: str,
    test: str,
    gpu_test: str,
    results: str,
    timing: str = ASV_RUN,
    site_steps: Sequence[str] = (),
) -> dict[str, str]:
    """Return the workflows' text by path. The installs are pip's arguments, and all else runs in a shell.

    The `site_steps` come before the site's build.
    """
    values = {"install": install, "site_install": site_install, "test": test, "gpu_test": gpu_test, "results": results}
    values["site_steps"] = "".join(f"      - run: {step}\n" for step in site_steps)
    names = ("tests.yml", "gpu-benchmarks.yml", "gpu-check.yml", "gpu-comment.yml", "site.yml", "pages.yml")
    files = {f".github/workflows/{name}": template(name, timing=timing, **values) for name in names}
    return files | {".github/actionlint.yaml": template("actionlint.yaml")}
