import numpy as np
import pytest

import gpukit
from gpukit.expr import Batch
from tests.support import python

TEXTS = ["p1 * x1", "x2", "p3 + p1"]
X = np.array([[1, 2], [3, 4]], "f4")
EXPECTED = [[2, 6], [2, 4], [40, 40]]
PADDED = np.array([[2, np.nan, np.nan], [np.nan] * 3, [10, 20, 30]], "f4")


@pytest.mark.parametrize(
    "params",
    [
        [[2], [], [10, 20, 30]],
        ([2, 99], (), np.array([10, 20, 30])),
        np.array([[2], [], [10, 20, 30]], object),
        PADDED,
        np.asfortranarray(np.pad(PADDED, [(0, 0), (0, 2)])),
        [2, 10, 20, 30],
    ],
)
def test_parameters_may_be_ragged_padded_or_end_to_end(device, params):
    batch = Batch(TEXTS, device=device)
    assert batch.param_counts.tolist() == [1, 0, 3]
    assert batch.evaluate(X, params).tolist() == EXPECTED


def test_host_data_of_any_real_type_and_layout_is_converted(device):
    wide = np.asfortranarray(np.column_stack([X, X]).astype(">i8"))[::-1]
    assert Batch(iter(TEXTS), device=device).evaluate(wide, PADDED)[:, ::-1].tolist() == EXPECTED


def test_out_is_filled_and_returned(device):
    batch, out = Batch(TEXTS, device=device), np.empty((2, 3), "f4").T
    assert batch.evaluate(X, PADDED, out=out) is out
    assert out.tolist() == EXPECTED


@pytest.mark.parametrize("engine", ["auto", "ptx"])
def test_empty_input_works(device, engine):
    nothing, batch = (Batch(texts, device=device, engine=engine) for texts in ([], TEXTS))
    nothing.compile()
    assert nothing.evaluate(X, []).shape == (0, 2)
    assert nothing.loss(X, [1, 2]).shape == (0,)
    assert batch.evaluate(X[:0], PADDED).shape == (3, 0)
    assert np.isnan(batch.loss(X[:0], [], PADDED)).tolist() == [True] * 3
    assert Batch(["2"], device=device).evaluate(np.empty((3, 0))).tolist() == [[2, 2, 2]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": X[0]}, r"X must have the shape \(rows, variables\), not \(2,\)"),
        ({"X": X[:, :1]}, "expression 2 reads column 2"),
        ({"X": X * 1j}, "X must hold real numbers, not complex64"),
        ({"X": [["1", "2"]] * 2}, "X must hold real numbers"),
        ({"X": [[1, 2], [3]]}, "X is not an array of numbers"),
        ({"X": np.ma.masked_equal(X, 1)}, "X has masked values"),
        ({"y": [[1], [2]]}, r"y must have the shape \(2,\)"),
        ({"y": None}, "y must hold real numbers"),
        ({"params": None}, "params is missing, but expression 1 uses p1"),
        ({"params": [[1], [], [1, 2]]}, "expression 3 uses p3, but its list in params has length 2"),
        ({"params": [[1], []]}, "params has 2 lists, but there are 3 expressions"),
        ({"params": [[1], 2, [1, 2, 3]]}, "params mixes lists with single values"),
        ({"params": PADDED[:, :2]}, "expression 3 uses p3"),
        ({"params": PADDED[:2]}, r"padded to \(3, 3\), or laid end to end as \(4,\)"),
        ({"kind": "huber"}, "kind must be 'mse' or 'mae' or 'r2' or 'gaussian', not 'huber'"),
        ({"weights": [1]}, r"weights must have the shape \(2,\)"),
        ({"weights": [1, -1]}, r"not negative, but weights\[1\] is -1"),
        ({"weights": [np.nan, 1]}, r"weights\[0\] is nan"),
        ({"out": np.empty(3)}, r"out must be float32 of shape \(3,\), not float64"),
        ({"out": [0, 0, 0]}, "out must be an array"),
        ({"out": np.broadcast_to(np.float32(0), 3)}, "out is read-only"),
        ({"out": PADDED[0]}, "out overlaps params"),
    ],
)
def test_wrong_argument_is_named(device, change, message):
    with pytest.raises(gpukit.ArgumentError, match=message):
        Batch(TEXTS, device=device).loss(**{"X": X, "y": [1, 2], "params": PADDED} | change)


@pytest.mark.parametrize(
    "option",
    [
        {"dtype": "int32"},
        {"dtype": None},
        {"dtype": "nonsense"},
        {"device": "gpu"},
        {"engine": "x"},
        {"dialect": "x"},
    ],
)
def test_unknown_option_lists_the_valid_ones(option):
    with pytest.raises(gpukit.ArgumentError, match=f"{next(iter(option))} must be '"):
        Batch(TEXTS, **{"device": "cpu"} | option)


def test_cpu_batch_refuses_device_arguments():
    class OnDevice:
        __cuda_array_interface__ = {"shape": (0, 1), "typestr": "<f4", "data": (0, False)}

    with pytest.raises(gpukit.ArgumentError, match="X is on the GPU"):
        Batch(TEXTS, device="cpu").evaluate(OnDevice(), PADDED)
    with pytest.raises(gpukit.ArgumentError, match="stream"):
        Batch(TEXTS, device="cpu").evaluate(X, PADDED, stream=0)


def test_the_cpu_is_never_substituted_for_a_missing_gpu():
    done = python("-c", "from gpukit import expr; expr.Batch(['x1'])", CUDA_VISIBLE_DEVICES="")
    assert "NoDeviceError" in done.stderr
