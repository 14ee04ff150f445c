import json
import os
import stat
import struct
import threading
import zlib
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

import gpukit
from gpukit import tfhe
from tests.tfhe.cases import TOY, keys, toy

TINY = toy(16, lwe_dimension=1, keyswitch_levels=1, keyswitch_base_log=12, lwe_noise=tfhe.Gaussian(2.0**-40))
SAVED = Path(__file__).with_name("version1")


@pytest.fixture
def path(tmp_path):
    keys(TINY)[0].encrypt([1, 0]).save(tmp_path / "file")
    return tmp_path / "file"


def rewrite_header(path, change):
    """With a checksum that fits."""
    data = path.read_bytes()
    [length] = struct.unpack_from("<I", data, 16)
    text = change if isinstance(change, bytes) else json.dumps(json.loads(data[20 : 20 + length]) | change).encode()
    header = data[:16] + struct.pack("<I", len(text)) + text
    path.write_bytes(header + struct.pack("<I", zlib.crc32(header)) + data[24 + length :])


def test_each_party_works_from_files_alone(device, tmp_path):
    client, server = keys(replace(TOY, grouping=2), device)
    for name, thing in ("client", client), ("server", server), ("packer", client.packing_key(device, levels=2)):
        thing.save(tmp_path / name)
    tfhe.ClientKey.load(tmp_path / "client").encrypt([[1, 2], [3, 4]]).save(tmp_path / "question")

    loaded = tfhe.ServerKey.load(tmp_path / "server", device)
    question = tfhe.Ciphertexts.load(tmp_path / "question")
    loaded.keyswitch(question.to_device() if device == "cuda" else question).save(tmp_path / "small")
    answer = loaded.bootstrap(tfhe.Ciphertexts.load(tmp_path / "small"), lambda m: 7 - m)
    tfhe.PackingKey.load(tmp_path / "packer", device).pack(answer).save(tmp_path / "answer")

    assert client.decrypt(tfhe.Packed.load(tmp_path / "answer")).tolist() == [[6, 5], [4, 3]]
    assert client._large.tobytes() not in (tmp_path / "server").read_bytes()


def test_files_of_version_1_still_work():
    client, server = tfhe.ClientKey.load(SAVED / "client"), tfhe.ServerKey.load(SAVED / "server", "cpu")
    results = server.apply(tfhe.Ciphertexts.load(SAVED / "ciphertexts"), [1, 0])
    assert client.parameters == TINY
    assert client.decrypt(tfhe.PackingKey.load(SAVED / "packer", "cpu").pack(results)).tolist() == [0, 1, 0]
    assert client.decrypt(tfhe.Packed.load(SAVED / "packed")).tolist() == [1, 0, 1]


def test_version_1_may_have_its_padding_bit_set_and_keeps_the_rate_of_its_set():
    client, server = tfhe.ClientKey.load(SAVED / "client"), tfhe.ServerKey.load(SAVED / "server", "cpu")
    for old in tfhe.Ciphertexts.load(SAVED / "ciphertexts"), tfhe.Packed.load(SAVED / "packed").unpack():
        assert (old.bounds.low, old.bounds.high) == (0, 3)
        assert client.decrypt(server.apply(old + old + 1, [0, 1])).tolist() == [1, 1, 1]
    assert client.parameters.insecure


@pytest.mark.parametrize(("rate", "allowed"), [(2.0**-80, 2.0**-64), (1e-9, 6.334e-5), (0.01, 0.01)])
def test_set_in_a_version_1_file_is_allowed_the_rate_that_it_was_probably_chosen_for(rate, allowed, path):
    p = tfhe.optimize(2, failure=rate).parameters()
    tfhe.Ciphertexts(p, "0" * 32, np.zeros(p.large_dimension + 1, "u8")).save(path)
    path.write_bytes(path.read_bytes().replace(b"tfhe\n\3", b"tfhe\n\1"))
    fields = {name: value for name, value in asdict(p).items() if value and name not in ("failure", "insecure")}
    rewrite_header(path, {"parameters": fields, "bounds": None})
    loaded = tfhe.Ciphertexts.load(path).parameters
    assert (loaded.failure, loaded.insecure) == (pytest.approx(allowed, rel=0.05, abs=0), False)


