import dataclasses
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpukit import ArgumentError, FileError
from gpukit.report import Project
from gpukit.snapshot import Settings, Snapshot, slurm
from tests.snapshot.plans import make_plan

DURATIONS = {
    "4h": 14_400,
    "1h30m": 5400,
    "1.5H": 5400,
    "90 min": 5400,
    "45s": 45,
    "2d": 172_800,
    "90": 5400,
    "30:15": 1815,
    "4:00:01": 14_401,
    "1-12": 129_600,
    "1-00:30": 88_200,
    "1-01:01:01": 90_061,
}


@pytest.mark.parametrize("text", DURATIONS)
def test_time_limit_takes_units_or_slurms_forms(text):
    assert Settings(time_limit=text).seconds == DURATIONS[text]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        *(({"time_limit": text}, "from 1s to 365d") for text in ["", "0", "-4h", "4x", "1:2:3:4", "inf", "9" * 5000]),
        ({"time_limit": 240}, "time-limit must be text"),
        ({"executor": "pbs"}, "slurm or local"),
        ({"shards": 0}, "shards must be a whole number from 1"),
        ({"parallelism": True}, "parallelism must be a whole number"),
        ({"bench": "x"}, "bench must be a list"),
        ({"bench": ["("]}, "no regular expression"),
        ({"machine": "../up"}, "fit to name a folder"),
        ({"partition": "a\ntouch hit"}, "partition must be one line"),
        ({"sbatch": ["comment=a\rb"]}, "comment must be one line"),
        ({"sbatch": ["-p gpu"]}, "takes a long option"),
        ({"sbatch": ["--time=5"]}, "cannot take time"),
        ({"python": "it's"}, "is no command"),
    ],
)
def test_bad_setting_is_refused_by_name(option, message):
    with pytest.raises(ArgumentError, match=message):
        Settings(**option)


def test_file_holds_any_option(tmp_path):
    path = tmp_path / "snapshot.toml"
    text = 'version = 1\r\ntime-limit = "2h"\r\nsetup = "module load cuda"\r\nsbatch = ["mem=8G", "--exclusive"]\r\n'
    path.write_bytes(text.encode("utf-8-sig"))
    settings = Settings.read(path)
    assert settings == Settings(time_limit="2h", setup=["module load cuda"], sbatch=["mem=8G", "--exclusive"])
    assert settings.sbatch_options == {"gres": "gpu:1", "mem": "8G", "exclusive": True}
    assert not dataclasses.replace(settings, gres="none").wants_gpu
    assert Settings(gres="none", sbatch=["gpus-per-node=1"]).wants_gpu


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version = 2", "its version is 2"),
        (b"partiton = 'a'", "unknown key 'partiton'; it takes executor, time-limit"),
        (b"time-limit = '1h'\ntime_limit = '2h'", "sets time_limit twice"),
        (b"shards = '4'", "shards must be a whole number"),
        (b"\naccount = a", "line 2"),
        ("account = 'a'".encode("utf-16"), "UTF-8"),
        (b"a = " + b"[" * 50_000, "recursion|nest"),
        (b"#" * (2**20 + 1), "larger than 1 MiB"),
    ],
    ids=range(8),
)
def test_bad_file_is_refused_by_name(tmp_path, content, message):
    (tmp_path / "snapshot.toml").write_bytes(content)
    with pytest.raises(FileError, match=rf"snapshot\.toml: .*({message})"):
        Settings.read(tmp_path / "snapshot.toml")


WORDS = st.text("ab '\"$`(){};&|<>*#!~é", min_size=1, max_size=12)


@given(folder=WORDS, partition=WORDS, comment=WORDS)
def test_paths_and_names_stay_text_in_the_script(tmp_path, folder, partition, comment):
    settings = Settings(executor="slurm", partition=partition, sbatch=[f"comment={comment}"])
    plan = make_plan(tmp_path, settings)
    script = Snapshot(Project(tmp_path, {}), tmp_path / folder).script(plan)
    jobs = f"{tmp_path / folder}/slurm/{plan.name}"
    options = [shlex.split(line)[1:] for line in script.splitlines() if line.startswith("#SBATCH")]
    for wanted in (f"--partition={partition}", f"--comment={comment}", f"--output={jobs}/%A_%a_0_log.out"):
        assert [wanted] in options
    ran = subprocess.run(["bash", "-c", 'srun() { printf "%s\\n" "$@"; }\n' + script], capture_output=True, text=True)
    words = ran.stdout.splitlines()
    assert (ran.stderr, words[2], words[-1]) == ("", f"{jobs}/%A_%a_%t_log.out", jobs)


@pytest.mark.parametrize("name", ["100%j", "a\\b", "two\nlines"])
def test_folder_that_slurm_would_misread_is_refused(tmp_path, name):
    with pytest.raises(ArgumentError, match="choose another --folder"):
        Snapshot(Project(tmp_path, {}), tmp_path / name).start("HEAD", Settings(executor="slurm"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("said", "hint"),
    [
        ("Invalid account or account/partition combination specified", "check --account (lab), and that it may use"),
        ("QOSMaxSubmitJobPerUserLimit\nsbatch: error: Job violates accounting/QOS policy (job submit limit, user's "
         "size and/or time limits)", "give fewer --shards"),
        ("QOSMaxWallDurationPerJobLimit\nsbatch: error: Job violates accounting/QOS policy (job submit limit, user's "
         "size and/or time limits)", "give a --time-limit shorter than 4h"),
    ],
)  # fmt: skip
def test_refusal_that_takes_an_accounting_database_gets_its_hint(tmp_path, said, hint):
    plan = make_plan(tmp_path, Settings(executor="slurm", account="lab"))
    message = slurm._refusal(f"sbatch: error: Batch job submission failed: {said}", plan)
    assert message.startswith(f"Slurm refused the job: {said.splitlines()[0]}; ")
    assert hint in message
