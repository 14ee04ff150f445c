"""What holds for every primitive when its arrays are on the GPU."""

import functools

import numpy as np
import pytest

import gpukit
from gpukit import primitives, runtime
from gpukit.bench import audit
from gpukit.primitives import tuning
from gpukit.runtime import memory
from gpukit.runtime.launch import clear_plans
from tests.primitives.cases import around, assert_same_bits, numbers
from tests.support import Graph, assert_sanitized, fill_late, overwrite

pytestmark = pytest.mark.gpu

# Each takes int32 elements, byte flags and offsets, and the options.
OPERATIONS = {
    "scan": lambda x, flags, offsets, **options: primitives.scan(x, **options),
    "reduce": lambda x, flags, offsets, **options: primitives.reduce(x, **options),
    "argmin": lambda x, flags, offsets, **options: primitives.argmin(x, **options),
    "segmented_reduce": lambda x, flags, offsets, **options: primitives.segmented_reduce(x, offsets, **options),
    "select": lambda x, flags, offsets, **options: primitives.select(x, flags, **options),
    "partition": lambda x, flags, offsets, **options: primitives.partition(x, flags, **options)[0],
    "run_length_encode": lambda x, flags, offsets, **options: primitives.run_length_encode(flags, **options),
    "sort": lambda x, flags, offsets, **options: primitives.sort(x, **options),
    "sort pairs": lambda x, flags, offsets, **options: primitives.sort(x, flags, **options),
    "argsort": lambda x, flags, offsets, **options: primitives.argsort(x, **options),
    "histogram": lambda x, flags, offsets, **options: primitives.histogram(x, 100, (-2e9, 2e9), **options),
    "segmented_scan": lambda x, flags, offsets, **options: primitives.segmented_scan(x, offsets, **options),
    "segmented_sort": lambda x, flags, offsets, **options: primitives.segmented_sort(x, offsets, flags, **options),
    "reduce_by_key": lambda x, flags, offsets, **options: primitives.reduce_by_key(flags, x, **options),
    "topk": lambda x, flags, offsets, **options: primitives.topk(x, 300, **options),
    "unique": lambda x, flags, offsets, **options: primitives.unique(
        x, return_inverse=True, return_counts=True, **options
    ),
    "searchsorted": lambda x, flags, offsets, **options: primitives.searchsorted(offsets, x, **options),
}
# Each takes a matrix of int32.
ALONG_AN_AXIS = {
    "scan": primitives.scan,
    "reduce": primitives.reduce,
    "argmax": primitives.argmax,
    "sort": functools.partial(primitives.sort, return_indices=True),
    "topk": functools.partial(primitives.topk, k=5),
}
LAUNCHES = {"partition": 2, "reduce_by_key": 2, "topk": 3, "segmented_sort": 8, "unique": 10}
GUARD, LARGE = 64, 2**21 + 1
each_operation = pytest.mark.parametrize("name", OPERATIONS)
small_and_large = pytest.mark.parametrize("n", [50_001, LARGE])


