import pytest

from gpukit.report import read_results, read_targets, scoreboard
from gpukit.report.ancestry import Ancestry
from tests.report.samples import commit_all, git, make_project, save


@pytest.mark.parametrize(("where", "seconds"), [("project/results", 2.0), ("elsewhere", 1.0)])
def test_scoreboard_has_the_descendant_and_goes_by_date_only_without_a_repository(tmp_path, where, seconds):
    root = make_project(tmp_path / "project")
    for day, value in [(5, 1.0), (3, 2.0)]:
        save(tmp_path / where, commit_all(root), {"Sum.time_device": [value, value]}, day=day)
    rows = scoreboard(read_targets(root / "benchmarks/scoreboard.toml"), read_results(tmp_path / where))
    assert [row.seconds for row in rows] == [seconds] * 2


def test_parents_come_first_whatever_the_clocks_said_and_unknown_commits_go_by_date(tmp_path, monkeypatch):
    def commit(seconds):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"@{seconds} +0000")
        return commit_all(tmp_path)

    git(tmp_path, "init")
    first, _, skewed = commit(2000), commit(3000), commit(1000)
    git(tmp_path, "switch", "--detach", first)
    side, early, late = commit(5000), "e" * 40, "not a hash"
    ancestry = Ancestry({late: 9e6, side: 0, skewed: 1, first: 2, early: 5}, [tmp_path])
    assert sorted(ancestry.order, key=ancestry.order.get) == [early, first, skewed, side, late]
    pairs = [(first, skewed), (first, side), (skewed, side), (early, side)]
    assert [ancestry.leads_to(*pair) for pair in pairs] == [True, True, False, True]