def test_file_of_version_2_keeps_its_bounds(path):
    before = tfhe.Ciphertexts.load(path)
    path.write_bytes(path.read_bytes().replace(b"tfhe\n\3", b"tfhe\n\2"))
    rewrite_header(path, {"parameters": {name: value for name, value in asdict(TINY).items() if value is not None}})
    loaded = tfhe.Ciphertexts.load(path)
    assert (loaded.parameters, loaded.bounds, keys(TINY)[0].decrypt(loaded).tolist()) == (TINY, before.bounds, [1, 0])


def test_bounds_and_declarations_are_saved(path):
    client, server = keys(replace(TOY, failure=1e-6))
    saved = 3 * server.apply(client.encrypt([1, 0]), lambda m: m % 2) - 1
    for batch in saved, client.packing_key("cpu").pack(saved):
        batch.save(path)
        loaded = type(batch).load(path)
        assert (loaded.bounds, loaded.parameters.failure, loaded.parameters.insecure) == (batch.bounds, 1e-6, True)
        assert (loaded.bounds.low, loaded.bounds.high) == (-1, 2)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (2, 3)])
def test_any_batch_comes_back_the_same(path, shape):
    saved = keys(TINY)[0].encrypt(np.ones((*shape, 2), int))[..., 1]
    saved.save(path)
    np.testing.assert_array_equal(tfhe.Ciphertexts.load(path).words, saved.words, strict=True)


def test_only_the_secret_is_private_whatever_was_there(path):
    client, server = keys(TINY)
    path.chmod(0o666)
    mask = os.umask(0)
    try:
        client.save(path), server.save(path.with_name("server"))
    finally:
        os.umask(mask)
    assert {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {
        "file": 0o600,
        "server": 0o666,
    }


def test_loaded_key_forgets_its_seed(path):
    keys(TINY)[0].save(path)
    first, second = (tfhe.ClientKey.load(path).encrypt(0).words for _ in range(2))
    assert (first != second).all()


def test_every_truncation_and_changed_byte_is_refused(path):
    data = path.read_bytes()
    for at in range(len(data)):
        path.write_bytes(data[:at])
        with pytest.raises(gpukit.FileError, match="truncated"):
            tfhe.Ciphertexts.load(path)
        path.write_bytes(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        with pytest.raises(gpukit.FileError, match="damaged"):
            tfhe.Ciphertexts.load(path)
    path.write_bytes(data + b"\n")
    with pytest.raises(gpukit.FileError, match="damaged: 277 bytes follow its header, but 276 should"):
        tfhe.Ciphertexts.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "server key"}, "holds a server key, not ciphertexts"),
        ({"kind": ["?"]}, "holds something else"),
        ({"key_id": "\x1b[2J"}, "key_id must be 32 hexadecimal digits"),
        ({"shape": [2**40]}, "truncated"),
        ({"shape": [0, 2**40, 2**40]}, "the number of ciphertexts must be"),
        ({"shape": [1] * 17}, "up to 16 lengths"),
        ({"shape": [-2]}, "a length must be"),
        ({"small": "no"}, "small must be bool"),
        ({"bounds": {"low": 1, "high": 0, "std": 0}}, "bounds must be two integers in order"),
        ({"bounds": {"low": 0, "high": 1, "std": float("nan")}}, "bounds must be"),
        ({"bounds": None}, "impossible header"),
        ({"parameters": {}}, "it lacks 'lwe_noise'"),
        ({"parameters": 3}, "impossible header"),
        (b"[" * 4000, "impossible header"),
        (b"\xff", "impossible header"),
        (b" " * 5000, "claims 5,000 bytes, and may have 4,096"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_impossible_header_is_refused(path, change, message):
    rewrite_header(path, change)
    with pytest.raises(gpukit.FileError, match=message):
        tfhe.Ciphertexts.load(path)


def test_newer_version_is_named(path):
    path.write_bytes(path.read_bytes().replace(b"tfhe\n\3", b"tfhe\n\4"))
    with pytest.raises(gpukit.FileError, match=r"from a newer gpukit.*version 4, not 1 to 3"):
        tfhe.Ciphertexts.load(path)


def test_pipe_serves_as_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    client, _ = keys(TINY)
    (writer := threading.Thread(target=client.encrypt([1, 0]).save, args=[pipe])).start()
    assert client.decrypt(tfhe.Ciphertexts.load(pipe)).tolist() == [1, 0]
    writer.join()


def test_failed_save_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(gpukit.FileError, match=r"cannot write .*file: No space left"):
        keys(TINY)[0].save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]
    with pytest.raises(gpukit.FileError, match=r"cannot read .*absent: No such file"):
        tfhe.ClientKey.load(path.with_name("absent"))