def inputs(n, seed=0):
    x = numbers(n, "int32", seed)
    return x, x % 3 == 0, np.array([0, 5, n // 3, n // 3, n - 1])


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def outputs(name, n, expected, make=gpukit.empty):
    fixed = name not in ("select", "run_length_encode", "reduce_by_key", "unique")
    made = tuple(make(part.size if fixed else n, part.dtype) for part in parts(expected))
    return made if isinstance(expected, tuple) else made[0]


def assert_same(found, expected):
    for part, right in zip(parts(found), parts(expected), strict=True):
        assert_same_bits(np.ravel(np.asarray(part)), np.ravel(right))


@each_operation
@small_and_large
def test_warm_call_neither_allocates_nor_synchronises(name, n):
    host, stream = inputs(n), gpukit.Stream()
    expected, arrays = OPERATIONS[name](*host, device="cpu"), [*map(gpukit.to_device, host)]
    out = outputs(name, n, expected)
    results = [OPERATIONS[name](*arrays, out=out, stream=stream)]
    with audit() as counts:
        results += [OPERATIONS[name](*arrays, out=out, stream=stream) for _ in range(3)]
        del results[1]
    assert (counts.allocations, counts.frees, counts.syncs, counts.copies) == (0, 0, 0, 0)
    if n < tuning.SMALL:
        assert counts.launches == 3 * LAUNCHES.get(name, 1)
    assert_same(results[-1], expected)


@each_operation
def test_scratch_is_under_one_percent_and_a_copy_for_a_sort(name):
    n = 2**26
    arrays = [*map(gpukit.to_device, inputs(n))]
    runtime.release_scratch()
    OPERATIONS[name](*arrays)
    copy = n * {
        "sort": 4,
        "sort pairs": 5,
        "argsort": 12,
        "segmented_sort": 5,
        "reduce_by_key": 8,
        "topk": 0.1,
        "unique": 22.5,
    }.get(name, 0)
    read = n if name == "run_length_encode" else 4 * n
    taken = sum(workspace.nbytes for workspace in memory.Workspace.idle)
    assert taken == 0 if name == "searchsorted" else 0 < taken < copy + read / 100


@each_operation
@small_and_large
@pytest.mark.parametrize(("shift", "out_shift"), [(1, 0), (0, 3), (2, 1)])
def test_unaligned_views_touch_nothing_around_them(name, n, shift, out_shift):
    host, buffers = inputs(n), []
    expected = OPERATIONS[name](*host, device="cpu")

    def guarded(size, dtype):
        buffers.append(gpukit.to_device(np.ones(size + out_shift + 2 * GUARD, dtype)))
        return buffers[-1][GUARD + out_shift : -GUARD]

    arrays = [gpukit.to_device(np.pad(array, shift, constant_values=1))[shift : -shift or None] for array in host]
    assert_same(OPERATIONS[name](*arrays, out=outputs(name, n, expected, guarded)), expected)
    for buffer in map(np.asarray, buffers):
        assert (buffer[: GUARD + out_shift] == 1).all()
        assert (buffer[-GUARD:] == 1).all()


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
@pytest.mark.parametrize("exclusive", [False, True])
def test_scan_in_place_at_every_alignment(dtype, exclusive):
    shape = tuning.streaming("scan", np.dtype(dtype).itemsize, True)
    for shift in range(shape.vector_width):
        for n in around(1, shape.size // 8 - shift, shape.size - shift, 3 * shape.size):
            x = numbers(n + shift, dtype, shift)
            array = gpukit.to_device(x)[shift:]
            primitives.scan(array, exclusive=exclusive, transform="x ^ 5", out=array)  # it changes the padding too
            items = x[shift:] ^ 5
            assert_same_bits(array, np.cumsum(items, dtype=dtype) - (items if exclusive else 0))


@each_operation
@small_and_large
def test_two_streams_at_once(name, n):
    hosts, streams = [inputs(n, seed) for seed in (1, 2)], [gpukit.Stream(), gpukit.Stream()]
    expected = [OPERATIONS[name](*host, device="cpu") for host in hosts]
    arrays = [[*map(gpukit.to_device, host)] for host in hosts]
    outs, delays = [outputs(name, n, expected[0]) for _ in range(16)], [gpukit.empty(1), gpukit.empty(1)]
    for _ in range(2):  # the second round is warm, so all of it is queued before either stream starts
        for delay, stream in zip(delays, streams, strict=True):
            fill_late(delay, 0, stream, 0.02)
        results = [OPERATIONS[name](*arrays[i % 2], out=out, stream=streams[i % 2]) for i, out in enumerate(outs)]
    for i, result in enumerate(results):
        assert_same(result, expected[i % 2])


@each_operation
@small_and_large
def test_strided_arrays_give_what_contiguous_ones_do(name, n):
    host, buffers = inputs(n), []
    expected = OPERATIONS[name](*host, device="cpu")

    def every_third(size, dtype):
        buffers.append(gpukit.to_device(np.ones(3 * size, dtype)))
        return buffers[-1][1::3]

    arrays = [gpukit.to_device(array[::-1].repeat(2))[::-2] for array in host]
    assert_same(OPERATIONS[name](*arrays, out=outputs(name, n, expected, every_third)), expected)
    assert all((buffer.numpy().reshape(-1, 3)[:, ::2] == 1).all() for buffer in buffers)


@each_operation
@small_and_large
def test_graph_is_replayed_with_new_contents(name, n):
    arrays, stream = [*map(gpukit.to_device, inputs(n))], gpukit.Stream()
    out = outputs(name, n, OPERATIONS[name](*inputs(n), device="cpu"))
    OPERATIONS[name](*arrays, out=out, stream=stream)
    with Graph(stream) as graph:
        result = OPERATIONS[name](*arrays, out=out, stream=stream)
    for seed in 1, 2, 3:
        overwrite(arrays, inputs(n, seed))
        graph.replay()
        assert_same(result, OPERATIONS[name](*inputs(n, seed), device="cpu"))
        OPERATIONS[name](*inputs(1000, seed), stream=stream)  # calls in between must not disturb it


@pytest.mark.parametrize("name", ALONG_AN_AXIS)
@pytest.mark.parametrize(("shape", "axis"), [((301, 255), 1), ((33, 9001), 1), ((9001, 33), 0)])
def test_work_along_an_axis_is_warm_and_can_be_captured(name, shape, axis):
    operation, stream = functools.partial(ALONG_AN_AXIS[name], axis=axis), gpukit.Stream()
    x = gpukit.to_device(numbers(shape, "int32"))
    out = operation(x, stream=stream)
    with audit() as counts:
        operation(x, out=out, stream=stream)
    assert (counts.allocations, counts.frees, counts.syncs, counts.copies) == (0, 0, 0, 0)
    with Graph(stream) as graph:
        operation(x, out=out, stream=stream)
    for seed in 1, 2:
        overwrite([x], [host := numbers(shape, "int32", seed)])
        graph.replay()
        assert_same(out, operation(host, device="cpu"))


@pytest.mark.parametrize("name", ALONG_AN_AXIS)
@pytest.mark.parametrize("axis", [0, 1])
def test_call_that_is_repeated_on_the_same_tensors_sees_their_new_contents(name, axis):
    torch, operation = pytest.importorskip("torch"), functools.partial(ALONG_AN_AXIS[name], axis=axis)
    x = torch.zeros(9001, 33, dtype=torch.int32, device="cuda").T
    out = operation(x)
    for seed in range(4):
        x.copy_(torch.from_numpy(host := numbers(x.shape, "int32", seed)))
        assert_same(tuple(part.cpu() for part in parts(operation(x, out=out))), operation(host, device="cpu"))


def test_input_is_awaited_on_its_own_stream():
    x = gpukit.to_device(np.zeros(1000, np.float32))
    primitives.reduce(x)
    fill_late(x, 2, gpukit.Stream())
    assert float(primitives.reduce(x, stream=gpukit.Stream())) == 2000


def test_count_stays_on_the_device_until_it_is_asked_for():
    x, out = gpukit.to_device(np.arange(10)), gpukit.empty(10, np.int64)
    kept = primitives.select(x, "x % 3 == 0", out=out)
    with audit() as before:
        assert (kept.buffer, kept.device_count.shape, kept.dtype) == (out, (), np.int64)
    with audit() as after:
        assert len(kept) == 4
    assert (before.syncs, after.copies) == (0, 1)
    assert repr(kept) == f"Selection({out[:4]!r})"
    assert primitives.scan(kept).numpy().tolist() == [0, 3, 9, 18]


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_other_libraries_share_the_results(library):
    module = pytest.importorskip(library)
    take = module.asarray if library == "cupy" else lambda array: module.as_tensor(array, device="cuda")
    x = take(np.arange(10, dtype=np.int32))
    kept = primitives.select(x[1:], x[1:] > 6)
    assert take(kept).tolist() == module.from_dlpack(kept).tolist() == kept.values.tolist() == [7, 8, 9]
    assert runtime.as_device_array(take(kept)).pointer == runtime.as_device_array(kept.buffer).pointer
    assert (type(primitives.reduce(x)), type(primitives.scan(kept))) == (type(x), type(x))
    assert primitives.reduce(x).item() == 45
    assert primitives.sort(x, descending=True, out=x) is x
    assert x.tolist() == list(range(9, -1, -1))


def test_totals_that_are_kept_outlive_many_later_ones():
    x, ones = gpukit.to_device(np.arange(5)), gpukit.to_device(np.ones(3, np.int64))
    kept = primitives.reduce(x)
    with audit() as counts:
        for _ in range(2 * memory.Cell.SLAB):
            last = primitives.reduce(ones)
    assert (int(kept), int(last), counts.syncs) == (10, 3, 0)
    assert counts.allocations == 0


def test_tile_state_is_cleared_before_its_tags_wrap(monkeypatch):
    monkeypatch.setattr(memory, "TILE_STATE_USES", 3)
    for seed in range(8):
        x = numbers(50_001, "int32", seed)
        assert_same_bits(primitives.scan(x), np.cumsum(x))


STRAGGLE = "(__nanosleep(threadIdx.x % 32 || blockIdx.x * 2654435761u % 97 > 3 ? 0 : 5000), x)"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_sums_have_the_same_bits_however_the_blocks_are_delayed(dtype):
    x = gpukit.to_device(np.random.default_rng(0).standard_normal(2**24 + 1).astype(dtype))
    offsets = gpukit.to_device([0, 10, 2**23 + 77, x.size])
    segmented = [
        functools.partial(f, offsets=offsets) for f in (primitives.segmented_reduce, primitives.segmented_scan)
    ]
    for operation in primitives.scan, primitives.reduce, *segmented:
        first = operation(x).numpy()
        for transform in [None, STRAGGLE] * 3:
            assert_same_bits(operation(x, transform=transform), first)


# Leaves one multiprocessor free, and holds the others' shared memory until it is told to stop.
HOG = """
extern "C" __global__ void hog(volatile int* stop, int* gave_up) {
    const long long start = clock64();
    while (!*stop)
        if (clock64() - start > 10'000'000'000) { *gave_up = 1; return; }
}
"""


@pytest.mark.parametrize(
    "name", ["scan", "select", "segmented_reduce", "segmented_scan", "sort", "histogram", "unique"]
)
def test_look_back_ends_when_only_a_few_blocks_can_run(name):
    host, gpu, stream = inputs(LARGE), runtime.device(), gpukit.Stream()
    expected, arrays = OPERATIONS[name](*host, device="cpu"), [*map(gpukit.to_device, host)]
    out, stop, gave_up = outputs(name, host[0].size, expected), *(gpukit.to_device(np.int32([0])) for _ in range(2))
    hog, one = gpukit.Kernel(HOG, "hog").load(), gpukit.to_device(np.int32([1]))
    OPERATIONS[name](*arrays, out=out, stream=stream), primitives.reduce(one, out=gpukit.empty(1, "i4"), stream=stream)
    stream.synchronize()
    hog(
        stop[:],
        gave_up,
        grid=gpu.multiprocessors - 1,
        block=32,
        shared=gpu.max_shared_bytes,
        stream=gpukit.Stream(),
    )
    found = OPERATIONS[name](*arrays, out=out, stream=stream)
    primitives.reduce(one, out=stop, stream=stream)
    assert int(gave_up) == 0
    assert_same(found, expected)


def test_wrong_offsets_on_the_device_touch_no_other_memory():
    x, buffer = gpukit.to_device(np.ones(100_000, np.int32)), gpukit.to_device(np.full(5000 + 2 * GUARD, -1, np.int32))
    offsets = gpukit.to_device(numbers(5001, "int64") >> np.arange(5001) % 64)
    primitives.segmented_reduce(x, offsets, out=buffer[GUARD:-GUARD])
    runtime.synchronize()
    assert (np.delete(buffer.numpy(), np.s_[GUARD:-GUARD]) == -1).all()


@pytest.mark.parametrize("operation", [primitives.segmented_scan, primitives.segmented_sort])
def test_wrong_offsets_lead_no_scan_or_sort_astray(operation):
    x, buffer = gpukit.to_device(np.ones(100_000, "i4")), gpukit.to_device(np.full(100_000 + 2 * GUARD, -1, "i4"))
    for offsets in numbers(5001, "int64") >> np.arange(5001) % 64, np.tile([0, 90_000, 10], 500):
        operation(x, gpukit.to_device(offsets), out=buffer[GUARD:-GUARD])
    runtime.synchronize()
    assert (buffer.numpy() > 0).tolist() == [False] * GUARD + [True] * x.size + [False] * GUARD


def exercise():
    """Every kernel on its whole and its partial tiles, with exact allocations, briefly enough for a sanitizer."""
    for large in False, True:
        if large:
            tuning.SMALL, tuning.SINGLE_LAUNCH_SORTS, tuning.TILE_OVERHEAD = 0, (), 0
            clear_plans()
        host = inputs(40_003)
        for operation in OPERATIONS.values():
            assert_same(operation(*map(gpukit.to_device, host)), operation(*host, device="cpu"))
    assert_same(
        primitives.scan(gpukit.to_device(host[0])[::-3], out=gpukit.empty(26_670, "i8")[::2]), host[0][::-3].cumsum()
    )
    for shape, axis in ((37, 130), 1), ((5, 1500), 1), ((5, 8200), 1), ((700, 20), 0):
        matrix = numbers(shape, "int32")
        for operation in ALONG_AN_AXIS.values():
            assert_same(operation(gpukit.to_device(matrix), axis=axis), operation(matrix, axis=axis, device="cpu"))
    few = host[0] & 0xFF00  # so three passes only copy
    assert_same(primitives.argsort(few), few.argsort(kind="stable"))
    assert_same(primitives.unique(few, return_counts=True), np.unique(few, return_counts=True))
    wide = numbers(40_003, "uint64") & np.uint64(0xFFFF0F0F_FFFFFFFF)
    assert_same(primitives.sort(wide, host[0]), primitives.sort(wide, host[0], device="cpu"))
    assert_same(primitives.histogram(host[0], 50_000, (0, 1e9)), np.histogram(host[0], 50_000, (0, 1e9))[0])
    assert_same(primitives.histogram(host[1], host[2]), np.histogram(host[1].view("u1"), host[2])[0])


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_sanitizer_finds_nothing(tool):
    assert_sanitized(tool, f"from {__name__} import exercise; exercise()")
