"""`--bisect`, and slowdowns that follow an accepted one. Most searches get their trials from the commits' files."""

import json

import pytest

from gpukit.paired import Bisection, PairedRun, bisection
from gpukit.paired.environments import BuildError
from gpukit.report import Project, Store, compare
from gpukit.report.comparison import sections_of
from gpukit.report.verdicts import Rules
from tests.paired.test_run import SLOW, project_with, rows_of
from tests.report.samples import git, launch, traced
from tools.verdicts.scratch import Scratch

SUITE = "import work\ndef track_cost(): return work.COST\n"


class Made:
    """A history in which each commit states its kernel's time and code."""

    def __init__(self, folder, monkeypatch):
        self.scratch, self.stated, self.trials = Scratch(folder / "project", SUITE), {}, []
        self.project, self.folder = Project.find(self.scratch.root), folder
        monkeypatch.setattr(bisection, "PairedRun", self.run)

    def commit(self, micros, code="a", path="kernel.cu"):
        self.stated[made := self.scratch.commit({path: str(len(self.stated))})] = micros, code
        return made

    def save(self, folder, commit):
        micros, code = self.stated[commit]
        traced(folder, commit, micros, launch("k", micros, code))

    def run(self, project, base, head, bench, rules, report, settled):
        made, folder = self, self.folder / f"trial-{len(self.trials)}"
        self.trials.append((base, head))

        class Run:
            found = ()

            def take_pairs(self):
                if None in (made.stated[base][0], made.stated[head][0]):
                    raise BuildError("it does not build")
                made.save(folder, base), made.save(folder, head)
                [section] = sections_of(*map(Store(folder).results, (base, head)), {}, rules)
                self.found = section.changes

            def changes(self):
                return self.found

        return Run()

    def bisected(self, base, head, stored=()):
        for commit in (base, head):
            self.save(self.project.results, commit)
        comparison = compare(Store(self.project.results), base, head, project=self.project)
        for commit in stored:
            self.save(self.project.results, commit)
        (found := Bisection(self.project, comparison, Rules(), Store(self.project.results))).measure()
        self.comparison = found.comparison()
        return [[commit for commit, _ in origin.culprits] for origin in self.comparison.changes[0].origins]


@pytest.fixture
def made(tmp_path, monkeypatch):
    return Made(tmp_path, monkeypatch)


@pytest.mark.parametrize("place", [1, 6, 16])
def test_one_of_sixteen_commits_takes_six_runs_and_prose_takes_none(made, place):
    commits = [made.commit(100 + 30 * (number >= place)) for number in range(17)]
    prose = made.commit(130, path="README.md")
    assert made.bisected(commits[0], prose) == [[commits[place]]]
    assert len(made.trials) <= 6
    assert not [trial for trial in made.trials[1:] if prose in trial]


def test_commits_with_the_same_machine_code_are_not_timed(made):
    commits = [made.commit(*((130, "b") if number >= 5 else (100, "a"))) for number in range(9)]
    assert made.bisected(commits[0], commits[8], stored=commits) == [[commits[5]]]
    assert made.trials == [(commits[0], commits[8]), (commits[4], commits[5])]


def test_slower_arguments_are_not_blamed_on_a_harmless_change_of_code(made):
    commits = [made.commit(*own) for own in [(100, "a"), (100, "b"), (100, "b"), (130, "b"), (130, "b")]]
    assert made.bisected(commits[0], commits[4]) == [[commits[3]]]


def test_two_slowdowns_are_both_found(made):
    commits = [made.commit(micros) for micros in [100, 100, 120, 120, 120, 120, 150, 150]]
    assert made.bisected(commits[0], commits[7]) == [[commits[2]], [commits[6]]]
    assert [own.ratio for own in made.comparison.changes[0].origins] == pytest.approx([1.2, 1.25])


def test_commit_that_does_not_build_stays_among_the_culprits(made):
    commits = [made.commit(micros) for micros in [100, 100, None, 130, 130]]
    assert made.bisected(commits[0], commits[4]) == [[commits[3], commits[2]]]
    assert "it does not build" in made.comparison.notes[0]


def test_search_goes_on_within_a_merged_branch(made):
    root = made.commit(200)
    base = made.commit(100)
    git(made.scratch.root, "checkout", root)
    side = [made.commit(micros, path="side.cu") for micros in (200, 260, 260)]
    git(made.scratch.root, "checkout", base)
    git(made.scratch.root, "merge", "--no-edit", side[2])
    made.stated[git(made.scratch.root, "rev-parse", "HEAD")] = 130, "a"
    assert made.bisected(base, made.commit(130)) == [[side[1]]]


def test_stored_change_that_a_paired_run_does_not_show_is_not_blamed_on_a_commit(made):
    commits = [made.commit(100) for _ in range(4)]
    made.stated[commits[3]], real = (130, "a"), made.run
    bisection.PairedRun = lambda *given: made.stated.update({commits[3]: (100, "a")}) or real(*given)
    assert made.bisected(commits[0], commits[3]) == [commits[:0:-1]]
    assert "says 'no change'" in made.comparison.notes[0]


def test_slowdown_after_an_accepted_one_fails_again_and_is_bisected(tmp_path):
    project = Scratch(tmp_path / "project", SUITE)
    base = project.commit({"work.py": "COST = 10"})
    accepted = project.commit({"work.py": "COST = 12"}, "More\n\nAccept-slowdown: suite.track_cost: it is worth it")
    project.commit({"work.py": "COST = 12  # the same"})
    again = project.commit({"work.py": "COST = 15"})
    options = "--bisect", "--format", "json", "--run", "--save", str(tmp_path / "saved")
    done = project.run("gpukit", "compare", base, "HEAD", *options)
    first, second = rows_of(done)["track_cost"]["origins"]
    assert (done.returncode, first["culprits"], first["waiver"]["reason"]) == (1, [accepted], "it is worth it")
    assert (second["culprits"], second["ratio"], second["waiver"]) == ([again], 1.25, None)
    stored = compare(
        Store(tmp_path / "saved"), base, json.loads(done.stdout)["head"], project=Project.find(project.root)
    )
    assert stored.has_findings


def test_case_that_its_first_pair_settles_gets_no_other(tmp_path):
    project = project_with(tmp_path / "project", "")
    project.commit(SLOW)
    run = PairedRun(Project.find(project.root), "HEAD~", "HEAD", ["changed"], settled=lambda change: change.ratio > 1.5)
    run.take_pairs()
    assert [(change.pairs, change.verdict) for change in run.changes()] == [(1, "unconfirmed")]
