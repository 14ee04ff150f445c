import pytest

from examples import encrypted_numbers as example
from tests.tfhe.integers.cases import clear_keys


@pytest.mark.parametrize(
    ("bids", "winner", "price"), [([5, 9, 9, 1], 1, 9), ([3, 2, 1, 0, 7, 2**32 - 1, 0, 8], 5, 8), ([6, 1], 0, 1)]
)
def test_highest_bidder_pays_the_second_bid(bids, winner, price):
    client, server = clear_keys()
    with server:
        results = example.auction(client.encrypt(bids, dtype="uint32"))
    assert [client.decrypt(result) for result in results] == [winner, price]


@pytest.mark.gpu
def test_it_runs_at_real_parameters(capsys):
    example.main()
    assert capsys.readouterr().out == "Bidder 2 wins, and pays 1,399,999.\n"
