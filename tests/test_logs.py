"""A traceback in the log has no local variables, which can hold secrets and users' text."""

import subprocess
import sys

import pytest

PROGRAM = """
from toolhop.telemetry import logs
{setup}
def fail(question):
    raise ValueError("Broken.")
try:
    fail("private".upper())
except ValueError as error:
    logs.log.error("failed", exc_info=error)
"""


@pytest.mark.parametrize("setup", ["", "logs.configure()"], ids=["unconfigured", "configured"])
def test_a_traceback_has_no_local_variables(setup):
    command = sys.executable, "-c", PROGRAM.format(setup=setup)
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    output = done.stdout + done.stderr
    assert "ValueError: Broken." in output and "PRIVATE" not in output
