"""The tier on disk, and the checkpoints that hold both tiers."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
import zipfile

import pytest

import gpukit
from gpukit.table import disk, file
from tests.support import ROOT
from tests.table.layers import (
    OPTIMIZERS,
    SPREAD,
    Embedding,
    EmbeddingBag,
    Twins,
    assert_same_state,
    draw,
    torch,
    train,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint"


@pytest.fixture
def make(device, tmp_path):
    def make(capacity=100, optimizer="adam", **options):
        options = {"store": tmp_path / "store" if capacity < 1000 else None, "device": device, "seed": 0} | options
        return EmbeddingBag(capacity, 6, "mean", optimizer, **options)

    return make


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("size", [(10, 5), (400, 5)], ids=["batch fits", "batch does not fit"])
def test_table_of_a_tenth_of_the_vocabulary_gives_the_same_bits_as_a_full_one(make, optimizer, size):
    small, full = (train(make(capacity, optimizer), 15, size) for capacity in (100, 1000))
    assert_same_state(small, full)
    assert small.count() == (100, full.count()[0] - 100)
    assert small.count()[1] > 200


def test_vectors_of_16_bits_and_given_ones_pass_through_the_disk(make):
    def random(ids):
        return torch.randn(len(ids), 6)

    layers = []
    for capacity in 100, 1000:
        torch.manual_seed(0)
        layers.append(train(make(capacity, dtype="bfloat16", initializer=random), 9))
    assert_same_state(*layers)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_ids_that_a_second_call_evicts_are_still_trained(device, optimizer, tmp_path):
    twins = Twins(device, optimizer, 6, capacity=50, store=tmp_path)
    for step in range(4):
        first, second = draw((2, 200), step, device)
        twins.step(lambda layer, a=first, b=second: (layer(a) * layer(b)).sum())
    twins.assert_alike()


def test_id_that_is_used_comes_back_to_the_table_unless_in_eval(device, tmp_path):
    layer, ids = Embedding(2, 3, store=tmp_path, device=device), torch.arange(5, device=device)
    vectors = torch.cat([layer(ids[:2]), layer(ids[2:4]), torch.zeros(1, 3, device=device)])
    assert layer.eval()(ids).equal(vectors)
    assert layer.state_dict()["last_used"].bool().tolist() == [False, False, True, True]
    assert layer.train()(ids[:2]).equal(vectors[:2])
    assert layer.state_dict()["last_used"].bool().tolist() == [True, True, False, False]


def test_database_grows_as_it_must(make, monkeypatch):
    monkeypatch.setattr(disk, "FIRST_MAP_BYTES", 2**14)
    assert_same_state(train(make(), 9), train(make(1000), 9))


def test_full_disk_loses_nothing(make, path):
    layer, twin, limits = train(make(), 1), train(make(1000), 1), resource.getrlimit(resource.RLIMIT_FSIZE)
    ids = torch.arange(900, device=layer.device)[None] * SPREAD
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**15, limits[1]))
    try:
        with pytest.raises(gpukit.FileError, match=r"cannot use the store .*store"):
            layer(ids)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert layer.eval()(ids).equal(twin(ids))
    assert sum(layer.count()) == twin.count()[0]
    assert_same_state(layer, twin)
    assert_same_state(train(layer.train(), 2), train(twin, 2))


def test_store_leaves_other_files_alone_and_must_be_a_folder(tmp_path):
    (tmp_path / "data.mdb").write_text("mine")
    train(Embedding(8, 1, store=tmp_path, device="cpu"), 1)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]
    with pytest.raises(gpukit.FileError, match=r"cannot use the store .*data.mdb: File exists"):
        Embedding(8, 1, store=tmp_path / "data.mdb", device="cpu")


@pytest.mark.parametrize("way", ["file", "state_dict"])
@pytest.mark.parametrize(("before", "after"), [(100, 100), (100, 1000), (1000, 30), (700, 650)])
def test_training_goes_on_from_a_checkpoint_as_if_it_had_not_stopped(make, path, way, before, after, monkeypatch):
    monkeypatch.setattr(file, "CHUNK_BYTES", 5000)
    layer, resumed = train(make(before), 9), train(make(after, seed=5), 2, first=50)
    if way == "file":
        layer.save(path)
        resumed.load(path)
    else:
        torch.save(torch.nn.Sequential(layer).state_dict(), path)
        torch.nn.Sequential(resumed).load_state_dict(torch.load(path, weights_only=True))
    assert_same_state(layer, resumed)
    assert_same_state(train(layer, 4, first=9), train(resumed, 4, first=9))


def test_checkpoint_keeps_the_order_of_last_use(device, path):
    layer, ids = Embedding(3, 1, device=device), torch.arange(5, device=device)
    for used in 1, 0, 2:
        layer(ids[used])
    layer.save(path)
    (resumed := Embedding(3, 1, device=device)).load(path)
    resumed(ids[3]), resumed(ids[4])
    assert resumed.state_dict()["ids"].tolist() == [2, 3, 4]


def write_checkpoint(path, entries=b"", **changes):
    """A file written from the manual's description."""
    header = {"format": "gpukit embedding", "version": 1, "dim": 3, "dtype": "bfloat16", "optimizer": "adagrad"}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", json.dumps(header | {"steps": 4, "seed": 5} | changes))
        archive.writestr("entries", entries)


