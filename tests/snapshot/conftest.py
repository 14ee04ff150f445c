import shutil

import pytest

from tests.snapshot.toy import Toy, build_driver


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc, to build a stand-in for the driver")
    return build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def make_toy(tmp_path, driver, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    made = []

    def make(suite, name="toy", **options):
        made.append(Toy(tmp_path / name, driver, suite, **options))
        return made[-1]

    yield make
    for toy in made:
        (toy.root / "hold").unlink(missing_ok=True)
