"""CUPTI's callbacks, through ctypes. They see the driver calls and the modules of every library in the process."""

import contextlib
import ctypes
import functools
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .machine import find_nvcc

REMEDY = "install the CUDA toolkit, or the package nvidia-cuda-cupti"

_DRIVER_API, _RESOURCES, _ON_EXIT, _TAKEN = 1, 3, 1, 39
_MODULE_LOADED, _MODULE_LOADERS = 6, (18, 19, 20, 21)  # the latter are cuModuleLoad and its three variants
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


class _ModuleData(ctypes.Structure):
    _fields_ = [("id", ctypes.c_uint32), ("size", ctypes.c_size_t), ("cubin", ctypes.c_void_p)]


class _ResourceData(ctypes.Structure):
    _fields_ = [("context", ctypes.c_void_p), ("stream", ctypes.c_void_p), ("module", ctypes.POINTER(_ModuleData))]


_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.c_void_p)
_Listener = Callable[[int, int, int], None]
"""It gets a callback's domain, its id, and the address of its data."""

_IN_USE = "CUPTI is in use by a profiler or by another audit"

_subscriber = ctypes.c_void_p()
_listeners: dict[str, tuple[_Listener, Sequence[tuple[int, int | None]]]] = {}


def _candidates() -> Iterator[str]:
    """Yield the paths to try. pathfinder prefers a loaded copy, as it must, since two cannot share a process."""
    with contextlib.suppress(ImportError, RuntimeError):
        from cuda.pathfinder import load_nvidia_dynamic_lib

        yield str(load_nvidia_dynamic_lib("cupti").abs_path)
    if nvcc := find_nvcc():  # it does not know a toolkit that is only on PATH
        yield from map(str, Path(nvcc).resolve().parents[1].glob("**/lib*/libcupti.so*"))


@functools.cache
def library() -> ctypes.CDLL:
    for name in _candidates():
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name)
    raise AuditUnavailableError(f"libcupti was not found; {REMEDY}")


@functools.cache
def _function_name(raw: bytes) -> str:
    return _VARIANT.sub(b"", raw).decode()


def watch(observe: Callable[[str, int], None]) -> contextlib.AbstractContextManager[None]:
    """Call `observe` after each driver call that succeeds, with its name and the address of its arguments.

    The name has no suffix such as `_v2`. Driver calls that `observe` makes itself are not reported.
    """
    local = threading.local()

    def called(domain: int, _id: int, address: int) -> None:
        data = _CallbackData.from_address(address)
        if domain == _DRIVER_API and _succeeded(data) and not getattr(local, "inside", False):
            local.inside = True
            try:
                observe(_function_name(data.name), data.arguments)
            finally:
                local.inside = False

    return _listening("calls", called, [(_DRIVER_API, None)])


def watch_modules(cubins: dict[bytes, None], handles: dict[int, bytes]) -> contextlib.AbstractContextManager[None]:
    """Add each cubin that is loaded to `cubins`, and to `handles` under its CUmodule if cuModuleLoad gave one."""
    local = threading.local()

    def called(domain: int, callback: int, address: int) -> None:
        if (domain, callback) == (_RESOURCES, _MODULE_LOADED):
            module = _ResourceData.from_address(address).module.contents
            local.cubin = ctypes.string_at(module.cubin, module.size)
            cubins[local.cubin] = None
        elif domain == _DRIVER_API and callback in _MODULE_LOADERS:
            data, cubin = _CallbackData.from_address(address), vars(local).pop("cubin", None)
            if cubin and _succeeded(data):
                handles[ctypes.POINTER(ctypes.c_uint64).from_address(data.arguments)[0]] = cubin

    return _listening("modules", called, [(_RESOURCES, _MODULE_LOADED), *((_DRIVER_API, i) for i in _MODULE_LOADERS)])


def in_use() -> bool:
    return bool(_listeners)


def _succeeded(data: _CallbackData) -> bool:
    return bool(data.site == _ON_EXIT and not data.status[0])


def _dispatch(_user: int, domain: int, callback: int, address: int) -> None:
    for listener, _ in list(_listeners.values()):
        listener(domain, callback, address)


_dispatcher = _Callback(_dispatch)


@contextlib.contextmanager
def _listening(purpose: str, listener: _Listener, wanted: Sequence[tuple[int, int | None]]) -> Iterator[None]:
    """CUPTI takes one subscriber, which the listeners share. `wanted` has domains, each with an id or None for all."""
    cupti = library()
    if purpose in _listeners:
        raise AuditUnavailableError(_IN_USE)
    if not _listeners:
        require(cupti.cuptiSubscribe(ctypes.byref(_subscriber), _dispatcher, None))
    try:
        with raising_from_callbacks():
            _listeners[purpose] = listener, wanted
            _enable(cupti)
            yield
    finally:
        _listeners.pop(purpose, None)
        if _listeners:
            _enable(cupti)
        else:
            cupti.cuptiUnsubscribe(_subscriber)


def _enable(cupti: ctypes.CDLL) -> None:
    require(cupti.cuptiEnableAllDomains(0, _subscriber))
    for _, wanted in _listeners.values():
        for domain, callback in wanted:
            if callback is None:
                require(cupti.cuptiEnableDomain(1, _subscriber, domain))
            else:
                require(cupti.cuptiEnableCallback(1, _subscriber, domain, callback))


@contextlib.contextmanager
def raising_from_callbacks() -> Iterator[None]:
    """Raise at the end what ctypes could not raise out of a callback, which is often where Ctrl-C lands."""
    swallowed, usual_hook = list[BaseException](), sys.unraisablehook

    def keep(unraisable: Any) -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt) or "ctypes callback" in (unraisable.err_msg or ""):
            swallowed.append(unraisable.exc_value)
        else:
            usual_hook(unraisable)

    sys.unraisablehook = keep
    try:
        yield
    finally:
        sys.unraisablehook = usual_hook
    if swallowed:
        raise swallowed[0]


def require(status: int) -> None:
    if status == _TAKEN:
        raise AuditUnavailableError(_IN_USE)
    if status:
        raise AuditUnavailableError(f"CUPTI does not work with this driver or GPU (error {status})")
