"""The recommender that trains through a store."""

from tests.table.layers import assert_same_state, torch


def test_example_learns_and_goes_on_from_its_checkpoint(device, tmp_path, capsys):
    from examples.embedding_cache import batch, train

    train(tmp_path / "stopped", device, 53)
    resumed, whole = (train(tmp_path / name, device, 60) for name in ("stopped", "whole"))
    assert "going on from step 50" in capsys.readouterr().out
    assert_same_state(resumed.seen, whole.seen)
    seen, offered, clicked = batch(0, device)
    assert torch.eq(whole.eval()(seen, offered) > 0, clicked).float().mean() > 0.85
    assert whole.seen.count()[1] > whole.seen.capacity
