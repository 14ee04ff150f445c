"""A layer's two tiers as one file, or as the tensors of a `state_dict`. docs/embeddings.md describes both."""

import contextlib
import dataclasses
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
import torch

from gpukit import files
from gpukit.errors import ArgumentError, FileError
from gpukit.files import PathLike
from gpukit.runtime.checks import integer
from gpukit.table.entries import Entries
from gpukit.table.file import chunk_entries, pack_entries, record, unpack_entries
from gpukit.table.layout import Layout
from gpukit.table.torch.rows import STATES, RowFormat
from gpukit.table.torch.tiers import Tiers

FORMAT, VERSION = "gpukit embedding", 1
MAX_HEADER_BYTES, MAX_NUMBER = 2**16, 2**63 - 1
_UNREADABLE = zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, KeyError, RuntimeError, ValueError


def save(path: PathLike, tiers: Tiers, seed: int) -> None:
    with tiers.lock, files.naming(path, "write"), files.replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        header = {"format": FORMAT, "version": VERSION, "steps": tiers.engine.steps, "seed": seed}
        archive.writestr("header.json", json.dumps(header | dataclasses.asdict(tiers.format)))
        with archive.open("entries", "w", force_zip64=True) as member:
            for chunk in tiers.chunks():
                member.write(pack_entries(chunk, tiers.layout))


def load(path: PathLike, tiers: Tiers) -> int:
    """Put the file's entries in place of all others, and return its seed. A bad file changes nothing."""
    with files.naming(path, "read"), contextlib.ExitStack() as stack:
        try:
            archive = stack.enter_context(zipfile.ZipFile(path))
            with archive.open("header.json") as member:
                steps, seed = _checked_header(json.loads(member.read(MAX_HEADER_BYTES)), path, tiers.format)
            with archive.open("entries") as member:  # reading it through checks its CRC
                count = sum(chunk.count for chunk in _chunks(member, tiers.layout))
            tiers.refuse_too_many(count)
        except ArgumentError:
            raise
        except _UNREADABLE as error:
            raise FileError(f"{path} is not a layer's checkpoint, or is truncated or damaged: {error}") from None
        tiers.replace(_chunks(stack.enter_context(archive.open("entries")), tiers.layout), steps)
    return seed


def _checked_header(header: Any, path: PathLike, own: RowFormat) -> tuple[int, int]:
    """Return the steps and the seed."""
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise FileError(f"{path} is not a layer's checkpoint")
    if header["version"] != VERSION:
        raise FileError(f"{path} is from a newer gpukit: its format is version {header['version']}, not {VERSION}")
    for name, value in dataclasses.asdict(own).items():
        if header[name] != value:
            raise ArgumentError(f"{path} has the {name} {header[name]!r}, but the layer has {value!r}")
    return integer(header["steps"], "steps", 0, MAX_NUMBER), integer(header["seed"], "seed", 0, MAX_NUMBER)


def _chunks(member: IO[bytes], layout: Layout) -> Iterator[Entries]:
    while data := member.read(chunk_entries(layout) * record(layout).itemsize):
        yield unpack_entries(data, layout, np.int64)


def tensor_names(row_format: RowFormat) -> list[str]:
    return ["ids", "weight", *STATES[row_format.optimizer], "last_used", "steps", "seed", "version"]


def to_tensors(tiers: Tiers, seed: int) -> dict[str, torch.Tensor]:
    """Return copies on the CPU, in the order of the ids."""
    with tiers.lock:
        chunks, steps = [(chunk.keys, chunk.values, chunk.scores) for chunk in tiers.chunks()], tiers.engine.steps
    ids, rows, scores = map(np.concatenate, zip(*chunks, strict=True))
    order = torch.from_numpy(np.argsort(ids))
    del chunks
    columns = {"ids": torch.from_numpy(ids), **tiers.format.columns(torch.from_numpy(rows))}
    columns["last_used"] = torch.from_numpy(scores.view(np.int64))
    numbers = {"steps": steps, "seed": seed, "version": VERSION}
    tensors = {name: column[order] for name, column in columns.items()}
    return tensors | {name: torch.tensor(number, device="cpu") for name, number in numbers.items()}


def from_tensors(given: Mapping[str, Any], tiers: Tiers, seed: int) -> int:
    """Do as `load` does. Only `ids` and `weight` must be given."""
    for name, tensor in given.items():
        if not isinstance(tensor, torch.Tensor):
            raise ArgumentError(f"{name} must be a tensor, not a {type(tensor).__name__}")
    numbers = {"version": VERSION, "steps": 0, "seed": seed}
    numbers |= {name: integer(given[name].tolist(), name, 0, MAX_NUMBER) for name in numbers if name in given}
    if numbers["version"] != VERSION:
        raise ArgumentError(f"it is from a newer gpukit: its format is version {numbers['version']}, not {VERSION}")
    count, tensors = given["ids"].numel(), {name: given[name].cpu() for name in given if name not in numbers}
    for name, tensor in tensors.items():
        whole = name in ("ids", "last_used")
        shape, kind = ((count,), "int64") if whole else ((count, tiers.format.dim), "floats")
        if tensor.shape != shape or not (tensor.dtype == torch.int64 if whole else tensor.is_floating_point()):
            raise ArgumentError(f"{name} must be {kind} of shape {shape}, not {tensor.dtype} of {tuple(tensor.shape)}")
    ids, scores = tensors.pop("ids").numpy(), tensors.pop("last_used", torch.zeros(count, device="cpu")).numpy()
    if repeats := count - np.unique(ids).size:
        raise ArgumentError(f"{repeats:,} of its ids repeat")
    if (scores < 0).any():
        raise ArgumentError("last_used has a negative number")
    tiers.refuse_too_many(count)

    def chunk(some: slice) -> Entries:
        rows = tiers.format.rows({name: tensor[some] for name, tensor in tensors.items()})
        return Entries(ids[some], rows.numpy(), scores[some].astype(np.uint64), len(rows))

    size = chunk_entries(tiers.layout)
    tiers.replace((chunk(slice(start, start + size)) for start in range(0, count, size)), numbers["steps"])
    return numbers["seed"]
