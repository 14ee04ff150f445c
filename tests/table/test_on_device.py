"""What holds when the table and its arrays are on the GPU."""

import dataclasses

import numpy as np
import pytest

import gpukit
from gpukit import runtime
from gpukit.bench import audit
from gpukit.table import Entries, HashTable, tuning
from gpukit.table.layout import Layout
from tests.support import Graph, assert_sanitized, fill_late, overwrite
from tests.table import test_capacity
from tests.table.cases import DTYPES, STRATEGIES, as_dict, assert_holds, contents, offer, vectors

pytestmark = pytest.mark.gpu

GUARD = 32


def budget(capacity, dim, dtype, share):
    """One that keeps this share of the vectors on the device."""
    layout = Layout.checked(capacity, dim, dtype, None)
    return layout.index_bytes + int(share * capacity) * layout.vector_bytes


def room(table, n):
    return gpukit.empty(n, "i8"), gpukit.empty((n, table.dim), table.dtype), gpukit.empty(n, "u8")


def assert_same(found, expected):
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, Entries):
        found = found.numpy()
        own, other = np.argsort(found.keys), np.argsort(expected.keys)
        for name in "keys", "values", "scores":
            assert_same(getattr(found, name)[own], getattr(expected, name)[other])
    else:
        np.testing.assert_array_equal(np.asarray(found), np.asarray(expected), strict=True)


