import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpukit
from benchmarks.population import Workload, generate
from gpukit.expr import Batch, parse
from gpukit.expr.mode import Mode
from gpukit.expr.ptx import transpiler, tuning
from gpukit.expr.ptx.build import Build
from gpukit.runtime.jit import assembler
from tests.expr.conftest import ARITHMETIC
from tests.expr.formulas import formulas, inputs, many, rare_calls
from tests.support import ARCHITECTURES
from tests.test_kernels_compile import skip_unless_known

F4 = np.dtype("float32")
each_arithmetic = pytest.mark.parametrize(("dtype", "fast"), ARITHMETIC.values(), ids=ARITHMETIC)


@pytest.fixture
def assembled(monkeypatch, empty_cache):
    """The text of each module that ptxas is run on."""
    texts, run = [], assembler._run
    monkeypatch.setattr(assembler, "_run", lambda *given: texts.append(given[-1]) or run(*given))
    return texts


def loop_of(ptx):
    return ptx.partition("ROW:")[2].partition("END:")[0]


def test_ptx_can_be_read_without_a_gpu_and_keeps_parameters_out_of_the_code():
    ptx = Batch(["x2", "exp(p1) * x1 + 2 * 4"], fastmath=True, device="cpu").ptx(1)
    assert "ex2.approx" in ptx
    assert "ex2.approx" not in loop_of(ptx)  # it needs no variable
    assert "0f41000000" in loop_of(ptx)  # 8
    assert "[%params0 + 0]" in ptx
    with pytest.raises(gpukit.ArgumentError, match="index must be an integer from -1 to 0"):
        Batch(["x1"], device="cpu").ptx(1)


def test_what_expressions_share_is_computed_once():
    source = transpiler.transpile(parse(["log(x1) + p1", "p1 * log(x1)", "x1^p1 / x1"]), Mode(F4, True), (9, 0))
    assert loop_of(source).count("lg2.approx") == 1


@given(st.integers(0, 2**40), st.integers(1, 10**5), st.booleans(), st.integers(1, 200))
def test_slices_leave_no_block_idle_and_no_thread_a_long_sum(rows, groups, fast, multiprocessors):
    threads = tuning.BLOCK * tuning.slices(rows, groups, Mode(F4, fast, loss=True), multiprocessors)
    assert threads - tuning.BLOCK < max(rows, 1) <= threads * tuning.MAX_THREAD_ROWS


@pytest.mark.nvcc
@each_arithmetic
@pytest.mark.parametrize(
    ("arch", "kind", "weighted"), list(zip(ARCHITECTURES, [None, "mae", "mse", "mse"], [0, 1, 0, 1], strict=True))
)
def test_every_operator_assembles(empty_cache, dtype, fast, arch, kind, weighted):
    skip_unless_known(arch)
    mode = Mode(np.dtype(dtype), fast).giving(kind, weighted)
    postfix = parse([*many(45), *rare_calls(), "2", "p1", "x1", "1e999 ^ x1", "2 ^ 3", "x1 ^ 2", "min(1, 2) / 0"])
    assert len(set(postfix.ops.tolist())) == len(gpukit.expr.Op)
    source = transpiler.transpile(postfix, mode, divmod(int(arch[3:]), 10))
    assert b".text.evaluate" in assembler.assemble(source, arch)
    assert b".text.means" in assembler.assemble(transpiler.means(mode.dtype), arch)


@pytest.mark.nvcc
def test_modules_cover_the_batch_and_come_from_the_cache_the_second_time(assembled):
    def build():
        started = Build(parse(generate(180)), Mode(F4, True, loss=True), (9, 0), "sm_90")
        return list(started.modules()), started.means()

    first = build()
    assert [module.first for module in first[0]] == sorted({0, *(module.first for module in first[0])})
    assert len(assembled) == len(first[0]) + 1 == 4
    assert sum(text.count("// expression") for text in assembled) == 180
    assert build() == first
    assert len(assembled) == 4


@pytest.mark.nvcc
def test_a_build_can_be_made_a_little_at_a_time(empty_cache):
    arguments = parse(generate(100)), Mode(F4, True), (9, 0), "sm_90"
    gradual, slices = Build(*arguments), 0
    while not gradual.ready():
        gradual.advance(0)
        slices += 1
    assert slices > 100
    assert list(gradual.modules()) == list(Build(*arguments).modules())


