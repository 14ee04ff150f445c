import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpukit.expr import Batch, Op, parse, reference
from gpukit.expr.syntax import constants
from tests.expr.formulas import formulas, inputs


@pytest.mark.parametrize(
    ("text", "nodes"),
    [("2^4 - log(8)", 1), ("-0.5 * x1", 3), ("x1 * (2 * pi)", 3), ("x1 * 2 * pi", 5), ("2 + p1", 3), ("min(1, 2)", 1)],
)
def test_what_needs_no_data_is_folded_and_nothing_is_reordered(text, nodes):
    assert np.diff(Batch(["1", text, "2"], device="cpu").postfix.starts).tolist() == [1, nodes, 1]


@given(st.lists(formulas(extras=True), max_size=6), st.sampled_from(["f4", "f8"]))
def test_folding_changes_no_value(texts, dtype):
    X, _, params = inputs(len(texts), 4, dtype=dtype)
    expected = np.empty((len(texts), 4), dtype)
    with np.errstate(all="ignore"):
        reference.evaluate(parse(texts), X, params, expected)
    np.testing.assert_array_equal(Batch(texts, dtype=dtype, device="cpu").evaluate(X, params), expected)


def test_a_chain_too_deep_to_fold_still_has_its_value(device):
    batch = Batch(["1" + " + 1" * 5000], device=device)
    assert Op.ADD in batch.postfix.ops
    assert batch.evaluate([[0]]).tolist() == [[5001]]


def test_freed_constants_follow_the_named_parameters_and_start_as_written():
    batch = Batch(["2.5 * x1 + p2 - 4", "pi * x1", "-3"], device="cpu", free_constants=True)
    assert batch.param_counts.tolist() == [4, 0, 1]
    assert batch.starting_params.tolist() == [1, 1, 2.5, 4, 3]
    assert batch.evaluate([[2]], [[0, 1, 10, 3], [], [7]]).ravel().tolist() == pytest.approx([18, 2 * np.pi, -7])


def test_without_named_parameters_freed_constants_need_no_params():
    assert Batch(["2 * x1 + 1"], device="cpu", free_constants=True).evaluate([[3]]).tolist() == [[7]]


def test_rewriting_replaces_the_numbers_that_were_freed_and_no_others():
    text = "log10(x1)^2 + 1e-3*pi - 3.141592653589793 + p1"
    assert constants.rewrite(text, ["-1.5", "7.0"]) == "log10(x1)^(-1.5) + 7.0*pi - 3.141592653589793 + p1"
