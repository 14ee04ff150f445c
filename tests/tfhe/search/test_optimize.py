"""One case and tables of them, against Concrete's tables and against trying everything."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

import gpukit
from gpukit import tfhe
from gpukit.tfhe import noise, reference
from gpukit.tfhe.parameters import FOUR_SIGMA, MODULI
from gpukit.tfhe.search import formats, fronts
from tests.support import SHARED
from tests.tfhe.cases import random_words
from tests.tfhe.search import brute
from tests.tfhe.search.cases import around, failures, securities, spaces


def outcome(solution):
    return solution and pytest.approx((solution.cost, solution.failure), rel=1e-9, abs=0)


@pytest.mark.parametrize(("kind", "name"), [("pbs", "pbs"), ("dag", "pbs"), ("wop", "wop_pbs")])
def test_table_is_concretes_letter_for_letter(kind, name):
    if not (path := SHARED / f"data/tfhe/{name}_128.txt").exists():
        pytest.skip("Concrete's tables are not here")
    assert formats.as_text(tfhe.parameter_table(kind), kind, 128, FOUR_SIGMA, "concrete") == path.read_text()


@settings(max_examples=40, deadline=None)
@given(st.integers(1, 6), st.floats(1, 2**12), failures, securities, spaces(), st.booleans())
def test_pbs_answer_is_the_best_of_all(precision, norm, failure, security, space, near_the_best):
    asked = {"failure": failure, "security": security, "model": "concrete"}
    if near_the_best:
        space = around(tfhe.optimize(precision, norm, **asked))
    found, work = tfhe.optimize(precision, norm, space=space, **asked), ([(0, norm**2, 1, precision)], 1, 4096)
    event(f"solved: {found is not None}")
    assert brute.lookups(space, security, failure, *work) == outcome(found)
    if found:
        model, *steps = brute.steps_of(found)
        assert model.lookups(*steps, *work) == outcome(found)


@settings(max_examples=10, deadline=None)
@given(
    st.integers(1, 16),
    st.integers(0, 12),
    st.sampled_from([0.01, 6e-5, 1e-7]),
    securities,
    spaces((10, 11), 2, 2),
    st.booleans(),
)
def test_wop_answer_is_the_best_of_all(precision, log2_norm, failure, security, space, near_the_best):
    asked = {"kind": "wop", "failure": failure, "security": security, "model": "concrete"}
    if near_the_best and (free := tfhe.optimize(precision, 2**log2_norm, **asked)):
        space = replace(around(free, 1), log2_size=(free.polynomial_size.bit_length() - 1,) * 2)
    s = tfhe.optimize(precision, 2**log2_norm, space=space, **asked)
    assert brute.wop(space, security, failure, MODULI[precision], 2**log2_norm) == outcome(s)
    if s:
        model, *steps = brute.steps_of(s)
        circuit, packing = (s.circuit_base_log, s.circuit_levels), model.packing(s.packing_base_log, s.packing_levels)
        assert model.wop(*steps, circuit, packing, MODULI[precision], 2**log2_norm) == outcome(s)


@pytest.mark.parametrize("kind", ["pbs", "wop"])
def test_table_has_the_answers_of_single_cases(kind):
    table = tfhe.parameter_table(kind, (2, 3), failure=1e-9, security=132)
    assert list(table) == [(p, w) for p in (2, 3) for w in range(32)]
    assert {solution is None for solution in table.values()} == {True, False}
    for (p, w), solution in list(table.items())[::5]:
        assert tfhe.optimize(p, 2**w, kind=kind, failure=1e-9, security=132, model="concrete") == solution


@pytest.mark.parametrize("model", ["concrete", "gpukit"])
def test_dag_table_is_the_pbs_table(model):
    pbs, dag = (tfhe.parameter_table(kind, (1, 9), failure=2.0**-64, model=model) for kind in ("pbs", "dag"))
    assert {case: s and replace(s, kind="pbs") for case, s in dag.items()} == pbs


def test_answers_do_not_depend_on_the_cache():
    warm = [tfhe.parameter_table("wop", 5), tfhe.parameter_table("wop", 5)]
    fronts.rings.cache_clear()
    fronts.keyswitches.cache_clear()
    assert warm == [tfhe.parameter_table("wop", 5)] * 2


def test_no_solution_is_an_answer():
    assert tfhe.optimize(16) is tfhe.optimize(4, 2.0**64) is tfhe.optimize(16, 2**31, kind="wop") is None
    assert tfhe.optimize(6, space=tfhe.Space(log2_size=9)) is None
    assert set(tfhe.parameter_table("dag", 16).values()) == {None}


def test_stricter_demands_cost_more():
    costs = [tfhe.optimize(4, 8, failure=failure).cost for failure in (0.5, 0.01, 1e-9, 2.0**-64, 2.0**-128)]
    assert costs == sorted(set(costs))
    assert tfhe.optimize(4).cost < tfhe.optimize(4, model="concrete").cost
    assert tfhe.optimize(4).cost < tfhe.optimize(4, security=132).cost


def test_default_fails_once_in_2_to_the_128_on_gpukits_kernels():
    p = tfhe.optimize(4, norm=5).parameters()
    assert -130 < noise.failure_log2(p, 5) <= -128
    assert p.failure == 2.0**-64


@settings(max_examples=30)
@given(st.integers(1, 6), st.floats(1, 1000), failures, securities)
def test_converted_answer_is_secure_and_fails_as_the_kernels_model_says(precision, norm, failure, security):
    asked = {"failure": failure, "security": security, "space": tfhe.Space(log2_size=(8, 14))}
    for model in "gpukit", "concrete":
        if solution := tfhe.optimize(precision, norm, model=model, **asked):
            p = solution.parameters()
            assert p.message_bits == precision
            assert math.isclose(p.lwe_noise.variance, brute.secure(p.lwe_dimension, security))
            assert math.isclose(p.glwe_noise.variance, brute.secure(p.large_dimension, security))
            gap = noise.failure_log2(p, norm) - math.log2(solution.failure)
            assert abs(gap) < 1e-6 if model == "gpukit" else gap < 0


@pytest.mark.parametrize(("base_log", "levels"), [(1, 1), (1, 12), (2, 5), (3, 3), (4, 4), (7, 2)])
def test_model_has_the_size_of_the_keyswitchs_digits(base_log, levels):
    digits = reference.decompose(random_words(0, 200_000), base_log, levels).view(np.int64)
    assert (digits**2).sum(axis=1).mean() == pytest.approx(noise.digits(base_log, levels, balanced=True), 0.01)


def test_answer_that_cannot_run_says_why():
    with pytest.raises(gpukit.ArgumentError, match=r"k = 1 and N = 32,768, but .* k up to 6 for N = 8,192.*log2_size"):
        tfhe.optimize(8).parameters()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"security": 80}, "security must be 128 or 132 bits, not 80"),
        ({"security": [128]}, "security must be 128 or 132"),
        ({"precision": 0}, "precision must be an integer from 1 to 16"),
        ({"precision": 4.0}, "precision must be an integer"),
        *(({"norm": norm}, r"norm must be a number from 1 to 2\*\*64") for norm in (0, -1, math.nan, 10**400, "2")),
        *(({"failure": f}, r"failure must be a number from 2\*\*-128 to 0.5") for f in (0, 1, 2.0**-129, math.nan)),
        ({"kind": "dag"}, "kind must be 'pbs' or 'wop'"),
        ({"model": "mine"}, "model must be 'concrete' or 'gpukit'"),
        ({"cost": "time"}, "cost must be 'operations' or 'measured'"),
        ({"batch": 0}, "batch must be an integer from 1 to 65,536"),
        ({"space": (8, 10)}, "space must be Space"),
        ({"space": tfhe.Space(log2_size=(12, 10))}, "log2_size from 12 to 10 is empty; it may range from 6 to 18"),
        ({"space": tfhe.Space(log2_size=(8, 9, 10))}, "one integer, or the first and the last"),
        ({"space": tfhe.Space(lwe_dimension=(100, 600))}, "lwe_dimension must be an integer from 450 to 4,096"),
        ({"space": tfhe.Space(log2_size=8, glwe_dimension=1)}, "kN must be from 450, which security needs"),
        ({"kind": "wop", "cost": "measured"}, "WoP-PBS is ranked by its operations"),
        ({"space": tfhe.Space(log2_size=15), "cost": "measured"}, "nothing in this space can be measured"),
    ],
)
def test_bad_question_is_refused(asked, message):
    with pytest.raises(gpukit.ArgumentError, match=message):
        tfhe.optimize(**{"precision": 4} | asked)
