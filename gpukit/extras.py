"""Optional packages, which come with gpukit's extras."""

import importlib.util

from gpukit.errors import SetupError


def install_hint(extra: str) -> str:
    return f"run `pip install '.[{extra}]'` in gpukit's source folder"


def require(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise SetupError(f"{module} is not installed; {install_hint(extra)}")
