"""Bad arguments are refused before anything runs, so none of this needs a GPU."""

import numpy as np
import pytest

import gpukit
from gpukit import ArgumentError, primitives
from gpukit.primitives import Function, Operator
from gpukit.runtime.diagnose import diagnose

X = np.arange(6, dtype=np.int32)
FROZEN = np.frombuffer(bytes(24), np.int32)

REFUSED = [
    ("select", (X.reshape(2, 3), "x"), {}, r"x must have one dimension, not the shape \(2, 3\)"),
    ("scan", (X.astype("c8"),), {}, "x must hold bool, integers .* not complex64"),
    ("scan", (X.view("V2"),), {}, "not .V2"),
    ("scan", (X,), {"axis": 1}, "axis must be an integer from -1 to 0, not 1"),
    ("scan", (X,), {"axis": (0,)}, "axis must be an integer"),
    ("scan", (X[0],), {}, "a single number, so it has no axis"),
    ("reduce", (X,), {"axis": (0, -1)}, "each axis at most once"),
    ("reduce", (X.reshape(2, 3),), {"axis": 0, "out": X[:2] + 0}, r"out must be int32 of shape \(3,\)"),
    ("sort", (X.reshape(2, 3), X.reshape(3, 2)), {}, r"values has the shape \(3, 2\), but keys has \(2, 3\)"),
    ("sort", (X, X), {"return_indices": True}, "not both"),
    ("topk", (X, 7), {}, "k must be an integer from 0 to 6, not 7"),
    ("topk", (X, 6), {"out": (X, X.astype("i8"))}, r"out\[0\] overlaps x"),
    ("unique", (X,), {"return_counts": True, "out": X}, "out must be a tuple of 2: values, counts"),
    ("searchsorted", (X, 1, "up"), {}, "side must be 'left' or 'right'"),
    ("segmented_scan", (X, [0, 7]), {}, "runs from 0 to 7"),
    ("segmented_sort", (X, [3, 2]), {}, "must not decrease"),
    ("reduce_by_key", (X, X[:2]), {}, "values has 2 elements, but keys has 6"),
    ("scan", (X.astype(">i4"),), {}, "not >i4"),
    ("scan", (["a"],), {}, "x must hold"),
    ("scan", ([[1], [2, 3]],), {}, "x is not an array"),
    ("scan", (np.ma.masked_equal(X, 1),), {}, "x has masked values"),
    ("scan", (X > 0, "max"), {"transform": Function("x * 2", abs)}, "dtype must name"),
    ("scan", (X, "argmin"), {}, "op must be 'add', 'min', 'max' or Operator"),
    ("scan", (X, "a * b"), {}, r"or Operator\(expression, identity\), not 'a \* b'"),
    ("scan", (X, Operator("a * b", 0.5, min)), {}, "int32 cannot hold the identity 0.5"),
    ("scan", (X, Operator("a * b", 2**31, min)), {}, "int32 cannot hold"),
    ("scan", (X, Operator("a * b", np.inf, min)), {}, "int32 cannot hold"),
    ("scan", (X, Operator("a * b", 1e300, min)), {"dtype": "f4"}, "float32 cannot hold"),
    ("scan", (X,), {"dtype": "complex64"}, "dtype must be one of"),
    ("scan", (X,), {"dtype": "what"}, "dtype: "),
    ("scan", (X,), {"transform": abs}, "transform must be a CUDA expression"),
    ("scan", (X,), {"transform": " "}, "expression must be CUDA text"),
    ("scan", (X,), {"transform": "x+" * 6000}, "the limit is 10,000"),
    ("scan", (X, "max"), {"out": np.empty(6)}, r"out must be int32 of shape \(6,\), not float64"),
    ("scan", (X / 2,), {"out": np.empty(6, int)}, r"out must be float64 of shape \(6,\), not int64"),
    ("scan", (X,), {"out": np.empty(6, "i4"), "dtype": "i8"}, "out must be int64"),
    ("scan", (X,), {"out": np.empty(6, bool)}, "out must be int64"),
    ("scan", (X,), {"out": np.empty(6, "c8")}, "the type of out must be one of"),
    ("scan", (X,), {"out": [0] * 6}, "out must be an array, not a list"),
    ("scan", (X,), {"out": FROZEN}, "out is read-only"),
    ("scan", (X[:5],), {"out": X[1:]}, "out overlaps x; it may be x itself"),
    ("reduce", (X,), {"out": X[:1]}, "out overlaps x$"),
    ("segmented_reduce", (X, []), {}, "offsets is empty"),
    ("segmented_reduce", (X, [0.0, 1.0]), {}, "offsets must hold integers"),
    ("segmented_reduce", (X, np.uint8([0, 3, 2])), {}, "must not decrease, but does at index 2"),
    ("segmented_reduce", (X, [0, 7]), {}, "runs from 0 to 7, but x has 6"),
    ("segmented_reduce", (X, [-1, 2]), {}, "runs from -1"),
    ("select", (X, X[:5] > 0), {}, "flags has 5 elements, but x has 6"),
    ("select", (X, lambda x: x > 0), {}, "flags is a Python function"),
    ("partition", (X.copy(), X), {"out": X}, "out overlaps flags"),
    ("run_length_encode", (X,), {"out": X}, "out must be a tuple of 2: values, lengths"),
    ("sort", (X, X[:2]), {}, "values has 2 elements, but keys has 6"),
    ("sort", (X, X), {"out": (X, X)}, r"out\[0\] overlaps values"),
    ("sort", (X,), {"bits": (4, 4)}, "0 <= begin < end <= 32"),
    ("sort", (X,), {"bits": (0, 33)}, "0 <= begin < end <= 32"),
    ("sort", (X,), {"bits": 8}, "bits must be two integers"),
    ("argsort", (X / 2,), {"bits": (0, 8)}, "bits needs integer keys"),
    ("histogram", (X, 0, (0, 1)), {}, "1 to 16,777,216 bins"),
    ("histogram", (X, 2**24 + 1, (0, 1)), {}, "1 to 16,777,216 bins"),
    ("histogram", (X, "auto", (0, 1)), {}, "not 'auto'"),
    ("histogram", (X, 2.5, (0, 1)), {}, "not 2.5"),
    ("histogram", (X, 4), {}, "range is missing"),
    ("histogram", (X, 4, "01"), {}, "range must be two numbers"),
    ("histogram", (X, 4, (1, 0)), {}, r"range \(1.0, 0.0\) cannot hold 4 bins"),
    ("histogram", (X, 4, (0, np.inf)), {}, "not finite"),
    ("histogram", (X.astype("f4"), 100, (1e9, 1e9 + 1)), {}, "cannot hold 100 bins of float32"),
    ("histogram", (X, [0, 2, 1]), {}, "must not decrease"),
    ("histogram", (X, [0, np.nan]), {}, "or be NaN"),
    ("histogram", (X, [0, 1], (0, 1)), {}, "range has no meaning"),
]


