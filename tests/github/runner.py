"""Runs the jobs of a workflow's own file, with their scripts, against a bare repository and the mock.

Only the checkout, the artifacts and the installation are stood in for.
"""

import json
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import yaml

from tests.report.samples import git
from tests.support import ROOT
from tools.write_workflows import OWN


class Run:
    """`results` has each job's result, and `log` all that they printed."""

    def __init__(self, workflow, remote, event, folder, **variables):
        self.remote, self.folder, self.log = remote, Path(tempfile.mkdtemp(dir=folder)), ""
        self.results, self.values = {}, {"github.token": "writes"}
        (self.folder / "event").write_text(json.dumps(event))
        self.variables = variables | {"GITHUB_EVENT_PATH": self.folder / "event", "PYTHONPATH": ROOT}
        self.variables["PATH"] = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
        for name, job in yaml.safe_load(OWN[f".github/workflows/{workflow}"])["jobs"].items():
            if "needs" not in job or self._holds(job["if"], True):
                self.results[name] = self.values[f"needs.{name}.result"] = self._job(name, job)

    def _job(self, name, job):
        work, temporary, passing = self.folder / name, self.folder / f"{name}.temp", True
        (temporary / "out").mkdir(parents=True)
        self.values["runner.temp"] = str(temporary)
        for step in job["steps"]:
            script, given = step.get("run", ""), {k: self._filled(v) for k, v in step.get("with", {}).items()}
            if not self._holds(step.get("if", "True"), passing) or "install" in script:
                continue
            action = step.get("uses", "").partition("@")[0].removeprefix("actions/")
            (outputs := temporary / "outputs").write_text("")
            own = {key: self._filled(value) for key, value in (job.get("env", {}) | step.get("env", {})).items()}
            if script:
                fine = self._shell(script, work, own | {"RUNNER_TEMP": temporary, "GITHUB_OUTPUT": outputs})
            else:
                fine = self._action(action, given, work)
            passing &= fine or step.get("continue-on-error", False)
            self.values[f"steps.{step.get('id')}.outcome"] = "success" if fine else "failure"
            for key, _, value in (line.partition("=") for line in outputs.read_text().splitlines()):
                self.values[f"steps.{step['id']}.outputs.{key}"] = value
        self.values |= {f"needs.{name}.outputs.{k}": self._filled(v) for k, v in job.get("outputs", {}).items()}
        return "success" if passing else "failure"

    def _shell(self, script, work, variables):
        inherited = {key: value for key, value in os.environ.items() if key != "GITHUB_TOKEN"}
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=work,
            env=inherited | self.variables | variables,
            capture_output=True,
            text=True,
        )
        self.log += done.stdout + done.stderr
        return done.returncode == 0

    def _action(self, action, given, work):
        if action == "checkout":
            depth = [] if given.get("fetch-depth") == "0" else ["--depth=1"]
            git(self.folder, "clone", *depth, self.remote.as_uri(), work)
            if "ref" in given:
                git(work, "fetch", "origin", given["ref"])
                git(work, "checkout", given["ref"])
        elif action.endswith("artifact"):
            ends = work / given["path"], self.folder / "artifacts" / given["name"]
            source, target = ends if action == "upload-artifact" else ends[::-1]
            if not source.exists():
                return action == "upload-artifact"
            shutil.copytree(source, target, dirs_exist_ok=True)
        return True

    def _filled(self, text):
        return re.sub(r"\$\{\{ (.*?) \}\}", lambda found: self.values.get(found[1], ""), str(text))

    def _holds(self, condition, passing):
        """These conditions are all comparisons that `&&` joins."""
        terms = condition.removeprefix("${{ ").removesuffix(" }}").split(" && ")
        tests = [re.fullmatch(r"(\S+) ([!=])= '(.*)'", own) for own in terms if not own.endswith(("()", "True"))]
        met = all((self.values.get(test[1], "") == test[3]) == (test[2] == "=") for test in tests)
        return met and (passing or terms[0] in ("always()", "!cancelled()"))
