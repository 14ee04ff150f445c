"""One short benchmark for each library. Each is skipped where its library is missing."""

import importlib
from types import ModuleType


def needs(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NotImplementedError(str(error)) from None
