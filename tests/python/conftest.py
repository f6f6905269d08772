# SPDX-License-Identifier: MIT
"""The tests run on the default device: the CPU, the fake driver's GPU, or a real one."""

from __future__ import annotations

import os
import subprocess
import sys
import textwrap
from collections.abc import Callable

import pytest

import gputopo


def pytest_sessionfinish(session: pytest.Session) -> None:
    """With ALL_MUST_RUN, only a test that needs a GPU or the model hub may be skipped."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    reasons = [str(report.longrepr) for report in reporter.stats.get("skipped", [])]
    others = [each for each in reasons if "needs a GPU" not in each and "needs the hub" not in each]
    if os.environ.get("ALL_MUST_RUN") and others:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture
def device() -> str:
    return str(gputopo.device())


@pytest.fixture
def gpu(device: str) -> str:
    if device == "cpu":
        pytest.skip("it needs a GPU")
    return device


@pytest.fixture
def run_script() -> Callable[..., subprocess.CompletedProcess[str]]:
    """Runs Python in a process of its own, which must succeed."""

    def run(script: str, *arguments: object, **variables: str) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)],
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
