from dataclasses import replace

import numpy as np
import pytest

from examples import encrypted_numbers as example
from tests.tfhe.cases import TOY, keys


def test_sums_and_verdicts_are_right(device):
    client, server = keys(replace(TOY, message_bits=4), device)
    a = np.append([0, 0, 65_535, 65_535, 0x8000, 0x7FFF], np.random.default_rng(0).integers(0, 2**16, 10))
    b = np.append([0, 1, 65_535, 1, 0x7FFF, 0x8000], np.random.default_rng(1).integers(0, 2**16, 10))
    hidden = example.encrypt(client, a), example.encrypt(client, b)
    np.testing.assert_array_equal(example.decrypt(client, example.add(server, *hidden)), a + b)
    np.testing.assert_array_equal(client.decrypt(example.compare(server, *hidden)), 1 + np.sign(a - b))


@pytest.mark.gpu
def test_it_runs_at_real_parameters(capsys):
    example.main()
    assert capsys.readouterr().out.splitlines() == [
        "40000 + 2026 = 42026, and 40000 > 2026",
        "1234 + 1234 = 2468, and 1234 = 1234",
        "32767 + 65535 = 98302, and 32767 < 65535",
    ]
