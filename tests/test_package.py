import json
import zipfile

from tests.support import copy_sources, python

HEAVY = ["cuda", "pycuda", "numpy", "typer", "rich", "asv"]


def test_wheel_built_from_the_sdist_carries_every_source_and_kernel(tmp_path):
    copy_sources(tmp_path)
    done = python("-m", "build", "--no-isolation", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    [wheel] = (tmp_path / "dist").glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {
        p.relative_to(tmp_path).as_posix() for p in (tmp_path / "gpukit").rglob("*.*") if p.suffix != ".pyc"
    }
    assert {"gpukit/py.typed", "gpukit/expr/kernels/interpret.cu"} < packed


def loaded_by(statement):
    report = "import json, sys; print(json.dumps([list(sys.modules), open('/proc/self/maps').read()]))"
    modules, mapped = json.loads(python("-c", f"{statement}; {report}").stdout)
    return set(modules), "libcuda" in mapped


def test_importing_gpukit_loads_nothing_heavy():
    modules, _ = loaded_by("import gpukit")
    assert modules.isdisjoint(HEAVY)


def test_no_import_touches_cuda():
    suite = "benchmarks.expr, benchmarks.grid, benchmarks.peers.launch_each, benchmarks.table, benchmarks.tfhe"
    families = "gpukit.expr, gpukit.primitives, gpukit.table, gpukit.tfhe"
    modules, driver = loaded_by(f"import gpukit.cli, {families}, {suite}")
    assert modules.isdisjoint(["cuda.bindings.driver", "pycuda"])
    assert not driver