ENTRY = bytes.fromhex("feffffffffffffff 0700000000000000 803f 0040 00c0 0000 0000803f 00000040 00008040")


def test_version_1_is_read(device, path):
    write_checkpoint(path, ENTRY)
    (layer := Embedding(8, 3, dtype="bfloat16", device=device)).load(path)
    numbers = {"last_used": [7], "steps": 4, "seed": 5, "version": 1}
    expected = {"ids": [-2], "weight": [[1, 2, -2]], "sum": [[1, 2, 4]], **numbers}
    assert {name: tensor.tolist() for name, tensor in layer.state_dict().items()} == expected


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "newer gpukit"),
        ({"format": "other"}, "not a layer's checkpoint"),
        ({"dim": 4}, "has the dim 4, but the layer has 3"),
        ({"optimizer": "adam"}, "has the optimizer 'adam', but the layer has 'adagrad'"),
        ({"steps": -1}, "steps must be an integer"),
        ({"entries": ENTRY[:-1]}, "damaged"),
        ({"entries": 9 * ENTRY}, "9 ids do not fit a capacity of 8; raise it, or give a store"),
    ],
)
def test_other_checkpoints_are_refused_and_change_nothing(path, changes, cause):
    layer, twin = (train(Embedding(8, 3, dtype="bfloat16", device="cpu", seed=0), 1) for _ in range(2))
    write_checkpoint(path, **changes)
    with pytest.raises(gpukit.Error, match=cause):
        layer.load(path)
    assert_same_state(layer, twin)


def test_no_truncation_or_changed_byte_loads_as_something_else(path):
    layer = train(Embedding(4, 1, "sgd", device="cpu"), 1)
    layer.save(path)
    whole, before, refused = path.read_bytes(), layer.state_dict(), 0
    for at in range(len(whole)):
        for data in whole[:at], whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]:
            path.write_bytes(data)
            try:
                layer.load(path)
            except gpukit.FileError:
                refused += 1
            assert all(map(torch.equal, layer.state_dict().values(), before.values()))
    assert refused > 1.5 * len(whole)


def test_vectors_alone_can_be_loaded_from_a_dense_embedding(device):
    layer, weight = Embedding(8, 2, device=device), torch.nn.Embedding(5, 2).double().weight
    result = layer.load_state_dict({"ids": torch.arange(5), "weight": weight}, strict=False)
    assert result.missing_keys == ["sum", "last_used", "steps", "seed", "version"]
    assert layer(torch.arange(5, device=device)).cpu().equal(weight.float())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ids": torch.tensor([1, 1])}, "1 of its ids repeat"),
        ({"ids": torch.tensor([1.0, 2.0])}, "ids must be int64"),
        ({"weight": torch.ones(2, 4)}, r"weight must be floats of shape \(2, 3\)"),
        ({"sum": [1]}, "sum must be a tensor"),
        ({"last_used": torch.tensor([1, -1])}, "last_used has a negative number"),
        ({"version": torch.tensor(2)}, "newer gpukit"),
    ],
)
def test_bad_state_is_refused_and_changes_nothing(change, cause):
    layer, twin = (train(Embedding(2, 3, device="cpu", seed=0), 1) for _ in range(2))
    with pytest.raises(RuntimeError, match=cause):
        layer.load_state_dict(layer.state_dict() | change)
    assert_same_state(layer, twin)


def train_and_save_for_ever(folder):
    layer = EmbeddingBag(100, 6, "mean", "adam", store=f"{folder}/store", device="cpu", seed=0)
    for step in range(10**6):
        train(layer, 1, first=step).save(f"{folder}/checkpoint")


def test_last_checkpoint_opens_whole_at_any_moment_and_after_a_kill(tmp_path, path):
    """A stopped process leaves on disk what a killed one would, so one process gives many moments."""
    code = f"from {__name__} import train_and_save_for_ever as run; run({str(tmp_path)!r})"
    resumed, twin = (EmbeddingBag(1000, 6, "mean", "adam", device="cpu", seed=0) for _ in range(2))
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT) as trainer:
        try:
            while not path.exists() and trainer.poll() is None:
                time.sleep(0.05)
            for moment in range(25):
                time.sleep(moment / 1500)
                trainer.send_signal(signal.SIGSTOP)
                os.waitpid(trainer.pid, os.WUNTRACED)
                resumed.load(path)
                done, steps = (int(each.state_dict()["steps"]) for each in (twin, resumed))
                assert_same_state(resumed, train(twin, steps - done, first=done))
                trainer.send_signal(signal.SIGCONT)
        finally:
            trainer.kill()
    [abandoned] = (tmp_path / "store").iterdir()
    (layer := EmbeddingBag(100, 6, "mean", "adam", store=tmp_path / "store", device="cpu")).load(path)
    assert_same_state(layer, train(twin, int(layer.state_dict()["steps"]) - steps, first=steps))
    assert not abandoned.exists()


def test_rows_of_one_word_pass_through_the_disk(tmp_path):
    small, full = (Embedding(size, 1, "sgd", 0.01, tmp_path, "cpu", seed=0) for size in (10, 1000))
    assert_same_state(train(small, 3), train(full, 3))
