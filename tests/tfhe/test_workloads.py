"""The TFHE benchmarks: what they store with a result is true, and a wrong answer fails their check."""

import functools

import pytest

from benchmarks import tfhe as benchmarks
from benchmarks import tfhe_tables
from gpukit import tfhe
from gpukit.report import parameters


@pytest.mark.parametrize(("name", "stated"), list(zip(tfhe.NAMED, benchmarks.SETS, strict=True)))
def test_stored_parameters_are_those_of_the_named_set(name, stated):
    p = tfhe.Parameters.named(name)
    assert benchmarks.parameters(stated) == p
    assert (stated["keyswitch_key_bytes"], stated["bootstrap_key_bytes"]) == (
        p.keyswitch_key_bytes,
        p.bootstrap_key_bytes,
    )
    assert (parameters.read(repr(stated)), *parameters.short_names((repr(stated),))) == (stated, repr(name))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [benchmarks.Keyswitch, benchmarks.Pack, benchmarks.Bootstrap])
def test_check_passes_until_the_result_is_changed(kind):
    case, params = kind(), (benchmarks.FOUR_BITS, 9)
    for step in case.prepare, case.run, case.run, case.check:
        step(*params)
    assert case.work(*params).flops > case.work(*params).bytes > 0
    if isinstance(case.out, tfhe.Ciphertexts):
        case.out += 1
    else:
        case.out = case.key(case.source.numpy()[::-1], out=case.out)
    with pytest.raises(AssertionError, match="not equal"):
        case.check(*params)


@pytest.mark.gpu
def test_integer_benchmark_fails_on_a_wrong_result():
    case = benchmarks.Integer()
    case.setup("add", 1)
    assert case.track_wall("add", 1) > 0
    case.plain[0] += 1
    with pytest.raises(AssertionError, match="not equal"):
        case.track_wall("add", 1)


@pytest.mark.parametrize("kind", tfhe_tables.TIMED)
def test_timed_table_fails_if_it_solves_fewer_cases(kind, monkeypatch):
    tfhe_tables.timed_table(kind)
    monkeypatch.setattr(tfhe, "parameter_table", functools.partial(tfhe.parameter_table, failure=1e-9))
    with pytest.raises(AssertionError, match="not equal"):
        tfhe_tables.timed_table(kind)
