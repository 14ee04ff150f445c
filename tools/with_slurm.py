"""Run `python ARGUMENTS...` beside a private one-node Slurm, which is ended afterwards. `make test-slurm` does.

The daemons run as an ordinary user, listen on loopback, use no cgroup plugin and take munge's word for who is asking.
Started as root, this becomes `nobody`. The node's two GPUs are two ordinary device files.
"""

import contextlib
import ipaddress
import os
import pwd
import secrets
import shutil
import signal
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

PROGRAMS = ["munged", "slurmctld", "slurmd", "sbatch", "srun", "sinfo", "squeue", "scancel", "scontrol"]

# A requeued job waits for its credential to expire, so that is made short.
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
EnforcePartLimits=ALL
MaxArraySize=5
KillWait=10
ReturnToService=2
GresTypes=gpu
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:2 Features=fast
PartitionName=DEFAULT Nodes=node MaxTime=4:00:00 PriorityTier=1
PartitionName=main Default=YES
PartitionName=graced GraceTime=60
PartitionName=scavenger PreemptMode=CANCEL
PartitionName=urgent PriorityTier=2 PreemptMode=OFF
"""


def give_up(reason: str) -> NoReturn:
    sys.exit(f"Slurm could not start, so no test was run against it: {reason}")


def as_nobody(arguments: list[str]) -> int:
    """This environment's Python may lie in root's home, so its packages are given to one that `nobody` can run."""
    nobody, version = pwd.getpwnam("nobody"), f"python{sys.version_info[0]}.{sys.version_info[1]}"
    identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, nobody.pw_uid, nobody.pw_gid)
        for python in filter(None, [sys.executable, shutil.which(version, path=os.defpath)]):
            with contextlib.suppress(OSError):
                if not subprocess.call([python, "-m", "venv", "--without-pip", home], cwd=home, **identity):
                    break
        else:
            give_up(f"it must not run as root, and `nobody` can run no {version}")
        lines = "".join(f"import site; site.addsitedir({folder!r})\n" for folder in site.getsitepackages())
        Path(home, "lib", version, "site-packages", "outer.pth").write_text(lines)
        variables = {
            "HOME": home,
            "TMPDIR": home,
            "USER": "nobody",
            "LOGNAME": "nobody",
            "PYTHONDONTWRITEBYTECODE": "1",
            "HYPOTHESIS_STORAGE_DIRECTORY": f"{home}/hypothesis",
        }
        command = [f"{home}/bin/python", __file__, *arguments]
        return subprocess.call(command, env=os.environ | variables, **identity)


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def daemon(home: Path, name: str, *arguments: str) -> Iterator[None]:
    with (home / f"{name}.log").open("w") as log:
        process = subprocess.Popen([name, *arguments], stdout=log, stderr=log, start_new_session=True)
    try:
        yield
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(15)
        process.kill()


def await_output(command: list[str], wanted: str, seconds: float) -> bool:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        done = subprocess.run(command, capture_output=True, text=True)
        if not done.returncode and done.stdout.strip() == wanted:
            return True
        time.sleep(0.5)
    return False


def main(arguments: list[str]) -> int:
    os.environ["PATH"] += f"{os.pathsep}/usr/sbin"
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        give_up(f"there is no {', '.join(missing)}; install Debian's slurm-wlm, or conda-forge's slurm")
    host = socket.gethostname().partition(".")[0]
    if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
        give_up(f"it listens at the address of {host}, which is not loopback")
    if os.geteuid() == 0:
        return as_nobody(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        for name in ("state", "spool"):
            (home / name).mkdir()
        user = pwd.getpwuid(os.getuid()).pw_name
        (home / "slurm.conf").write_text(CONFIG.format(host=host, ports=free_ports(2), user=user, home=home))
        (home / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(secrets.token_bytes(128))
        os.environ["SLURM_CONF"] = os.environ["GPUKIT_TEST_SLURM"] = str(home / "slurm.conf")
        paths = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")]
        stack.enter_context(daemon(home, "munged", "--foreground", "--force", f"--socket={home}/munge.socket", *paths))
        await_output(["test", "-S", f"{home}/munge.socket"], "", 10)
        stack.enter_context(daemon(home, "slurmctld", "-D"))
        stack.enter_context(daemon(home, "slurmd", "-D", "-N", "node"))
        if not await_output(["sinfo", "--noheader", "--partition=main", "--format=%T"], "idle", 30):
            give_up("".join(f"\n{log.name}:\n{log.read_text()[-1500:]}" for log in home.glob("*.log")))
        try:
            return subprocess.call([sys.executable, *arguments])
        finally:
            subprocess.run(["scancel", f"--user={user}"])
            await_output(["squeue", "--noheader"], "", 30)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
