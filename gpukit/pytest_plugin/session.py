"""Gathers the timings of a pytest session, shows them, and stores them.

Each travels as JSON on its test's report, which is how it gets from a worker of pytest-xdist to the main process.
"""

import json
import time
from collections.abc import Generator
from typing import Any

import pytest

from gpukit.errors import Error
from gpukit.pytest_plugin import FIXTURE


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._started_at = config, int(time.time() * 1000)
        self._tests: dict[str, dict[str, Any]] = {}
        self._lines: list[str] = []
        self._is_worker, self._commit = hasattr(config, "workerinput"), None
        if config.getoption("gpu_save") and not self._is_worker:
            from gpukit.pytest_plugin import storing

            try:
                self._commit = storing.clean_commit(config.rootpath)
            except Error as error:
                raise pytest.UsageError(f"--gpu-save: {error}") from None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if FIXTURE in getattr(item, "fixturenames", ()) and (report.when == "call" or not report.passed):
            from gpukit.pytest_plugin import storing

            report.gpukit = json.dumps(storing.describe_test(item, report, call.excinfo))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "gpukit"):
            self._tests[report.nodeid] = json.loads(report.gpukit)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        path = self._config.getoption("gpu_json")
        if self._is_worker or not (path or self._commit):
            return
        from gpukit.pytest_plugin import storing

        try:
            run = storing.run_of(self._tests.values(), self._config.rootpath, self._started_at)
            if path:
                self._lines.append(storing.write(run, self._config.invocation_params.dir / path))
            if self._commit:
                self._lines.append(storing.save(run, self._config.rootpath, self._commit))
        except (Error, OSError) as error:
            self._lines.append(f"gpukit: {error}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        tables = {name: test["table"] for name, test in self._tests.items() if test["table"]}
        if tables or self._lines:
            terminalreporter.section("GPU benchmarks")
        for name, table in tables.items():
            terminalreporter.line(name, bold=True)
            terminalreporter.line("".join(f"  {line}\n" for line in table.splitlines()))
        for line in self._lines:
            terminalreporter.line(line)
