"""Python in a process of its own, for tests that could hang, die or change the whole process."""

import os
import subprocess
import sys
import textwrap


def run_alone(script, *arguments, threads=None, status=0):
    """What `script` prints. The number of threads is read once, as raddle starts."""
    command = [sys.executable, "-c", textwrap.dedent(script), *arguments]
    environment = os.environ | ({"RADDLE_THREADS": str(threads)} if threads else {})
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == status, done.stderr
    return done.stdout
