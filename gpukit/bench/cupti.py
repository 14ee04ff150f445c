"""CUPTI's callbacks on the driver API, through ctypes. They see the calls of every library in the process."""

import contextlib
import ctypes
import functools
import re
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .driver import mapped_files
from .machine import find_nvcc

REMEDY = "install the CUDA toolkit, or the package nvidia-cuda-cupti"

_DRIVER_API, _ON_EXIT, _TAKEN = 1, 1, 39
_VARIANT = re.compile(rb"(_v\d+|_pt[sd][zs])+$")


class AuditUnavailableError(RuntimeError):
    """CUPTI is missing or in use, so nothing can be counted."""


class _CallbackData(ctypes.Structure):
    _fields_ = [
        ("site", ctypes.c_int),
        ("name", ctypes.c_char_p),
        ("arguments", ctypes.c_void_p),
        ("status", ctypes.POINTER(ctypes.c_int)),
    ]


_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.POINTER(_CallbackData))


def _candidates() -> Iterator[str]:
    """One that is loaded already comes first, since two copies cannot share a process."""
    yield from re.findall(r"(/.*/libcupti\.so[.\d]*)$", mapped_files(), re.MULTILINE)
    for folder in sys.path:
        yield from map(str, sorted(Path(folder).glob("nvidia/*/lib/libcupti.so*"), reverse=True))
    if nvcc := find_nvcc():
        home = Path(nvcc).resolve().parents[1]
        for folder in ("extras/CUPTI/lib64", "lib64", "lib"):
            yield from map(str, (home / folder).glob("libcupti.so*"))
    yield from ("libcupti.so", "libcupti.so.13", "libcupti.so.12")


@functools.cache
def library() -> ctypes.CDLL:
    for name in _candidates():
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name)
    raise AuditUnavailableError(f"libcupti was not found; {REMEDY}")


@functools.cache
def _function_name(raw: bytes) -> str:
    return _VARIANT.sub(b"", raw).decode()


@contextlib.contextmanager
def watch(observe: Callable[[str, int], None]) -> Iterator[None]:
    """Call `observe` after each driver call that succeeds, with its name and the address of its arguments.

    The name has no suffix such as `_v2`. Driver calls that `observe` makes itself are not reported.
    """
    cupti, subscriber, local = library(), ctypes.c_void_p(), threading.local()
    swallowed: list[BaseException] = []

    def called(_user: int, _domain: int, _id: int, pointer: Any) -> None:
        data = pointer.contents
        if data.site == _ON_EXIT and not data.status[0] and not getattr(local, "inside", False):
            local.inside = True
            try:
                observe(_function_name(data.name), data.arguments)
            finally:
                local.inside = False

    # ctypes cannot raise out of a callback, and that is where Ctrl-C lands, so its exceptions are kept for later.
    def keep(unraisable: Any) -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt) or "ctypes callback" in (unraisable.err_msg or ""):
            swallowed.append(unraisable.exc_value)
        else:
            usual_hook(unraisable)

    callback, usual_hook = _Callback(called), sys.unraisablehook
    _require(cupti.cuptiSubscribe(ctypes.byref(subscriber), callback, None))
    try:
        sys.unraisablehook = keep
        _require(cupti.cuptiEnableDomain(1, subscriber, _DRIVER_API))
        yield
    finally:
        cupti.cuptiUnsubscribe(subscriber)
        sys.unraisablehook = usual_hook
    if swallowed:
        raise swallowed[0]


def _require(status: int) -> None:
    if status == _TAKEN:
        raise AuditUnavailableError("CUPTI is in use by a profiler or by another audit")
    if status:
        raise AuditUnavailableError(f"CUPTI does not work with this driver or GPU (error {status})")