@pytest.mark.nvcc
def test_the_cache_of_modules_is_trimmed_to_its_limit(empty_cache, monkeypatch):
    for dtype in ("f4", "f8"):
        size = len(assembler.assemble(transpiler.means(np.dtype(dtype)), "sm_90"))
    monkeypatch.setattr(assembler, "CACHE_BYTES", size * 3 // 2)
    assembler.trim_cache()
    assert len(list(empty_cache.glob("*/*"))) == 1


@pytest.mark.nvcc
def test_ptxas_complaints_are_passed_on(empty_cache):
    with pytest.raises(gpukit.CompileError, match=r"module\.ptx, line 1"):
        assembler.assemble("nonsense", "sm_90")


def on_both_engines(texts, rows, **arithmetic):
    """Pairs of values and pairs of losses, with padded parameters and with them end to end."""
    X, y, params = inputs(len(texts), rows, dtype=arithmetic["dtype"])
    ptx, interpreter = (Batch(texts, engine=name, **arithmetic) for name in ("ptx", "interpreter"))
    flat = np.concatenate([own[:count] for own, count in zip(params, ptx.param_counts, strict=True)])
    for own in (params, flat):
        losses = np.minimum([ptx.loss(X, y, own), interpreter.loss(X, y, own)], np.finfo(X.dtype).max / rows / 2)
        yield (ptx.evaluate(X, own), interpreter.evaluate(X, own)), losses
    assert (ptx.last_engine, interpreter.last_engine) == ("ptx", "interpreter")


def assert_engines_agree(texts, rows, dtype="float32"):
    for values, losses in on_both_engines(texts, rows, dtype=dtype):
        np.testing.assert_array_equal(*values)
        np.testing.assert_allclose(*losses, rtol=1e-5)


MIXED = many(400) + [text for text in generate(400) if "p5" not in text]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows", [1, 129, 25_003])
def test_precise_values_have_the_interpreters_very_bits(dtype, rows):
    assert_engines_agree(MIXED, rows, dtype)


@pytest.mark.gpu
def test_fast_values_differ_only_by_rounding_and_its_effect_on_ill_conditioned_formulas():
    for values, losses in on_both_engines(MIXED, 1001, dtype="float32", fastmath=True):
        assert np.isclose(*values, rtol=0, atol=0, equal_nan=True).mean() > 0.97
        assert np.isclose(*values, rtol=1e-4, equal_nan=True).mean() > 0.999
        assert np.isclose(*losses, rtol=1e-4, equal_nan=True).mean() > 0.99


@pytest.mark.gpu
def test_a_fast_loss_fuses_neither_a_written_product_nor_a_written_difference():
    X = np.random.default_rng(0).normal(size=(1001, 2)).astype(F4)
    batch = Batch(["x1 * x2", "x1 * x2 + (x1 / x2 - x1 / x2)"], fastmath=True, engine="ptx")
    np.testing.assert_array_equal(batch.loss(X, X[:, 0] * X[:, 1]), [0, 0])


@pytest.mark.gpu
@settings(max_examples=30)
@given(st.lists(formulas(extras=True), min_size=1, max_size=8))
def test_random_formulas_agree_with_the_interpreter(texts):
    assert_engines_agree(texts, 77)


@pytest.mark.gpu
def test_a_few_modules_and_long_expressions_small_enough_for_racecheck():
    long = "x1" + " + p2" * tuning.MAX_NODES
    assert_engines_agree([long, *["p1 * x2 - p3"] * 300, long, long + " - p4", "p1"], 150)


@pytest.mark.gpu
def test_tuning_loop_compiles_loads_and_allocates_nothing(assembled, driver_calls):
    work = Workload.make(300, 1000)
    batch, X, y = Batch(work.expressions, engine="ptx", fastmath=True), *map(gpukit.to_device, (work.X, work.y))
    batch.compile("mse")
    compiled, out = len(assembled), batch.loss(X, y, work.params)
    before = out.numpy()
    driver_calls.clear()
    batch.loss(X, y, work.params + 1, out=out)
    assert len(assembled) == compiled > 1
    assert set(driver_calls) == {"cuMemcpyHtoDAsync", "cuLaunchKernelEx"}
    assert not np.array_equal(out.numpy(), before, equal_nan=True)


@pytest.mark.gpu
def test_auto_moves_to_ptx_in_a_long_loop_on_many_rows_and_not_on_few(empty_cache):
    work = Workload.make(200, 1_000_000)
    batch, (X, y, params) = Batch(work.expressions, fastmath=True), map(gpukit.to_device, (work.X, work.y, work.params))
    out = batch.loss(X, y, params)
    first, engines = out.numpy(), [batch.last_engine]
    while engines[-1] != "ptx" and len(engines) < 20_000:
        batch.loss(X, y, params, out=out)
        engines.append(batch.last_engine)
    assert engines[:3] + engines[-1:] == ["interpreter"] * 3 + ["ptx"]
    np.testing.assert_allclose(*np.minimum([out.numpy(), first], 1e30), rtol=1e-4)
    batch.loss(work.X[:100], work.y[:100], params)
    assert batch.last_engine == "interpreter"