def play_beside_the_reference(capacity, dim, dtype, strategy, share, sizes, place=gpukit.to_device, unique=False):
    rng, limit = np.random.default_rng(capacity), budget(capacity, dim, dtype, share)
    gpu, cpu = (HashTable(capacity, dim, dtype, strategy, device, device_budget=limit) for device in ("cuda", "cpu"))
    steps = ["insert_and_evict", "find", "accumulate", "find_or_insert", "erase", "assign", "insert_or_assign"]
    for version, (n, name) in enumerate((n, name) for n in sizes for name in [*steps, "contains"]):
        keys = (rng.random(n // 4 if name == "erase" else n) ** 3 * 4 * capacity).astype(np.int64)
        options = {"unique": True} if unique and "insert" in name else {}
        keys = rng.permutation(np.unique(keys)) if options else keys
        arguments = [keys] if name in ("find", "erase", "contains") else [keys, vectors(cpu, keys, version)]
        if name == "accumulate":
            arguments[1] %= 7  # so that a hot key's sum is exact
        elif strategy == "custom" and arguments[1:]:
            arguments.append(rng.integers(0, 20, keys.size, np.uint64))
        assert_same(getattr(gpu, name)(*map(place, arguments), **options), getattr(cpu, name)(*arguments))
    assert gpu.erase_if(2) == cpu.erase_if(2)
    for own, other in zip(gpu.export(), cpu.export(), strict=True):  # in the order of their slots
        assert_same((own.keys, own.values, own.scores), (other.keys, other.values, other.scores))
    return gpu


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("capacity", [1, 127, 129, 10_007])
def test_same_keys_get_the_same_slots_as_in_the_reference(capacity, strategy):
    play_beside_the_reference(capacity, 4, "float32", strategy, 1, [1, 31, 33, 127, 129, 1000, 3 * capacity, 2049])


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("capacity", [1, 193, 10_007])
@pytest.mark.parametrize("sparse", [0, 10**6])
def test_it_makes_no_difference_which_kernel_searches(capacity, strategy, sparse, monkeypatch):
    monkeypatch.setattr(tuning, "SPARSE", sparse)
    for unique in (False, True):
        sizes = [1, 119, 121, 3 * capacity, 2048, 2049, 33]
        play_beside_the_reference(capacity, 3, "float16", strategy, 0.5, sizes, unique=unique)


@pytest.mark.parametrize("strategy", ["lru", "lfu", "custom"])
@pytest.mark.parametrize("n", [300, 2500, 40_000])
def test_guests_get_the_same_slots_as_in_the_reference_while_keys_come_and_go(strategy, n):
    """The table fills, loses some keys and fills again. The two smaller calls search in `place`."""
    gpu, cpu = (HashTable(140_001, 2, strategy=strategy, device=device) for device in ("cuda", "cpu"))
    rng, used = np.random.default_rng(n), 0
    for turn, new in enumerate([140_001 - 3 * n, *[n] * 9]):
        keys = rng.permutation(np.r_[used : used + new, rng.choice(used, min(used, n // 8), replace=False)])
        scores, used = rng.integers(0, 20, keys.size) if strategy == "custom" else None, used + new
        assert_same(*(offer(table, keys, scores, turn, unique=bool(turn % 2)) for table in (gpu, cpu)))
        if turn in (5, 7):
            erased = rng.integers(0, used, 2 * n)
            assert_same(gpu.erase(erased), cpu.erase(erased))
    assert len(cpu._store.guests) > 500
    assert_same(gpu.find(np.arange(used)), cpu.find(np.arange(used)))
    for own, other in zip(gpu.export(), cpu.export(), strict=True):
        assert_same((own.keys, own.values, own.scores), (other.keys, other.values, other.scores))


@pytest.mark.parametrize("leaving", ["erase", "erase_if", "evict"])
def test_filters_are_empty_again_once_the_guests_have_left(leaving):
    table, keys = HashTable(50_000, 1), np.arange(50_000)
    offer(table, keys)
    counts = table._store._counts
    words = gpukit.DeviceArray(counts.pointer, (counts.nbytes // 8,), np.dtype("u8"), (), counts)
    assert words.numpy()[-2] == table._store.guest_keys().size > 0
    if leaving == "evict":
        offer(table, np.arange(10**6, 2 * 10**6))
    else:
        table.erase(np.repeat(keys, 2)) if leaving == "erase" else table.erase_if(2)
    *filters, entries, guests, waiting = words.numpy()
    assert (any(filters), entries, guests, waiting) == (False, 50_000 * (leaving == "evict"), 0, 0)


def test_table_of_the_benchmarks_holds_its_capacity():
    table, dropped = HashTable(2**27, 1, "int8"), []
    values = gpukit.to_device(np.ones((2**24, 1), np.int8))
    for start in range(0, 2**27 + 1, 2**24):
        keys = gpukit.to_device(np.arange(start, start + 2**24) * 3)
        dropped.append(table.insert_or_assign(keys, values, unique=True))
        assert table.contains(keys).numpy().all()
    assert ([*map(int, dropped)], len(table)) == ([0] * 8 + [2**24], 2**27)


def test_lookup_of_more_keys_than_one_wave_of_tiles_holds():
    table, keys = HashTable(2**16, 1), np.arange(2**22 + 33)
    offer(table, keys[::200])
    values, found = table.find(keys)
    assert_same(found, keys % 200 == 0)
    assert_same(values[found], vectors(table, keys[found]))


def test_large_calls_agree_with_the_reference():
    play_beside_the_reference(2**18 + 5, 8, "float32", "lru", 1, [2**20 + 3])


@pytest.mark.parametrize("share", [0, 0.4])
@pytest.mark.parametrize(("dim", "dtype"), [(3, "int8"), (5, "float16"), (64, "float32")])
def test_vectors_in_host_memory_behave_alike(share, dim, dtype):
    table = play_beside_the_reference(3001, dim, dtype, "lru", share, [5000, 700])
    assert table.device_bytes == budget(3001, dim, dtype, share)
    assert table.pinned_bytes == (3110 - int(share * 3001)) * dim * table.dtype.itemsize


def test_budget_bounds_what_is_allocated():
    limit = budget(2**16, 64, "float32", 0.25)
    with audit() as counts:
        table = HashTable(2**16, 64, device_budget=limit)
    assert counts.peak_bytes == table.device_bytes == limit


def test_more_pinned_memory_than_the_host_has_is_refused():
    with pytest.raises(gpukit.OutOfMemoryError, match="out of host memory"):
        runtime.pinned.PinnedAllocation(2**50)


@pytest.mark.parametrize("unique", [False, True])
@pytest.mark.parametrize("n", [1001, 2**20])
def test_warm_calls_neither_allocate_nor_synchronise(n, unique):
    table, stream = HashTable(n // 2, 8, strategy="lfu"), gpukit.Stream()
    keys, values = gpukit.to_device(np.arange(n)), gpukit.to_device(vectors(table, np.arange(n)))
    fetched, found, evicted = gpukit.empty((n, 8)), gpukit.empty(n, bool), room(table, n)

    def calls():
        options = {"unique": unique, "stream": stream}
        table.find_or_insert(keys, values, out=(fetched, found, evicted), **options)
        table.insert_or_assign(keys, values, **options)
        table.find(keys, out=(fetched, found), stream=stream)
        table.contains(keys, out=found, stream=stream)
        table.assign(keys, values, out=found, **options)
        table.accumulate(keys, values, out=found, **options)
        table.erase(keys, out=found, stream=stream)
        return table.insert_and_evict(keys, values, out=evicted, **options)

    calls(), calls()
    with audit() as counts:
        result = calls()
    assert (counts.allocations, counts.frees, counts.syncs, counts.copies) == (0, 0, 0, 0)
    assert (type(result.count), result.keys) == (gpukit.DeviceArray, evicted[0])
    assert int(result.count) == n - len(table) > 0


def test_earlier_result_serves_as_room_and_an_empty_call_counts_zero():
    table, keys = HashTable(4, 2), np.arange(10)
    first = table.insert_and_evict(gpukit.to_device(keys), vectors(table, keys))
    second = offer(table, keys[:0], out=first)
    assert (int(first.count), int(second.count), second.values) == (6, 0, first.values)
    with pytest.raises(gpukit.ArgumentError, match="all on the GPU or all on the host"):
        offer(table, keys, out=(first.keys, np.empty((10, 2), "f4"), first.scores))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shift", [1, 2])
def test_unaligned_arrays_touch_nothing_around_them(dtype, shift):
    table, keys, buffers = HashTable(100, 16, dtype), np.arange(333), []

    def guarded(host):
        padded = np.pad(host.ravel(), (GUARD + shift, GUARD), constant_values=1)
        buffers.append(gpukit.to_device(padded))
        pointer = buffers[-1].pointer + (GUARD + shift) * host.itemsize
        return dataclasses.replace(buffers[-1], pointer=pointer, shape=host.shape, strides=host.strides)

    values = vectors(table, keys)
    out = guarded(0 * values), guarded(keys < 0), (guarded(keys), guarded(0 * values), guarded(keys))
    fetched, _, evicted = table.find_or_insert(guarded(keys), guarded(values), out=out)
    assert_same(fetched, values)
    assert_holds(table, as_dict(evicted, *table.export()), keys)
    for buffer in map(np.asarray, buffers):
        assert (np.delete(buffer, np.s_[GUARD + shift : -GUARD]) == 1).all()


def test_calls_from_two_streams_take_effect_in_the_order_in_which_they_are_made():
    table, streams, delay = HashTable(2000, 4), [gpukit.Stream(), gpukit.Stream()], gpukit.empty(1)
    host = np.split(np.arange(8000), 8)
    batches = [(gpukit.to_device(keys), gpukit.to_device(vectors(table, keys))) for keys in host]
    rooms = [room(table, 1000) for _ in host]
    for _ in range(3):  # the last round is warm, so all of it is queued while the first stream is held up
        table.clear()
        fill_late(delay, 0, streams[0], 0.05)
        evicted = [table.insert_and_evict(*batches[i], out=rooms[i], stream=streams[i % 2]) for i in range(8)]
        runtime.synchronize()
    reference = HashTable(2000, 4, device="cpu")
    for keys, result in zip(host, evicted, strict=True):
        assert set(as_dict(result)) == set(offer(reference, keys).keys)
    assert_holds(table, as_dict(*evicted, *table.export()), np.arange(8000))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("n", [333, 20_001])
def test_replays_and_calls_between_them_keep_the_references_clock_and_scores(strategy, n, tmp_path):
    gpu, cpu = (HashTable(n, 4, strategy=strategy, device=device) for device in ("cuda", "cpu"))
    rng, stream = np.random.default_rng(0), gpukit.Stream()

    def draw():
        keys = rng.integers(0, 3 * n, n)
        return keys, vectors(cpu, keys) % 7, *[rng.integers(0, 20, n, np.uint64)] * (strategy == "custom")

    def step(table, keys, values, *scores, out=(None,) * 4, **options):
        evicted = table.insert_and_evict(
            keys[: n // 2], values[: n // 2], *(s[: n // 2] for s in scores), out=out[0], **options
        )
        table.accumulate(keys, values, out=out[1], **options)
        table.erase(keys[:7], out=out[2], **options)
        return evicted, table.find(keys[::-1], out=out[3], **options)

    arrays = [*map(gpukit.to_device, first := draw())]
    out = room(gpu, n), gpukit.empty(n, bool), gpukit.empty(7, bool), (gpukit.empty((n, 4)), gpukit.empty(n, bool))
    assert_same(step(gpu, *arrays, out=out, stream=stream), step(cpu, *first))
    with Graph(stream) as graph:
        results = step(gpu, *arrays, out=out, stream=stream)
    assert gpu.clock == cpu.clock
    for turn in range(5):
        overwrite(arrays, contents := draw())
        graph.replay()
        assert_same(results, step(cpu, *contents))
        if turn == 1 and strategy.startswith("epoch"):
            gpu.epoch = cpu.epoch = 3
        if turn % 2:
            assert_same(step(gpu, *contents), step(cpu, *contents))
        assert gpu.clock == cpu.clock
    for table, name in (gpu, "a"), (cpu, "b"):
        table.save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    with pytest.raises(gpukit.ArgumentError, match="a CUDA graph holds"):
        gpu.reserve(2 * n)


def test_replay_takes_its_turn_among_the_calls_on_other_streams():
    table, keys, streams = HashTable(64, 1), gpukit.to_device(np.arange(8)), [gpukit.Stream() for _ in range(3)]
    ones, fetched, found = gpukit.to_device(np.ones((8, 1), "f4")), gpukit.empty((8, 1)), gpukit.empty(8, bool)
    delay, hits = gpukit.empty(1), gpukit.empty(8, bool)
    table.accumulate(keys, ones, out=hits, stream=streams[1])
    with Graph(streams[1]) as graph:
        table.accumulate(keys, ones, out=hits, stream=streams[1])
    for _ in range(2):  # the second round is warm, so all of it is queued while the first stream is held up
        table.clear()
        fill_late(delay, 0, streams[0])
        table.insert_or_assign(keys, ones, stream=streams[0])
        graph.replay()
        graph.replay()
        table.find(keys, out=(fetched, found), stream=streams[2])
        assert (fetched.numpy() == 3).all()


def test_values_are_awaited_on_their_own_stream():
    table, keys, values = HashTable(64, 4), gpukit.to_device(np.arange(8)), gpukit.to_device(np.zeros((8, 4), "f4"))
    table.insert_or_assign(keys, values)
    fill_late(values, 2, gpukit.Stream())
    table.insert_or_assign(keys, values, stream=gpukit.Stream())
    assert (table.find(np.arange(8))[0] == 2).all()


def test_float_sums_have_the_same_bits_every_time():
    rng = np.random.default_rng(0)
    keys, deltas, sums = rng.integers(0, 9, 100_001), rng.standard_normal((100_001, 3), np.float32), []
    for _ in range(3):
        table = HashTable(16, 3)
        table.insert_or_assign(range(9), np.zeros((9, 3), "f4"))
        table.accumulate(keys, deltas)
        sums.append(table.find(range(9))[0].tolist())
    assert sums[0] == sums[1] == sums[2]
    np.testing.assert_allclose(sums[0], [deltas[keys == key].sum(0, np.float64) for key in range(9)], atol=0.01)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_other_libraries_share_the_results(library):
    module, table = pytest.importorskip(library), HashTable(2, 1)
    take = module.asarray if library == "cupy" else lambda array: module.as_tensor(array, device="cuda")
    keys, values = take(np.arange(3)), take(np.float32([[0], [1], [2]]))
    evicted = table.insert_and_evict(keys, values).trimmed()
    assert evicted.values.tolist() == [evicted.keys.tolist()] == [evicted.numpy().keys.tolist()]
    assert (type(evicted.scores), table.contains(keys).sum().item()) == (type(keys), 2)


@pytest.mark.parametrize(("capacity", "dim"), [(2**22 + 2**20, 1024), (2**28 + 2**26, 1)])
def test_table_of_more_than_4_gib(capacity, dim):
    """The first passes it in vectors, and the second in slots."""
    runtime.release_scratch()
    if runtime.memory_info()[0] < 8e9:
        pytest.skip("needs 8 GB of free GPU memory")
    table, keys = HashTable(capacity, dim, "int8"), np.arange(5000)
    assert offer(table, keys).count == 0
    assert_same(table.find(keys)[0], vectors(table, keys))
    assert_holds(table, contents(table), keys)


def exercise():
    """Every kernel, on both tiers, briefly enough for a sanitizer."""
    play_beside_the_reference(389, 3, "int8", "epoch_lfu", 0.5, [1001])
    play_beside_the_reference(389, 8, "float32", "custom", 1, [1001, 33]).reserve(1000)
    test_capacity.test_keys_with_one_home_fill_the_whole_table("cuda", 1000)
    table = HashTable(8, 1)
    table._store.device_clock = gpukit.to_device([0, 5, 0], "u8")
    assert (table.find([1])[1].tolist(), table.clock) == ([False], 6)
    tuning.SPARSE = 10**6
    play_beside_the_reference(389, 8, "float32", "custom", 0.5, [1001, 33, 2049])


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_sanitizer_finds_nothing(tool):
    assert_sanitized(tool, f"from {__name__} import exercise; exercise()")
