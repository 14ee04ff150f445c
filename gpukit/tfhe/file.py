"""The file that a key or a batch of ciphertexts is saved in. docs/tfhe.md describes the format."""

import dataclasses
import json
import math
import os
import stat
import struct
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpukit import files
from gpukit.errors import ArgumentError, FileError
from gpukit.runtime import Array
from gpukit.runtime.checks import integer
from gpukit.tfhe import noise
from gpukit.tfhe.bounds import Bounds
from gpukit.tfhe.checks import Keyed
from gpukit.tfhe.parameters import FOUR_SIGMA, Gaussian, Parameters, TUniform
from gpukit.tfhe.polynomials import Words

MAGIC, VERSION = b"gpukit tfhe\n", 3
PREFIX, CHECKSUM = struct.Struct("<12sII"), struct.Struct("<I")
MAX_HEADER_BYTES, MAX_AXES, MAX_CIPHERTEXTS = 4096, 16, 2**40
KINDS = ("client key", "server key", "packing key", "ciphertexts", "packed ciphertexts", "integers")

Details = dict[str, Any]
Shapes = Sequence[tuple[int, ...]]


def write(path: files.PathLike, kind: str, owner: Keyed, details: Details, *arrays: Array) -> None:
    fields = {"kind": kind, "parameters": dataclasses.asdict(owner.parameters), "key_id": owner.key_id}
    text = json.dumps(fields | details).encode()
    header, checksum = PREFIX.pack(MAGIC, VERSION, len(text)) + text, 0
    with files.naming(path, "write"), files.replacing(path, private=kind == "client key") as file:
        file.write(header + CHECKSUM.pack(zlib.crc32(header)))
        for array in arrays:
            data = np.ascontiguousarray(array, "<u8").reshape(-1).view(np.uint8).data
            file.write(data)
            checksum = zlib.crc32(data, checksum)
        file.write(CHECKSUM.pack(checksum))


def read(
    path: files.PathLike, kind: str, shapes: Callable[[Parameters, Details], Shapes]
) -> tuple[Parameters, str, Details, list[Words]]:
    """Read and check a file. `shapes` says what arrays a header calls for, or raises ArgumentError."""
    with files.naming(path, "read"), Path(path).open("rb") as file:
        version, text = _header(file, path)
        try:
            details = json.loads(text)
            if (found := details["kind"]) != kind:
                raise FileError(f"{path} holds {_a(found) if found in KINDS else 'something else'}, not {_a(kind)}")
            p = _parameters(details["parameters"])
            if version == 1:
                p, details = _from_version_1(p, details)
            owner = Keyed(p, details["key_id"])
            wanted = shapes(owner.parameters, details)
        except FileError:
            raise
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise FileError(f"{path} has an impossible header: {cause}") from None
        return owner.parameters, owner.key_id, details, _arrays(file, path, wanted)


def batch_shape(details: Details) -> tuple[int, ...]:
    if not isinstance(details["shape"], list) or len(details["shape"]) > MAX_AXES:
        raise ArgumentError(f"shape must be a list of up to {MAX_AXES} lengths")
    shape = tuple(integer(length, "a length", 0, MAX_CIPHERTEXTS) for length in details["shape"])
    integer(math.prod(filter(None, shape)), "the number of ciphertexts", 0, MAX_CIPHERTEXTS)
    return shape


def _a(kind: str) -> str:
    return f"a {kind}" if kind.endswith("key") else kind


def _parameters(fields: Any) -> Parameters:
    noises = {
        name: (Gaussian if "std" in fields[name] else TUniform)(**fields[name]) for name in ("lwe_noise", "glwe_noise")
    }
    return Parameters(**fields | noises)


def _from_version_1(p: Parameters, details: Details) -> tuple[Parameters, Details]:
    """Upgrade a header of version 1, which has no bounds or failure rate. `optimize` then used four sigma."""
    own = 2 ** noise.failure_log2(p)
    failure = p.failure if own <= p.failure else max(own, FOUR_SIGMA)
    bounds = Bounds.assumed(p, small=details.get("small") is True)
    declared = dataclasses.replace(p, failure=failure, insecure=noise.weakness(p) is not None)
    return declared, details | {"bounds": dataclasses.asdict(bounds)}


def _header(file: BinaryIO, path: files.PathLike) -> tuple[int, bytes]:
    prefix = file.read(PREFIX.size)
    if not MAGIC.startswith(prefix[: len(MAGIC)]):
        raise FileError(f"{path} is not a file of gpukit.tfhe, or is damaged: it does not begin with 'gpukit tfhe'")
    if len(prefix) < PREFIX.size:
        raise FileError(f"{path} is truncated: it ends after {len(prefix)} bytes, within its header")
    _, version, length = PREFIX.unpack(prefix)
    if not 1 <= version <= VERSION:
        raise FileError(f"{path} is from a newer gpukit, or is damaged: it has version {version}, not 1 to {VERSION}")
    if length > MAX_HEADER_BYTES:
        raise FileError(f"{path} is damaged: its header claims {length:,} bytes, and may have {MAX_HEADER_BYTES:,}")
    text, checksum = file.read(length), file.read(CHECKSUM.size)
    if len(checksum) < CHECKSUM.size:
        raise FileError(f"{path} is truncated or damaged: it ends within its header")
    if checksum != CHECKSUM.pack(zlib.crc32(prefix + text)):
        raise FileError(f"{path} is damaged: its header does not match its checksum")
    return version, text


def _arrays(file: BinaryIO, path: files.PathLike, shapes: Shapes) -> list[Words]:
    """Memory is taken only for bytes that are there, whatever the header claims."""
    sizes, status = [math.prod(shape) for shape in shapes], os.fstat(file.fileno())
    wanted, data = 8 * sum(sizes) + CHECKSUM.size, bytearray()
    found = status.st_size - file.tell() if stat.S_ISREG(status.st_mode) else wanted
    if found == wanted:
        while piece := file.read(min(wanted + 1 - len(data), 2**24)):
            data += piece
        found = len(data)
    if found != wanted:
        fault = "truncated" if found < wanted else "damaged"
        raise FileError(f"{path} is {fault}: {found:,} bytes follow its header, but {wanted:,} should")
    if data[-CHECKSUM.size :] != CHECKSUM.pack(zlib.crc32(memoryview(data)[: -CHECKSUM.size])):
        raise FileError(f"{path} is damaged: its words do not match their checksum")
    arrays = np.split(np.frombuffer(data, "<u8", sum(sizes)), np.cumsum(sizes[:-1], dtype=np.int64))
    return [array.reshape(shape) for array, shape in zip(arrays, shapes, strict=True)]
