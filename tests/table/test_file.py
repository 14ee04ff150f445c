"""Saving and loading."""

import os
import struct
import threading
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest

import gpukit
from gpukit.table import HashTable, file
from tests.table.cases import DTYPES, STRATEGIES, contents, filled, offer, scores_of


def version_1(entries, capacity=8, strategy=b"lru", ticks=9, epoch=0, dtype=b"float32", dim=1, version=1):
    """A file written from the manual's description."""
    header = b"gpukit table" + struct.pack("<I3Q2I", version, capacity, len(entries), ticks, epoch, dim)
    header += dtype.ljust(8, b"\0") + b"int64".ljust(8, b"\0") + strategy.ljust(12, b"\0")
    body = b"".join(struct.pack("<qQf", *entry) for entry in entries)
    return b"".join(part + struct.pack("<I", zlib.crc32(part)) for part in (header, body))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("strategy", "dtype"), list(zip(STRATEGIES, DTYPES * 2, strict=False)))
def test_full_table_loads_whole_on_either_device(device, target, strategy, dtype, path, monkeypatch):
    monkeypatch.setattr(file, "CHUNK_BYTES", 5000)
    table = filled(device, dtype=dtype, strategy=strategy)
    if strategy.startswith("epoch"):
        table.epoch = 3
    table.find(np.arange(1900, 2000))
    table.save(path)
    loaded = HashTable.load(str(path), device=target)
    for name in "capacity", "dim", "dtype", "strategy", "epoch", "clock":
        assert getattr(loaded, name) == getattr(table, name)
    for each in table, loaded:
        each.find(np.arange(1950, 2050))
    assert (contents(loaded), loaded.device) == (contents(table), target)


def test_empty_table_loads(device, path):
    HashTable(10, 2, device=device).save(path)
    loaded = HashTable.load(path, device)
    assert len(loaded) == 0
    offer(loaded, [-1])
    assert list(contents(loaded)) == [-1]


def test_version_1_is_read_and_version_2_is_written(device, path):
    path.write_bytes(version_1([(-1, 7, 2.5)]))
    table = HashTable.load(path, device)
    assert (contents(table), table.clock) == ({-1: (np.float32(2.5).tobytes(), 7)}, 9)
    table.save(path)
    assert path.read_bytes() == version_1([(-1, 7, 2.5)], version=2)