@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize(("name", "arguments", "options", "message"), REFUSED)
def test_bad_argument_is_named(name, arguments, options, message, where):
    with pytest.raises(ArgumentError, match=message):
        getattr(primitives, name)(*arguments, **options, device=where)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "device must be 'cuda' or 'cpu'"),
        ({"stream": 0}, "stream has no meaning"),
        ({"transform": "x * x"}, r"cannot run the CUDA text of transform; give Function\("),
        ({"op": Operator("a ^ b", 0)}, "cannot run the CUDA text of op"),
    ],
)
def test_cpu_refuses_what_only_a_gpu_can_do(options, message):
    with pytest.raises(ArgumentError, match=message):
        primitives.scan(X, **{"device": "cpu"} | options)


def test_operator_and_function_check_themselves():
    with pytest.raises(ArgumentError, match="identity must be a number"):
        Operator("a + b", "0")
    with pytest.raises(ArgumentError, match="cpu must be a function"):
        Function("x", "x")


def test_cpu_is_never_substituted():
    if all(finding.ok for finding in diagnose()):
        pytest.skip("this machine has a GPU")
    for x in X, X[:0]:
        for operation in primitives.scan, primitives.sort, primitives.run_length_encode:
            with pytest.raises(gpukit.NoDeviceError):
                operation(x)


@pytest.mark.gpu
def test_bad_device_arrays_are_refused():
    x = gpukit.to_device(X)
    with pytest.raises(ArgumentError, match='x is on the GPU, but device is "cpu"'):
        primitives.scan(x, device="cpu")
    with pytest.raises(ArgumentError, match="out overlaps x"):
        primitives.scan(x[1:], out=x[:5])
    with pytest.raises(ArgumentError, match="out is broadcast"):
        primitives.sort(x, out=gpukit.DeviceArray(gpukit.empty(1).pointer, (6,), x.dtype, (0,), None))


@pytest.mark.gpu
def test_mistake_in_an_expression_is_a_compile_error():
    with pytest.raises(gpukit.CompileError, match='"y" is undefined'):
        primitives.reduce(X, transform="y * y")