def test_full_table_of_version_1_loads_whole(device):
    """The released code saved it: the keys from 0 to 2,999 in ten calls, each with its half as its vector."""
    table = HashTable.load(Path(__file__).with_name("full-version-1.table"), device)
    (entries,) = table.export()
    assert (table.capacity, len(table), table.clock, entries.keys.dtype) == (1000, 1000, 10, np.int64)
    np.testing.assert_array_equal(table.find(entries.keys)[0][:, 0], entries.keys / 2)
    np.testing.assert_array_equal(entries.scores, entries.keys // 300 + 1)


def test_count_of_uses_stops_short_of_the_epoch(device, path):
    path.write_bytes(version_1([(1, 2**31 - 3, 0), (2, 2**31 - 3, 0)], strategy=b"epoch_lfu", epoch=4))
    table = HashTable.load(path, device)
    table.find([1] * 3000 + [2])
    assert scores_of(table) == {1: 4 * 2**32 + 2**31 - 1, 2: 4 * 2**32 + 2**31 - 2}


def test_ticks_stop_short_of_the_epoch(device, path):
    path.write_bytes(version_1([(1, 1, 0)], strategy=b"epoch_lru", ticks=2**32 - 1, epoch=4))
    table = HashTable.load(path, device)
    table.find([1])
    assert scores_of(table) == {1: 5 * 2**32 - 1}


def test_every_truncation_and_every_changed_byte_is_refused(device, path):
    whole = version_1([(1, 2, 3), (4, 5, 6), (7, 8, 9)])
    for at in range(len(whole)):
        path.write_bytes(whole[:at])
        with pytest.raises(gpukit.FileError, match="table is truncated"):
            HashTable.load(path, device)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        with pytest.raises(gpukit.FileError, match="damaged"):
            HashTable.load(path, device)


def test_damaged_key_of_a_full_table_is_not_blamed_on_the_capacity(device, path):
    filled(device).save(path)
    data = bytearray(path.read_bytes())
    data[file.HEADER_BYTES : file.HEADER_BYTES + 280] = bytes(range(140)) * 2
    path.write_bytes(data)
    with pytest.raises(gpukit.FileError, match="entries do not match their checksum"):
        HashTable.load(path, device)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"key,value\n1,2\n", "not a saved table"),
        (version_1([], version=3), "newer gpukit.*version 3"),
        (version_1([]) + b"\n", "damaged: it has 85 bytes, but should have 84"),
        (version_1([], capacity=2**40), "impossible header: capacity"),
        (version_1([], dim=0), "impossible header: dim"),
        (version_1([], dtype=b"O"), "impossible header: dtype"),
        (version_1([], strategy=b"\xff"), "impossible header: strategy"),
        (version_1([(1, 1, 1), (2, 2, 2)], capacity=1), "impossible header: count"),
        (version_1([(1, 1, 1), (1, 2, 2)]), "1 of its keys repeat"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_with_the_cause(data, cause, path):
    path.write_bytes(data)
    with pytest.raises(gpukit.FileError, match=cause):
        HashTable.load(path, "cpu")


def test_paths_that_cannot_be_used_are_named(tmp_path):
    for action, verb in (HashTable(1, 1, device="cpu").save, "write"), (lambda to: HashTable.load(to, "cpu"), "read"):
        for bad, cause in (tmp_path / "no" / "table", "No such file"), (tmp_path, "Is a directory"):
            with pytest.raises(gpukit.FileError, match=f"cannot {verb} {bad}: {cause}"):
                action(bad)
        with pytest.raises(gpukit.ArgumentError, match="path must be the name of a file"):
            action(3)


@pytest.mark.parametrize(("cut", "added", "cause"), [(0, b"", None), (5, b"", "truncated"), (0, b"x", "damaged")])
def test_pipe_is_checked_as_it_is_read(cut, added, cause, path):
    os.mkfifo(path)
    data = version_1([(1, 2, 3)])
    writer = threading.Thread(target=path.write_bytes, args=(data[: len(data) - cut] + added,))
    writer.start()
    if cause:
        with pytest.raises(gpukit.FileError, match=cause):
            HashTable.load(path, "cpu")
    else:
        assert scores_of(HashTable.load(path, "cpu")) == {1: 2}
    writer.join()


def test_capacity_that_is_too_small_is_refused(device, path):
    table = HashTable(3000, 3, device=device)
    offer(table, np.arange(1000))
    table.save(path)
    with pytest.raises(gpukit.ArgumentError, match="capacity of 999 is too small for the 1,000 entries"):
        HashTable.load(path, device, capacity=999)
    assert contents(HashTable.load(path, device, capacity=1000)) == contents(table)
    assert contents(HashTable.load(path, device, capacity=2000, device_budget=40_000)) == contents(table)


def test_failed_save_leaves_the_old_file(device, path, monkeypatch):
    table = filled(device)
    table.save(path)
    before = path.read_bytes()
    table.erase_if(table.clock - 2)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(gpukit.FileError, match=r"cannot write .* No space left"):
        table.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_only_a_few_chunks_are_held_at_a_time(device, path, monkeypatch):
    table = HashTable(2**14, 1024, device=device)
    for keys in np.split(np.arange(2**13), 8):
        offer(table, keys)
    monkeypatch.setattr(file, "CHUNK_BYTES", 2**20)
    tracemalloc.start()
    try:
        table.save(path)
        saving = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        loaded = HashTable.load(path, device)
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(loaded) == 2**13
    assert max(saving, peak - held) < path.stat().st_size / 4
